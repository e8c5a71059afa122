/* How a shard's changes lie in rows.
 *
 *   change: varints clock_ms, wall_ms, lead_ms | sized key | sized version after | version before
 *   row:    sized change, one or more
 *
 * A row costs far more than its bytes, so the first changes of every 16 revisions share a *bundle*,
 * which is filed at the start of those revisions. Once it is full, each further change of them has
 * a row at its own place. So rows are in the order of their changes, and two gets find any change.
 *
 * A bundle stays whole until its last change is swept. The header says which is the oldest left. */
#pragma once

#include "groups/machines/kv/kv_shard.h"
#include "groups/machines/kv/kv_version.h"

/* Borrows from its row. */
struct kv_change {
    uint64_t clock_ms;
    uint64_t wall_ms;
    uint64_t latest_wall_ms;
    struct slice key;
    struct kv_version after;
    struct slice before; /* Still encoded. */
    size_t stored_bytes;
};

/* `place` is above all before it. */
void kv_history_rows_add(struct kv_run *run, struct kv_place place, struct slice change);

/* The change has not been swept. It lasts until the next call on a row. */
void kv_history_rows_read(struct kv_run *run, struct kv_place place, struct kv_change *change);

struct kv_history_walk {
    struct kv_run *run;
    struct state_cursor *cursor;
    struct kv_place first;
    uint64_t until_revision;
    struct slice row_key;
    struct slice rest; /* Of that row. */
};

/* Walks the changes from `first` to the end of `until_revision`. */
struct kv_history_walk kv_history_walk_open(struct kv_run *run, struct kv_place first,
                                            uint64_t until_revision);
bool kv_history_walk_next(struct kv_history_walk *walk, struct kv_change *change);
/* Sweeps the change that it has just given, which is the oldest, and ends the life of its bytes. */
void kv_history_walk_sweep(struct kv_history_walk *walk, const struct kv_change *change);
void kv_history_walk_close(struct kv_history_walk *walk);
