/* Who calls etcd's API, before and after the gate. */
#pragma once

#include "base/sha256.h"
#include "groups/routing/access/caller.h"
#include "groups/routing/etcd/identity.h"

struct directory;

/* Which of the authorities in tenants' selectors has signed a certificate. */
struct etcd_issuer {
    bool is_known;
    const char *problem; /* Unless NULL, why the certificate is not valid all the same. */
    uint8_t key_hash[SHA256_BYTES];
};

/* A client's certificate, whose key the handshake has proven. */
struct etcd_certificate {
    const char *common_name;
    /* NULL unless the node's own authorities vouch for it: its names as a user of the cluster. */
    const struct login *login;
    /* By this copy of the catalog, which may be newer than the connection. */
    struct etcd_issuer (*find_issuer)(struct etcd_certificate *certificate,
                                      const struct directory *directory);
};

/* The gate's own, for one connection. It starts as zero. */
struct etcd_connection {
    bool knows_catalog;   /* This node has had all that was committed before it opened. */
    uint64_t password_id; /* See login.proven_id. */
};

/* What a connection and a request show. Borrowed until the call is finished. Any part may be zero.
 */
struct etcd_origin {
    struct slice token; /* From `token`, or else `authorization`. */
    uint16_t port;      /* A tenant's, as the catalog has it. Zero for the client port. */
    bool has_tls;
    const char *server_name;
    struct etcd_certificate *certificate;
    struct etcd_connection *connection;
    const char *remote_host;
    bool requires_leader; /* It sent `hasleader`. */
};

/* A value that may be kept. As with a caller, what it may do is looked up at each check. */
struct etcd_visitor {
    uint64_t keyspace_id;
    struct caller caller; /* Anonymous unless it is a user of the cluster. */
    struct etcd_user user;
    uint64_t selector_digest; /* Unless zero, stands for the selector that its certificate has. */
    bool requires_leader;
};

/* Whether it is proven as far as the cluster demands, and what it relies on is still there. What it
 * may then do is for permits.h. */
bool etcd_visitor_is_admitted(const struct router *router, const struct etcd_visitor *visitor);
