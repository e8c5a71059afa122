/* The certificate of an authority, as an operator hands it in. Any thread. */
#pragma once

#include "base/sha256.h"

struct authority {
    char *pem;                      /* The certificate alone, whatever else the text held. */
    uint8_t key_hash[SHA256_BYTES]; /* Of its SubjectPublicKeyInfo, so a renewal keeps it. */
};

/* Safe on any bytes. Returns NULL, or what is wrong with the text, as in "is empty". */
const char *authority_read(struct slice text, struct arena *arena, struct authority *authority);
