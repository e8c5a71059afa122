/* The rows of leases and of their keys, filed under their unit so that they can move with it.
 *
 *   row of a lease: varints ttl_ms | due_ms | key count | key bytes | holder, unless that is zero
 */
#pragma once

#include "groups/machines/kv/kv_timers.h"

/* The due time of a copied lease. Once timers run, that starts the lease instead of ending it. */
enum { KV_LEASE_UNSTARTED_MS = 1 };

struct kv_lease {
    struct slice unit;
    uint64_t id;
    uint64_t ttl_ms;
    uint64_t due_ms;
    uint64_t key_count;
    uint64_t key_bytes; /* Of its keys and their values. */
    uint64_t holder;    /* See KvRequest.lease_holder. */
};

/* The lease borrows from `key`. False if the row is damaged. */
bool kv_lease_decode(struct slice key, struct slice row, struct kv_lease *lease);
struct kv_timer kv_lease_get_timer(const struct kv_lease *lease);
/* Its share of KvHeader.lease_bytes. */
uint64_t kv_lease_measure(const struct kv_lease *lease);

/* The lease borrows `unit`. */
bool kv_lease_find(struct kv_run *run, struct slice unit, uint64_t id, struct kv_lease *lease);
/* The same, but fails with NOT_FOUND; or with PERMISSION_DENIED for another than `holder`'s, unless
 * that is zero. */
bool kv_lease_require(struct kv_run *run, struct slice unit, uint64_t id, uint64_t holder,
                      struct kv_lease *lease, struct status *status);
/* Fails with PERMISSION_DENIED if it has a key beyond the run's `lease_bounds`. */
bool kv_lease_check_bounds(struct kv_run *run, const struct kv_lease *lease, struct status *status);
void kv_lease_store(struct kv_run *run, const struct kv_lease *lease);
/* These two see to its timer and the header too. */
void kv_lease_create(struct kv_run *run, const struct kv_lease *lease);
void kv_lease_erase(struct kv_run *run, const struct kv_lease *lease);

/* The lease exists in the key's unit. `bytes` counts the key and its value. */
void kv_lease_attach(struct kv_run *run, uint64_t id, struct slice key, uint64_t bytes);
void kv_lease_detach(struct kv_run *run, uint64_t id, struct slice key, uint64_t bytes);

/* The key is in the run's arena. Returns false to stop. */
typedef bool kv_lease_visitor(struct kv_run *run, struct slice key, void *context);

/* Visits the lease's keys above `after`, in order. The visitor may detach the key it is given. */
void kv_lease_visit_keys(struct kv_run *run, const struct kv_lease *lease, struct slice after,
                         kv_lease_visitor *visit, void *context);
