/* The queue of a shard's deadlines: of keys with a ttl, and of leases. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* In a row's key the due time is followed by the lease's id, then by the key or the unit. */
struct kv_timer {
    uint64_t due_ms;
    uint64_t lease;       /* Zero for a key's own timer. */
    struct slice subject; /* The key, or the lease's unit. */
};

/* Replaces the contents of `key` with the key of the timer's row. */
struct slice kv_timer_encode(struct kv_timer timer, struct buffer *key);
/* Lowers the header's floor under the timers, for one that is added. */
void kv_timers_note(KvHeader *header, struct kv_timer timer);

void kv_timers_add(struct kv_run *run, struct kv_timer timer);
void kv_timers_remove(struct kv_run *run, struct kv_timer timer);

/* Must remove the timer, and no other. It may add one that is not due. */
typedef void kv_timer_handler(struct kv_run *run, struct kv_timer timer);

/* Hands over the timers that are due, in order. False if `max_work` was not enough. */
bool kv_timers_fire(struct kv_run *run, uint64_t max_work, kv_timer_handler *handle);

uint64_t kv_timers_get_deadline(const struct kv_shard *shard);
