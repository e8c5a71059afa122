/* Reads and changes single rows, and caches those that were read: a write first reads its key, and
 * even a cached block costs RocksDB several times what a look-up here does. */
#include <endian.h>

#include "base/assert.h"
#include "base/macros.h"
#include "storage/state_parts.h"

enum {
    MAX_CACHED_ROW_BYTES = 16 * KIB,
    SPARE_BYTES = 16, /* A value's header grows a little as its key is overwritten. */
};

/* ---- Rows ---- */

static size_t get_row_bytes(const struct row *row)
{
    return sizeof *row + STATE_KEY_PREFIX_BYTES + row->hh.keylen + row->value_capacity;
}

struct row *row_find(const struct state_view *view, struct slice key)
{
    struct row *row = NULL;
    HASH_FIND(hh, view->rows, key.size > 0 ? key.data : (const uint8_t *)"", (unsigned)key.size,
              row);
    return row;
}

static struct row *add_row(struct state_view *view, struct slice key)
{
    struct row *row = alloc_bytes(sizeof *row + STATE_KEY_PREFIX_BYTES + key.size);
    *row = (struct row){.view = view};
    uint64_t prefix = htobe64(view->group_id);
    memcpy(row->engine_key, &prefix, sizeof prefix);
    slice_copy_to(key, row->engine_key + sizeof prefix);
    HASH_ADD_KEYPTR(hh, view->rows, row->engine_key + sizeof prefix, (unsigned)key.size, row);
    return row;
}

static void free_if_unused(struct row *row)
{
    if (!row->is_cached && !row->is_unwritten) {
        HASH_DEL(row->view->rows, row);
        free(row->value);
        free(row);
    }
}

/* The value becomes its first `kept_size` bytes and then `tail`, which may be a part of it. */
static void set_value(struct row *row, size_t kept_size, struct slice tail)
{
    struct state_store *store = row->view->store;
    size_t size = kept_size + tail.size;
    ASSERT(size < UINT32_MAX / 4);
    uint8_t *old_value = row->value;
    bool fits = size <= row->value_capacity && row->value_capacity <= 2 * (size + SPARE_BYTES);
    bool moves = row->is_lent || !fits;
    if (moves) {
        size_t capacity = kept_size > 0 ? 2 * size : size + SPARE_BYTES;
        store->cached_bytes += row->is_cached ? capacity - row->value_capacity : 0;
        row->value_capacity = (uint32_t)capacity;
        row->value = alloc_bytes(capacity);
        slice_copy_to(slice_make(old_value, kept_size), row->value);
    }
    if (tail.size > 0) {
        memmove(row->value + kept_size, tail.data, tail.size);
    }
    row->value_size = (uint32_t)size;
    if (row->is_lent) {
        VECTOR_PUSH(&store->sealed.old_values, old_value);
        row->is_lent = false;
    } else if (moves) {
        free(old_value);
    }
}

/* ---- The cache ---- */

static void uncache(struct row *row)
{
    struct state_store *store = row->view->store;
    if (row->is_cached) {
        row->is_cached = false;
        store->cached_bytes -= get_row_bytes(row);
        TAILQ_REMOVE(&store->cache, row, in_cache);
    }
}

/* Evicts the oldest rows, but gives one that was read again since its last turn another. */
static void make_room(struct state_store *store, size_t bytes)
{
    while (store->cached_bytes + bytes > store->max_cached_bytes) {
        struct row *oldest = TAILQ_FIRST(&store->cache);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a row leaves the cache before it is freed. */
        if (oldest->was_read_again) {
            oldest->was_read_again = false;
            TAILQ_REMOVE(&store->cache, oldest, in_cache);
            TAILQ_INSERT_TAIL(&store->cache, oldest, in_cache);
        } else {
            uncache(oldest);
            free_if_unused(oldest);
        }
    }
}

/* That a row does not exist is worth knowing too: a write to it usually follows. */
struct row *row_cache(struct state_view *view, struct slice key, bool exists, struct slice value)
{
    struct state_store *store = view->store;
    size_t bytes = sizeof(struct row) + STATE_KEY_PREFIX_BYTES + key.size + value.size;
    if (bytes > MIN(MAX_CACHED_ROW_BYTES, store->max_cached_bytes)) {
        return NULL;
    }
    make_room(store, bytes);
    struct row *row = add_row(view, key);
    row->exists = exists;
    set_value(row, 0, value);
    row->is_cached = true;
    store->cached_bytes += get_row_bytes(row);
    TAILQ_INSERT_TAIL(&store->cache, row, in_cache);
    return row;
}

void row_report_written(struct row *row)
{
    struct state_store *store = row->view->store;
    row->is_unwritten = false;
    /* It may have grown since it was cached. */
    if (get_row_bytes(row) > MAX_CACHED_ROW_BYTES ||
        store->cached_bytes > store->max_cached_bytes) {
        uncache(row);
    }
    free_if_unused(row);
}

/* ---- Views ---- */

struct state_view *state_view_open(struct state_store *store, uint64_t group_id)
{
    struct state_view *view = ALLOC(struct state_view);
    view->store = store;
    view->group_id = group_id;
    store->view_count++;
    return view;
}

void state_view_close(struct state_view *view)
{
    struct state_store *store = view->store;
    ASSERT(store->expected.count == 0);
    if (view->is_sealed) {
        state_store_settle(store);
    }
    if (view->unwritten.count > 0) {
        LIST_REMOVE(view, in_store);
    }
    struct row *row = view->rows;
    HASH_CLEAR(hh, view->rows);
    while (row != NULL) {
        struct row *next = row->hh.next;
        uncache(row);
        free(row->value);
        free(row);
        row = next;
    }
    store->gathered_bytes -= view->gathered_bytes;
    store->view_count--;
    VECTOR_FREE(&view->unwritten);
    free(view);
}

/* Leaves the engine's key in store->key. */
static bool get_written(struct state_view *view, struct slice key, struct slice *value)
{
    struct state_store *store = view->store;
    struct slice engine_key = state_make_key(&store->key, view->group_id, key);
    bool exists =
        store->engine->ops->get(store->engine, ENGINE_COLUMN_MAIN, engine_key, &store->value);
    *value = exists ? buffer_slice(&store->value) : SLICE_EMPTY;
    return exists;
}

bool state_get(struct state_view *view, struct slice key, struct slice *value)
{
    struct row *row = row_find(view, key);
    if (row != NULL) {
        row->was_read_again = row->was_read;
        row->was_read = true;
        *value = row_get_value(row);
        return row->exists;
    }
    bool exists = get_written(view, key, value);
    /* Not `key`, which may be in the value of a row that is about to be evicted. */
    row = row_cache(view, slice_skip(buffer_slice(&view->store->key), STATE_KEY_PREFIX_BYTES),
                    exists, *value);
    if (row != NULL) {
        row->was_read = true;
    }
    return exists;
}

static void change(struct row *row, bool exists, size_t kept_size, struct slice tail)
{
    struct state_view *view = row->view;
    if (!row->is_unwritten) {
        if (view->unwritten.count == 0) {
            LIST_INSERT_HEAD(&view->store->unwritten_views, view, in_store);
        }
        row->is_unwritten = true;
        VECTOR_PUSH(&view->unwritten, row);
        row_order_add(&view->order, row);
    }
    size_t old_bytes = row->is_changed ? get_row_bytes(row) : 0;
    row->is_changed = true;
    row->exists = exists;
    set_value(row, kept_size, tail);
    view->gathered_bytes += get_row_bytes(row) - old_bytes;
    view->store->gathered_bytes += get_row_bytes(row) - old_bytes;
}

static struct row *find_or_add_row(struct state_view *view, struct slice key)
{
    struct row *row = row_find(view, key);
    return row != NULL ? row : add_row(view, key);
}

void state_put(struct state_view *view, struct slice key, struct slice value)
{
    change(find_or_add_row(view, key), true, 0, value);
}

void state_delete(struct state_view *view, struct slice key)
{
    change(find_or_add_row(view, key), false, 0, SLICE_EMPTY);
}

void state_append(struct state_view *view, struct slice key, struct slice tail)
{
    struct row *row = row_find(view, key);
    if (row == NULL) {
        struct slice value;
        (void)get_written(view, key, &value);
        row = add_row(view, key);
        set_value(row, 0, value);
    }
    change(row, true, row->value_size, tail);
}
