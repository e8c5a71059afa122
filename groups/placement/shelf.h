/* One node's groups, to pick from. Zero is an empty shelf. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct shelf {
    VECTOR(uint32_t) groups;
    size_t taken_count;
};

static inline bool shelf_is_empty(const struct shelf *shelf)
{
    return shelf->taken_count == shelf->groups.count;
}

/* Each group comes once, in a scattered order, so that the shards of one keyspace do not all go the
 * same way. */
static inline size_t shelf_take(struct shelf *shelf)
{
    const uint64_t prime_above_any_count = 2654435761;
    return shelf->groups.items[shelf->taken_count++ * prime_above_any_count % shelf->groups.count];
}
