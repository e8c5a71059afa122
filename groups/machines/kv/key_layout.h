/* How a keyspace orders its keys, and which of them always stay together.
 *
 * Shards are ranges of sort keys. In an ordered keyspace a key is its own sort key. In a hashed one
 * the sort key is the 64-bit hash of the key's unit, big-endian, as are the shards' bounds. */
#pragma once

#include "groups/machines/kv/key_span.h"

struct key_layout {
    bool hashed;
    bool no_split;       /* The whole keyspace is one unit. */
    uint32_t unit_depth; /* Keys that share this many `/`-separated segments; zero: each alone. */
};

struct unit_hash {
    uint8_t bytes[8];
};

/* A prefix of `key`: through its last shared `/`, or all of a key that has too few. */
struct slice key_layout_get_unit(const struct key_layout *layout, struct slice key);

/* Whether every key of `span` is in one unit, which then is the unit of its start. */
bool key_layout_is_one_unit(const struct key_layout *layout, struct key_span span,
                            struct arena *arena);

/* What of `key` decides its shard: itself, or the hash of its unit, which is put in `storage`. */
struct slice key_layout_get_locator(const struct key_layout *layout, struct slice key,
                                    struct unit_hash *storage);

/* Whether `key` belongs to this range of sort keys. */
bool key_layout_is_within(const struct key_layout *layout, struct key_span range, struct slice key);
