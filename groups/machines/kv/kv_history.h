/* A shard's changes in the order they were made, and the reading of earlier revisions from them.
 *
 *   row: varint clock_ms | varint wall_ms | sized key | sized version after | version before
 *
 * Each row holds both versions, so it needs no other: the oldest rows can simply be deleted, and
 * the state at revision R is what the first change of each key after R replaced. */
#pragma once

#include "groups/machines/kv/kv_shard.h"
#include "groups/machines/kv/kv_version.h"

/* The place of the run's next change, which opens a revision if none is open. */
struct kv_place kv_history_take_place(struct kv_run *run);

/* `after` is the encoded version, at `place`. */
void kv_history_append(struct kv_run *run, struct kv_place place, struct slice key,
                       struct slice after, const struct kv_version *before);

/* Fails with COMPACTED or PRECONDITION_FAILED unless `revision` can be read. Zero means now. */
bool kv_history_check_revision(const struct kv_run *run, uint64_t revision, struct status *status);

/* Turns a key's latest version into the one at `revision`, which passed the check above. Its value
 * then lasts until the next call on a row. */
void kv_history_rewind(struct kv_run *run, uint64_t revision, struct kv_version *version);

/* Gives up the revisions below this one; kv_history_sweep() deletes their rows. */
bool kv_history_compact(struct kv_run *run, uint64_t revision, struct status *status);

/* Deletes what was given up or is beyond the retention. False if `max_work` was not enough. */
bool kv_history_sweep(struct kv_run *run, uint64_t max_work);

uint64_t kv_history_get_deadline(const struct kv_shard *shard);
