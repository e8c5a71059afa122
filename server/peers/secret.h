/* The cluster's shared secret, and the proofs by which peers show that they hold it. */
#pragma once

#include "base/slice.h"
#include "server/refusal.h"

enum { SECRET_MIN_BYTES = 16, SECRET_MAX_BYTES = 4096, SECRET_KEY_BYTES = 32, SECRET_KEYS = 2 };

/* Zero is no secret, under which no proof holds. */
struct secret {
    bool present;
    uint8_t keys[SECRET_KEYS][SECRET_KEY_BYTES]; /* They differ only during a rotation. */
};

/* The file holds one secret, or two with an empty line between them. A byte order mark, the kind of
 * line ending, and white space at either end of a line make no difference. */
bool secret_load(const char *path, struct secret *secret, struct refusal *refusal);

/* Writes a new random secret that only its owner can read. An existing file is kept. */
bool secret_create_file(const char *path, struct refusal *refusal);

/* What a proof is good for. It is useless with any of these changed. */
struct proof_scope {
    enum { PROOF_BY_CALLER = 1, PROOF_BY_ANSWERER = 2 } direction;
    const char *path;       /* Of the method. */
    const uint8_t *binding; /* Of the TLS connection. */
};

/* For each key, the HMAC-SHA-256 of: u8 direction | binding | path. One that holds is enough. */
struct secret_proof {
    uint8_t codes[SECRET_KEYS][SECRET_KEY_BYTES];
};

/* Returns the proof's bytes, which are empty without a secret. */
struct slice secret_make_proof(const struct secret *secret, struct proof_scope scope,
                               struct secret_proof *proof);
bool secret_verify_proof(const struct secret *secret, struct proof_scope scope, struct slice proof);
