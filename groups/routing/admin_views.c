/* Translates names and small values into the public API. */
#include "groups/routing/admin_views.h"

#include <stdio.h>

#include "groups/routing/router_parts.h"

char *admin_name_node(const struct route_call *call, uint64_t node_id)
{
    const struct directory_node *node = directory_get_node(call->router->directory, node_id);
    return node != NULL ? (char *)node->name : "";
}

char *admin_name_group(const struct route_call *call, uint64_t group_id)
{
    const struct directory_group *group = directory_get_group(call->router->directory, group_id);
    return group != NULL ? (char *)group->name : "";
}

char *admin_view_hex(struct route_call *call, ProtobufCBinaryData bytes)
{
    char *text = ARENA_ARRAY(call->arena, char, 2 * bytes.len + 1);
    for (size_t i = 0; i < bytes.len; i++) {
        (void)snprintf(text + 2 * i, 3, "%02x", bytes.data[i]);
    }
    return text;
}

Flotilla__V1__Timing *admin_view_timing(struct route_call *call, struct raft_timing timing)
{
    Flotilla__V1__Timing *view = message_create(&flotilla__v1__timing__descriptor, call->arena);
    view->generation = timing.generation;
    view->heartbeat_ms = timing.heartbeat_ms;
    view->election_min_ms = timing.election_min_ms;
    view->election_max_ms = timing.election_max_ms;
    view->max_drift_ppm = timing.max_drift_ppm;
    return view;
}

Flotilla__V1__Alarm *admin_view_alarm(struct route_call *call, uint64_t id)
{
    Flotilla__V1__Alarm *view = message_create(&flotilla__v1__alarm__descriptor, call->arena);
    view->id = id;
    view->kind = FLOTILLA__V1__ALARM_KIND__ALARM_KIND_NO_SPACE;
    return view;
}

Flotilla__V1__Lineage *admin_view_lineage(struct route_call *call, struct lineage lineage)
{
    Flotilla__V1__Lineage *view = message_create(&flotilla__v1__lineage__descriptor, call->arena);
    view->cluster_id = lineage.cluster_id;
    view->epoch = lineage.epoch;
    return view;
}
