/* The SHA-256 of bytes that pass by in parts. */
#pragma once

#include "base/arena.h"

enum { SHA256_BYTES = 32 };

struct sha256 *sha256_create(void);
void sha256_destroy(struct sha256 *hashing);

void sha256_add(struct sha256 *hashing, struct slice bytes);
/* After the last part. Either then begins anew, which is quicker than making another. */
void sha256_take(struct sha256 *hashing, uint8_t sha256[SHA256_BYTES]);
struct slice sha256_finish(struct sha256 *hashing, struct arena *arena);

void sha256_hmac(struct slice key, struct slice bytes, uint8_t mac[SHA256_BYTES]);
