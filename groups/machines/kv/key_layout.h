/* How a keyspace orders its keys, and which of them always stay together.
 *
 * Shards are ranges of sort keys. In an ordered keyspace a key is its own sort key. In a hashed one
 * the sort key is the 64-bit hash of the key's unit, big-endian, followed by the key, and shard
 * bounds are 8 bytes long. */
#pragma once

#include "base/buffer.h"

struct key_layout {
    bool hashed;
    bool no_split;       /* The whole keyspace is one unit. */
    uint32_t unit_depth; /* Keys that share this many `/`-separated segments; zero: each alone. */
};

/* A prefix of `key`. */
struct slice key_layout_get_unit(const struct key_layout *layout, struct slice key);

void key_layout_append_sort_key(const struct key_layout *layout, struct slice key,
                                struct buffer *sort_key);
