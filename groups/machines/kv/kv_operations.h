/* Puts, gets, deletes and scans, alone or together in a transaction. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Whether the operation makes sense and is this shard's. It does not depend on the state. */
bool kv_operation_check(const struct kv_shard *shard, const KvOperation *operation,
                        struct status *status);
bool kv_txn_check(const struct kv_shard *shard, const KvTxn *txn, struct status *status);

/* Each takes what passed its check, and changes nothing if it fails. */
bool kv_operation_run(struct kv_run *run, const KvOperation *operation, KvOutcome *outcome,
                      struct status *status);
bool kv_txn_run(struct kv_run *run, const KvTxn *txn, KvOutcome *outcome, struct status *status);
