/* Builds the first records of a new group, and of a new cluster. Everything is in `arena`. */
#pragma once

#include "groups/machines/catalog/catalog.h"

struct origin_plan {
    uint64_t group_id;
    Flotilla__Disk__V1__GroupKind kind;
    Flotilla__Disk__V1__Policy policy;
    uint64_t cluster_id;
    uint64_t epoch_seed; /* Groups that share it still get different epochs. */
    const ProtobufCMessage *settings;
    Flotilla__Disk__V1__Timing *timing;
    const uint64_t *node_ids; /* The first leader, the other voters, then the learners. */
    size_t node_count;
    size_t voter_count;
    uint64_t quota_bytes;
    uint32_t replicas;
};

/* With its origin, its first plan, and the origin's configuration as committed, but no name. */
Flotilla__Disk__V1__CatalogGroup *catalog_build_group(const struct origin_plan *plan,
                                                      struct arena *arena);

Flotilla__Disk__V1__PlannedMember *catalog_make_planned_member(uint64_t node_id, bool voter,
                                                               struct arena *arena);
