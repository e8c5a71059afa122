/* The pieces of a run of copied changes, kept aside so that a transaction that is too large for one
 * entry still takes effect in one. A shard keeps one run, and a later run takes its place.
 * Pieces do not move with their keys: after a split or a merge the copier sends the run again. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

enum { KV_MAX_STAGED_PIECES = 4096, KV_MAX_STAGED_BYTES = 96 * MIB };
/* Or a mirror would stop for good at the largest transaction. A deletion's work counts its key
 * three times, and its change holds it once. */
_Static_assert(KV_MAX_STAGED_BYTES > KV_WHOLE_DELETE_WORK / 3, "a range delete must fit");

/* In the run's arena. */
struct kv_copied_changes {
    KvCopiedChange **items;
    size_t count;
};

/* Both fail with PRECONDITION_FAILED if an earlier piece is missing. The first may be repeated, and
 * also fails with TOO_LARGE. The second takes a run's last piece, and changes nothing. */
bool kv_staging_add(struct kv_run *run, const KvControl *piece, struct status *status);
bool kv_staging_gather(struct kv_run *run, const KvControl *last, struct kv_copied_changes *changes,
                       struct status *status);

/* Discards the pieces before `last`, if it has any. */
void kv_staging_end_run(struct kv_run *run, const KvControl *last);
void kv_staging_discard(struct kv_run *run);
