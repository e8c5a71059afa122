/* What the Admin messages about nodes, groups and replicas share. All such views are in the call's
 * arena but borrow names from the directory, so the call must finish before its handler returns. */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/route_call.h"

/* Empty for zero, or for one that this copy of the catalog does not know. */
char *admin_name_node(const struct route_call *call, uint64_t node_id);
char *admin_name_group(const struct route_call *call, uint64_t group_id);

char *admin_view_hex(struct route_call *call, ProtobufCBinaryData bytes);

Flotilla__V1__Timing *admin_view_timing(struct route_call *call, struct raft_timing timing);

Flotilla__V1__Lineage *admin_view_lineage(struct route_call *call, struct lineage lineage);

/* Of the kind NO_SPACE, and without its subject. */
Flotilla__V1__Alarm *admin_view_alarm(struct route_call *call, uint64_t id);
