/* While the cluster has no authentication, every caller gets the keyspace `etcd`. */
#include "groups/routing/etcd/gate.h"

#include "groups/routing/access/access.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/tenants/tenants.h"

static void admit(struct route_call *routed)
{
    struct etcd_call *call = CONTAINER_OF(routed, struct etcd_call, routed);
    if (access_is_enforced(routed->router)) {
        etcd_refuse(call, ETCD_PERMISSION_DENIED);
        return;
    }
    const struct directory_keyspace *keyspace = route_find_keyspace(routed, "etcd");
    if (keyspace == NULL) {
        return;
    }
    routed->keyspace_id = keyspace->id;
    call->visitor = (struct etcd_visitor){.keyspace_id = keyspace->id,
                                          .caller = routed->caller,
                                          .requires_leader = call->origin.requires_leader};
    if (!tenants_admit(routed,
                       tenants_find_keyspace(route_get_directory(routed), keyspace->name))) {
        return;
    }
    if (call->method->stream != NULL) {
        route_succeed(routed, NULL);
    } else {
        call->method->handle(call);
    }
}

void etcd_gate_start(struct etcd_call *call)
{
    call->routed.handler = admit;
    router_start_call(&call->routed);
}
