/* The inside of an engine on RocksDB. Only its own files include this. */
#pragma once

#include <pthread.h>
#include <rocksdb/c.h>
#include <stdatomic.h>

#include "base/assert.h"
#include "base/macros.h"
#include "storage/engine.h"
#include "storage/rocks_blobs.h"

struct rocks_engine {
    struct engine engine;
    char *path;
    bool is_log;
    bool is_read_only;
    bool is_remains;
    size_t error_count;
    rocksdb_t *db;
    rocksdb_options_t *main_options;
    rocksdb_writeoptions_t *write_options;
    rocksdb_readoptions_t *read_options;
    size_t column_count;
    rocksdb_column_family_handle_t *columns[ENGINE_COLUMN_COUNT];
    atomic_size_t range_deletes[ENGINE_COLUMN_COUNT];
    atomic_size_t load_count;
    pthread_mutex_t write_lock;
    /* Under that lock. */
    struct rocks_blobs blobs;
    size_t reclaim_count;
};

static inline struct rocks_engine *get_rocks(struct engine *engine)
{
    return CONTAINER_OF(engine, struct rocks_engine, engine);
}

static inline rocksdb_column_family_handle_t *get_column(struct rocks_engine *rocks,
                                                         enum engine_column column)
{
    ASSERT(column < rocks->column_count);
    return rocks->columns[column];
}

/* Does nothing if `error` is NULL. */
void rocks_stop_on_error(const struct rocks_engine *rocks, const char *action, const char *error);

/* The reading half of engine_ops. */
bool rocks_get(struct engine *engine, enum engine_column column, struct slice key,
               struct buffer *value);
void rocks_get_many(struct engine *engine, struct engine_lookups *lookups);
struct engine_cursor *rocks_open_cursor(struct engine *engine, const struct engine_range *range);
bool rocks_next(struct engine_cursor *opened, struct slice *key, struct slice *value);
void rocks_skip_to(struct engine_cursor *opened, struct slice key);
void rocks_close_cursor(struct engine_cursor *opened);
