/* The latest version of each key. Every change goes through here, which keeps the history, the
 * counters, the timers and the leases in step with it. */
#pragma once

#include "groups/machines/kv/kv_shard.h"
#include "groups/machines/kv/kv_version.h"

/* Has the row of any `key` read ahead, for a run that is still to come. */
void kv_keys_expect(const struct kv_shard *shard, struct slice key);

/* The version's value lasts until the next call on a row. */
void kv_keys_read(struct kv_run *run, struct slice key, struct kv_version *version);

/* `latest` is what kv_keys_read() just gave. `key` must not point into a row. */
void kv_keys_write(struct kv_run *run, const KvPut *put, uint64_t lease_ttl_ms,
                   const struct kv_version *latest);
void kv_keys_remove(struct kv_run *run, struct slice key, const struct kv_version *latest);
/* `next` has its place, and gets its links. */
void kv_keys_replace(struct kv_run *run, struct slice key, const struct kv_version *latest,
                     struct kv_version *next);

/* Makes no change, and so no history. Leaves no row unless `next` exists. */
void kv_keys_overwrite(struct kv_run *run, struct slice key, const struct kv_version *latest,
                       const struct kv_version *next);

/* For a key that comes from another shard or has gone to one: no change, and so no history. */
void kv_keys_adopt(struct kv_run *run, const KvItem *item, uint64_t lease_ttl_ms);
/* Leaves its lease alone, which goes too. */
void kv_keys_disown(struct kv_run *run, struct slice key, const struct kv_version *latest);

/* A copy for a reply, in the run's arena. */
KvItem *kv_keys_describe(struct kv_run *run, struct slice key, const struct kv_version *version,
                         bool with_value);
