/* Shows each of the planner's rules on a small cluster. */
#include <string.h>

#include "base/macros.h"
#include "tests/support/unit.h"
#include "tests/unit/placement/model.h"

enum { MAX_GROUPS = 200 };

#define assert_voters(group, digits) assert_string_equal(model_spell_voters(group), digits)

static struct model *create(const char *zones)
{
    return model_create(strlen(zones), zones, MAX_GROUPS);
}

static void assert_only_step(struct model *model, const char *reason)
{
    assert_int_equal(model_run_round(model), 1);
    assert_string_equal(model->last.steps.items[0].reason, reason);
}

/* ---- Repair ---- */

static void a_replica_is_rebuilt_in_its_zone_once_its_node_is_dead(void **state)
{
    (void)state;
    struct model *model = create("abcabc");
    struct planner_group *group = model_add_group(model, "012");
    model->nodes[2].health = PLANNER_AWAY;
    assert_int_equal(model_run_round(model), 0);
    model->nodes[2].health = PLANNER_DEAD;
    assert_only_step(model, "its node is dead");
    assert_voters(group, "015");
    model_destroy(model);
}

static void a_group_without_a_quorum_or_with_a_lock_gets_no_step(void **state)
{
    (void)state;
    struct model *model = create("aaaaaa");
    model_add_group(model, "012");
    model_add_group(model, "034")->locked = true;
    model->nodes[0].health = PLANNER_DEAD;
    model->nodes[1].health = PLANNER_AWAY;
    assert_int_equal(model_run_round(model), 0);
    assert_int_equal(model->last.quorumless_count, 1);
    model_destroy(model);
}

static void a_dead_learner_is_rebuilt_as_a_learner(void **state)
{
    (void)state;
    struct model *model = create("aaaaa");
    struct planner_group *group = model_add_group(model, "0123");
    group->wanted_voters = 3;
    group->manual = true;
    model->members[0][3] = (struct planner_member){3, PLANNER_LEARNER, PLANNER_LEARNER};
    model->nodes[3].health = PLANNER_DEAD;
    model_settle(model);
    assert_voters(group, "012");
    assert_int_equal(group->members[3].node, 4);
    assert_int_equal(group->members[3].current, PLANNER_LEARNER);
    model_destroy(model);
}

static void nothing_is_rebuilt_while_many_nodes_are_gone_unless_they_are_drained(void **state)
{
    (void)state;
    struct model *model = create("aaaaaaa");
    struct planner_group *groups[] = {model_add_group(model, "034"), model_add_group(model, "145"),
                                      model_add_group(model, "256")};
    struct planner_group *catalog = model_add_group(model, "340");
    catalog->is_catalog = true;
    model->nodes[0].health = model->nodes[1].health = PLANNER_DEAD;
    model->nodes[2].health = PLANNER_AWAY;
    model->input.scope = PLANNER_NEEDS;
    model_settle(model);
    assert_true(model->last.rebuilds_withheld);
    assert_int_equal(model->move_count, 1);
    assert_null(strchr(model_spell_voters(catalog), '0'));

    model->nodes[0].draining = true;
    model_settle(model);
    assert_null(strchr(model_spell_voters(groups[0]), '0'));
    model_destroy(model);
}

static void a_replica_stays_where_no_node_can_take_it(void **state)
{
    (void)state;
    struct model *model = create("aaaaaa");
    struct planner_group *group = model_add_group(model, "012");
    group->bytes = 2 * MIB;
    model->nodes[2].health = PLANNER_DEAD;
    model->nodes[3].full = true;
    model->nodes[4].draining = true;
    model->nodes[5].max_group_bytes = MIB;
    assert_int_equal(model_run_round(model), 0);
    assert_int_equal(model->last.unplaced_count, 1);
    model->nodes[5].max_group_bytes = 2 * MIB;
    model_settle(model);
    assert_voters(group, "015");
    model_destroy(model);
}

static void repairs_come_before_drains_and_those_before_counts(void **state)
{
    (void)state;
    struct model *model = create("aaaaaaa");
    model_add_group(model, "01")->wanted_voters = 3;
    model_add_group(model, "012");
    model_add_group(model, "013");
    model->nodes[2].draining = true;
    model->nodes[3].health = PLANNER_DEAD;
    model->input.scope = PLANNER_NEEDS;
    model->input.max_moves = 1;
    assert_only_step(model, "its node is dead");
    assert_int_equal(model_run_round(model), 0);
    model_finish_moves(model, 100);
    assert_only_step(model, "its node is draining");
    model_finish_moves(model, 100);
    assert_only_step(model, "the group should have 3 voters, and has 2");
    model_destroy(model);
}

/* ---- Moves that cannot end ---- */

static void a_move_whose_target_dies_is_abandoned_if_the_source_can_stay(void **state)
{
    (void)state;
    struct model *model = create("abbcc");
    struct planner_group *group = model_add_group(model, "012");
    assert_only_step(model, "2 of the group's voters share a zone");
    model->nodes[model->last.steps.items[0].to].health = PLANNER_DEAD;
    assert_only_step(model, "its node is dead");
    assert_voters(group, "012");
    model_destroy(model);
}

static void a_rebuild_goes_elsewhere_if_its_target_dies_or_fills_up(void **state)
{
    (void)state;
    struct model *model = create("aaaaaa");
    struct planner_group *group = model_add_group(model, "012");
    model->input.max_moves = 1;
    model->nodes[2].health = PLANNER_DEAD;
    assert_only_step(model, "its node is dead");
    model->nodes[3].health = PLANNER_DEAD;
    assert_only_step(model, "its node is dead");
    model->nodes[4].full = true;
    assert_only_step(model, "the node that it was moving to has no room for it");
    assert_voters(group, "015");
    model_destroy(model);
}

static void an_added_voter_that_dies_is_dropped_where_no_other_can_be_added(void **state)
{
    (void)state;
    struct model *model = create("aaaa");
    struct planner_group *group = model_add_group(model, "012");
    group->wanted_voters = 4;
    model_run_round(model);
    assert_voters(group, "0123");
    model->nodes[3].health = PLANNER_DEAD;
    model_settle(model);
    assert_voters(group, "012");
    model_destroy(model);
}

/* ---- Counts and zones ---- */

static void voters_are_added_over_zones_and_the_least_useful_are_removed(void **state)
{
    (void)state;
    struct model *model = create("aabbc");
    struct planner_group *group = model_add_group(model, "1");
    model->input.scope = PLANNER_NEEDS;
    group->wanted_voters = 3;
    model_settle(model);
    assert_int_equal(model_count_zones(model, group), 3);
    group->wanted_voters = 5;
    model_settle(model);
    assert_voters(group, "01234");

    model->nodes[3].health = PLANNER_AWAY;
    group->wanted_voters = 3;
    model_settle(model);
    assert_voters(group, "124");
    model_destroy(model);
}

static void the_catalog_spreads_over_zones_and_goes_from_five_voters_to_three(void **state)
{
    (void)state;
    struct model *model = create("aaabc");
    struct planner_group *catalog = model_add_group(model, "012");
    catalog->is_catalog = true;
    model_settle(model);
    assert_voters(catalog, "034");

    catalog->wanted_voters = 5;
    model_settle(model);
    assert_voters(catalog, "01234");
    model->nodes[1].draining = true;
    model_settle(model);
    assert_voters(catalog, "034");

    model->nodes[2].draining = model->nodes[3].draining = true;
    assert_int_equal(model_run_round(model), 0);
    model_destroy(model);
}

static void a_group_waits_for_a_busy_node_rather_than_take_a_worse_zone(void **state)
{
    (void)state;
    struct model *model = create("abcabc");
    for (size_t i = 0; i < 20; i++) {
        model_add_group(model, "012");
    }
    model->nodes[2].health = PLANNER_DEAD;
    model->input.scope = PLANNER_NEEDS;
    assert_int_equal(model_run_round(model), model->input.max_node_moves);
    model_settle(model);
    for (size_t i = 0; i < 20; i++) {
        assert_voters(&model->groups[i], "015");
    }
    model_destroy(model);
}

/* ---- Leaders, and what operators chose ---- */

static void a_leader_goes_to_its_zone_and_a_voter_first_if_need_be(void **state)
{
    (void)state;
    struct model *model = create("abcd");
    struct planner_group *group = model_add_group(model, "012");
    group->leader_zone = "d";
    model->input.scope = PLANNER_NEEDS;
    assert_int_equal(model_run_round(model), 0);
    model->input.scope = PLANNER_WISHES;
    model->nodes[3].fresh = true;
    assert_only_step(model, "the group has no voter in its leader zone");
    model_finish_moves(model, 100);
    assert_int_equal(model_run_round(model), 0);
    model->nodes[3].fresh = false;
    assert_only_step(model, "the leader is outside the group's leader zone");
    assert_int_equal(group->leader, 3);
    model_destroy(model);
}

static void leaders_are_evened_out_within_their_zone(void **state)
{
    (void)state;
    struct model *model = create("aab");
    for (size_t i = 0; i < 20; i++) {
        model_add_group(model, "201")->leader_zone = "a";
    }
    model_settle(model);
    struct model_load loads[3];
    model_count_loads(model, loads);
    assert_int_equal(loads[0].leader_count, 10);
    assert_int_equal(loads[1].leader_count, 10);
    assert_int_equal(model->transfer_count, 20);
    model_destroy(model);
}

static void manual_groups_and_held_leaders_stay(void **state)
{
    (void)state;
    struct model *model = create("aaabbb");
    for (size_t i = 0; i < 10; i++) {
        model_add_group(model, "012")->manual = true;
        model_add_group(model, "012")->leader_held = true;
    }
    model_settle(model);
    for (size_t i = 0; i < 20; i++) {
        assert_int_equal(model->groups[i].leader, 0);
        assert_int_equal(model_count_zones(model, &model->groups[i]), 1 + i % 2);
    }
    model->nodes[0].draining = true;
    model_settle(model);
    struct model_load loads[6];
    model_count_loads(model, loads);
    assert_int_equal(loads[0].replica_count, 0);
    model_destroy(model);
}

static void evening_out_leaves_half_the_moves_for_repairs(void **state)
{
    (void)state;
    struct model *model = create("aaaaaaaaa");
    model_scatter_groups(model, MAX_GROUPS, 3, 4);
    model->input.max_moves = 8;
    model->input.max_transfers = 0;
    assert_int_equal(model_run_round(model), 4);
    assert_int_equal(model_run_round(model), 0);
    model->nodes[0].health = PLANNER_DEAD;
    assert_int_equal(model_run_round(model), 4);
    model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replica_is_rebuilt_in_its_zone_once_its_node_is_dead),
        cmocka_unit_test(a_group_without_a_quorum_or_with_a_lock_gets_no_step),
        cmocka_unit_test(a_dead_learner_is_rebuilt_as_a_learner),
        cmocka_unit_test(nothing_is_rebuilt_while_many_nodes_are_gone_unless_they_are_drained),
        cmocka_unit_test(a_replica_stays_where_no_node_can_take_it),
        cmocka_unit_test(repairs_come_before_drains_and_those_before_counts),
        cmocka_unit_test(a_move_whose_target_dies_is_abandoned_if_the_source_can_stay),
        cmocka_unit_test(a_rebuild_goes_elsewhere_if_its_target_dies_or_fills_up),
        cmocka_unit_test(an_added_voter_that_dies_is_dropped_where_no_other_can_be_added),
        cmocka_unit_test(voters_are_added_over_zones_and_the_least_useful_are_removed),
        cmocka_unit_test(the_catalog_spreads_over_zones_and_goes_from_five_voters_to_three),
        cmocka_unit_test(a_group_waits_for_a_busy_node_rather_than_take_a_worse_zone),
        cmocka_unit_test(a_leader_goes_to_its_zone_and_a_voter_first_if_need_be),
        cmocka_unit_test(leaders_are_evened_out_within_their_zone),
        cmocka_unit_test(manual_groups_and_held_leaders_stay),
        cmocka_unit_test(evening_out_leaves_half_the_moves_for_repairs),
    };
    return cmocka_run_group_tests_name("planner", tests, NULL, NULL);
}
