/* The stream of LeaseKeepAlive. Each renewal is an entry of the log, so none is confirmed that a
 * later leader would not honour. */
#pragma once

#include "groups/routing/etcd/call.h"
#include "groups/routing/etcd/stream.h"

extern const struct etcd_stream_type etcd_keep_alive_stream;

/* A lease from the native API may have a fraction of a second, which is left out. */
static inline int64_t etcd_get_granted_seconds(const KvLease *lease)
{
    return (int64_t)MAX(lease->ttl_ms / 1000, 1);
}

static inline bool etcd_is_missing_lease(const struct etcd_answer *answer)
{
    return answer->status->reason == REASON_NOT_FOUND && answer->header != NULL;
}
