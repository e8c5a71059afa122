/* From the checked operations of etcd's KV service to a shard's, and from their results back.
 * What is built is in the arena, and borrows bytes from its source. */
#pragma once

#include "groups/routing/etcd/call.h"

struct etcd_translator {
    struct arena *arena;
    bool uses_lease; /* What it has translated attaches a key to one. */
};

KvOperation *etcd_translate_operation(struct etcd_translator *translator,
                                      const Etcdserverpb__RequestOp *operation);

/* NULL if the result is not of that operation. Headers hold only their revision. */
Etcdserverpb__ResponseOp *etcd_translate_result(const Etcdserverpb__RequestOp *operation,
                                                const KvResult *result, struct arena *arena);
