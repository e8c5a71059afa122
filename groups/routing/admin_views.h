/* The Admin messages that describe things. They are in the call's arena but borrow names from the
 * directory, so the call must finish before its handler returns. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/route_call.h"

/* Empty for zero, or for one that this copy of the catalog does not know. */
char *admin_name_node(const struct route_call *call, uint64_t node_id);
char *admin_name_group(const struct route_call *call, uint64_t group_id);

/* From its heartbeat if it is live and has been heard, and otherwise from its record. */
uint32_t admin_get_payload_version(const struct route_call *call,
                                   const struct directory_node *node);

/* Zero if it has no alarm, or is not live. */
uint64_t admin_get_disk_alarm_id(const struct route_call *call, uint64_t node_id);

char *admin_view_hex(struct route_call *call, ProtobufCBinaryData bytes);

Flotilla__V1__Timing *admin_view_timing(struct route_call *call, struct raft_timing timing);

/* NULL if it has none. */
Flotilla__V1__Alarm *admin_view_node_alarm(struct route_call *call,
                                           const struct directory_node *node);
Flotilla__V1__Alarm *admin_view_group_alarm(struct route_call *call,
                                            const struct directory_group *group);

Flotilla__V1__Node *admin_view_node(struct route_call *call, const struct directory_node *node);

/* Fills in `replica_count` of nodes that are in order of id. It looks at every group. */
void admin_count_replicas(const struct route_call *call, Flotilla__V1__Node **nodes, size_t count);

/* As the catalog has it, with the leader and the size from `status` unless that is NULL. */
Flotilla__V1__Group *admin_view_group(struct route_call *call, const struct directory_group *group,
                                      const Flotilla__Peer__V1__ReplicaStatus *status);

/* Likewise. */
Flotilla__V1__Shard *admin_view_shard(struct route_call *call, const struct directory_shard *shard,
                                      const Flotilla__Peer__V1__ReplicaStatus *status);

/* Unreachable if `status` is NULL. */
Flotilla__V1__Replica *admin_view_replica(struct route_call *call, struct directory_member member,
                                          const Flotilla__Peer__V1__ReplicaStatus *status);

/* NULL unless `leader`, which may be NULL, is sending the replica one. */
Flotilla__V1__SnapshotProgress *admin_view_snapshot(struct route_call *call,
                                                    const Flotilla__Peer__V1__ReplicaStatus *leader,
                                                    uint64_t replica_id);

Flotilla__V1__Keyspace *admin_view_keyspace(struct route_call *call,
                                            const struct directory_keyspace *keyspace);

/* NULL for NULL. */
Flotilla__V1__Source *admin_view_source(struct route_call *call,
                                        const Flotilla__Disk__V1__CatalogSource *source);

/* Unspecified for a kind that this build does not know. */
Flotilla__V1__GroupKind admin_view_kind(Flotilla__Disk__V1__GroupKind kind);
