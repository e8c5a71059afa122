/* The methods of flotilla.v1.KV. Each takes its Request and finishes with its Response. */
#pragma once

#include "flotilla/v1/kv.pb-c.h"
#include "groups/routing/router.h"

route_handler route_kv_put;
route_handler route_kv_get;
route_handler route_kv_delete;
route_handler route_kv_scan;
route_handler route_kv_txn;
route_handler route_kv_batch;
route_handler route_kv_compact;
route_handler route_kv_get_shard_map;

route_handler route_kv_grant_lease;
route_handler route_kv_keep_lease_alive;
route_handler route_kv_revoke_lease;
route_handler route_kv_get_lease;
