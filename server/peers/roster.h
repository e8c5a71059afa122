/* Whom this node knows: the newest record of each node. All threads share one roster. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"

/* Copies what it needs of the admission, whose nodes must include this one. */
struct roster *roster_create(const Flotilla__Disk__V1__Admission *admission, uint64_t cluster_id,
                             size_t loop_count);

/* Once every loop that uses it has ended. */
void roster_destroy(struct roster *roster);

/* Copies a record from the catalog, unless it has one as new. Every loop may tell it every one. */
void roster_learn(struct roster *roster, const Flotilla__Disk__V1__CatalogNode *node);

/* Those that are neither retired nor denied, this one included. */
size_t roster_count_nodes(struct roster *roster);
