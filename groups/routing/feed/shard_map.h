/* A keyspace's index as it was at one moment, which all the sources that have sent it share. */
#pragma once

#include "base/containers.h"
#include "groups/feed/shard_index.h"
#include "groups/routing/directory.h"

enum { SHARD_MAP_FRAME_BYTES = 1024 * 1024 }; /* Of boundaries, roughly. */

struct shard_map {
    Flotilla__V1__ShardIndex index;
    uint8_t hash[FEED_HASH_BYTES];

    uint64_t keyspace_id;
    size_t hold_count;
    struct arena arena;
    UT_hash_handle hh;
};

/* The maps that are current. Zero is an empty one. */
struct shard_map_cache {
    struct shard_map *by_keyspace;
};

/* The map lasts until the cache is cleared, or for as long as it is held. */
struct shard_map *shard_map_cache_get(struct shard_map_cache *cache,
                                      const struct directory_keyspace *keyspace);
void shard_map_cache_clear(struct shard_map_cache *cache);

/* Lets go of what `*holder` held, and holds `map`. Either may be NULL. */
void shard_map_hold(struct shard_map **holder, struct shard_map *map);

/* The Index frames that lead from `base` to `map`, or if that is NULL the full ones. They are in
 * `arena` and borrow from the maps. Returns how many, at least one. */
size_t shard_map_describe(const struct shard_map *base, const struct shard_map *map,
                          Flotilla__V1__Index ***frames, struct arena *arena);
