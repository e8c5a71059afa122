/* Leases by id, in the order of their adding. A NULL pointer is an empty table. */
#pragma once

#include "base/containers.h"

struct known_lease {
    UT_hash_handle hh;
    uint64_t id;
    uint64_t ttl_ms;
    /* Of an export. */
    int64_t etcd_id;
    uint64_t renewal_ms;
};

/* Finds it, or adds one that is zero but for its id. Returns whether it is new. */
bool lease_table_provide(struct known_lease **table, uint64_t id, struct known_lease **lease);
void lease_table_clear(struct known_lease **table);
