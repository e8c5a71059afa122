/* The OpenSSL side of rpc/tls.h, for ciphers. */
#pragma once

#include <openssl/ssl.h>

#include "rpc/tls.h"

/* One end of a connection, with the credentials of this moment. A server has no `host_name`.
 * `needs_protocol` says whether the handshake must have agreed on one by ALPN. */
SSL *rpc_credentials_make_ssl(struct rpc_tls *tls, const char *host_name, uint64_t *generation,
                              bool *needs_protocol);

/* NULL for NULL. */
const struct rpc_certificate *rpc_credentials_describe(const X509 *certificate,
                                                       struct arena *arena);
