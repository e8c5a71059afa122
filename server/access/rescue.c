/* The token is kept only in memory, and only as its hash. */
#include "server/access/rescue.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/alloc.h"
#include "server/access/credential_file.h"
#include "server/runtime/system.h"

enum { LIFETIME_MS = 60 * 60 * 1000 };

struct rescue {
    char *path;
    _Atomic uint64_t end_ms; /* Zero if there is no token. */
    pthread_mutex_t lock;
    uint8_t hash[SHA256_DIGEST_LENGTH];
};

struct rescue *rescue_create(const char *directory)
{
    struct rescue *rescue = ALLOC(struct rescue);
    rescue->path = alloc_format("%s/rescue-token", directory);
    pthread_mutex_init(&rescue->lock, NULL);
    return rescue;
}

void rescue_destroy(struct rescue *rescue)
{
    pthread_mutex_destroy(&rescue->lock);
    free(rescue->path);
    free(rescue);
}

void rescue_reload(struct rescue *rescue)
{
    if (atomic_exchange(&rescue->end_ms, 0) != 0) {
        LOG_INFO("rescue: the token is no longer accepted");
    }
    if (access(rescue->path, F_OK) != 0) {
        return;
    }
    struct arena arena = {0};
    struct refusal refusal;
    const char *token = credential_file_read(rescue->path, &arena, &refusal);
    if (token == NULL || !credential_check_token(token, rescue->path, &refusal)) {
        LOG_ERROR("rescue: %s", refusal.message);
    } else if (unlink(rescue->path) != 0) {
        LOG_ERROR("rescue: cannot delete %s, so it is not used: %m", rescue->path);
    } else {
        pthread_mutex_lock(&rescue->lock);
        SHA256((const uint8_t *)token, strlen(token), rescue->hash);
        pthread_mutex_unlock(&rescue->lock);
        atomic_store(&rescue->end_ms, system_now_ms() + LIFETIME_MS);
        LOG_WARN("rescue: the token is an administrator's here, for an hour or until SIGHUP");
    }
    arena_free(&arena);
}

bool rescue_accepts(struct rescue *rescue, struct slice token)
{
    uint64_t end_ms = atomic_load(&rescue->end_ms);
    if (end_ms == 0 || system_now_ms() >= end_ms) {
        return false;
    }
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256(token.data, token.size, hash);
    pthread_mutex_lock(&rescue->lock);
    bool accepts = CRYPTO_memcmp(hash, rescue->hash, sizeof hash) == 0;
    pthread_mutex_unlock(&rescue->lock);
    return accepts;
}
