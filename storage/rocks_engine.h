/* The engine of engine.h on RocksDB. Close every cursor before closing its engine.
 *
 * Opening blocks while RocksDB recovers. Corruption stops the process with FATAL_DAMAGED, and any
 * other failure with FATAL_STORAGE. */
#pragma once

#include "storage/engine.h"

enum rocks_opening {
    ROCKS_CREATE_IF_MISSING,
    ROCKS_MUST_EXIST, /* A missing store is damage: it must not pass for a new one. */
};

/* All three columns behind one write-ahead log, which every write syncs. */
struct engine *rocks_engine_open_log(const char *path, enum rocks_opening opening);

/* One column and no write-ahead log. `cache_bytes` bounds the cache of blocks read from disk. */
struct engine *rocks_engine_open_state(const char *path, enum rocks_opening opening,
                                       size_t cache_bytes);
