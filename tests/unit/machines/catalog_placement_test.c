/* Shows what the catalog keeps for the balancer, and which of its assignments it takes. */
#include "tests/unit/machines/catalog_fixture.h"

typedef Flotilla__Disk__V1__CatalogCommand__Assignment Assignment;
typedef Flotilla__Disk__V1__CatalogCommand__SetPlacement SetPlacement;

/* With a voter on each node whose id is a digit of `voters`, and likewise `learners`. */
static Assignment *make_assignment(struct catalog *catalog, uint64_t group_id, const char *voters,
                                   const char *learners)
{
    Assignment *assignment = NEW(catalog, catalog_command__assignment);
    assignment->group_id = group_id;
    assignment->plan_generation = catalog->groups[group_id]->plan->generation;
    size_t voter_count = strlen(voters);
    assignment->n_members = voter_count + strlen(learners);
    assignment->members =
        ARENA_ARRAY(&catalog->arena, Flotilla__Disk__V1__PlannedMember *, assignment->n_members);
    for (size_t i = 0; i < assignment->n_members; i++) {
        assignment->members[i] = NEW(catalog, planned_member);
        assignment->members[i]->voter = i < voter_count;
        assignment->members[i]->node_id =
            (uint64_t)((i < voter_count ? voters[i] : learners[i - voter_count]) - '0');
    }
    return assignment;
}

static enum reason assign_all(struct catalog *catalog, Assignment **assignments, size_t count)
{
    Flotilla__Disk__V1__CatalogCommand__AssignMembers *batch =
        NEW(catalog, catalog_command__assign_members);
    batch->assignments = assignments;
    batch->n_assignments = count;
    return apply(catalog, COMMAND(ASSIGN_MEMBERS, .assign_members = batch));
}

/* Returns why it was left out, or "". */
static const char *assign(struct catalog *catalog, Assignment *assignment)
{
    assert_int_equal(assign_all(catalog, &assignment, 1), REASON_OK);
    assert_true(catalog->result->n_refused_group_ids == 0 || catalog->changes.count == 0);
    return catalog->result->refusal;
}

static const char *assign_voters(struct catalog *catalog, uint64_t group_id, const char *voters)
{
    return assign(catalog, make_assignment(catalog, group_id, voters, ""));
}

#define assert_has(text, part) assert_non_null(strstr(text, part))

static SetPlacement *make_placement(struct catalog *catalog, uint64_t group_id)
{
    SetPlacement *set = NEW(catalog, catalog_command__set_placement);
    set->groups = NEW(catalog, group_selection);
    set->groups->group_ids = ARENA_NEW(&catalog->arena, uint64_t);
    set->groups->group_ids[0] = group_id;
    set->groups->n_group_ids = group_id != 0;
    return set;
}

static enum reason set_placement(struct catalog *catalog, SetPlacement *set)
{
    return apply_checked(catalog, COMMAND(SET_PLACEMENT, .set_placement = set));
}

static enum reason drain(struct catalog *catalog, uint64_t node_id, bool draining)
{
    Flotilla__Disk__V1__CatalogCommand__DrainNode *change =
        NEW(catalog, catalog_command__drain_node);
    change->node_id = node_id;
    change->draining = draining;
    return apply_checked(catalog, COMMAND(DRAIN_NODE, .drain_node = change));
}

static void a_stale_assignment_is_left_out_and_the_others_are_taken(void **state)
{
    (void)state;
    struct catalog *catalog = found(5);
    uint64_t a = create_group_on(catalog, "a", "123");
    uint64_t b = create_group_on(catalog, "b", "123");
    Assignment *assignments[] = {make_assignment(catalog, a, "124", ""),
                                 make_assignment(catalog, b, "234", "5"),
                                 make_assignment(catalog, b, "125", "")};
    assert_int_equal(change_members(catalog, a, CHANGE(DEMOTE), 3, 0), REASON_OK);

    assert_int_equal(assign_all(catalog, assignments, COUNT_OF(assignments)), REASON_OK);
    assert_int_equal(catalog->result->changed_plan_count, 1);
    assert_int_equal(catalog->result->n_refused_group_ids, 2);
    assert_has(catalog->result->refusal, "group 'a' is at generation 2");
    assert_plan(catalog, a, "1 2 (3)");
    assert_plan(catalog, b, "2 3 4 (5)");
    assert_int_equal(catalog->groups[b]->dropped_node_ids[0], 1);
    assert_int_equal(catalog->groups[b]->plan->replicas, 3);
    destroy(catalog);
}

static void an_assignment_is_checked_like_a_change_by_hand(void **state)
{
    (void)state;
    struct catalog *catalog = found(8);
    uint64_t id = create_group_on(catalog, "g", "123");
    assert_has(assign_voters(catalog, id, ""), "no voter");
    assert_has(assign_voters(catalog, id, "12345678"), "more than 7");
    assert_has(assign_voters(catalog, id, "122"), "twice");
    assert_has(assign_voters(catalog, id, "129"), "no node");
    Node *small = copy_node(catalog, 4);
    small->abilities->max_snapshot_bytes = 10;
    assert_int_equal(update_node(catalog, small), REASON_OK);
    Assignment *large = make_assignment(catalog, id, "124", "");
    large->group_bytes = 11;
    assert_has(assign(catalog, large), "snapshots of at most");

    catalog->silent_node_id = 1;
    assert_has(assign_voters(catalog, id, "12"), "would have no live quorum");
    catalog->other_silent_node_id = 2;
    assert_has(assign_voters(catalog, id, "345"), "no live quorum to make the change");
    catalog->other_silent_node_id = 5;
    assert_has(assign_voters(catalog, id, "235"), "silent");
    assert_string_equal(assign_voters(catalog, id, "124"), "");
    assert_string_equal(assign_voters(catalog, id, "126"), "");
    assert_plan(catalog, id, "1 2 6");
    destroy(catalog);
}

static void in_the_catalog_only_votes_are_assigned(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    assert_has(assign_voters(catalog, CATALOG_GROUP_ID, "124"), "on every node");
    assert_string_equal(assign(catalog, make_assignment(catalog, CATALOG_GROUP_ID, "124", "3")),
                        "");
    assert_plan(catalog, CATALOG_GROUP_ID, "1 2 (3) 4");
    destroy(catalog);
}

static void a_pause_or_a_manual_group_refuses_only_optional_moves(void **state)
{
    (void)state;
    struct catalog *catalog = found(5);
    uint64_t id = create_group_on(catalog, "g", "123");
    Assignment *optional = make_assignment(catalog, id, "124", "");
    optional->optional = true;
    assert_has(assign(catalog, optional), "manual");

    SetPlacement *automatic = make_placement(catalog, id);
    automatic->sets_manual = true;
    assert_int_equal(set_placement(catalog, automatic), REASON_OK);
    assert_int_equal(apply_checked(catalog, COMMAND(PAUSE_BALANCING, .pause_balancing = true)),
                     REASON_OK);
    reopen(catalog);
    assert_true(catalog->header->balancing_paused);
    assert_string_equal(assign_voters(catalog, id, "125"), "");
    optional->plan_generation = catalog->groups[id]->plan->generation;
    assert_has(assign(catalog, optional), "paused");

    assert_int_equal(apply_checked(catalog, COMMAND(PAUSE_BALANCING, .pause_balancing = false)),
                     REASON_OK);
    assert_string_equal(assign(catalog, optional), "");
    assert_plan(catalog, id, "1 2 4");
    assert_false(catalog->groups[id]->plan->manual);
    destroy(catalog);
}

static void a_change_by_hand_marks_the_group_and_sets_its_replicas(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_false(catalog->groups[DEFAULT_SHARD_ID]->plan->manual);
    assert_int_equal(change_members(catalog, DEFAULT_SHARD_ID, CHANGE(REMOVE), 3, 0), REASON_OK);
    assert_true(catalog->groups[DEFAULT_SHARD_ID]->plan->manual);
    assert_int_equal(catalog->groups[DEFAULT_SHARD_ID]->plan->replicas, 2);
    destroy(catalog);
}

static void the_default_count_outlasts_a_small_cluster(void **state)
{
    (void)state;
    struct catalog *catalog = found(1);
    assert_plan(catalog, DEFAULT_SHARD_ID, "1");
    assert_int_equal(catalog->groups[DEFAULT_SHARD_ID]->plan->replicas, 3);
    assert_int_equal(catalog->groups[CATALOG_GROUP_ID]->plan->replicas, 3);
    assert_int_equal(create_group(catalog, "one", make_group_spec(catalog, 1)), REASON_OK);
    assert_int_equal(catalog->groups[catalog->result->id]->plan->replicas, 1);
    destroy(catalog);
}

static void a_placement_is_set_for_each_shard_and_inherited(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_int_equal(create_keyspace(catalog, "k", make_keyspace_spec(catalog, 2)), REASON_OK);
    SetPlacement *set = make_placement(catalog, 0);
    set->groups->keyspace_id = catalog->result->id;
    set->replicas = 4;
    assert_int_equal(set_placement(catalog, set), REASON_PRECONDITION_FAILED);
    set->replicas = 8;
    assert_int_equal(set_placement(catalog, set), REASON_INVALID_ARGUMENT);
    set->replicas = 1;
    set->sets_leader_zone = true;
    set->leader_zone = "east";
    assert_int_equal(set_placement(catalog, set), REASON_PRECONDITION_FAILED);
    Node *node = copy_node(catalog, 2);
    node->zone = "east";
    assert_int_equal(update_node(catalog, node), REASON_OK);
    assert_int_equal(apply(catalog, COMMAND(SET_PLACEMENT, .set_placement = set)), REASON_OK);
    assert_int_equal(catalog->result->changed_plan_count, 2);
    assert_string_equal(catalog->changes.items[2]->keyspace->leader_zone, "east");

    reach_plan(catalog, 3);
    assert_int_equal(begin_split(catalog, 3, "\1\1\1\1\1\1\1\1"), REASON_OK);
    for (uint64_t id = 3; id <= 5; id++) {
        assert_int_equal(catalog->groups[id]->plan->replicas, 1);
        assert_string_equal(catalog->groups[id]->plan->leader_zone, "east");
    }
    destroy(catalog);
}

static void a_draining_node_gets_no_replica_until_that_is_undone(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    uint64_t id = create_group_on(catalog, "g", "123");
    assert_int_equal(drain(catalog, 4, true), REASON_OK);
    assert_int_equal(drain(catalog, 3, true), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "no other node can take");
    assert_int_equal(drain(catalog, 9, true), REASON_NOT_FOUND);

    assert_has(assign_voters(catalog, id, "124"), "draining");
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 3, 4), REASON_PRECONDITION_FAILED);
    assert_int_equal(create_group(catalog, "new", make_group_spec(catalog, 0)), REASON_OK);
    assert_plan(catalog, catalog->result->id, "1 2 3");
    assert_plan(catalog, CATALOG_GROUP_ID, "1 2 3 (4)");

    assert_int_equal(drain(catalog, 4, false), REASON_OK);
    assert_string_equal(assign_voters(catalog, id, "124"), "");
    destroy(catalog);
}

static void a_wiped_node_goes_on_draining(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    assert_int_equal(drain(catalog, 4, true), REASON_OK);
    Flotilla__Disk__V1__CatalogCommand__AdmitNode *admit =
        NEW(catalog, catalog_command__admit_node);
    admit->node = make_node(catalog, "n4", 50);
    catalog->silent_node_id = 4;
    assert_int_equal(apply(catalog, COMMAND(ADMIT_NODE, .admit_node = admit)), REASON_OK);
    assert_true(catalog->nodes[5]->draining);
    destroy(catalog);
}

static enum reason create_replicated(struct catalog *catalog, uint32_t replicas)
{
    GroupSpec *spec = make_group_spec(catalog, replicas);
    spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED;
    return create_group(catalog, "g", spec);
}

static void a_replicated_group_starts_with_three_voters_or_more(void **state)
{
    (void)state;
    struct catalog *catalog = found(2);
    assert_int_equal(create_replicated(catalog, 2), REASON_INVALID_ARGUMENT);
    assert_message_has(catalog, "needs 3 voters");
    assert_int_equal(create_replicated(catalog, 0), REASON_INVALID_ARGUMENT);
    assert_message_has(catalog, "the cluster has 2");
    KeyspaceSpec *spec = make_keyspace_spec(catalog, 2);
    spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED;
    assert_int_equal(create_keyspace(catalog, "k", spec), REASON_INVALID_ARGUMENT);
    assert_message_has(catalog, "the cluster has 2");
    destroy(catalog);
}

static void and_no_later_change_leaves_it_fewer(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_int_equal(create_replicated(catalog, 0), REASON_OK);
    uint64_t id = catalog->result->id;
    assert_int_equal(change_members(catalog, id, CHANGE(DEMOTE), 3, 0), REASON_PRECONDITION_FAILED);
    assert_int_equal(change_members(catalog, id, CHANGE(REMOVE), 3, 0), REASON_PRECONDITION_FAILED);
    assert_has(assign_voters(catalog, id, "12"), "needs 3 voters");
    SetPlacement *set = make_placement(catalog, id);
    set->replicas = 2;
    assert_int_equal(set_placement(catalog, set), REASON_PRECONDITION_FAILED);

    Flotilla__Disk__V1__CatalogCommand__RemoveNode *removal =
        NEW(catalog, catalog_command__remove_node);
    Flotilla__Disk__V1__CatalogCommand__DenyNode *denial = NEW(catalog, catalog_command__deny_node);
    removal->node_id = denial->node_id = 3;
    removal->shrink = true;
    for (int denied = 0; denied < 2; denied++) {
        assert_int_equal(apply_checked(catalog, COMMAND(REMOVE_NODE, .remove_node = removal)),
                         REASON_PRECONDITION_FAILED);
        assert_message_has(catalog, "needs 3 voters");
        assert_int_equal(apply(catalog, COMMAND(DENY_NODE, .deny_node = denial)), REASON_OK);
    }
    assert_plan(catalog, id, "1 2 3");
    destroy(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replicated_group_starts_with_three_voters_or_more),
        cmocka_unit_test(and_no_later_change_leaves_it_fewer),
        cmocka_unit_test(a_stale_assignment_is_left_out_and_the_others_are_taken),
        cmocka_unit_test(an_assignment_is_checked_like_a_change_by_hand),
        cmocka_unit_test(in_the_catalog_only_votes_are_assigned),
        cmocka_unit_test(a_pause_or_a_manual_group_refuses_only_optional_moves),
        cmocka_unit_test(a_change_by_hand_marks_the_group_and_sets_its_replicas),
        cmocka_unit_test(the_default_count_outlasts_a_small_cluster),
        cmocka_unit_test(a_placement_is_set_for_each_shard_and_inherited),
        cmocka_unit_test(a_draining_node_gets_no_replica_until_that_is_undone),
        cmocka_unit_test(a_wiped_node_goes_on_draining),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
