/* The Admin messages about groups and keyspaces. They borrow as admin_views.h says. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/routing/admin_views.h"

/* Both give NULL if it has none. */
Flotilla__V1__Alarm *admin_view_damage_alarm(struct route_call *call,
                                             const struct directory_group *group);
Flotilla__V1__Alarm *admin_view_group_alarm(struct route_call *call,
                                            const struct directory_group *group);

/* As the catalog has it, with the leader and the size from `status` unless that is NULL. */
Flotilla__V1__Group *admin_view_group(struct route_call *call, const struct directory_group *group,
                                      const Flotilla__Peer__V1__ReplicaStatus *status);

/* Likewise. */
Flotilla__V1__Shard *admin_view_shard(struct route_call *call, const struct directory_shard *shard,
                                      const Flotilla__Peer__V1__ReplicaStatus *status);

Flotilla__V1__Keyspace *admin_view_keyspace(struct route_call *call,
                                            const struct directory_keyspace *keyspace);

/* NULL for NULL. */
Flotilla__V1__Source *admin_view_source(struct route_call *call,
                                        const Flotilla__Disk__V1__CatalogSource *source);

/* Unspecified for a kind that this build does not know. */
Flotilla__V1__GroupKind admin_view_kind(Flotilla__Disk__V1__GroupKind kind);
