/* Counts what each node holds, and keeps the counts as steps are added. */
#include "groups/placement/round.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* ---- Groups ---- */

bool round_has_quorum(const struct round *round, const struct planner_group *group)
{
    int balance = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        const struct planner_member *member = &group->members[i];
        if (member->current == PLANNER_VOTER) {
            balance += round->input->nodes[member->node].health == PLANNER_LIVE ? 1 : -1;
        }
    }
    return balance > 0;
}

bool round_is_moving(const struct planner_group *group)
{
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].planned != group->members[i].current) {
            return true;
        }
    }
    return false;
}

const struct planner_member *round_find_member(const struct planner_group *group, uint32_t node)
{
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].node == node) {
            return &group->members[i];
        }
    }
    return NULL;
}

size_t round_count_voters(const struct planner_group *group)
{
    size_t count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        count += group->members[i].planned == PLANNER_VOTER;
    }
    return count;
}

size_t round_count_in_zone(const struct round *round, const struct planner_group *group,
                           uint32_t zone, uint32_t except)
{
    size_t count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        const struct planner_member *member = &group->members[i];
        count += member->planned == PLANNER_VOTER && member->node != except &&
                 round->nodes[member->node].zone == zone;
    }
    return count;
}

bool round_is_in_leader_zone(const struct round *round, const struct planner_group *group,
                             uint32_t node)
{
    return group->leader_zone != NULL &&
           strcmp(group->leader_zone, round->input->nodes[node].zone) == 0;
}

bool round_anchors_leader(const struct round *round, const struct planner_group *group,
                          uint32_t node)
{
    return round_is_in_leader_zone(round, group, node) &&
           round_count_in_zone(round, group, round->nodes[node].zone, node) == 0;
}

/* ---- Nodes and limits ---- */

static bool takes_replicas(const struct planner_node *node)
{
    return node->health == PLANNER_LIVE && !node->draining && !node->full;
}

bool round_can_take(const struct round *round, const struct planner_group *group, uint32_t node)
{
    const struct planner_node *taker = &round->input->nodes[node];
    return takes_replicas(taker) &&
           (taker->max_group_bytes == 0 || group->bytes <= taker->max_group_bytes);
}

bool round_is_node_busy(const struct round *round, uint32_t node)
{
    return round->nodes[node].arrival_count >= round->input->max_node_moves;
}

bool round_may_move(const struct round *round, bool optional)
{
    size_t max_moves = round->input->max_moves;
    return round->result.steps.count < round->input->max_steps &&
           round->move_count < (optional ? max_moves - max_moves / 2 : max_moves);
}

/* ---- The census ---- */

static void list_nodes(struct round *round)
{
    const struct planner_input *input = round->input;
    bool *open = ARENA_ARRAY(&round->arena, bool, input->node_count);
    for (uint32_t node = 0; node < input->node_count; node++) {
        uint32_t zone = 0;
        while (strcmp(input->nodes[zone].zone, input->nodes[node].zone) != 0) {
            zone++;
        }
        round->nodes[node].zone = zone;
        round->staying_count += !input->nodes[node].draining;
        if (takes_replicas(&input->nodes[node])) {
            VECTOR_PUSH(&round->takers, node);
            if (!open[zone]) {
                open[zone] = true;
                VECTOR_PUSH(&round->open_zones, zone);
            }
        }
    }
}

static void count_load(struct round *round, const struct planner_group *group)
{
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].planned != PLANNER_ABSENT) {
            round->nodes[group->members[i].node].replica_count++;
            round->nodes[group->members[i].node].bytes += group->bytes;
        }
    }
    if (group->leader != PLANNER_NO_NODE) {
        round->nodes[group->leader].leader_count++;
    }
}

/* A move that cannot go on must not keep others from beginning. */
static void count_moves(struct round *round, const struct planner_group *group)
{
    size_t arriving_count = 0;
    size_t stalled_count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        const struct planner_member *member = &group->members[i];
        if (member->planned <= member->current) {
            continue;
        }
        if (round_can_take(round, group, member->node)) {
            round->nodes[member->node].arrival_count++;
            arriving_count++;
        } else {
            stalled_count++;
        }
    }
    bool only_shrinks = arriving_count + stalled_count == 0;
    round->move_count += only_shrinks ? 1 : arriving_count;
}

static bool are_too_many_gone(const struct round *round)
{
    size_t gone_count = 0;
    size_t live_count = 0;
    for (size_t i = 0; i < round->input->node_count; i++) {
        const struct planner_node *node = &round->input->nodes[i];
        if (!node->draining) {
            live_count += node->health == PLANNER_LIVE;
            gone_count += node->health != PLANNER_LIVE && round->nodes[i].replica_count > 0;
        }
    }
    return gone_count > 2 && 2 * gone_count > live_count;
}

void round_begin(struct round *round, const struct planner_input *input)
{
    *round = (struct round){.input = input};
    round->nodes = ARENA_ARRAY(&round->arena, struct round_node, input->node_count);
    round->available = ARENA_ARRAY(&round->arena, bool, input->group_count);
    round->sound = ARENA_ARRAY(&round->arena, bool, input->group_count);
    list_nodes(round);
    for (size_t i = 0; i < input->group_count; i++) {
        const struct planner_group *group = &input->groups[i];
        bool has_quorum = round_has_quorum(round, group);
        bool moving = round_is_moving(group);
        round->result.quorumless_count += !has_quorum;
        round->available[i] = has_quorum && !moving && !group->locked;
        if (!group->is_catalog) {
            count_load(round, group);
            if (has_quorum && moving) {
                count_moves(round, group);
            }
        }
    }
    round->result.moves_under_way = round->move_count;
    round->result.rebuilds_withheld = are_too_many_gone(round);
}

struct planner_result round_end(struct round *round)
{
    VECTOR_FREE(&round->takers);
    VECTOR_FREE(&round->open_zones);
    arena_free(&round->arena);
    return round->result;
}

/* ---- Steps ---- */

static void count_step(struct round *round, const struct planner_step *step)
{
    uint64_t bytes = round->input->groups[step->group].bytes;
    if (step->transfers) {
        round->transfer_count++;
        round->nodes[step->from].leader_count--;
        round->nodes[step->to].leader_count++;
        return;
    }
    round->move_count++;
    if (step->from != PLANNER_NO_NODE) {
        round->nodes[step->from].replica_count--;
        round->nodes[step->from].bytes -= bytes;
    }
    if (step->to != PLANNER_NO_NODE) {
        round->nodes[step->to].replica_count++;
        round->nodes[step->to].bytes += bytes;
        round->nodes[step->to].arrival_count++;
    }
}

void round_add_step(struct round *round, struct planner_step step, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(step.reason, sizeof step.reason, format, arguments);
    va_end(arguments);
    VECTOR_PUSH(&round->result.steps, step);
    round->available[step.group] = false;
    round->sound[step.group] = false;
    if (!round->input->groups[step.group].is_catalog) {
        count_step(round, &step);
    }
}
