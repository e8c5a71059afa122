/* Which tenant a caller's selectors lead to, by this loop's copy of the catalog. */
#pragma once

#include "groups/routing/directory.h"
#include "groups/routing/etcd/visitor.h"

/* It lasts until the next announcement. */
struct etcd_choice {
    const struct directory_keyspace *keyspace; /* NULL while nothing has chosen one. */
    struct etcd_issuer issuer;
    bool is_by_certificate;
};

/* By the port, the server name and the certificate. Fails if they disagree, if the port is no
 * longer a tenant's, or if a tenant's certificate is not valid. */
bool etcd_choose_by_connection(const struct directory *directory, const struct etcd_origin *origin,
                               struct etcd_choice *choice, struct status *status);

/* Takes one more selector into account, if it is any keyspace's. */
bool etcd_choose_by(const struct directory *directory, struct selector selector,
                    struct etcd_choice *choice, struct status *status);

/* Once a tenant is chosen: notes in `visitor` what its certificate counts for there. Returns the
 * common name if that may stand for a user of the tenant, or else NULL. */
const char *etcd_weigh_certificate(const struct etcd_choice *choice,
                                   const struct etcd_certificate *certificate,
                                   struct etcd_visitor *visitor);
