/* The Admin messages about nodes. They borrow as admin_views.h says. */
#pragma once

#include "groups/routing/admin_views.h"

/* From its heartbeat if it is live and has been heard, and otherwise from its record. */
uint32_t admin_get_payload_version(const struct route_call *call,
                                   const struct directory_node *node);

/* Zero if it has no alarm, or is not live. */
uint64_t admin_get_disk_alarm_id(const struct route_call *call, uint64_t node_id);

/* NULL if it has none. */
Flotilla__V1__Alarm *admin_view_node_alarm(struct route_call *call,
                                           const struct directory_node *node);

Flotilla__V1__Node *admin_view_node(struct route_call *call, const struct directory_node *node);

/* Fills in `replica_count` of nodes that are in order of id. It looks at every group. */
void admin_count_replicas(const struct route_call *call, Flotilla__V1__Node **nodes, size_t count);
