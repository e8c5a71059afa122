/* On OpenSSL, which fails here only for want of memory. */
#include "base/sha256.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/alloc.h"
#include "base/assert.h"

struct sha256 {
    EVP_MD_CTX *context;
};

struct sha256 *sha256_create(void)
{
    struct sha256 *hashing = ALLOC(struct sha256);
    hashing->context = EVP_MD_CTX_new();
    bool started = EVP_DigestInit_ex(hashing->context, EVP_sha256(), NULL) == 1;
    ASSERT(started);
    return hashing;
}

void sha256_destroy(struct sha256 *hashing)
{
    EVP_MD_CTX_free(hashing->context);
    free(hashing);
}

void sha256_add(struct sha256 *hashing, struct slice bytes)
{
    bool added = EVP_DigestUpdate(hashing->context, bytes.data, bytes.size) == 1;
    ASSERT(added);
}

void sha256_take(struct sha256 *hashing, uint8_t sha256[SHA256_BYTES])
{
    bool finished = EVP_DigestFinal_ex(hashing->context, sha256, NULL) == 1 &&
                    EVP_DigestInit_ex2(hashing->context, NULL, NULL) == 1;
    ASSERT(finished);
}

struct slice sha256_finish(struct sha256 *hashing, struct arena *arena)
{
    uint8_t *sha256 = arena_bytes(arena, SHA256_BYTES);
    sha256_take(hashing, sha256);
    return slice_make(sha256, SHA256_BYTES);
}

void sha256_hmac(struct slice key, struct slice bytes, uint8_t mac[SHA256_BYTES])
{
    bool made =
        HMAC(EVP_sha256(), key.data, (int)key.size, bytes.data, bytes.size, mac, NULL) != NULL;
    ASSERT(made);
}
