/* The slow hash of passwords: scrypt with r = 8 and p = 1. */
#pragma once

#include "base/slice.h"

enum {
    PASSWORD_HASH_BYTES = 32,
    PASSWORD_SALT_BYTES = 16,
    /* A cost is the binary logarithm of N. The default takes 32 MiB and about a tenth of a second.
     */
    PASSWORD_MIN_COST = 10,
    PASSWORD_DEFAULT_COST = 15,
    PASSWORD_MAX_COST = 16,
};

/* Blocks, so it is never for a loop. */
void password_hash(struct slice password, struct slice salt, uint32_t cost,
                   uint8_t hash[PASSWORD_HASH_BYTES]);

/* Takes the same time wherever they differ. */
bool password_hashes_equal(const uint8_t a[PASSWORD_HASH_BYTES],
                           const uint8_t b[PASSWORD_HASH_BYTES]);
