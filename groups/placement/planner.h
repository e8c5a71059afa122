/* Finds the next steps towards a sound and even cluster. Pure: equal inputs give equal steps.
 *
 * Each step mends its group or makes the nodes more even, and none undoes what a more needed one
 * achieves, so repeated rounds come to rest. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

/* Nodes and groups are named by their positions in the input. */
#define PLANNER_NO_NODE UINT32_MAX

enum planner_health {
    PLANNER_LIVE,
    PLANNER_AWAY, /* Silent or stopping, and expected back. */
    PLANNER_DEAD,
};

struct planner_node {
    const char *zone;
    enum planner_health health;
    bool draining;            /* Or leaving. */
    bool full;                /* Its disk has an alarm. */
    bool fresh;               /* It has only just come, or come back, so it is given no leaders. */
    uint64_t max_group_bytes; /* Zero means no bound. */
};

enum planner_role { PLANNER_ABSENT, PLANNER_LEARNER, PLANNER_VOTER };

/* The two roles differ while a move is under way. */
struct planner_member {
    uint32_t node;
    uint8_t planned; /* An enum planner_role. */
    uint8_t current;
};

struct planner_group {
    const struct planner_member *members;
    const char *leader_zone; /* NULL for none. */
    uint64_t bytes;
    uint32_t leader; /* May be PLANNER_NO_NODE. */
    uint16_t member_count;
    uint8_t wanted_voters;
    bool is_catalog;  /* Its members are only its voters. It is no load, and heeds no limit. */
    bool manual;      /* Its members change only where they must. */
    bool locked;      /* It gets no step at all. */
    bool leader_held; /* Its leader stays, unless the replica must go. */
};

/* Each includes those before it. */
enum planner_scope {
    PLANNER_NEEDS,  /* Dead and draining nodes, and replica counts. */
    PLANNER_WISHES, /* Leader zones. */
    PLANNER_ALL,    /* Spreading over zones, and evening out. */
};

struct planner_input {
    const struct planner_node *nodes;
    size_t node_count;
    const struct planner_group *groups;
    size_t group_count;
    enum planner_scope scope;
    /* Both with those under way. Only half of `max_moves` go to what is not needed. */
    size_t max_moves;
    size_t max_node_moves; /* To one node. */
    size_t max_transfers;
    size_t max_steps;
};

enum { PLANNER_REASON_BYTES = 128 };
enum { PLANNER_MIN_CATALOG_VOTERS = 3 }; /* It keeps these even on nodes that are draining. */

/* `to` takes the place of `from` in the group's plan, or as its leader. A step that only adds or
 * only removes a voter has PLANNER_NO_NODE for the other. */
struct planner_step {
    size_t group;
    uint32_t from;
    uint32_t to;
    bool transfers; /* Only leadership moves. */
    bool optional;  /* It is beyond PLANNER_NEEDS. */
    char reason[PLANNER_REASON_BYTES];
};

struct planner_result {
    VECTOR(struct planner_step) steps; /* The most needed first, and at most one for a group. */
    size_t moves_under_way;            /* Before these steps, and not those that are stalled. */
    size_t quorumless_count;           /* Groups, which get no step. */
    size_t unplaced_count;             /* Groups that need a node, where none will do. */
    /* More than two nodes, and more than a third, are gone at once. That is likelier a partition,
     * and the rest might not bear the load, so no replica is rebuilt. */
    bool rebuilds_withheld;
};

/* Takes time in proportion to the replicas. The caller frees `steps`. */
struct planner_result planner_plan(const struct planner_input *input);
