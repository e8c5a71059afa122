/* A token is "t1.", then in hex the keyspace's id, the user's id and the Unix second of its end,
 * each of 64 bits, and then the first half of an HMAC-SHA-256. That of a user of the cluster
 * has "c1." and the id of its password instead. */
#include "groups/routing/etcd/identity.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/password.h"
#include "groups/routing/router_parts.h"

#define TENANT_PREFIX "t1."
#define CLUSTER_PREFIX "c1."

enum {
    WORD_DIGITS = 16,
    PREFIX_BYTES = sizeof TENANT_PREFIX - 1,
    CLAIM_BYTES = PREFIX_BYTES + (size_t)3 * WORD_DIGITS,
    SIGNATURE_DIGITS = PASSWORD_HASH_BYTES, /* So that the two are compared alike. */
    TOKEN_BYTES = CLAIM_BYTES + SIGNATURE_DIGITS,
};

static const char digits[] = "0123456789abcdef";

struct claim {
    uint64_t keyspace_id;
    uint64_t holder_id;
    uint64_t end_s;
};

static bool read_claim(struct slice token, const char *prefix, struct claim *claim)
{
    if (token.size != TOKEN_BYTES || !slice_starts_with(token, slice_from_text(prefix))) {
        return false;
    }
    uint64_t words[3] = {0};
    for (size_t i = 0; i < COUNT_OF(words) * WORD_DIGITS; i++) {
        const char *digit = memchr(digits, token.data[PREFIX_BYTES + i], sizeof digits - 1);
        if (digit == NULL) {
            return false;
        }
        words[i / WORD_DIGITS] = words[i / WORD_DIGITS] << 4 | (uint64_t)(digit - digits);
    }
    *claim = (struct claim){words[0], words[1], words[2]};
    return true;
}

/* The salt is new with each password, even if a recovery of the catalog lets an id come again. */
static void sign(const uint8_t *claim, const struct realm *realm, const StoredCredential *password,
                 uint8_t signature[SIGNATURE_DIGITS])
{
    uint8_t signed_bytes[CLAIM_BYTES + PASSWORD_SALT_BYTES];
    memcpy(signed_bytes, claim, CLAIM_BYTES);
    memcpy(signed_bytes + CLAIM_BYTES, password->salt.data, PASSWORD_SALT_BYTES);
    uint8_t mac[SHA256_BYTES];
    sha256_hmac(slice_from_field(realm->record->token_key),
                slice_make(signed_bytes, sizeof signed_bytes), mac);
    for (size_t i = 0; i < SIGNATURE_DIGITS / 2; i++) {
        signature[2 * i] = (uint8_t)digits[mac[i] >> 4];
        signature[2 * i + 1] = (uint8_t)digits[mac[i] & 0xf];
    }
}

static uint64_t read_wall_s(const struct router *router)
{
    return router->platform->wall_ms(router->platform) / 1000;
}

static bool has_key(const struct realm *realm)
{
    return realm != NULL && realm->record->token_key.len == ETCD_TOKEN_KEY_BYTES;
}

static char *issue(const struct router *router, const struct realm *realm, const char *prefix,
                   uint64_t holder_id, const StoredCredential *password, struct arena *arena)
{
    char *token = arena_zeroed(arena, TOKEN_BYTES + 1, 1);
    (void)snprintf(token, CLAIM_BYTES + 1, "%s%016" PRIx64 "%016" PRIx64 "%016" PRIx64, prefix,
                   realm->keyspace_id, holder_id, read_wall_s(router) + ETCD_TOKEN_LIFETIME_S);
    sign((uint8_t *)token, realm, password, (uint8_t *)token + CLAIM_BYTES);
    return token;
}

char *etcd_token_issue(const struct router *router, const struct realm *realm, const EtcdUser *user,
                       struct arena *arena)
{
    return issue(router, realm, TENANT_PREFIX, user->id, user->password, arena);
}

char *etcd_token_issue_to_account(const struct router *router, uint64_t keyspace_id,
                                  const struct account *account, struct arena *arena)
{
    const struct realm *realm = realms_get(&router->realms, keyspace_id);
    const StoredCredential *password = account->credential;
    return has_key(realm) ? issue(router, realm, CLUSTER_PREFIX, password->id, password, arena)
                          : NULL;
}

ProtobufCBinaryData etcd_token_draw_key(const struct router *router, struct arena *arena)
{
    uint64_t words[ETCD_TOKEN_KEY_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        words[i] = router->platform->random(router->platform);
    }
    return slice_to_field(arena_copy(arena, slice_make(words, sizeof words)));
}

uint64_t etcd_token_get_keyspace_id(struct slice token)
{
    struct claim claim;
    return read_claim(token, TENANT_PREFIX, &claim) ? claim.keyspace_id : 0;
}

/* `password` is the claimed holder's, and may be NULL. */
static bool is_valid(const struct router *router, struct slice token, struct claim claim,
                     const StoredCredential *password)
{
    const struct realm *realm = realms_get(&router->realms, claim.keyspace_id);
    if (!has_key(realm) || password == NULL || password->kind != CREDENTIAL_KIND(PASSWORD) ||
        claim.end_s <= read_wall_s(router)) {
        return false;
    }
    uint8_t signature[SIGNATURE_DIGITS];
    sign(token.data, realm, password, signature);
    return password_hashes_equal(signature, token.data + CLAIM_BYTES);
}

/* NULL unless the token is valid. */
static const EtcdUser *find_holder(const struct router *router, const struct realm *realm,
                                   struct slice token)
{
    struct claim claim;
    if (!read_claim(token, TENANT_PREFIX, &claim) || claim.keyspace_id != realm->keyspace_id) {
        return NULL;
    }
    const struct realm_user *holder = realm_get_user(realm, claim.holder_id);
    return holder != NULL && is_valid(router, token, claim, holder->record->password)
               ? holder->record
               : NULL;
}

const struct account *etcd_token_find_account(const struct router *router, struct slice token)
{
    struct claim claim;
    if (!read_claim(token, CLUSTER_PREFIX, &claim)) {
        return NULL;
    }
    const struct account *account = accounts_get(&router->accounts, claim.holder_id);
    return account != NULL && is_valid(router, token, claim, account->credential) ? account : NULL;
}

bool etcd_token_is_foreign(struct slice token, uint64_t keyspace_id)
{
    struct claim claim;
    return read_claim(token, CLUSTER_PREFIX, &claim) && claim.keyspace_id != keyspace_id;
}

bool etcd_auth_is_enabled(const struct router *router, uint64_t keyspace_id)
{
    const struct realm *realm = realms_get(&router->realms, keyspace_id);
    return realm != NULL && realm->record->enabled;
}

/* A recovery of the catalog may lose withdrawals, so it counts for more than all of them. */
uint64_t etcd_get_rights_mark(const struct router *router, uint64_t keyspace_id)
{
    enum { WITHDRAWAL_BITS = 48 };
    const struct realm *realm = realms_get(&router->realms, keyspace_id);
    const struct directory_group *catalog =
        directory_get_group(router->directory, CATALOG_GROUP_ID);
    return (catalog != NULL ? catalog->recovery_count << WITHDRAWAL_BITS : 0) +
           (realm != NULL ? realm->record->withdrawal_count : 0) + 1;
}

bool etcd_identify(const struct router *router, uint64_t keyspace_id, struct slice token,
                   const char *common_name, struct etcd_user *user)
{
    const struct realm *realm = realms_get(&router->realms, keyspace_id);
    *user = (struct etcd_user){0};
    if (token.size > 0 && realm != NULL && realm->record->enabled) {
        const EtcdUser *holder = find_holder(router, realm, token);
        if (holder == NULL) {
            return false;
        }
        *user = (struct etcd_user){ETCD_USER_BY_TOKEN, holder->id, holder->password->id};
    } else if (common_name != NULL && common_name[0] != '\0') {
        const struct realm_user *named = realm_find_user(realm, common_name);
        user->kind = ETCD_USER_BY_CERTIFICATE;
        user->id = named != NULL ? named->record->id : 0;
    }
    return true;
}

struct realm_user *etcd_user_find(const struct realm *realm, struct etcd_user user)
{
    struct realm_user *found = realm_get_user(realm, user.id);
    if (found == NULL || user.kind != ETCD_USER_BY_TOKEN) {
        return found;
    }
    const StoredCredential *password = found->record->password;
    return password != NULL && password->id == user.password_id ? found : NULL;
}

bool etcd_user_is_proven(const struct router *router, uint64_t keyspace_id, struct etcd_user user)
{
    return etcd_auth_is_enabled(router, keyspace_id) &&
           etcd_user_find(realms_get(&router->realms, keyspace_id), user) != NULL;
}
