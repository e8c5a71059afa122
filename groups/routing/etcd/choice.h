/* Which tenant a caller's selectors lead to, by this loop's copy of the catalog. */
#pragma once

#include "groups/routing/directory.h"
#include "groups/routing/etcd/visitor.h"

/* It lasts until the next announcement. */
struct etcd_choice {
    const struct directory_keyspace *keyspace; /* NULL while nothing has chosen one. */
    uint64_t certificate_digest; /* Unless zero, stands for the selector of its certificate. */
};

/* By the port, the server name and the certificate. Fails if they disagree, if the port is no
 * longer a tenant's, or if a tenant's certificate is not valid. */
bool etcd_choose_by_connection(const struct directory *directory, const struct etcd_origin *origin,
                               struct etcd_choice *choice, struct status *status);

/* Takes one more selector into account, if it is any keyspace's. */
bool etcd_choose_by(const struct directory *directory, struct selector selector,
                    struct etcd_choice *choice, struct status *status);
