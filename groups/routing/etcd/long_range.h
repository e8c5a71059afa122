/* A Range over a span, which may take many reads of the shard. All are at one revision. */
#pragma once

#include "groups/routing/etcd/call.h"

enum {
    ETCD_MAX_RANGE_BYTES = 56 * MIB,     /* With one more read's, it fits a connection's queue. */
    ETCD_MAX_PAGE_BYTES = 24 * MIB,      /* A page in key order ends about here, with `more`. */
    ETCD_MAX_GATHERED_BYTES = 256 * MIB, /* Of all the replies that a loop is putting together. */
};

/* `request` is the scan that the call's checked RangeRequest translates to. */
void etcd_long_range_start(struct etcd_call *call, KvRequest *request);
