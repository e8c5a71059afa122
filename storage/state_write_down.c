/* Takes changed rows to the engine. They stay in their views until it surely has them. */
#include "base/assert.h"
#include "storage/state_parts.h"

static int compare_changes(const void *a, const void *b)
{
    return slice_compare(((const struct engine_change *)a)->key,
                         ((const struct engine_change *)b)->key);
}

void state_sort_changes(struct engine_change *changes, size_t count)
{
    qsort(changes, count, sizeof *changes, compare_changes);
}

static void lend_changes(struct state_view *view, change_list *changes)
{
    ASSERT(view->store->cursor_count == 0 && !view->is_sealed);
    VECTOR_FOREACH (unwritten, &view->unwritten) {
        struct row *row = *unwritten;
        struct slice key = row_get_engine_key(row);
        VECTOR_PUSH(changes, (struct engine_change){row->exists ? ENGINE_PUT : ENGINE_DELETE,
                                                    ENGINE_COLUMN_MAIN, key, row_get_value(row)});
        row->is_changed = false;
        row->is_lent = true;
    }
    view->is_sealed = true;
    view->store->gathered_bytes -= view->gathered_bytes;
    view->gathered_bytes = 0;
}

static void write_changes(struct engine *engine, change_list *changes)
{
    /* Side by side the keys stay in the processor's cache while they are sorted. */
    struct arena keys = {0};
    VECTOR_FOREACH (change, changes) {
        change->key = arena_copy(&keys, change->key);
    }
    if (changes->count > 0) {
        state_sort_changes(changes->items, changes->count);
        engine->ops->load(engine, changes->items, changes->count, ENGINE_LOAD_AMONG_OTHERS);
    }
    arena_free(&keys);
    VECTOR_FREE(changes);
}

/* Only the rows that have changed again stay unwritten. */
static void take_changes_back(struct state_view *view)
{
    ASSERT(view->store->cursor_count == 0);
    view->is_sealed = false;
    view->order = (struct row_order){0};
    size_t kept_count = 0;
    VECTOR_FOREACH (unwritten, &view->unwritten) {
        struct row *row = *unwritten;
        row->is_lent = false;
        if (row->is_changed) {
            view->unwritten.items[kept_count++] = row;
            row_order_add(&view->order, row);
        } else {
            row_report_written(row);
        }
    }
    view->unwritten.count = kept_count;
    if (kept_count == 0) {
        VECTOR_FREE(&view->unwritten);
        LIST_REMOVE(view, in_store);
    }
}

void state_store_seal(struct state_store *store)
{
    state_store_settle(store);
    pthread_mutex_lock(&store->sealed.lock);
    struct state_view *view = NULL;
    LIST_FOREACH (view, &store->unwritten_views, in_store) {
        lend_changes(view, &store->sealed.changes);
    }
    pthread_mutex_unlock(&store->sealed.lock);
}

void state_store_write_sealed(struct state_store *store)
{
    pthread_mutex_lock(&store->sealed.lock);
    write_changes(store->engine, &store->sealed.changes);
    pthread_mutex_unlock(&store->sealed.lock);
}

void state_store_settle(struct state_store *store)
{
    state_store_write_sealed(store);
    struct state_view *view = NULL;
    struct state_view *next = NULL;
    LIST_FOREACH_SAFE (view, &store->unwritten_views, in_store, next) {
        if (view->is_sealed) {
            take_changes_back(view);
        }
    }
    VECTOR_FOREACH (value, &store->sealed.old_values) {
        free(*value);
    }
    VECTOR_FREE(&store->sealed.old_values);
}

void state_store_write_down(struct state_store *store)
{
    store->engine->ops->pace(store->engine);
    state_store_seal(store);
    state_store_settle(store);
}

void state_view_write_down(struct state_view *view)
{
    if (view->is_sealed) {
        state_store_settle(view->store);
    }
    if (view->unwritten.count > 0) {
        change_list changes = {0};
        lend_changes(view, &changes);
        write_changes(view->store->engine, &changes);
        take_changes_back(view);
    }
}
