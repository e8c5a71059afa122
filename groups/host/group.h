/* What a loop knows of a group in order to reach it. */
#pragma once

#include "base/containers.h"
#include "groups/common/identity.h"
#include "groups/host/plan.h"

struct host;

struct group {
    uint64_t id;
    /* The latest that the catalog or the replica knows. A replica in another does not run. */
    struct lineage lineage;
    uint64_t recovery_count;
    bool listed; /* The catalog has it, and has given the next four. */
    uint64_t listed_recovery_count;
    uint64_t recovery_attempt;
    struct raft_config *committed;
    struct plan *plan;
    /* A packed GroupOrigin, while a new replica waits for the one before it to go. */
    struct buffer awaited_origin;
    uint64_t leader_node_id;     /* From the last reply; may be zero or wrong. */
    bool is_damaged;             /* The catalog has an alarm of a scrub that is not mended. */
    uint64_t rebuilding_node_id; /* One that this says is being rebuilt, or zero. */
    struct replica *replica;     /* NULL unless this loop has one, which may be on its way out. */
    UT_hash_handle hh;
};

/* NULL if there is none. */
struct group *group_find(const struct host *host, uint64_t id);

struct group *group_find_or_add(struct host *host, uint64_t id);

/* Ignores an origin that is older than one which it has learnt. */
void group_learn_lineage(struct group *group, const Flotilla__Disk__V1__GroupOrigin *origin);

/* A removal has ended and freed the replica. May make its successor, or free the group. */
void group_report_replica_gone(struct host *host, struct group *group);

/* Its replica, if it had one, is gone. */
void group_forget(struct host *host, struct group *group);

/* NULL unless this loop has a replica of the group that takes part in it. */
struct replica *group_get_running_replica(const struct group *group);

bool group_has_node(const struct group *group, uint64_t node_id);
