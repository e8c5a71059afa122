/* Plays the catalog and the groups' leaders. */
#include "tests/unit/placement/model.h"

#include <string.h>

#include "tests/support/unit.h"

enum { MAX_ROUNDS = 5000 };

struct model *model_create(size_t node_count, const char *zones, size_t max_groups)
{
    struct model *model = ALLOC(struct model);
    model->groups = alloc_zeroed(max_groups, sizeof *model->groups);
    model->members = alloc_zeroed(max_groups, sizeof *model->members);
    model->input = (struct planner_input){.nodes = model->nodes,
                                          .groups = model->groups,
                                          .scope = PLANNER_ALL,
                                          .max_moves = 32,
                                          .max_node_moves = 4,
                                          .max_transfers = 32,
                                          .max_steps = SIZE_MAX};
    for (size_t i = 0; i < node_count; i++) {
        model_add_node(model, zones[i % strlen(zones)]);
    }
    return model;
}

void model_destroy(struct model *model)
{
    VECTOR_FREE(&model->last.steps);
    free(model->groups);
    free(model->members);
    free(model);
}

uint64_t model_draw(struct model *model, uint64_t bound)
{
    model->random_state = model->random_state * 6364136223846793005U + 1442695040888963407U;
    return (model->random_state >> 24) % bound;
}

uint32_t model_add_node(struct model *model, char zone)
{
    static const char *const zones[] = {"a", "b", "c", "d", "e"};
    assert_in_range(zone, 'a', 'e');
    model->nodes[model->input.node_count] = (struct planner_node){.zone = zones[zone - 'a']};
    return (uint32_t)model->input.node_count++;
}

/* ---- Groups ---- */

static struct planner_member *find_member(struct model *model, size_t position, uint32_t node)
{
    for (size_t i = 0; i < model->groups[position].member_count; i++) {
        if (model->members[position][i].node == node) {
            return &model->members[position][i];
        }
    }
    return NULL;
}

static struct planner_member *require_member(struct model *model, size_t position, uint32_t node)
{
    struct planner_member *member = find_member(model, position, node);
    if (member == NULL) {
        assert_true(model->groups[position].member_count < MODEL_MAX_MEMBERS);
        member = &model->members[position][model->groups[position].member_count++];
        *member = (struct planner_member){.node = node};
    }
    return member;
}

static void add_voter(struct model *model, size_t position, uint32_t node)
{
    struct planner_group *group = &model->groups[position];
    *require_member(model, position, node) =
        (struct planner_member){node, PLANNER_VOTER, PLANNER_VOTER};
    group->members = model->members[position];
    group->leader = group->members[0].node;
    group->wanted_voters = (uint8_t)group->member_count;
}

struct planner_group *model_add_group(struct model *model, const char *voters)
{
    size_t position = model->input.group_count++;
    for (; *voters != '\0'; voters++) {
        add_voter(model, position, (uint32_t)(*voters - '0'));
    }
    return &model->groups[position];
}

void model_scatter_groups(struct model *model, size_t count, size_t voter_count, size_t node_count)
{
    for (size_t i = 0; i < count; i++) {
        size_t position = model->input.group_count++;
        while (model->groups[position].member_count < voter_count) {
            add_voter(model, position, (uint32_t)model_draw(model, node_count));
        }
    }
}

static bool is_live(const struct model *model, uint32_t node)
{
    return model->nodes[node].health == PLANNER_LIVE;
}

static bool has_quorum(const struct model *model, const struct planner_group *group)
{
    size_t voter_count = 0;
    size_t live_count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        bool votes = group->members[i].current == PLANNER_VOTER;
        voter_count += votes;
        live_count += votes && is_live(model, group->members[i].node);
    }
    return 2 * live_count > voter_count;
}

/* ---- Rounds ---- */

static void transfer(struct model *model, const struct planner_step *step)
{
    struct planner_group *group = &model->groups[step->group];
    assert_int_equal(step->from, group->leader);
    assert_false(group->leader_held || model->nodes[step->to].fresh);
    assert_int_equal(require_member(model, step->group, step->to)->current, PLANNER_VOTER);
    group->leader = step->to;
    model->transfer_count++;
}

static void move(struct model *model, const struct planner_step *step)
{
    assert_false(step->optional && model->groups[step->group].manual);
    uint8_t role = PLANNER_VOTER;
    if (step->from != PLANNER_NO_NODE) {
        struct planner_member *from = require_member(model, step->group, step->from);
        assert_int_not_equal(from->planned, PLANNER_ABSENT);
        role = from->planned;
        from->planned = PLANNER_ABSENT;
    }
    if (step->to != PLANNER_NO_NODE) {
        struct planner_member *to = require_member(model, step->group, step->to);
        assert_int_equal(to->planned, PLANNER_ABSENT);
        assert_false(model->nodes[step->to].full);
        to->planned = role;
    }
    model->move_count++;
}

size_t model_run_round(struct model *model)
{
    VECTOR_FREE(&model->last.steps);
    model->last = planner_plan(&model->input);
    bool *stepped = alloc_zeroed(model->input.group_count, sizeof(bool));
    size_t old_transfer_count = model->transfer_count;
    VECTOR_FOREACH (step, &model->last.steps) {
        const struct planner_group *group = &model->groups[step->group];
        assert_false(stepped[step->group] || group->locked);
        assert_true(has_quorum(model, group));
        assert_true(strlen(step->reason) > 0);
        assert_false(step->optional && model->input.scope == PLANNER_NEEDS);
        assert_true(step->to == PLANNER_NO_NODE ||
                    (is_live(model, step->to) && !model->nodes[step->to].draining));
        stepped[step->group] = true;
        (step->transfers ? transfer : move)(model, step);
    }
    free(stepped);
    assert_true(model->transfer_count - old_transfer_count <= model->input.max_transfers);
    return model->last.steps.count;
}

static bool can_finish(const struct model *model, const struct planner_group *group)
{
    for (size_t i = 0; i < group->member_count; i++) {
        const struct planner_member *member = &group->members[i];
        if (member->planned > member->current && !is_live(model, member->node)) {
            return false;
        }
    }
    return true;
}

static void finish_move(struct model *model, size_t position)
{
    struct planner_group *group = &model->groups[position];
    uint16_t count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        struct planner_member member = group->members[i];
        member.current = member.planned;
        if (member.planned != PLANNER_ABSENT) {
            model->members[position][count++] = member;
        }
    }
    group->member_count = count;
}

void model_finish_moves(struct model *model, unsigned percent)
{
    for (size_t position = 0; position < model->input.group_count; position++) {
        struct planner_group *group = &model->groups[position];
        if (!has_quorum(model, group)) {
            continue;
        }
        if (can_finish(model, group) && model_draw(model, 100) < percent) {
            finish_move(model, position);
        }
        for (size_t i = 0;
             find_member(model, position, group->leader) == NULL || !is_live(model, group->leader);
             i++) {
            if (group->members[i].current == PLANNER_VOTER) {
                group->leader = group->members[i].node;
            }
        }
    }
}

void model_settle(struct model *model)
{
    size_t round_count = 0;
    do {
        assert_true(++round_count < MAX_ROUNDS);
        model_finish_moves(model, 100);
    } while (model_run_round(model) + model->last.moves_under_way > 0);
}

/* ---- Looking ---- */

void model_count_loads(const struct model *model, struct model_load *loads)
{
    memset(loads, 0, model->input.node_count * sizeof *loads);
    for (size_t position = 0; position < model->input.group_count; position++) {
        const struct planner_group *group = &model->groups[position];
        loads[group->leader].leader_count++;
        for (size_t i = 0; i < group->member_count; i++) {
            if (group->members[i].planned != PLANNER_ABSENT) {
                loads[group->members[i].node].replica_count++;
                loads[group->members[i].node].bytes += group->bytes;
            }
        }
    }
}

const char *model_spell_voters(const struct planner_group *group)
{
    static char digits[MODEL_MAX_MEMBERS + 1];
    size_t count = 0;
    for (uint32_t node = 0; node < 10; node++) {
        for (size_t i = 0; i < group->member_count; i++) {
            if (group->members[i].node == node && group->members[i].planned == PLANNER_VOTER) {
                digits[count++] = (char)('0' + node);
            }
        }
    }
    digits[count] = '\0';
    return digits;
}

size_t model_count_zones(const struct model *model, const struct planner_group *group)
{
    unsigned zones = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].planned == PLANNER_VOTER) {
            zones |= 1U << (model->nodes[group->members[i].node].zone[0] - 'a');
        }
    }
    return (size_t)__builtin_popcount(zones);
}
