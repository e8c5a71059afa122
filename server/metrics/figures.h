/* All that one scrape reports. The loops add to it one after the other. */
#pragma once

#include "groups/host/overview.h"
#include "server/metrics/recorder.h"

/* Sizes and shortfalls are those of the groups that this node leads, so nodes can be added up. */
struct group_figures {
    size_t replica_count;
    size_t leader_count;
    size_t quiet_count;
    size_t leaderless_count;
    size_t under_replicated_count;
    size_t lagging_count;
    uint64_t item_count;
    uint64_t item_bytes;
    double highest_quota_use;
};

struct keyspace_figures {
    uint64_t id;
    const char *name;
    uint64_t quota_bytes; /* As a tenant. */
    uint64_t last_backup_ms;
    struct group_figures shards;
    struct tally calls;
};

struct figures {
    size_t max_keyspaces; /* The caller's. The rest starts as zero. */
    struct arena arena;

    /* As the first loop sees the cluster. */
    uint64_t cluster_id;
    size_t live_node_count;
    size_t silent_node_count;
    size_t group_count;
    size_t keyspace_count;
    size_t alarm_count;
    size_t full_tenant_count;
    uint64_t last_backup_ms;
    /* The oldest, in order of id, so that each keeps its series while others come and go. */
    struct keyspace_figures *keyspaces;
    size_t named_count;

    struct keyspace_figures other_keyspaces;
    struct group_figures groups;
    struct host_overview hosts;
    struct tallies methods;
};

/* On the loop's thread. */
void figures_add_loop(struct figures *figures, const struct route_call *call,
                      struct recorder *recorder);
void figures_free(struct figures *figures);
