/* Copies of the engine's rows that were read lately. A write first reads its key, and even a cached
 * block costs RocksDB several times what this look-up does. One thread at a time. */
#pragma once

#include "base/slice.h"

/* Zero, with a bound, is an empty cache. */
struct row_cache {
    size_t max_bytes;
    size_t bytes;
    struct cached_row *rows; /* By key, and linked from oldest to newest. */
};

void row_cache_clear(struct row_cache *cache);

/* That a row does not exist is worth knowing too: a write to it usually follows. */
struct row {
    bool exists;
    struct slice value;
};

/* The value lasts until the next call that changes the cache. */
bool row_cache_find(struct row_cache *cache, struct slice key, struct row *found);

/* For a key that is not in it. Large rows are passed over. */
void row_cache_add(struct row_cache *cache, struct slice key, struct row contents);

/* Follows a write to the engine, if the key is here. */
void row_cache_update(struct row_cache *cache, struct slice key, struct row contents);
