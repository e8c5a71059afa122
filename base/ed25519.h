/* Ed25519 signatures, on raw keys. Any thread. */
#pragma once

#include "base/slice.h"

enum { ED25519_KEY_BYTES = 32, ED25519_SIGNATURE_BYTES = 64 };

struct ed25519_signer;

/* Any ED25519_KEY_BYTES are a private key. */
struct ed25519_signer *ed25519_signer_create(const uint8_t *private_key);
void ed25519_signer_destroy(struct ed25519_signer *signer);

/* It lasts as long as the signer. */
struct slice ed25519_get_public_key(const struct ed25519_signer *signer);

void ed25519_sign(const struct ed25519_signer *signer, struct slice message,
                  uint8_t signature[ED25519_SIGNATURE_BYTES]);

/* Safe on any bytes. */
bool ed25519_verify(struct slice public_key, struct slice message, struct slice signature);
