/* Reads from RocksDB: single keys, several at once, and ranges. */
#include "base/alloc.h"
#include "storage/rocks_parts.h"

struct rocks_cursor {
    struct engine_cursor cursor;
    rocksdb_readoptions_t *options;
    rocksdb_iterator_t *iterator; /* NULL for an empty range. */
    bool reverse;
    bool started;
    bool skipped;     /* The iterator is at a row that has not been given yet. */
    uint8_t bounds[]; /* RocksDB keeps pointers to them. */
};

static void take_read_error(struct rocks_engine *rocks, char *error)
{
    if (error != NULL && rocks->is_remains) {
        rocks->error_count++;
        free(error);
    } else {
        rocks_stop_on_error(rocks, "read from", error);
    }
}

static struct slice get_pinned(const rocksdb_pinnableslice_t *pinned)
{
    struct slice value;
    value.data = (const uint8_t *)rocksdb_pinnableslice_value(pinned, &value.size);
    return value;
}

bool rocks_get(struct engine *engine, enum engine_column column, struct slice key,
               struct buffer *value)
{
    struct rocks_engine *rocks = get_rocks(engine);
    char *error = NULL;
    rocksdb_pinnableslice_t *found =
        rocksdb_get_pinned_cf(rocks->db, rocks->read_options, get_column(rocks, column),
                              (const char *)key.data, key.size, &error);
    take_read_error(rocks, error);
    if (found == NULL) {
        return false;
    }
    buffer_assign(value, get_pinned(found));
    rocksdb_pinnableslice_destroy(found);
    return true;
}

void rocks_get_many(struct engine *engine, struct engine_lookups *lookups)
{
    struct rocks_engine *rocks = get_rocks(engine);
    const char *keys[ENGINE_MAX_LOOKUPS] = {0};
    size_t sizes[ENGINE_MAX_LOOKUPS] = {0};
    for (size_t i = 0; i < lookups->count; i++) {
        keys[i] = (const char *)lookups->keys[i].data;
        sizes[i] = lookups->keys[i].size;
    }
    rocksdb_pinnableslice_t *found[ENGINE_MAX_LOOKUPS] = {0};
    char *errors[ENGINE_MAX_LOOKUPS] = {0};
    rocksdb_batched_multi_get_cf(rocks->db, rocks->read_options,
                                 get_column(rocks, ENGINE_COLUMN_MAIN), lookups->count, keys, sizes,
                                 found, errors, false);
    for (size_t i = 0; i < lookups->count; i++) {
        take_read_error(rocks, errors[i]);
        if (found[i] == NULL) {
            lookups->take(lookups, i, NULL);
        } else {
            struct slice value = get_pinned(found[i]);
            lookups->take(lookups, i, &value);
            rocksdb_pinnableslice_destroy(found[i]);
        }
    }
}

/* A new cursor sees what other threads wrote, by way of atomics that ThreadSanitizer misses. */
static void show_order_to_sanitizer(struct rocks_engine *rocks)
{
#ifdef __SANITIZE_THREAD__
    if (!rocks->is_log) {
        pthread_mutex_lock(&rocks->write_lock);
        pthread_mutex_unlock(&rocks->write_lock);
    }
#else
    (void)rocks;
#endif
}

struct engine_cursor *rocks_open_cursor(struct engine *engine, const struct engine_range *range)
{
    struct rocks_engine *rocks = get_rocks(engine);
    struct rocks_cursor *cursor =
        alloc_zeroed(1, sizeof *cursor + range->start.size + range->end.size);
    cursor->cursor.engine = engine;
    cursor->reverse = range->reverse;
    if (slice_compare(range->start, range->end) >= 0) {
        return &cursor->cursor;
    }
    char *start = (char *)cursor->bounds;
    char *end = start + range->start.size;
    slice_copy_to(range->start, start);
    slice_copy_to(range->end, end);
    cursor->options = rocksdb_readoptions_create();
    rocksdb_readoptions_set_fill_cache(cursor->options, !range->read_once);
    rocksdb_readoptions_set_iterate_lower_bound(cursor->options, start, range->start.size);
    rocksdb_readoptions_set_iterate_upper_bound(cursor->options, end, range->end.size);
    cursor->iterator =
        rocksdb_create_iterator_cf(rocks->db, cursor->options, get_column(rocks, range->column));
    show_order_to_sanitizer(rocks);
    return &cursor->cursor;
}

static void advance(struct rocks_cursor *cursor)
{
    if (cursor->skipped) {
        cursor->skipped = false;
    } else if (!cursor->started) {
        (cursor->reverse ? rocksdb_iter_seek_to_last
                         : rocksdb_iter_seek_to_first)(cursor->iterator);
        cursor->started = true;
    } else if (rocksdb_iter_valid(cursor->iterator)) {
        (cursor->reverse ? rocksdb_iter_prev : rocksdb_iter_next)(cursor->iterator);
    }
}

bool rocks_next(struct engine_cursor *opened, struct slice *key, struct slice *value)
{
    struct rocks_cursor *cursor = CONTAINER_OF(opened, struct rocks_cursor, cursor);
    if (cursor->iterator == NULL) {
        return false;
    }
    advance(cursor);
    if (!rocksdb_iter_valid(cursor->iterator)) {
        /* Corruption looks like the end, unless we ask. */
        char *error = NULL;
        rocksdb_iter_get_error(cursor->iterator, &error);
        take_read_error(get_rocks(opened->engine), error);
        return false;
    }
    key->data = (const uint8_t *)rocksdb_iter_key(cursor->iterator, &key->size);
    value->data = (const uint8_t *)rocksdb_iter_value(cursor->iterator, &value->size);
    return true;
}

void rocks_skip_to(struct engine_cursor *opened, struct slice key)
{
    struct rocks_cursor *cursor = CONTAINER_OF(opened, struct rocks_cursor, cursor);
    ASSERT(!cursor->reverse && cursor->iterator != NULL);
    rocksdb_iter_seek(cursor->iterator, (const char *)key.data, key.size);
    cursor->started = true;
    cursor->skipped = true;
}

void rocks_close_cursor(struct engine_cursor *opened)
{
    struct rocks_cursor *cursor = CONTAINER_OF(opened, struct rocks_cursor, cursor);
    if (cursor->iterator != NULL) {
        rocksdb_iter_destroy(cursor->iterator);
        rocksdb_readoptions_destroy(cursor->options);
    }
    free(cursor);
}
