/* What one subscriber has been told of a keyspace, held against the chronicle.
 *
 * Each change must be the next one of its key. A position is a claim that every change in a range
 * up to a revision has been sent, so none may be owed then, and none may come later. As a
 * transaction has one revision and one range, that also keeps it whole. */
#pragma once

#include "flotilla/v1/feed.pb-c.h"
#include "tests/sim/checks/chronicle.h"

struct claim {
    struct key_span range;
    uint64_t revision;
};

struct key_progress {
    size_t next;            /* The first of the key's changes that is still owed. */
    bool is_held;           /* It has been told what the key holds, */
    uint64_t held_revision; /* and this is zero if that is nothing. */
};

struct key_view {
    struct sim *sim;
    uint64_t keyspace_id;
    const Flotilla__V1__Selection *selection;
    uint64_t start_serial; /* The chronicle's, when the selection was last sent. */
    bool has_caught_up;    /* Until then, a start from now may lie ahead of its first position. */
    VECTOR(struct claim) claims;
    VECTOR(struct key_progress) keys; /* As in the keyspace's story. */
};

/* The selection is borrowed. */
struct key_view key_view_make(struct sim *sim, uint64_t keyspace_id,
                              const Flotilla__V1__Selection *selection);
struct key_view key_view_copy(const struct key_view *view);
void key_view_free(struct key_view *view);

/* A claim's range must last as long as the view and its copies. */
void key_view_take_changes(struct key_view *view, Flotilla__V1__Change *const *changes,
                           size_t count, struct claim claim);
void key_view_take_contents(struct key_view *view, Flotilla__V1__Change *const *keys, size_t count,
                            struct claim cut);

/* Whether a shard has given up history that the view may still need. */
bool key_view_lacks_history(const struct key_view *view);

/* When the oldest change that it certainly is owed was applied, or UINT64_MAX. */
uint64_t key_view_find_debt_us(struct key_view *view);

/* Whether no key that it selects has ever been written. */
bool key_view_selects_nothing(const struct key_view *view);
/* Whether one of its latest positions spans a later split, whose child has been written to. */
bool key_view_is_before_split(const struct key_view *view);

/* Whether its positions cover every key. */
bool key_view_is_placed(const struct key_view *view);
/* What it was told adds up to what the shards hold. */
void key_view_require_equal(struct key_view *view);
