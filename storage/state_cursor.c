/* Merges a view's unwritten rows with the engine's. No such row is freed while a cursor is open,
 * which is what lets a caller write meanwhile. */
#include "storage/state_parts.h"

struct state_cursor {
    struct state_store *store;
    bool reverse;
    struct buffer start;
    struct buffer end;
    struct row *unwritten; /* The next one in range, or NULL. */
    struct engine_cursor *stored;
    enum { STORED_CONSUMED, STORED_WAITING, STORED_ENDED } stored_state;
    struct slice stored_key; /* The machine's. */
    struct slice stored_value;
};

/* ---- The order of unwritten rows ---- */

static int compare_rows(const struct row *a, const struct row *b)
{
    return slice_compare(row_get_key(a), row_get_key(b));
}

TREE_GENERATE(row_tree, row, in_tree, compare_rows)

static uint8_t get_first_byte(struct slice key)
{
    return key.size > 0 ? key.data[0] : 0;
}

void row_order_add(struct row_order *order, struct row *row)
{
    SLIST_INSERT_HEAD(&order->piles[get_first_byte(row_get_key(row)) % PILE_COUNT], row, in_pile);
}

static void order_range(struct row_order *order, struct slice start, struct slice end)
{
    int end_byte = end.size == 0 ? UINT8_MAX + 1 : end.data[0] + (end.size > 1);
    for (int byte = get_first_byte(start); byte < end_byte; byte++) {
        struct row_pile *pile = &order->piles[byte % PILE_COUNT];
        struct row *row = NULL;
        SLIST_FOREACH(row, pile, in_pile)
        {
            RB_INSERT(row_tree, &order->tree, row);
        }
        SLIST_INIT(pile);
    }
}

static struct row *find_at_or_above(struct row_tree *tree, struct slice key)
{
    struct row probe = {.hh = {.key = key.data, .keylen = (unsigned)key.size}};
    return RB_NFIND(row_tree, tree, &probe);
}

/* An empty `end` is above all. */
static struct row *find_below(struct row_tree *tree, struct slice end)
{
    struct row *above = end.size > 0 ? find_at_or_above(tree, end) : NULL;
    return above != NULL ? RB_PREV(row_tree, tree, above) : RB_MAX(row_tree, tree);
}

/* ---- Cursors ---- */

static bool is_in_range(const struct state_cursor *cursor, const struct row *row)
{
    struct slice key = row_get_engine_key(row);
    return cursor->reverse ? slice_compare(key, buffer_slice(&cursor->start)) >= 0
                           : slice_compare(key, buffer_slice(&cursor->end)) < 0;
}

static void move_to_row(struct state_cursor *cursor, struct row *row)
{
    cursor->unwritten = row != NULL && is_in_range(cursor, row) ? row : NULL;
}

struct state_cursor *state_cursor_open(struct state_view *view, struct slice start,
                                       struct slice end, bool reverse)
{
    struct state_store *store = view->store;
    struct state_cursor *cursor = ALLOC(struct state_cursor);
    struct engine_range range = {
        .start = state_make_key(&cursor->start, view->group_id, start),
        .end = end.size > 0 ? state_make_key(&cursor->end, view->group_id, end)
                            : state_make_group_end(&cursor->end, view->group_id),
        .reverse = reverse,
    };
    cursor->store = store;
    cursor->reverse = reverse;
    cursor->stored = store->engine->ops->open_cursor(store->engine, &range);
    order_range(&view->order, start, end);
    struct row_tree *tree = &view->order.tree;
    move_to_row(cursor, reverse ? find_below(tree, end) : find_at_or_above(tree, start));
    store->cursor_count++;
    return cursor;
}

static void read_stored(struct state_cursor *cursor)
{
    struct slice key;
    if (cursor->store->engine->ops->next(cursor->stored, &key, &cursor->stored_value)) {
        cursor->stored_key = slice_skip(key, STATE_KEY_PREFIX_BYTES);
        cursor->stored_state = STORED_WAITING;
    } else {
        cursor->stored_state = STORED_ENDED;
    }
}

/* Below zero if the next unwritten row comes first, above if the next stored one does. */
static int compare_sources(const struct state_cursor *cursor)
{
    if (cursor->unwritten == NULL || cursor->stored_state == STORED_ENDED) {
        return cursor->unwritten == NULL ? 1 : -1;
    }
    return cursor->reverse ? slice_compare(cursor->stored_key, row_get_key(cursor->unwritten))
                           : slice_compare(row_get_key(cursor->unwritten), cursor->stored_key);
}

bool state_cursor_next(struct state_cursor *cursor, struct slice *key, struct slice *value)
{
    for (;;) {
        if (cursor->stored_state == STORED_CONSUMED) {
            read_stored(cursor);
        }
        struct row *row = cursor->unwritten;
        if (row == NULL && cursor->stored_state == STORED_ENDED) {
            return false;
        }
        int order = compare_sources(cursor);
        if (order >= 0) {
            cursor->stored_state = STORED_CONSUMED;
        }
        if (order > 0) {
            *key = cursor->stored_key;
            *value = cursor->stored_value;
            return true;
        }
        move_to_row(cursor,
                    cursor->reverse ? RB_PREV(row_tree, NULL, row) : RB_NEXT(row_tree, NULL, row));
        if (row->exists) {
            *key = row_get_key(row);
            *value = row_get_value(row);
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
