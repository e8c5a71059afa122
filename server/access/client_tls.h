/* What the client and HTTP ports show and trust: --tls-cert-file, --tls-key-file and
 * --tls-client-ca-file. The functions block, and are for the main thread. */
#pragma once

#include "rpc/tls.h"
#include "server/config/settings.h"

/* Both are NULL without a certificate. Otherwise they stay the same through every reload, and any
 * thread may use them. */
struct client_tls {
    struct rpc_tls *grpc;
    struct rpc_tls *http;
};

/* Reads the files, into a `tls` that is zero or was loaded before. New connections then get the new
 * credentials. After a refusal nothing has changed. */
bool client_tls_load(struct client_tls *tls, const struct settings *settings,
                     struct refusal *refusal);
void client_tls_free(struct client_tls *tls);
