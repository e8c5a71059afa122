/* The shape of one run: the cluster, its tuning, its load, and the mix of faults. */
#pragma once

#include "groups/host/host.h"
#include "groups/routing/router_tuning.h"

enum {
    SIM_MAX_FOUNDERS = 7,
    SIM_SPARE_MACHINES = 3,
    SIM_MAX_MACHINES = SIM_MAX_FOUNDERS + SIM_SPARE_MACHINES,
    SIM_MAX_LOOPS = 3,
    SIM_NEXT_VERSION = 2, /* Of the later of the two builds. */
    STRAGGLER_TIMEOUTS = 2,
};

enum fault_kind {
    FAULT_CRASH,
    FAULT_CRASH_ALL,
    FAULT_CRASH_AT_WRITE,
    FAULT_GRACEFUL_RESTART,
    FAULT_PAUSE,
    FAULT_ISOLATE,
    FAULT_SPLIT,
    FAULT_CUT_LINK,
    FAULT_ONE_WAY,
    FAULT_SLOW_DISK,
    FAULT_STUCK_DISK,
    FAULT_STUCK_WORKER,
    FAULT_CLOCK_JUMP,
    FAULT_LOW_DISK,
    FAULT_DAMAGED_SPOOL,
    FAULT_SMALL_SNAPSHOTS,
    FAULT_OTHER_BUILD,
    FAULT_JOIN,
    FAULT_WIPE,
    FAULT_KIND_COUNT
};

/* What operators do beside the clients' calls. */
enum chore_kind {
    CHORE_MEMBERS,
    CHORE_NODES,
    CHORE_TIMING,
    CHORE_QUOTAS,
    CHORE_SPLITS,
    CHORE_PLACEMENT,
    CHORE_FEED, /* Subscribers, and the indexes, checkpoints, labels and seals that they hear of. */
    CHORE_MIRRORS,
    CHORE_BACKUPS,
    CHORE_ETCD_WATCHES,
    CHORE_KIND_COUNT
};

/* What the network does to frames while faults last. */
struct weather {
    unsigned loss_percent;
    unsigned duplicate_percent;
    unsigned straggler_percent; /* Held back for up to STRAGGLER_TIMEOUTS elections. */
    bool reorders;
};

struct scenario {
    size_t node_count;         /* The founders. */
    unsigned upgraded_percent; /* Of the machines, which start with the later build. */
    bool joiners_need_approval;
    size_t zone_count; /* Zero if no node names one. */
    size_t max_loops;  /* Drawn anew at each start of a node. */
    struct host_tuning tuning;
    struct router_tuning router;
    uint64_t network_us; /* Typical delays. */
    uint64_t sync_us;
    uint64_t job_us;
    uint64_t max_drift_ppm;

    size_t log_group_count;
    size_t shard_count;
    bool replicated;     /* The policy of the first log, and of the keyspace with those shards. */
    uint64_t history_ms; /* Of the keyspace that has those. */
    size_t client_count;
    uint64_t think_ms; /* A client's typical pause between calls. */
    bool chores[CHORE_KIND_COUNT];

    bool faultless;    /* So no call on keys may fail. */
    uint64_t storm_ms; /* How long faults and load go on. */
    uint64_t fault_gap_ms;
    /* Otherwise, under the replicated policy, a crash that could fence a group is a clean stop. */
    bool crashes_majorities;
    bool ends_in_disaster; /* Nodes are destroyed for good, and the rest recovered. */
    unsigned fault_weights[FAULT_KIND_COUNT];
    bool rots; /* One replica's state is spoilt, for a scrub to find. */
    struct weather weather;
};

/* Many kinds of fault are left out of each run, so that the rest come thick and fast. */
struct scenario scenario_draw(uint64_t seed);

bool scenario_reshapes(const struct scenario *scenario);
bool scenario_balances(const struct scenario *scenario);

/* The shipped tuning and no faults, for a test that scripts its own. Nothing splits, merges
 * or moves unasked. */
struct scenario scenario_make_calm(size_t node_count);
