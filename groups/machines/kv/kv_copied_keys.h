/* A mirror's keys, which have the original's revisions, versions, leases and ttls.
 *
 * A lease exists in a mirror while it has keys, and its time begins to run at the promotion,
 * because renewals are not copied. A ttl runs from the copy, but ends no key before then. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* As a change in the open revision, or else in the next, which is not below the original's. */
void kv_copied_keys_change(struct kv_run *run, const KvCopiedChange *change);

/* For a cut: no change, and so no history. `key` must not point into a row. */
void kv_copied_keys_load(struct kv_run *run, const KvCopiedChange *row);
void kv_copied_keys_drop(struct kv_run *run, struct slice key);

/* Makes those of the cargo's leases that are within `range` and do not exist, and sets their
 * holders and ttls, but shortens none that has keys. A restore and an import keep leases without
 * keys too. Fails with INVALID_ARGUMENT. */
bool kv_copied_keys_add_leases(struct kv_run *run, const KvCargo *cargo, struct key_span range,
                               struct status *status);
