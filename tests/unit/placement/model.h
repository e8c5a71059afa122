/* A cluster that follows the planner's steps, and checks each against the rules. */
#pragma once

#include "groups/placement/planner.h"

enum { MODEL_MAX_NODES = 201, MODEL_MAX_MEMBERS = 10 };

struct model {
    struct planner_node nodes[MODEL_MAX_NODES];
    struct planner_group *groups;
    struct planner_member (*members)[MODEL_MAX_MEMBERS];
    struct planner_input input;
    struct planner_result last; /* Of the last round. */
    size_t move_count;          /* Of all rounds. */
    size_t transfer_count;
    uint64_t random_state;
};

/* Each letter of `zones` in turn is a node's zone. The scope is PLANNER_ALL. */
struct model *model_create(size_t node_count, const char *zones, size_t max_groups);
void model_destroy(struct model *model);
uint64_t model_draw(struct model *model, uint64_t bound);

uint32_t model_add_node(struct model *model, char zone);
/* Each digit is a voter's node. The first leads. */
struct planner_group *model_add_group(struct model *model, const char *voters);
/* On nodes drawn from the first `node_count`, whatever their zones. */
void model_scatter_groups(struct model *model, size_t count, size_t voter_count, size_t node_count);

/* Changes the plans and the leaders, and returns the number of steps. */
size_t model_run_round(struct model *model);
/* Ends this part of the moves that can end, and replaces leaders that are gone. */
void model_finish_moves(struct model *model, unsigned percent);
/* Both in turn, until a round finds nothing to do and nothing under way. */
void model_settle(struct model *model);

struct model_load {
    uint64_t replica_count;
    uint64_t bytes;
    uint64_t leader_count;
};

/* `loads` has a place for each node. */
void model_count_loads(const struct model *model, struct model_load *loads);
/* The planned voters of a small cluster as rising digits, valid until the next call. */
const char *model_spell_voters(const struct planner_group *group);
size_t model_count_zones(const struct model *model, const struct planner_group *group);
