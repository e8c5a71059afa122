/* A Range over a span, which may take many reads of the shard. All are at one revision. */
#pragma once

#include "groups/routing/etcd/call.h"

/* Of the keys and values of one reply, and of all that a loop is putting together. */
enum { ETCD_MAX_RANGE_BYTES = 120 * MIB, ETCD_MAX_GATHERED_BYTES = 512 * MIB };

/* `request` is the scan that the call's checked RangeRequest translates to. */
void etcd_long_range_start(struct etcd_call *call, KvRequest *request);
