/* Reads a packed flotilla.peer.v1.Agreement: who founds the cluster, and under which ids. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/catalog.pb-c.h"

uint64_t agreement_derive_cluster_id(struct slice agreement);

/* The catalog's first settings, in `arena`. NULL if the bytes are malformed. */
Flotilla__Disk__V1__CatalogSettings *agreement_decode(struct slice agreement, struct arena *arena);

/* Whether a node's account of itself is fit to go into an agreement. */
bool agreement_can_hold(const Flotilla__Disk__V1__CatalogNode *founder);

/* Zero if no founder has the name, the incarnation and the pin of `node`. */
uint64_t agreement_find_node_id(const Flotilla__Disk__V1__CatalogSettings *settings,
                                const Flotilla__Disk__V1__CatalogNode *node);
