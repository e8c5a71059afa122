/* The nodes that are not retired, as one command sees them. */
#pragma once

#include "groups/machines/catalog/catalog_store.h"
#include "groups/placement/placement.h"

struct roster_node {
    Flotilla__Disk__V1__CatalogNode *record;
    const Flotilla__Disk__V1__CatalogLoad *load;
    bool live; /* The proposer heard it, and it is not denied. */
};

struct roster {
    struct roster_node *nodes;
    size_t count;
};

/* In the store's arena. */
struct roster roster_load(struct catalog_store *store,
                          const Flotilla__Disk__V1__CatalogCommand *command);

/* NULL if the node is unknown or retired. */
struct roster_node *roster_find(const struct roster *roster, uint64_t node_id);

/* Those that are not leaving, draining or denied. */
struct placement_node *roster_list_placeable(const struct roster *roster, struct arena *arena,
                                             size_t *count);

/* Fails with PRECONDITION_FAILED unless the node can take a replica of this size now. */
bool roster_check_fit(const struct roster_node *node, uint64_t group_bytes, struct status *status);

/* Whether most voters are live, if `absent_node_id`, which may be zero, is not. */
bool roster_has_planned_quorum(const struct roster *roster,
                               const Flotilla__Disk__V1__CatalogGroup *group,
                               uint64_t absent_node_id);
bool roster_has_committed_quorum(const struct roster *roster,
                                 const Flotilla__Disk__V1__CatalogGroup *group,
                                 uint64_t absent_node_id);
/* Likewise for the committed voters, if each learner that is to vote but is not live was promoted
 * already, and nobody has reported that. */
bool roster_has_midway_quorum(const struct roster *roster,
                              const Flotilla__Disk__V1__CatalogGroup *group,
                              uint64_t absent_node_id);
