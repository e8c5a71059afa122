/* The key prefixes that are behind in one shard, when they are many. Each alone would have the
 * shard go through all of its history, so they share one sweep, which gathers them as it rises. */
#pragma once

#include "groups/routing/feed/part.h"

/* Embedded in a tail. */
struct crowd {
    struct part_list parts;
    struct query query;
    uint64_t asked_ms;
    struct timer timer;
    uint64_t mark; /* After which it is reading, or else up to which it has read. */
    bool asked_previous;
};

void crowd_init(struct crowd *crowd);
void crowd_stop(struct crowd *crowd);

/* Whether the part, which is routed and reads changes, should join its tail's crowd. */
bool crowd_wants(const struct part *part);

/* Whether its read has taken so long that subscribers should hear of it. */
bool crowd_is_overdue(const struct crowd *crowd, const struct feed_hub *hub);

/* For part_enter(). */
void crowd_add(struct crowd *crowd, struct part *part);
void crowd_remove(struct crowd *crowd, struct part *part);
