/* Ends an import: shows that etcd's writers have stopped and that the copy equals etcd, gives it
 * the leases, and promotes it. It writes nothing to etcd. */
#pragma once

#include "server/cli/etcd/follower.h"

struct cut_over_result {
    uint64_t revision;
    uint64_t key_count; /* That were compared. */
    uint64_t lease_count;
};

/* The follower is watching. Without `admits_clients` the tenant stays closed to etcd's clients. A
 * failure says whether the copy has been promoted. */
bool cut_over(struct follower *follower, uint64_t quiet_ms, bool admits_clients,
              struct cut_over_result *result);
