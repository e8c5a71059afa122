/* The Admin messages that describe things. They are in the call's arena but borrow names from the
 * directory, so the call must finish before its handler returns. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/route_call.h"

/* Empty for zero, or for a node that this copy of the catalog does not know. */
char *admin_name_node(const struct route_call *call, uint64_t node_id);

Flotilla__V1__Node *admin_view_node(struct route_call *call, const struct directory_node *node);

/* As the replica sees it, or if that is NULL, as the catalog has it. */
Flotilla__V1__Group *admin_view_group(struct route_call *call, const struct directory_group *group,
                                      const Flotilla__Peer__V1__ReplicaStatus *status);

/* Unreachable if `status` is NULL. */
Flotilla__V1__Replica *admin_view_replica(struct route_call *call, struct directory_member member,
                                          const Flotilla__Peer__V1__ReplicaStatus *status);

Flotilla__V1__Keyspace *admin_view_keyspace(struct route_call *call,
                                            const struct directory_keyspace *keyspace);

/* Unspecified for a kind that this build does not know. */
Flotilla__V1__GroupKind admin_view_kind(Flotilla__Disk__V1__GroupKind kind);
