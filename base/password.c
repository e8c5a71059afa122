/* On OpenSSL, which fails here only for want of memory. */
#include "base/password.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "base/assert.h"

enum {
    BLOCK_SIZE = 8,
    PARALLELISM = 1,
    MAX_MEMORY_BYTES = 2 * 128 * BLOCK_SIZE << PASSWORD_MAX_COST
};

void password_hash(struct slice password, struct slice salt, uint32_t cost,
                   uint8_t hash[PASSWORD_HASH_BYTES])
{
    ASSERT(cost >= PASSWORD_MIN_COST && cost <= PASSWORD_MAX_COST);
    bool hashed = EVP_PBE_scrypt((const char *)password.data, password.size, salt.data, salt.size,
                                 UINT64_C(1) << cost, BLOCK_SIZE, PARALLELISM, MAX_MEMORY_BYTES,
                                 hash, PASSWORD_HASH_BYTES) == 1;
    ASSERT(hashed);
}

bool password_hashes_equal(const uint8_t a[PASSWORD_HASH_BYTES],
                           const uint8_t b[PASSWORD_HASH_BYTES])
{
    return CRYPTO_memcmp(a, b, PASSWORD_HASH_BYTES) == 0;
}
