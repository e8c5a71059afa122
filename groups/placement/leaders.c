/* Brings leaders to the zones that their groups prefer, and evens out the nodes' leaders. */
#include <inttypes.h>

#include "groups/placement/round.h"
#include "groups/placement/shelf.h"

/* Two nodes may differ by one leader, and by one in this many of those that both have. */
enum { LEADERS_PER_TOLERATED_ONE = 50 };

static bool may_transfer(const struct round *round)
{
    return round->result.steps.count < round->input->max_steps &&
           round->transfer_count < round->input->max_transfers;
}

static bool can_lead(const struct planner_node *node)
{
    return node->health == PLANNER_LIVE && !node->draining && !node->fresh;
}

static bool can_change_leader(const struct round *round, size_t position)
{
    const struct planner_group *group = &round->input->groups[position];
    return round->available[position] && !group->leader_held && group->leader != PLANNER_NO_NODE &&
           round->input->nodes[group->leader].health == PLANNER_LIVE;
}

/* Of the other voters, the one that leads the fewest groups. */
static uint32_t choose_successor(const struct round *round, const struct planner_group *group,
                                 bool in_leader_zone)
{
    uint32_t best = PLANNER_NO_NODE;
    for (size_t i = 0; i < group->member_count; i++) {
        uint32_t node = group->members[i].node;
        if (group->members[i].current == PLANNER_VOTER && node != group->leader &&
            can_lead(&round->input->nodes[node]) &&
            (!in_leader_zone || round_is_in_leader_zone(round, group, node)) &&
            (best == PLANNER_NO_NODE ||
             round->nodes[node].leader_count < round->nodes[best].leader_count)) {
            best = node;
        }
    }
    return best;
}

static struct planner_step make_transfer(size_t position, uint32_t from, uint32_t to)
{
    return (struct planner_step){position, from, to, .transfers = true, .optional = true};
}

static void bring_to_zones(struct round *round)
{
    for (size_t i = 0; i < round->input->group_count && may_transfer(round); i++) {
        const struct planner_group *group = &round->input->groups[i];
        if (group->leader_zone == NULL || !can_change_leader(round, i) ||
            round_is_in_leader_zone(round, group, group->leader)) {
            continue;
        }
        uint32_t to = choose_successor(round, group, true);
        if (to != PLANNER_NO_NODE) {
            round_add_step(round, make_transfer(i, group->leader, to),
                           "the leader is outside the group's leader zone");
        }
    }
}

static bool is_uneven(uint64_t from_count, uint64_t to_count)
{
    return from_count > to_count + 1 + (from_count + to_count) / LEADERS_PER_TOLERATED_ONE;
}

/* The node with the most leaders that might lose one. */
static uint32_t find_busiest(const struct round *round, const struct shelf *shelves)
{
    uint32_t busiest = PLANNER_NO_NODE;
    uint64_t most = 0;
    uint64_t fewest = UINT32_MAX;
    for (uint32_t node = 0; node < round->input->node_count; node++) {
        uint64_t count = round->nodes[node].leader_count;
        if (!shelf_is_empty(&shelves[node]) && count > most) {
            busiest = node;
            most = count;
        }
        if (can_lead(&round->input->nodes[node]) && count < fewest) {
            fewest = count;
        }
    }
    return is_uneven(most, fewest) ? busiest : PLANNER_NO_NODE;
}

/* Takes one leader off the node, or else leaves its shelf empty. */
static void relieve(struct round *round, uint32_t from, struct shelf *shelf)
{
    uint64_t from_count = round->nodes[from].leader_count;
    while (!shelf_is_empty(shelf)) {
        size_t position = shelf_take(shelf);
        const struct planner_group *group = &round->input->groups[position];
        uint32_t to = choose_successor(round, group, round_is_in_leader_zone(round, group, from));
        if (to != PLANNER_NO_NODE && is_uneven(from_count, round->nodes[to].leader_count)) {
            round_add_step(round, make_transfer(position, from, to),
                           "evens out %" PRIu64 " leaders against %" PRIu64, from_count,
                           round->nodes[to].leader_count);
            return;
        }
    }
}

static void even_out(struct round *round)
{
    const struct planner_input *input = round->input;
    struct shelf *shelves = ARENA_ARRAY(&round->arena, struct shelf, input->node_count);
    for (uint32_t i = 0; i < input->group_count; i++) {
        const struct planner_group *group = &input->groups[i];
        if (can_change_leader(round, i) && !group->manual && !group->is_catalog) {
            VECTOR_PUSH(&shelves[group->leader].groups, i);
        }
    }
    while (may_transfer(round)) {
        uint32_t from = find_busiest(round, shelves);
        if (from == PLANNER_NO_NODE) {
            break;
        }
        relieve(round, from, &shelves[from]);
    }
    for (size_t i = 0; i < input->node_count; i++) {
        VECTOR_FREE(&shelves[i].groups);
    }
}

void leaders_plan(struct round *round)
{
    bring_to_zones(round);
    if (round->input->scope == PLANNER_ALL && may_transfer(round)) {
        even_out(round);
    }
}
