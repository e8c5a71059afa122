/* The names of histories and of places in them. Ids start at 1, so zero means none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { CATALOG_GROUP_ID = 1 };

struct lineage {
    uint64_t cluster_id;
    uint64_t epoch;
};

/* One entry of one group's log. */
struct position {
    uint64_t term;
    uint64_t index;
};

static inline bool lineage_equal(struct lineage a, struct lineage b)
{
    return a.cluster_id == b.cluster_id && a.epoch == b.epoch;
}
