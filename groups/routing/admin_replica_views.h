/* The Admin messages about replicas. They borrow as admin_views.h says. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/routing/admin_views.h"

/* Unreachable if `status` is NULL. */
Flotilla__V1__Replica *admin_view_replica(struct route_call *call, struct directory_member member,
                                          const Flotilla__Peer__V1__ReplicaStatus *status);

/* NULL unless `leader`, which may be NULL, is sending the replica one. */
Flotilla__V1__SnapshotProgress *admin_view_snapshot(struct route_call *call,
                                                    const Flotilla__Peer__V1__ReplicaStatus *leader,
                                                    uint64_t replica_id);
