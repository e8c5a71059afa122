/* All that a donor holds, on its way to the keeper: keys, leases and the results of requests. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Judges by the counters, so it reads nothing. */
bool kv_cargo_fits(const struct kv_shard *shard);

/* One bounded step through a frozen shard. Sets the reply's cargo and position. */
void kv_cargo_read(struct kv_run *run, struct slice position, KvReshapeReply *reply);

/* Takes in the cargo of `range`, which the shard does not own yet. False, with nothing changed, if
 * it is not what a donor of that range could have sent. */
bool kv_cargo_unload(struct kv_run *run, const KvAbsorb *absorb, struct key_span range);
