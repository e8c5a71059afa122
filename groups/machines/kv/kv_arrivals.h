/* Where a shard's keys came from: a KvArrival for its birth, and one for each merge.
 *
 * An arrival is kept until a change after it has been swept, because from then on nobody who would
 * need it can be served anyway. A key's revision never falls, so all that an arrival refers to is
 * at or below the arrival's own revision, and all that the shard did to those keys since is above.
 */
#pragma once

#include "groups/machines/kv/kv_shard.h"

typedef Flotilla__Disk__V1__KvArrival KvArrival;

/* Beyond this, the history up to the oldest is given up. */
enum { KV_MAX_ARRIVALS = 1024 };

/* Counts the arrival in the header, and returns the key of its row, in `key`. */
struct slice kv_arrival_enter(KvHeader *header, const KvArrival *arrival, struct buffer *key);

void kv_arrivals_add(struct kv_run *run, const KvArrival *arrival);
void kv_arrivals_sweep(struct kv_run *run);

/* In the run's arena, the latest first. */
struct kv_arrivals {
    const KvArrival **items;
    size_t count;
};

struct kv_arrivals kv_arrivals_list(struct kv_run *run, uint64_t after_revision,
                                    uint64_t until_revision);

/* Sort keys that last came to the shard together. */
struct kv_piece {
    struct key_span range;
    const KvArrival *arrival; /* NULL if they were here before all that are listed. */
};

/* The one at the start of `range`, which is not empty. */
struct kv_piece kv_arrivals_find_piece(struct kv_arrivals arrivals, struct key_span range);
