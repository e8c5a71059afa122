/* One run of the planner, for the files of this folder. */
#pragma once

#include "base/arena.h"
#include "groups/placement/planner.h"

/* A node as it will be once the moves under way, and this round's, are done. */
struct round_node {
    uint32_t zone; /* The position of the first node in it. */
    uint64_t replica_count;
    uint64_t bytes;
    uint64_t leader_count;
    size_t arrival_count;
};

struct round {
    const struct planner_input *input;
    struct planner_result result;
    struct arena arena;
    struct round_node *nodes;
    VECTOR(uint32_t) takers;     /* The nodes that take replicas, */
    VECTOR(uint32_t) open_zones; /* and their zones. */
    size_t staying_count;        /* Nodes that are not draining. */
    /* Of each group: whether it has a quorum and no move, lock or step, */
    bool *available;
    /* and whether besides all its members are live, and stay. */
    bool *sound;
    size_t move_count;
    size_t transfer_count;
};

/* ---- round.c ---- */

void round_begin(struct round *round, const struct planner_input *input);
struct planner_result round_end(struct round *round);

bool round_has_quorum(const struct round *round, const struct planner_group *group);
bool round_is_moving(const struct planner_group *group);
/* NULL if the node neither has a replica nor is to get one. */
const struct planner_member *round_find_member(const struct planner_group *group, uint32_t node);
size_t round_count_voters(const struct planner_group *group);
/* Planned voters, but for one on `except`. */
size_t round_count_in_zone(const struct round *round, const struct planner_group *group,
                           uint32_t zone, uint32_t except);
bool round_is_in_leader_zone(const struct round *round, const struct planner_group *group,
                             uint32_t node);
/* Whether the node has the only voter in the group's leader zone. */
bool round_anchors_leader(const struct round *round, const struct planner_group *group,
                          uint32_t node);

/* Whether the node could hold a replica of the group, however busy it is now. */
bool round_can_take(const struct round *round, const struct planner_group *group, uint32_t node);
bool round_is_node_busy(const struct round *round, uint32_t node);
bool round_may_move(const struct round *round, bool optional);

/* Counts the step in, and formats its reason. */
void round_add_step(struct round *round, struct planner_step step, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* ---- The parts of the plan, in order of need ---- */

/* Dead and draining nodes, replica counts and zones. */
void mending_plan(struct round *round);
void evening_plan_replicas(struct round *round);
void leaders_plan(struct round *round);
