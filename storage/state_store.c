/* Gathers each group's changes in a hash table, so that a get or a put costs one look-up.
 *
 * Order is made only on demand: opening a cursor adds the keys that are new since the last one to a
 * tree, and a write-down sorts. No change is freed before the write-down, which is what lets a
 * caller write under an open cursor. An engine key is the group's id, then the machine's key. */
#include "storage/state_store.h"

#include <endian.h>

#include "base/assert.h"
#include "base/containers.h"
#include "base/macros.h"
#include "base/reader.h"
#include "storage/row_cache.h"

struct change {
    RB_ENTRY(change) in_tree;
    uint8_t *value;
    uint32_t value_size;
    uint32_t value_capacity;
    bool deleted;
    UT_hash_handle hh; /* Points to the engine key, and links the changes from oldest to newest. */
};

RB_HEAD(change_tree, change);

struct state_view {
    struct state_store *store;
    uint64_t group_id;
    struct arena arena;
    struct change *changes;
    struct change_tree tree;
    struct change *first_unordered;  /* It and all newer changes are not in the tree. */
    LIST_ENTRY(state_view) in_store; /* While it has changes. */
};

struct state_store {
    struct engine *engine;
    LIST_HEAD(, state_view) changed_views;
    struct row_cache cache;
    size_t gathered_bytes;
    size_t view_count;
    size_t cursor_count;
    struct buffer key;
    struct buffer value;
};

struct state_cursor {
    struct state_store *store;
    bool reverse;
    struct buffer start;
    struct buffer end;
    struct change *gathered; /* The next one in range, or NULL. */
    struct engine_cursor *stored;
    enum { STORED_CONSUMED, STORED_WAITING, STORED_ENDED } stored_state;
    struct slice stored_key;
    struct slice stored_value;
};

static struct slice get_key(const struct change *change)
{
    return slice_make(change->hh.key, change->hh.keylen);
}

static struct slice get_value(const struct change *change)
{
    return slice_make(change->value, change->value_size);
}

static int compare_changes(const struct change *a, const struct change *b)
{
    return slice_compare(get_key(a), get_key(b));
}

TREE_GENERATE(change_tree, change, in_tree, compare_changes)

static struct slice make_key(struct buffer *buffer, uint64_t group_id, struct slice key)
{
    buffer_clear(buffer);
    buffer_append_u64(buffer, group_id);
    buffer_append(buffer, key);
    return buffer_slice(buffer);
}

static struct slice make_group_end(struct buffer *buffer, uint64_t group_id)
{
    ASSERT(group_id < UINT64_MAX);
    return make_key(buffer, group_id + 1, SLICE_EMPTY);
}

/* ---- The store ---- */

struct state_store *state_store_create(struct engine *engine, size_t cache_bytes)
{
    struct state_store *store = ALLOC(struct state_store);
    store->engine = engine;
    store->cache.max_bytes = cache_bytes;
    return store;
}

void state_store_destroy(struct state_store *store)
{
    ASSERT(store->view_count == 0 && store->cursor_count == 0);
    row_cache_clear(&store->cache);
    buffer_free(&store->key);
    buffer_free(&store->value);
    free(store);
}

size_t state_store_get_gathered_bytes(const struct state_store *store)
{
    return store->gathered_bytes;
}

static void drop_changes(struct state_view *view)
{
    if (view->changes == NULL) {
        return;
    }
    LIST_REMOVE(view, in_store);
    view->store->gathered_bytes -= view->arena.used_bytes;
    HASH_CLEAR(hh, view->changes);
    RB_INIT(&view->tree);
    view->first_unordered = NULL;
    arena_free(&view->arena);
}

static int compare_engine_changes(const void *a, const void *b)
{
    return slice_compare(((const struct engine_change *)a)->key,
                         ((const struct engine_change *)b)->key);
}

static int compare_views(const void *a, const void *b)
{
    uint64_t left = (*(struct state_view *const *)a)->group_id;
    uint64_t right = (*(struct state_view *const *)b)->group_id;
    return (left > right) - (left < right);
}

static size_t list_sorted_changes(const struct state_view *view, struct engine_change *list)
{
    size_t count = 0;
    for (const struct change *change = view->changes; change != NULL; change = change->hh.next) {
        list[count++] =
            (struct engine_change){change->deleted ? ENGINE_DELETE : ENGINE_PUT, ENGINE_COLUMN_MAIN,
                                   get_key(change), get_value(change)};
    }
    qsort(list, count, sizeof *list, compare_engine_changes);
    return count;
}

void state_store_write_down(struct state_store *store)
{
    ASSERT(store->cursor_count == 0);
    VECTOR(struct state_view *) views = {0};
    size_t change_count = 0;
    struct state_view *changed = NULL;
    LIST_FOREACH (changed, &store->changed_views, in_store) {
        VECTOR_PUSH(&views, changed);
        change_count += HASH_COUNT(changed->changes);
    }
    if (views.count == 0) {
        return;
    }
    qsort(views.items, views.count, sizeof(struct state_view *), compare_views);

    struct engine_change *list = alloc_resize(NULL, change_count, sizeof *list);
    size_t listed = 0;
    VECTOR_FOREACH (view, &views) {
        listed += list_sorted_changes(*view, list + listed);
    }
    store->engine->ops->write(store->engine, list, listed);
    for (size_t i = 0; i < listed; i++) {
        row_cache_update(&store->cache, list[i].key,
                         (struct row){list[i].kind == ENGINE_PUT, list[i].value});
    }
    free(list);
    VECTOR_FOREACH (view, &views) {
        drop_changes(*view);
    }
    VECTOR_FREE(&views);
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
    row_cache_clear(&store->cache);
    /* Rows that are loaded over a range delete have to be compacted down through every level. */
    if (!has_rows(store->engine, group_id)) {
        return;
    }
    struct engine_change removal = {ENGINE_DELETE_RANGE, ENGINE_COLUMN_MAIN,
                                    make_key(&store->key, group_id, SLICE_EMPTY),
                                    make_group_end(&store->value, group_id)};
    store->engine->ops->write(store->engine, &removal, 1);
}

void state_store_reclaim_group(struct engine *engine, uint64_t group_id)
{
    struct buffer start = {0};
    struct buffer end = {0};
    struct engine_range range = {.start = make_key(&start, group_id, SLICE_EMPTY),
                                 .end = make_group_end(&end, group_id)};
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
    struct engine_range range = {.start = make_key(&start, group_id, SLICE_EMPTY),
                                 .end = make_group_end(&end, group_id),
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
    struct engine_range range = {.start = make_key(&start, first_id, SLICE_EMPTY),
                                 .end = make_key(&end, UINT64_MAX, SLICE_EMPTY)};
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
            arena_copy(&arena, make_key(&key, group_id, rows[i].key)), rows[i].value};
    }
    qsort(changes, count, sizeof *changes, compare_engine_changes);
    engine->ops->load(engine, changes, count);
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
        engine->ops->load(engine, load->puts.items, load->puts.count);
    }
    state_load_clear(load);
}

void state_load_clear(struct state_load *load)
{
    arena_free(&load->arena);
    VECTOR_FREE(&load->puts);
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
    drop_changes(view);
    view->store->view_count--;
    free(view);
}

bool state_get(struct state_view *view, struct slice key, struct slice *value)
{
    struct state_store *store = view->store;
    struct slice engine_key = make_key(&store->key, view->group_id, key);
    struct change *change = NULL;
    HASH_FIND(hh, view->changes, engine_key.data, (unsigned)engine_key.size, change);
    if (change != NULL) {
        *value = get_value(change);
        return !change->deleted;
    }
    struct row row;
    if (!row_cache_find(&store->cache, engine_key, &row)) {
        row.exists =
            store->engine->ops->get(store->engine, ENGINE_COLUMN_MAIN, engine_key, &store->value);
        row.value = row.exists ? buffer_slice(&store->value) : SLICE_EMPTY;
        row_cache_add(&store->cache, engine_key, row);
    }
    *value = row.value;
    return row.exists;
}

static struct change *find_or_add_change(struct state_view *view, struct slice key,
                                         size_t value_capacity)
{
    struct slice engine_key = make_key(&view->store->key, view->group_id, key);
    unsigned key_size = (unsigned)engine_key.size;
    unsigned hash = 0;
    struct change *change = NULL;
    HASH_VALUE(engine_key.data, key_size, hash);
    HASH_FIND_BYHASHVALUE(hh, view->changes, engine_key.data, key_size, hash, change);
    if (change != NULL) {
        return change;
    }

    change = arena_bytes(&view->arena, sizeof *change + key_size + value_capacity);
    uint8_t *own_key = (uint8_t *)(change + 1);
    slice_copy_to(engine_key, own_key);
    change->value = own_key + key_size;
    change->value_capacity = (uint32_t)value_capacity;
    if (view->changes == NULL) {
        LIST_INSERT_HEAD(&view->store->changed_views, view, in_store);
    }
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, view->changes, own_key, key_size, hash, change);
    if (view->first_unordered == NULL) {
        view->first_unordered = change;
    }
    return change;
}

static void gather(struct state_view *view, struct slice key, struct slice value, bool deleted)
{
    ASSERT(value.size < UINT32_MAX / 2);
    size_t bytes_before = view->arena.used_bytes;
    struct change *change = find_or_add_change(view, key, value.size);
    if (value.size > change->value_capacity) {
        /* Doubling bounds what a growing value leaves behind in the arena. */
        change->value_capacity = MAX((uint32_t)value.size, 2 * change->value_capacity);
        change->value = arena_bytes(&view->arena, change->value_capacity);
    }
    if (value.size > 0) {
        memmove(change->value, value.data, value.size);
    }
    change->value_size = (uint32_t)value.size;
    change->deleted = deleted;
    view->store->gathered_bytes += view->arena.used_bytes - bytes_before;
}

void state_put(struct state_view *view, struct slice key, struct slice value)
{
    gather(view, key, value, false);
}

void state_delete(struct state_view *view, struct slice key)
{
    gather(view, key, SLICE_EMPTY, true);
}

/* ---- Cursors ---- */

static void order_changes(struct state_view *view)
{
    for (struct change *change = view->first_unordered; change != NULL; change = change->hh.next) {
        RB_INSERT(change_tree, &view->tree, change);
    }
    view->first_unordered = NULL;
}

static struct change *find_first_change(struct state_view *view, const struct engine_range *range)
{
    struct slice bound = range->reverse ? range->end : range->start;
    struct change probe = {.hh = {.key = bound.data, .keylen = (unsigned)bound.size}};
    struct change *at_or_above = RB_NFIND(change_tree, &view->tree, &probe);
    if (!range->reverse) {
        return at_or_above;
    }
    return at_or_above != NULL ? RB_PREV(change_tree, &view->tree, at_or_above)
                               : RB_MAX(change_tree, &view->tree);
}

static void move_to_change(struct state_cursor *cursor, struct change *change)
{
    bool in_range =
        change != NULL &&
        (cursor->reverse ? slice_compare(get_key(change), buffer_slice(&cursor->start)) >= 0
                         : slice_compare(get_key(change), buffer_slice(&cursor->end)) < 0);
    cursor->gathered = in_range ? change : NULL;
}

struct state_cursor *state_cursor_open(struct state_view *view, struct slice start,
                                       struct slice end, bool reverse)
{
    struct state_store *store = view->store;
    struct state_cursor *cursor = ALLOC(struct state_cursor);
    struct engine_range range = {
        .start = make_key(&cursor->start, view->group_id, start),
        .end = end.size > 0 ? make_key(&cursor->end, view->group_id, end)
                            : make_group_end(&cursor->end, view->group_id),
        .reverse = reverse,
    };
    cursor->store = store;
    cursor->reverse = reverse;
    cursor->stored = store->engine->ops->open_cursor(store->engine, &range);
    order_changes(view);
    move_to_change(cursor, find_first_change(view, &range));
    store->cursor_count++;
    return cursor;
}

/* Below zero if the next gathered change comes first, above if the next stored key does. */
static int compare_sources(const struct state_cursor *cursor)
{
    if (cursor->gathered == NULL || cursor->stored_state == STORED_ENDED) {
        return cursor->gathered == NULL ? 1 : -1;
    }
    return cursor->reverse ? slice_compare(cursor->stored_key, get_key(cursor->gathered))
                           : slice_compare(get_key(cursor->gathered), cursor->stored_key);
}

bool state_cursor_next(struct state_cursor *cursor, struct slice *key, struct slice *value)
{
    for (;;) {
        if (cursor->stored_state == STORED_CONSUMED) {
            bool found = cursor->store->engine->ops->next(cursor->stored, &cursor->stored_key,
                                                          &cursor->stored_value);
            cursor->stored_state = found ? STORED_WAITING : STORED_ENDED;
        }
        struct change *change = cursor->gathered;
        if (change == NULL && cursor->stored_state == STORED_ENDED) {
            return false;
        }
        int order = compare_sources(cursor);
        if (order >= 0) {
            cursor->stored_state = STORED_CONSUMED;
        }
        if (order > 0) {
            *key = slice_skip(cursor->stored_key, STATE_KEY_PREFIX_BYTES);
            *value = cursor->stored_value;
            return true;
        }
        move_to_change(cursor, cursor->reverse ? RB_PREV(change_tree, NULL, change)
                                               : RB_NEXT(change_tree, NULL, change));
        if (!change->deleted) {
            *key = slice_skip(get_key(change), STATE_KEY_PREFIX_BYTES);
            *value = get_value(change);
            return true;
        }
    }
}

void state_cursor_close(struct state_cursor *cursor)
{
    cursor->store->engine->ops->close_cursor(cursor->stored);
    cursor->store->cursor_count--;
    buffer_free(&cursor->start);
    buffer_free(&cursor->end);
    free(cursor);
}
