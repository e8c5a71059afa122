/* A shard's changes in the order they were made, and the reading of earlier revisions from them.
 *
 * Each change holds both versions, so it needs no other: the oldest can simply be deleted, and
 * the state at revision R is what the first change of each key after R replaced.
 *
 * Wall clocks may step back. wall_ms + lead_ms is the header's latest_wall_ms, which never does,
 * and so a search by time can halve the history. */
#pragma once

#include "groups/machines/kv/kv_history_rows.h"

/* The place of the run's next change, which opens a revision if none is open. */
struct kv_place kv_history_take_place(struct kv_run *run);

/* `after` is the encoded version, at `place`. */
void kv_history_append(struct kv_run *run, struct kv_place place, struct slice key,
                       struct slice after, const struct kv_version *before);

/* Fails with COMPACTED or PRECONDITION_FAILED unless `revision` can be read. Zero means now. */
bool kv_history_check_revision(struct kv_run *run, uint64_t revision, struct status *status);

/* Turns a key's latest version into the one at `revision`, which passed the check above. Its value
 * then lasts until the next call on a row. */
void kv_history_rewind(struct kv_run *run, uint64_t revision, struct kv_version *version);

/* Fails with COMPACTED if one of the changes between the two has been given up. */
bool kv_history_check_changes(struct kv_run *run, uint64_t after_revision, uint64_t until_revision,
                              struct status *status);

/* The last change before the first that was made at `wall_ms` or later. Zero if there is none, or
 * if that first one has been swept. */
uint64_t kv_history_find_time(struct kv_run *run, uint64_t wall_ms);

/* Gives up the revisions below this one; kv_history_sweep() deletes their rows. */
bool kv_history_compact(struct kv_run *run, uint64_t revision, struct status *status);

/* Goes on at a later revision, whose keys do not follow from the history: all of that is given up.
 */
void kv_history_break(struct kv_run *run, uint64_t revision);

/* Deletes what was given up or is beyond the retention. False if `max_work` was not enough. */
bool kv_history_sweep(struct kv_run *run, uint64_t max_work);

uint64_t kv_history_get_deadline(const struct kv_shard *shard);
