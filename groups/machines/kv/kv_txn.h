/* Transactions, which may hold others. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Whether both branches are well formed, and about keys that the shard owns. */
bool kv_txn_check(const struct kv_shard *shard, const KvTxn *txn, struct status *status);

/* One that fails has changed nothing. */
bool kv_txn_run(struct kv_run *run, const KvTxn *txn, KvOutcome *outcome, struct status *status);
