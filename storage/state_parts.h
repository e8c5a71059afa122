/* The inside of a state store. Only its own files include this.
 *
 * A view has one hash table of rows, so a get or a put costs one look-up. A row is there because it
 * is cached, or unwritten, or both, and is freed once it is neither. */
#pragma once

#include <pthread.h>

#include "base/containers.h"
#include "storage/state_store.h"

/* What a look-up touches comes last, next to the key. */
struct row {
    struct state_view *view;
    TAILQ_ENTRY(row) in_cache;
    RB_ENTRY(row) in_tree;
    SLIST_ENTRY(row) in_pile;
    uint8_t *value;
    uint32_t value_size;
    uint32_t value_capacity;
    bool exists;
    bool is_cached;
    bool was_read;
    bool was_read_again;  /* Since its last turn at the head of the cache. */
    bool is_unwritten;    /* The engine may hold something else. */
    bool is_changed;      /* Since it was last sealed. */
    bool is_lent;         /* Its value is among the sealed changes, and must stay as it is. */
    UT_hash_handle hh;    /* By the machine's key. */
    uint8_t engine_key[]; /* The group's id, then the machine's key. */
};

enum { PILE_COUNT = 16 };

/* A view's unwritten rows in key order, which is made only when a cursor needs it. Until then they
 * lie in piles by their first byte, so that walking one table does not sort the others. */
struct row_order {
    RB_HEAD(row_tree, row) tree;
    SLIST_HEAD(row_pile, row) piles[PILE_COUNT];
};

struct state_view {
    struct state_store *store;
    uint64_t group_id;
    struct row *rows;
    VECTOR(struct row *) unwritten;
    struct row_order order;
    size_t gathered_bytes;
    bool is_sealed;
    LIST_ENTRY(state_view) in_store; /* While it has unwritten rows. */
};

typedef VECTOR(struct engine_change) change_list;

struct sealed_changes {
    pthread_mutex_t lock; /* For `changes`. Held while they are written, which empties them. */
    change_list changes;
    VECTOR(uint8_t *) old_values; /* Lent by rows that have changed again. */
};

struct expected_row {
    struct state_view *view;
    struct slice engine_key;
    unsigned hash;
};

struct state_store {
    struct engine *engine;
    LIST_HEAD(, state_view) unwritten_views;
    size_t gathered_bytes;
    struct sealed_changes sealed;

    TAILQ_HEAD(, row) cache; /* Oldest first. */
    size_t cached_bytes;
    size_t max_cached_bytes;

    VECTOR(struct expected_row) expected;
    struct arena expected_keys;

    size_t view_count;
    size_t cursor_count;
    struct buffer key;
    struct buffer value;
};

static inline struct slice row_get_key(const struct row *row)
{
    return slice_make(row->hh.key, row->hh.keylen);
}

static inline struct slice row_get_engine_key(const struct row *row)
{
    return slice_make(row->engine_key, STATE_KEY_PREFIX_BYTES + row->hh.keylen);
}

static inline struct slice row_get_value(const struct row *row)
{
    return slice_make(row->value, row->value_size);
}

/* NULL unless the row is in memory. */
struct row *row_find(const struct state_view *view, struct slice key);

/* Keeps what the engine has just said of a row that is not in memory. NULL if it is too large. */
struct row *row_cache(struct state_view *view, struct slice key, bool exists, struct slice value);

/* The row is no longer unwritten. It may be freed. */
void row_report_written(struct row *row);

void row_order_add(struct row_order *order, struct row *row);

/* Both replace the contents of `buffer`. */
struct slice state_make_key(struct buffer *buffer, uint64_t group_id, struct slice key);
struct slice state_make_group_end(struct buffer *buffer, uint64_t group_id);

void state_sort_changes(struct engine_change *changes, size_t count);
