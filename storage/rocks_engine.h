/* The engine of engine.h on RocksDB. Close every cursor before closing its engine.
 *
 * Opening blocks while RocksDB recovers. Corruption stops the process with FATAL_DAMAGED, and any
 * other failure with FATAL_STORAGE. */
#pragma once

#include "storage/engine.h"

enum rocks_opening {
    ROCKS_CREATE_IF_MISSING,
    ROCKS_MUST_EXIST, /* A missing store is damage: it must not pass for a new one. */
    /* These two change no file, and must be given no write. The write-ahead log counts up to its
     * first bad record, and the second also overlooks a missing table until that is read. */
    ROCKS_READ_ONLY,
    ROCKS_SALVAGE,
    /* See rocks_remains.h. Opening gives NULL in place of a stop. A read that fails is only
     * counted, and ends as if there were no more. One thread at a time. */
    ROCKS_REMAINS,
};

/* All three columns behind one write-ahead log, which every write syncs. The key of two zero
 * bytes is the engine's own. */
struct engine *rocks_engine_open_log(const char *path, enum rocks_opening opening);

/* One column and no write-ahead log. `cache_bytes` bounds the cache of blocks read from disk. */
struct engine *rocks_engine_open_state(const char *path, enum rocks_opening opening,
                                       size_t cache_bytes);

/* Of an engine of ROCKS_REMAINS. */
size_t rocks_engine_count_errors(struct engine *engine);
