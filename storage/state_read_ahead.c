/* Brings expected rows from memory into the processor's cache, and from the engine into memory.
 *
 * The way to a value leads through a bucket, a chain and a row, each a likely miss. Every pass here
 * asks for the next step of all rows, so that their misses overlap. */
#include "base/prefetch.h"
#include "storage/state_parts.h"

enum { PREFETCHED_CHAIN_LENGTH = 2 }; /* Few are longer. */

struct missing_rows {
    struct engine_lookups lookups;
    struct state_view *views[ENGINE_MAX_LOOKUPS];
    bool has_met_large_row; /* Reading it was in vain, and the rest may be like it. */
};

static struct slice get_view_key(struct slice engine_key)
{
    return slice_skip(engine_key, STATE_KEY_PREFIX_BYTES);
}

/* NULL in a view that has no row in memory. */
static const UT_hash_bucket *find_bucket(const struct expected_row *expected)
{
    if (expected->view->rows == NULL) {
        return NULL;
    }
    const UT_hash_table *table = expected->view->rows->hh.tbl;
    unsigned place = 0;
    HASH_TO_BKT(expected->hash, table->num_buckets, place);
    return &table->buckets[place];
}

void state_expect(struct state_view *view, struct slice key)
{
    struct state_store *store = view->store;
    if (store->expected.count == STATE_MAX_EXPECTED_ROWS) {
        return;
    }
    struct slice engine_key = state_make_key(&store->key, view->group_id, key);
    struct expected_row expected = {view, arena_copy(&store->expected_keys, engine_key), 0};
    HASH_VALUE(key.data, key.size, expected.hash);
    __builtin_prefetch(find_bucket(&expected));
    VECTOR_PUSH(&store->expected, expected);
}

size_t state_store_count_expected(const struct state_store *store)
{
    return store->expected.count;
}

static void prefetch_in_chain(const struct expected_row *expected, size_t depth)
{
    const UT_hash_bucket *bucket = find_bucket(expected);
    const UT_hash_handle *link = bucket != NULL ? bucket->hh_head : NULL;
    for (; depth > 0 && link != NULL; depth--) {
        link = link->hashv != expected->hash ? link->hh_next : NULL;
    }
    if (link != NULL) {
        const uint8_t *start = (const uint8_t *)&CONTAINER_OF(link, struct row, hh)->value;
        size_t size = offsetof(struct row, engine_key) - offsetof(struct row, value);
        prefetch(slice_make(start, size + expected->engine_key.size));
    }
}

static void take_row(struct engine_lookups *lookups, size_t place, const struct slice *value)
{
    struct missing_rows *missing = CONTAINER_OF(lookups, struct missing_rows, lookups);
    if (row_cache(missing->views[place], get_view_key(lookups->keys[place]), value != NULL,
                  value != NULL ? *value : SLICE_EMPTY) == NULL) {
        missing->has_met_large_row = true;
    }
}

static void fetch(struct engine *engine, struct missing_rows *missing)
{
    if (missing->lookups.count > 0) {
        engine->ops->get_many(engine, &missing->lookups);
        missing->lookups.count = 0;
    }
}

static void add_missing(struct missing_rows *missing, const struct expected_row *expected)
{
    struct engine_lookups *lookups = &missing->lookups;
    for (size_t i = 0; i < lookups->count; i++) {
        if (slice_equal(lookups->keys[i], expected->engine_key)) {
            return;
        }
    }
    missing->views[lookups->count] = expected->view;
    lookups->keys[lookups->count++] = expected->engine_key;
    if (lookups->count == ENGINE_MAX_LOOKUPS) {
        fetch(expected->view->store->engine, missing);
    }
}

void state_store_read_ahead(struct state_store *store)
{
    for (size_t depth = 0; depth < PREFETCHED_CHAIN_LENGTH; depth++) {
        VECTOR_FOREACH (expected, &store->expected) {
            prefetch_in_chain(expected, depth);
        }
    }
    struct missing_rows missing = {.lookups.take = take_row};
    VECTOR_FOREACH (expected, &store->expected) {
        struct row *row = row_find(expected->view, get_view_key(expected->engine_key));
        if (row != NULL) {
            prefetch(row_get_value(row));
        } else if (!missing.has_met_large_row) {
            add_missing(&missing, expected);
        }
    }
    fetch(store->engine, &missing);
    store->expected.count = 0;
    arena_reset(&store->expected_keys);
}
