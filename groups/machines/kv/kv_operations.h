/* The operations that a request or a transaction is made of. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* Whether it is well formed, is no transaction, and is about keys that the shard owns. */
bool kv_operation_check(const struct kv_shard *shard, const KvOperation *operation,
                        struct status *status);

/* One that fails outside a savepoint has changed nothing. */
bool kv_operation_run(struct kv_run *run, const KvOperation *operation, KvResult *result,
                      struct status *status);
