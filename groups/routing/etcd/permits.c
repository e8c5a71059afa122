/* A visitor has its caller's rights on the whole keyspace. */
#include "groups/routing/etcd/permits.h"

#include "groups/routing/access/access.h"
#include "groups/routing/router_parts.h"

static bool check_right(const struct router *router, const struct etcd_visitor *visitor,
                        enum right right, struct status *status)
{
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(router->directory, visitor->keyspace_id);
    return (etcd_visitor_is_admitted(router, visitor) &&
            (visitor->caller.kind != CALLER_USER ||
             access_may(router, visitor->caller, right,
                        access_to_keyspace(RESOURCE_KEYSPACE, keyspace->name)))) ||
           etcd_fail(status, ETCD_PERMISSION_DENIED);
}

bool etcd_permits_keys(const struct router *router, const struct etcd_visitor *visitor,
                       enum right right, ProtobufCBinaryData key, ProtobufCBinaryData range_end,
                       struct status *status)
{
    (void)key;
    (void)range_end;
    return check_right(router, visitor, right, status);
}

bool etcd_permits_user(const struct router *router, const struct etcd_visitor *visitor,
                       struct status *status)
{
    return check_right(router, visitor, RIGHT_MONITOR, status);
}

bool etcd_permits_administration(const struct router *router, const struct etcd_visitor *visitor,
                                 struct status *status)
{
    return check_right(router, visitor, RIGHT_ADMIN, status);
}

KvSpanSet *etcd_list_permitted_keys(const struct router *router, const struct etcd_visitor *visitor,
                                    enum right right, struct arena *arena)
{
    struct status status;
    return check_right(router, visitor, right, &status) ? NULL : KV_NEW(arena, span_set);
}
