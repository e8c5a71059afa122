/* Seals a log group or a keyspace. Any step may be repeated, by anyone, at any time:
 *
 *   1. The catalog notes that the seal has begun. From then on no split or merge begins.
 *   2. Those under way come to their end, so the shards are final.
 *   3. Each group commits its seal.
 *   4. The catalog notes that it is complete. */
#pragma once

#include "groups/routing/route_call.h"

/* One of the two is zero. */
struct source_id {
    uint64_t group_id;
    uint64_t keyspace_id;
};

/* NULL if it is gone. */
const Flotilla__Disk__V1__CatalogSource *source_find(const struct directory *directory,
                                                     struct source_id id);

struct seal_order {
    struct source_id source;
    /* Zero, unless the source is a mirror whose original is sealed. For a keyspace it is then
     * KvControl.copier. A log group's mirror must have taken its seal in a copy already. */
    uint64_t copier;
    struct arena *arena; /* Kept until `on_end`. */
    uint64_t deadline_ms;
    /* Runs once, perhaps before source_seal() returns. After success this loop's directory shows
     * the seal. If the seal has begun and is not complete, the reason is OUTCOME_UNKNOWN. */
    void (*on_end)(void *context, const struct status *status);
    void *context;
};

/* The router is ready. */
void source_seal(struct router *router, const struct seal_order *order);
