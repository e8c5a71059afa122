/* How a tenant is doing, as one of its replicas and this node's catalog see it. That needs no
 * quorum, and wakes no quiet group. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/routing/etcd/call.h"

/* Borrowed for the call of its receiver, but for what is in the call's arena. */
struct etcd_checkup {
    Etcdserverpb__ResponseHeader *header;
    const Flotilla__Peer__V1__ReplicaStatus *replica;
    const struct directory_group *shard;
    const Flotilla__Disk__V1__CatalogTenant *quotas; /* NULL if it has none. */
};

typedef void etcd_checkup_receiver(struct etcd_call *call, const struct etcd_checkup *checkup);

/* A failure ends the call. */
void etcd_check_up(struct etcd_call *call, etcd_checkup_receiver *receive);

/* The node whose replica speaks for this member: its own, if it has one. */
uint64_t etcd_pick_replica(const struct etcd_call *call, const struct directory_group *shard);

/* The lower of its shard's quota and its tenant's, or zero if it has neither. */
uint64_t etcd_get_quota_bytes(const struct etcd_checkup *checkup);
