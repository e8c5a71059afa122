/* Builds the GroupOrigin of a new group. Everything is in `arena`. */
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
};

Flotilla__Disk__V1__GroupOrigin *catalog_build_origin(const struct origin_plan *plan,
                                                      struct arena *arena);
