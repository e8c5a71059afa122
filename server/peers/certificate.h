/* A peer's certificate names its slot with the URI flotilla://node/NAME. */
#pragma once

#include "base/buffer.h"
#include "groups/common/limits.h"
#include "rpc/tls.h"
#include "server/peers/pin.h"

#define CERTIFICATE_URI_PREFIX "flotilla://node/"

/* What a connection shows about its other end. */
struct peer_facts {
    char slot[LIMIT_NAME_BYTES + 1]; /* The node's name in its certificate. */
    struct pin pin;
    bool proved_secret;
};

/* Fills the slot and the pin. Returns NULL, or what is wrong. Accepts NULL. */
const char *certificate_read(const struct rpc_certificate *certificate, struct peer_facts *facts);

/* Appends a new key, and a certificate that it has signed for the slot, in PEM form. */
void certificate_make(const char *slot, struct buffer *text);
