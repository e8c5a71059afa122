/* The cluster id that a tenant shows etcd's clients. */
#pragma once

#include "base/checksum.h"
#include "base/macros.h"

static inline uint64_t etcd_derive_cluster_id(uint64_t cluster_id, uint64_t keyspace_id)
{
    return MAX(checksum_hash64(SLICE_EMPTY, cluster_id + keyspace_id), 1);
}
