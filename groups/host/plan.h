/* What the catalog means a group to be, and the next step there. Nothing here has a side effect. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/raft/raft.h"

struct planned_member {
    uint64_t node_id;
    bool voter;
};

/* See flotilla.disk.v1.GroupPlan. One allocation: release it with free(). */
struct plan {
    uint64_t generation;
    uint64_t quota_bytes;
    uint64_t cleared_alarm_id;
    bool holds_voters;
    struct raft_timing timing;
    size_t member_count;
    struct planned_member members[];
};

struct plan *plan_from_message(const Flotilla__Disk__V1__GroupPlan *message);

bool plan_is_reached(const struct plan *plan, const struct raft_config *config);

/* A group as its leader sees it. */
struct plan_view {
    const struct raft_config *config;
    const struct raft_member_status *members; /* In the configuration's order. */
    uint64_t leader_replica_id;
};

/* Both are zero while there is nothing to do but wait. */
struct plan_step {
    struct raft_config *next; /* The caller frees it. */
    uint64_t successor_id;    /* The leader's own vote is the next to go: hand over to this one. */
};

/* Learners and timing change at once, and voters one at a time. A voter goes only after its
 * replacement has caught up and votes, and never if that leaves no live majority. A plan that
 * holds the voters changes no vote. */
struct plan_step plan_find_step(const struct plan *plan, const struct plan_view *view);
