/* A store's life, and what goes to the engine or comes from it without a view. */
#include <endian.h>

#include "base/assert.h"
#include "base/reader.h"
#include "storage/state_parts.h"

struct slice state_make_key(struct buffer *buffer, uint64_t group_id, struct slice key)
{
    buffer_clear(buffer);
    buffer_append_u64(buffer, group_id);
    buffer_append(buffer, key);
    return buffer_slice(buffer);
}

struct slice state_make_group_end(struct buffer *buffer, uint64_t group_id)
{
    ASSERT(group_id < UINT64_MAX);
    return state_make_key(buffer, group_id + 1, SLICE_EMPTY);
}

/* ---- The store ---- */

struct state_store *state_store_create(struct engine *engine, size_t cache_bytes)
{
    struct state_store *store = ALLOC(struct state_store);
    store->engine = engine;
    store->max_cached_bytes = cache_bytes;
    TAILQ_INIT(&store->cache);
    pthread_mutex_init(&store->sealed.lock, NULL);
    return store;
}

void state_store_destroy(struct state_store *store)
{
    ASSERT(store->view_count == 0 && store->cursor_count == 0);
    pthread_mutex_destroy(&store->sealed.lock);
    VECTOR_FREE(&store->expected);
    arena_free(&store->expected_keys);
    buffer_free(&store->key);
    buffer_free(&store->value);
    free(store);
}

size_t state_store_get_gathered_bytes(const struct state_store *store)
{
    return store->gathered_bytes;
}

static bool has_rows(struct engine *engine, uint64_t group_id)
{
    struct engine_cursor *cut = state_store_cut_written(engine, group_id);
    struct slice key;
    struct slice value;
    bool found = engine->ops->next(cut, &key, &value);
    engine->ops->close_cursor(cut);
    return found;
}

void state_store_remove_group(struct state_store *store, uint64_t group_id)
{
    /* Rows that are loaded over a range delete have to be compacted down through every level. */
    if (!has_rows(store->engine, group_id)) {
        return;
    }
    struct engine_change removal = {ENGINE_DELETE_RANGE, ENGINE_COLUMN_MAIN,
                                    state_make_key(&store->key, group_id, SLICE_EMPTY),
                                    state_make_group_end(&store->value, group_id)};
    store->engine->ops->write(store->engine, &removal, 1);
}

void state_store_reclaim_group(struct engine *engine, uint64_t group_id)
{
    struct buffer start = {0};
    struct buffer end = {0};
    struct engine_range range = {.start = state_make_key(&start, group_id, SLICE_EMPTY),
                                 .end = state_make_group_end(&end, group_id)};
    engine->ops->reclaim(engine, &range);
    buffer_free(&start);
    buffer_free(&end);
}

struct engine_cursor *state_store_cut_group(struct state_store *store, uint64_t group_id)
{
    return state_store_cut_written(store->engine, group_id);
}

struct engine_cursor *state_store_cut_written(struct engine *engine, uint64_t group_id)
{
    struct buffer start = {0};
    struct buffer end = {0};
    struct engine_range range = {.start = state_make_key(&start, group_id, SLICE_EMPTY),
                                 .end = state_make_group_end(&end, group_id),
                                 .read_once = true};
    struct engine_cursor *cut = engine->ops->open_cursor(engine, &range);
    buffer_free(&start);
    buffer_free(&end);
    return cut;
}

uint64_t state_store_find_group(struct engine *engine, uint64_t first_id)
{
    struct buffer start = {0};
    struct buffer end = {0};
    struct engine_range range = {.start = state_make_key(&start, first_id, SLICE_EMPTY),
                                 .end = state_make_key(&end, UINT64_MAX, SLICE_EMPTY)};
    struct engine_cursor *cursor = engine->ops->open_cursor(engine, &range);
    struct slice key;
    struct slice value;
    struct reader reader = reader_make(engine->ops->next(cursor, &key, &value) ? key : SLICE_EMPTY);
    uint64_t group_id = reader_take_u64(&reader);
    engine->ops->close_cursor(cursor);
    buffer_free(&start);
    buffer_free(&end);
    return group_id;
}

void state_store_load_rows(struct engine *engine, uint64_t group_id, const struct state_row *rows,
                           size_t count)
{
    struct arena arena = {0};
    struct buffer key = {0};
    struct engine_change *changes = ARENA_ARRAY(&arena, struct engine_change, count);
    for (size_t i = 0; i < count; i++) {
        changes[i] = (struct engine_change){
            ENGINE_PUT, ENGINE_COLUMN_MAIN,
            arena_copy(&arena, state_make_key(&key, group_id, rows[i].key)), rows[i].value};
    }
    state_sort_changes(changes, count);
    engine->ops->pace(engine);
    engine->ops->load(engine, changes, count, ENGINE_LOAD_APART);
    buffer_free(&key);
    arena_free(&arena);
}

/* ---- Loads ---- */

void state_load_add(struct state_load *load, struct state_row row)
{
    uint64_t prefix = htobe64(load->group_id);
    uint8_t *key = arena_bytes(&load->arena, sizeof prefix + row.key.size);
    memcpy(key, &prefix, sizeof prefix);
    slice_copy_to(row.key, key + sizeof prefix);
    VECTOR_PUSH(&load->puts, (struct engine_change){ENGINE_PUT, ENGINE_COLUMN_MAIN,
                                                    slice_make(key, sizeof prefix + row.key.size),
                                                    arena_copy(&load->arena, row.value)});
}

size_t state_load_get_bytes(const struct state_load *load)
{
    return load->arena.used_bytes + load->puts.count * sizeof(struct engine_change);
}

void state_load_write(struct state_load *load, struct engine *engine)
{
    if (load->puts.count > 0) {
        engine->ops->pace(engine);
        engine->ops->load(engine, load->puts.items, load->puts.count, ENGINE_LOAD_APART);
    }
    state_load_clear(load);
}

void state_load_clear(struct state_load *load)
{
    arena_free(&load->arena);
    VECTOR_FREE(&load->puts);
}
