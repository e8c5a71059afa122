/* Barrier and WaitApplied for shards, whose keys may have other owners when the token is used. */
#pragma once

#include "groups/routing/route_call.h"

/* Both see the call through to its end. */

/* For a shard that has just confirmed and applied the entry at `position`. */
void kv_finish_barrier(struct route_call *call, uint64_t group_id, struct position position);

/* Waits for whichever shards now have the keys of the freshness's one token. */
void kv_wait_applied(struct route_call *call, const struct route_freshness *freshness);
