/* Shows how the catalog changes plans: members, timing, quotas and alarms. */
#include "tests/unit/machines/catalog_fixture.h"

typedef Flotilla__Disk__V1__CatalogCommand__SetTiming SetTiming;
typedef Flotilla__Disk__V1__GroupSelection Selection;

static Selection *select_group(struct catalog *catalog, uint64_t id)
{
    Selection *selection = NEW(catalog, group_selection);
    selection->group_ids = ARENA_NEW(&catalog->arena, uint64_t);
    selection->group_ids[selection->n_group_ids++] = id;
    return selection;
}

/* The cluster for zero. */
static Selection *select_keyspace(struct catalog *catalog, uint64_t id)
{
    Selection *selection = NEW(catalog, group_selection);
    selection->keyspace_id = id;
    selection->cluster = id == 0;
    return selection;
}

static SetTiming *make_timing(struct catalog *catalog, Selection *groups, uint64_t heartbeat_ms)
{
    SetTiming *change = NEW(catalog, catalog_command__set_timing);
    change->groups = groups;
    change->timing = NEW(catalog, timing);
    change->timing->heartbeat_ms = heartbeat_ms;
    return change;
}

static enum reason set_timing(struct catalog *catalog, SetTiming *change)
{
    return apply_checked(catalog, COMMAND(SET_TIMING, .set_timing = change));
}

static enum reason set_quota(struct catalog *catalog, Selection *groups, uint64_t bytes)
{
    Flotilla__Disk__V1__CatalogCommand__SetQuota *change = NEW(catalog, catalog_command__set_quota);
    change->groups = groups;
    change->quota_bytes = bytes;
    return apply_checked(catalog, COMMAND(SET_QUOTA, .set_quota = change));
}

static enum reason clear_alarm(struct catalog *catalog, uint64_t group_id, uint64_t node_id,
                               uint64_t alarm_id)
{
    Flotilla__Disk__V1__CatalogCommand__ClearAlarm *clear =
        NEW(catalog, catalog_command__clear_alarm);
    clear->group_id = group_id;
    clear->node_id = node_id;
    clear->alarm_id = alarm_id;
    return apply_checked(catalog, COMMAND(CLEAR_ALARM, .clear_alarm = clear));
}

static void each_change_of_members_is_one_generation_and_may_be_repeated(void **state)
{
    (void)state;
    struct catalog *catalog = found(5);
    uint64_t id = create_group_on(catalog, "g", "123");
    const struct {
        Flotilla__Disk__V1__MemberChange change;
        uint64_t node_id;
        uint64_t to_node_id;
        const char *plan;
    } steps[] = {
        {CHANGE(ADD_LEARNER), 4, 0, "1 2 3 (4)"}, {CHANGE(MOVE), 4, 5, "1 2 3 (5)"},
        {CHANGE(PROMOTE), 5, 0, "1 2 3 5"},       {CHANGE(DEMOTE), 1, 0, "(1) 2 3 5"},
        {CHANGE(REMOVE), 1, 0, "2 3 5"},          {CHANGE(MOVE), 2, 1, "1 3 5"},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        for (uint64_t repeat = 0; repeat < 2; repeat++) {
            assert_int_equal(
                change_members(catalog, id, steps[i].change, steps[i].node_id, steps[i].to_node_id),
                REASON_OK);
            assert_int_equal(catalog->result->changed_plan_count, 1 - repeat);
            assert_int_equal(catalog->result->plan_generation, i + 2);
            assert_plan(catalog, id, steps[i].plan);
        }
    }
    assert_int_equal(catalog->groups[id]->committed->plan_generation, 1);
    destroy(catalog);
}

static void a_change_that_does_not_fit_the_members_is_refused(void **state)
{
    (void)state;
    struct catalog *catalog = found(9);
    uint64_t id = create_group_on(catalog, "g", "1234567");
    assert_int_equal(change_members(catalog, id, CHANGE(ADD_LEARNER), 1, 0),
                     REASON_PRECONDITION_FAILED);
    assert_int_equal(change_members(catalog, id, CHANGE(PROMOTE), 8, 0),
                     REASON_PRECONDITION_FAILED);
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 1, 2), REASON_PRECONDITION_FAILED);
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 8, 9), REASON_PRECONDITION_FAILED);
    assert_int_equal(change_members(catalog, id, CHANGE(ADD_LEARNER), 10, 0), REASON_NOT_FOUND);
    assert_int_equal(change_members(catalog, id + 1, CHANGE(REMOVE), 1, 0), REASON_NOT_FOUND);
    assert_int_equal(change_members(catalog, id, CHANGE(UNSPECIFIED), 1, 0),
                     REASON_INVALID_ARGUMENT);

    assert_int_equal(change_members(catalog, id, CHANGE(ADD_LEARNER), 8, 0), REASON_OK);
    assert_int_equal(change_members(catalog, id, CHANGE(PROMOTE), 8, 0),
                     REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "more than 7 voters");

    id = create_group_on(catalog, "alone", "1");
    assert_int_equal(change_members(catalog, id, CHANGE(DEMOTE), 1, 0), REASON_PRECONDITION_FAILED);
    assert_int_equal(change_members(catalog, id, CHANGE(REMOVE), 1, 0), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "no voter");
    destroy(catalog);
}

static void a_change_needs_a_live_quorum_before_and_after(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    uint64_t id = create_group_on(catalog, "g", "123");
    uint64_t pair_id = create_group_on(catalog, "pair", "13");
    catalog->silent_node_id = 3;
    assert_int_equal(change_members(catalog, id, CHANGE(REMOVE), 1, 0), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "would have no live quorum");
    assert_int_equal(change_members(catalog, pair_id, CHANGE(REMOVE), 3, 0),
                     REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "has no live quorum");
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 3, 4), REASON_OK);
    destroy(catalog);
}

static void a_new_member_must_be_live_and_take_a_snapshot_of_the_size(void **state)
{
    (void)state;
    struct catalog *catalog = found(5);
    uint64_t id = create_group_on(catalog, "g", "123");
    catalog->silent_node_id = 5;
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 1, 5), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "'n5' is silent");

    Node *small = copy_node(catalog, 4);
    small->abilities->max_snapshot_bytes = 1000;
    assert_int_equal(update_node(catalog, small), REASON_OK);
    Flotilla__Disk__V1__CatalogCommand__ChangeMembers *add =
        NEW(catalog, catalog_command__change_members);
    add->group_id = id;
    add->change = CHANGE(ADD_LEARNER);
    add->node_id = 4;
    add->group_bytes = 1001;
    assert_int_equal(apply_checked(catalog, COMMAND(CHANGE_MEMBERS, .change_members = add)),
                     REASON_PRECONDITION_FAILED);
    add->group_bytes = 1000;
    assert_int_equal(apply_checked(catalog, COMMAND(CHANGE_MEMBERS, .change_members = add)),
                     REASON_OK);
    destroy(catalog);
}

static void in_the_catalog_only_votes_change(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    assert_int_equal(change_members(catalog, CATALOG_GROUP_ID, CHANGE(REMOVE), 4, 0),
                     REASON_INVALID_ARGUMENT);
    assert_int_equal(change_members(catalog, CATALOG_GROUP_ID, CHANGE(MOVE), 1, 4),
                     REASON_INVALID_ARGUMENT);
    assert_int_equal(change_members(catalog, CATALOG_GROUP_ID, CHANGE(PROMOTE), 4, 0), REASON_OK);
    assert_int_equal(change_members(catalog, CATALOG_GROUP_ID, CHANGE(DEMOTE), 1, 0), REASON_OK);
    assert_plan(catalog, CATALOG_GROUP_ID, "(1) 2 3 4");
    destroy(catalog);
}

static void a_stale_precondition_changes_nothing(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    Flotilla__Disk__V1__Lineage lineage = *catalog->groups[DEFAULT_SHARD_ID]->origin->lineage;
    Selection *selection = select_group(catalog, DEFAULT_SHARD_ID);
    selection->precondition = NEW(catalog, group_precondition);
    selection->precondition->lineage = &lineage;
    selection->precondition->plan_generation = 1;
    assert_int_equal(set_quota(catalog, selection, 5), REASON_OK);
    assert_int_equal(set_quota(catalog, selection, 6), REASON_PRECONDITION_FAILED);

    Flotilla__Disk__V1__CatalogCommand__ChangeMembers *demote =
        NEW(catalog, catalog_command__change_members);
    demote->group_id = DEFAULT_SHARD_ID;
    demote->change = CHANGE(DEMOTE);
    demote->node_id = 1;
    demote->precondition = selection->precondition;
    Command command = COMMAND(CHANGE_MEMBERS, .change_members = demote);
    assert_int_equal(apply_checked(catalog, command), REASON_PRECONDITION_FAILED);
    demote->precondition->plan_generation = 2;
    lineage.epoch++;
    assert_int_equal(apply_checked(catalog, command), REASON_PRECONDITION_FAILED);
    lineage.epoch--;
    assert_int_equal(apply_checked(catalog, command), REASON_OK);
    destroy(catalog);
}

static void a_group_is_removed_only_at_the_expected_generation(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    Command removal =
        COMMAND(REMOVE_GROUP_ID, .remove_group_id = create_group_on(catalog, "g", "1"),
                .removal_precondition = NEW(catalog, group_precondition));
    removal.removal_precondition->plan_generation = 2;
    assert_int_equal(apply_checked(catalog, removal), REASON_PRECONDITION_FAILED);
    removal.removal_precondition->plan_generation = 1;
    assert_int_equal(apply_checked(catalog, removal), REASON_OK);
    destroy(catalog);
}

static void only_a_sound_and_later_configuration_is_recorded(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    uint64_t id = create_group_on(catalog, "g", "123");
    Configuration *early = make_reached(catalog, id);
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 3, 4), REASON_OK);

    Configuration *bad[5];
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        bad[i] = make_reached(catalog, id);
    }
    bad[0]->n_members = 0;
    bad[1]->members[0]->node_id = 5;
    bad[2]->plan_generation++;
    bad[3]->timing = NULL;
    bad[4] = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(record(catalog, id, bad[i]), REASON_INVALID_ARGUMENT);
    }

    Configuration *late = make_reached(catalog, id);
    late->index = 9;
    assert_int_equal(record(catalog, id, late), REASON_OK);
    assert_int_equal(record(catalog, id, early), REASON_OK);
    assert_int_equal(record(catalog, id + 1, late), REASON_OK);
    assert_int_equal(catalog->groups[id]->committed->index, 9);
    early->index = 10;
    assert_int_equal(record(catalog, id, early), REASON_INVALID_ARGUMENT);
    destroy(catalog);
}

static void the_clusters_timing_reaches_every_plan_and_later_groups(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    SetTiming *drift = make_timing(catalog, select_group(catalog, DEFAULT_SHARD_ID), 0);
    drift->timing->max_drift_ppm = 500;
    assert_int_equal(set_timing(catalog, drift), REASON_OK);
    assert_int_equal(catalog->header->timing->generation, 1);

    SetTiming *faster = make_timing(catalog, select_keyspace(catalog, 0), 50);
    faster->expected_generation = 2;
    assert_int_equal(set_timing(catalog, faster), REASON_PRECONDITION_FAILED);
    faster->expected_generation = 1;
    assert_int_equal(set_timing(catalog, faster), REASON_OK);
    assert_int_equal(catalog->result->changed_plan_count, 2);
    assert_int_equal(catalog->header->timing->heartbeat_ms, 50);
    const Flotilla__Disk__V1__Timing *timing = catalog->groups[DEFAULT_SHARD_ID]->plan->timing;
    assert_true(timing->generation == 3 && timing->heartbeat_ms == 50 &&
                timing->max_drift_ppm == 500);

    reopen(catalog);
    timing = catalog->groups[create_group_on(catalog, "g", "1")]->origin->timing;
    assert_true(timing->generation == 2 && timing->heartbeat_ms == 50 &&
                timing->max_drift_ppm == 0);

    drift->timing->max_drift_ppm = 0;
    drift->sets_drift = true;
    assert_int_equal(set_timing(catalog, drift), REASON_OK);
    assert_int_equal(catalog->groups[DEFAULT_SHARD_ID]->plan->timing->max_drift_ppm, 0);
    destroy(catalog);
}

static void a_timing_that_is_unsound_for_one_group_changes_none(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    SetTiming *quick = make_timing(catalog, select_group(catalog, DEFAULT_SHARD_ID), 20);
    quick->timing->election_min_ms = 100;
    assert_int_equal(set_timing(catalog, quick), REASON_OK);
    assert_int_equal(set_timing(catalog, make_timing(catalog, select_keyspace(catalog, 0), 200)),
                     REASON_INVALID_ARGUMENT);
    assert_message_has(catalog, "default:0");

    assert_int_equal(set_timing(catalog, make_timing(catalog, NULL, 50)), REASON_INVALID_ARGUMENT);
    Selection *twice = NEW(catalog, group_selection);
    twice->group_ids = (uint64_t[]){1, 1};
    twice->n_group_ids = 2;
    assert_int_equal(set_timing(catalog, make_timing(catalog, twice, 50)), REASON_INVALID_ARGUMENT);
    destroy(catalog);
}

static void a_keyspaces_quota_is_that_of_each_shard(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    KeyspaceSpec *spec = make_keyspace_spec(catalog, 3);
    spec->quota_bytes = 100;
    assert_int_equal(create_keyspace(catalog, "k", spec), REASON_OK);
    uint64_t id = catalog->result->id;
    assert_int_equal(catalog->groups[5]->plan->quota_bytes, 100);

    assert_int_equal(set_quota(catalog, select_group(catalog, 4), 200), REASON_OK);
    assert_int_equal(set_quota(catalog, select_keyspace(catalog, id), 200), REASON_OK);
    assert_int_equal(catalog->result->changed_plan_count, 2);
    assert_int_equal(catalog->groups[5]->plan->quota_bytes, 200);
    assert_int_equal(catalog->groups[DEFAULT_SHARD_ID]->plan->quota_bytes, 0);

    assert_int_equal(set_quota(catalog, select_keyspace(catalog, id + 1), 1), REASON_NOT_FOUND);
    assert_int_equal(set_quota(catalog, select_keyspace(catalog, 0), 1), REASON_INVALID_ARGUMENT);
    destroy(catalog);
}

static void an_alarm_is_cleared_only_by_its_id(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    Configuration *alarmed = make_reached(catalog, DEFAULT_SHARD_ID);
    alarmed->alarm_id = 40;
    assert_int_equal(record(catalog, DEFAULT_SHARD_ID, alarmed), REASON_OK);
    assert_int_equal(clear_alarm(catalog, DEFAULT_SHARD_ID, 0, 39), REASON_PRECONDITION_FAILED);
    assert_int_equal(clear_alarm(catalog, DEFAULT_SHARD_ID, 0, 40), REASON_OK);
    assert_int_equal(catalog->groups[DEFAULT_SHARD_ID]->plan->cleared_alarm_id, 40);
    reach_plan(catalog, DEFAULT_SHARD_ID);
    assert_int_equal(clear_alarm(catalog, DEFAULT_SHARD_ID, 0, 40), REASON_OK);

    assert_int_equal(clear_alarm(catalog, 0, 3, 41), REASON_OK);
    assert_true(catalog->nodes[3]->cleared_alarm_id == 41 && catalog->nodes[3]->revision == 2);
    assert_int_equal(clear_alarm(catalog, 0, 4, 41), REASON_NOT_FOUND);
    assert_int_equal(clear_alarm(catalog, 0, 3, 0), REASON_INVALID_ARGUMENT);
    assert_int_equal(clear_alarm(catalog, DEFAULT_SHARD_ID, 3, 40), REASON_INVALID_ARGUMENT);
    destroy(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_change_of_members_is_one_generation_and_may_be_repeated),
        cmocka_unit_test(a_change_that_does_not_fit_the_members_is_refused),
        cmocka_unit_test(a_change_needs_a_live_quorum_before_and_after),
        cmocka_unit_test(a_new_member_must_be_live_and_take_a_snapshot_of_the_size),
        cmocka_unit_test(in_the_catalog_only_votes_change),
        cmocka_unit_test(a_stale_precondition_changes_nothing),
        cmocka_unit_test(a_group_is_removed_only_at_the_expected_generation),
        cmocka_unit_test(only_a_sound_and_later_configuration_is_recorded),
        cmocka_unit_test(the_clusters_timing_reaches_every_plan_and_later_groups),
        cmocka_unit_test(a_timing_that_is_unsound_for_one_group_changes_none),
        cmocka_unit_test(a_keyspaces_quota_is_that_of_each_shard),
        cmocka_unit_test(an_alarm_is_cleared_only_by_its_id),
    };
    return cmocka_run_group_tests_name("catalog plans", tests, NULL, NULL);
}
