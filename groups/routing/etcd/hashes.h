/* Hashes of one replica's keys, with their values, revisions, versions and leases, at one revision.
 * History is left out, so a hash does not depend on compactions. */
#pragma once

#include "groups/routing/etcd/call.h"

/* Maintenance.HashKV, and Maintenance.Hash, which adds the leases that exist. */
void etcd_hash_keys(struct etcd_call *call);
void etcd_hash_everything(struct etcd_call *call);
