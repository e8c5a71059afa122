/* What the feed's streams on one loop share. The router owns it. Without a stream it does nothing.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct router;

/* Zero takes the default, given in brackets. */
struct feed_tuning {
    uint32_t page_bytes;     /* Of rows, in one read for one subscriber [1 MiB]. */
    uint32_t tail_bytes;     /* The same for a read that subscribers share [256 KiB]. */
    size_t queue_bytes;      /* Of frames that a stream's owner has not taken [2 MiB]. */
    size_t loop_queue_bytes; /* The same for all the loop's streams [64 MiB]. */
    size_t crowd_size;       /* This many that are behind in one shard catch up together [16]. */
    uint64_t hold_ms;        /* Between two answers of a group in which nothing happens [1 s]. */
    uint64_t stall_ms;       /* How long reads may fail before a subscriber is told [2 s]. */
};

struct feed_hub *feed_hub_create(struct router *router, const struct feed_tuning *tuning);

/* After host_destroy(), which finishes every stream. */
void feed_hub_destroy(struct feed_hub *hub);

/* The directory has changed. */
void feed_hub_hear_directory(struct feed_hub *hub);

/* A scrub has found damage, so what was read earlier must be given to nobody else. */
void feed_hub_hear_damage(struct feed_hub *hub);

/* Users or roles have changed. */
void feed_hub_hear_access(struct feed_hub *hub);
