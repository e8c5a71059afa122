/* Finds which of the tenants' issuers has signed a client's certificate. These authorities are in
 * no TLS context, so nothing else trusts them, and their names may all be the same. */
#pragma once

#include "groups/routing/directory.h"
#include "groups/routing/etcd/visitor.h"

/* Of those that have the name of a certificate's issuer, if it does not give that one's key id. */
enum { ETCD_ISSUERS_MAX_TRIED = 32 };

/* One loop's. Zero is an empty one. */
struct etcd_issuers {
    uint64_t selector_digest;
    struct issuer *all;
    struct arena arena;
};

/* `certificate` is in DER form, and its holder has proven the key. */
struct etcd_issuer etcd_issuers_find(struct etcd_issuers *issuers,
                                     const struct directory *directory, struct slice certificate);

void etcd_issuers_free(struct etcd_issuers *issuers);
