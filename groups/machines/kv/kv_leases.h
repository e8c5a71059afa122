/* The life of leases, and expiry. A request that fails changes nothing. */
#pragma once

#include "groups/machines/kv/kv_timers.h"

bool kv_leases_grant(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                     struct status *status);
bool kv_leases_keep_alive(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                          struct status *status);
bool kv_leases_revoke(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                      struct status *status);
bool kv_leases_list(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                    struct status *status);
bool kv_leases_get(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                   struct status *status);

/* Ends the timer's lease or deletes its key, in a revision of its own. */
kv_timer_handler kv_leases_expire;
