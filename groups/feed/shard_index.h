/* A keyspace's index on the feed: its hash, and how frames change it. See feed.proto. */
#pragma once

#include "base/arena.h"
#include "flotilla/v1/feed.pb-c.h"

enum { FEED_HASH_BYTES = 16 };

/* `index` is whole, not a delta. The hash is never all zero. */
void shard_index_hash(const Flotilla__V1__ShardIndex *index, uint8_t hash[FEED_HASH_BYTES]);

/* Returns `base` as changed by `delta`, all of it in `arena`. A NULL base is empty. Returns NULL if
 * the delta is out of order, adds a boundary that is there, or removes one that is not. */
Flotilla__V1__ShardIndex *shard_index_apply(const Flotilla__V1__ShardIndex *base,
                                            const Flotilla__V1__ShardIndex *delta,
                                            struct arena *arena);
