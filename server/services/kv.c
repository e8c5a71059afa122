/* The methods of flotilla.v1.KV. */
#include "groups/routing/kv_routes.h"
#include "server/services/gateway.h"

static const struct route routes[] = {
    {"/flotilla.v1.KV/Put", &flotilla__v1__put_request__descriptor, route_kv_put, ROUTE_WRITES},
    {"/flotilla.v1.KV/Get", &flotilla__v1__get_request__descriptor, route_kv_get, ROUTE_READS},
    {"/flotilla.v1.KV/Delete", &flotilla__v1__delete_request__descriptor, route_kv_delete,
     ROUTE_WRITES},
    {"/flotilla.v1.KV/Scan", &flotilla__v1__scan_request__descriptor, route_kv_scan, ROUTE_READS},
    {"/flotilla.v1.KV/Txn", &flotilla__v1__txn_request__descriptor, route_kv_txn, ROUTE_WRITES},
    {"/flotilla.v1.KV/Batch", &flotilla__v1__batch_request__descriptor, route_kv_batch,
     ROUTE_WRITES},
    {"/flotilla.v1.KV/Compact", &flotilla__v1__compact_request__descriptor, route_kv_compact,
     ROUTE_WRITES},
    {"/flotilla.v1.KV/GrantLease", &flotilla__v1__grant_lease_request__descriptor,
     route_kv_grant_lease, ROUTE_WRITES},
    {"/flotilla.v1.KV/KeepLeaseAlive", &flotilla__v1__keep_lease_alive_request__descriptor,
     route_kv_keep_lease_alive, ROUTE_WRITES},
    {"/flotilla.v1.KV/RevokeLease", &flotilla__v1__revoke_lease_request__descriptor,
     route_kv_revoke_lease, ROUTE_WRITES},
    {"/flotilla.v1.KV/GetLease", &flotilla__v1__get_lease_request__descriptor, route_kv_get_lease,
     ROUTE_READS},
    {"/flotilla.v1.KV/GetShardMap", &flotilla__v1__get_shard_map_request__descriptor,
     route_kv_get_shard_map, ROUTE_READS},
};

void kv_service_add(struct gateway *gateway)
{
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}
