/* Shows how the catalog begins and ends splits and merges. */
#include "flotilla/disk/v1/settings.pb-c.h"
#include "tests/unit/machines/catalog_fixture.h"

#define ROLE(name) FLOTILLA__DISK__V1__RESHAPING_ROLE__RESHAPING_ROLE_##name

enum { KEYSPACE_ID = 2, FIRST = 3, SECOND = 4, THIRD = 5 };

/* With the ordered keyspace "k", whose only shard is on nodes 1, 2 and 3 of 4. */
static int set_up(void **state)
{
    struct catalog *catalog = found(4);
    catalog->silent_node_id = 4;
    KeyspaceSpec *spec = make_keyspace_spec(catalog, 0);
    spec->layout->unit_depth = 1;
    spec->quota_bytes = 1000;
    assert_int_equal(create_keyspace(catalog, "k", spec), REASON_OK);
    catalog->silent_node_id = 0;
    *state = catalog;
    return 0;
}

static int tear_down(void **state)
{
    destroy(*state);
    return 0;
}

#define assert_bound(bound, text) assert_slice_equal(slice_from_field(bound), slice_from_text(text))

static void assert_range(const struct catalog *catalog, uint64_t id, const char *start,
                         const char *end)
{
    assert_bound(catalog->groups[id]->shard->range_start, start);
    assert_bound(catalog->groups[id]->shard->range_end, end);
}

static enum reason end_own(struct catalog *catalog, uint64_t id, bool aborted)
{
    return end_reshaping(catalog, id, catalog->groups[id]->reshaping->id, aborted);
}

static void split_wholly(struct catalog *catalog, uint64_t id, const char *at)
{
    assert_int_equal(begin_split(catalog, id, at), REASON_OK);
    reach_plan(catalog, catalog->result->id);
    assert_int_equal(end_own(catalog, id, false), REASON_OK);
    reach_plan(catalog, id);
}

static Flotilla__Disk__V1__GroupSelection *select_keyspace(struct catalog *catalog)
{
    Flotilla__Disk__V1__GroupSelection *selection = NEW(catalog, group_selection);
    selection->keyspace_id = KEYSPACE_ID;
    return selection;
}

static void set_heartbeat(struct catalog *catalog, uint64_t heartbeat_ms)
{
    Flotilla__Disk__V1__CatalogCommand__SetTiming *set = NEW(catalog, catalog_command__set_timing);
    set->groups = select_keyspace(catalog);
    set->timing = NEW(catalog, timing);
    set->timing->heartbeat_ms = heartbeat_ms;
    assert_int_equal(apply(catalog, COMMAND(SET_TIMING, .set_timing = set)), REASON_OK);
}

static void a_child_takes_after_its_parent(void **state)
{
    struct catalog *catalog = *state;
    set_heartbeat(catalog, 50);
    assert_int_equal(change_members(catalog, FIRST, CHANGE(ADD_LEARNER), 4, 0), REASON_OK);
    Flotilla__Disk__V1__CatalogCommand__SetPlacement *placement =
        NEW(catalog, catalog_command__set_placement);
    placement->groups = select_keyspace(catalog);
    placement->replicas = 4;
    assert_int_equal(apply(catalog, COMMAND(SET_PLACEMENT, .set_placement = placement)), REASON_OK);
    reach_plan(catalog, FIRST);

    Flotilla__Disk__V1__CatalogCommand__BeginSplit *split = make_split(catalog, FIRST, "m/");
    split->leader_node_id = 3;
    split->fixed = true;
    assert_int_equal(apply(catalog, COMMAND(BEGIN_SPLIT, .begin_split = split)), REASON_OK);
    assert_int_equal(catalog->result->id, SECOND);
    assert_int_equal(catalog->changes.count, 2);

    const Group *parent = catalog->groups[FIRST];
    const Group *child = catalog->groups[SECOND];
    assert_range(catalog, FIRST, "", "m/");
    assert_range(catalog, SECOND, "m/", "");
    assert_true(child->shard->start_fixed);
    assert_string_equal(child->name, "k:4");
    assert_plan(catalog, SECOND, "1 2 3 (4)");
    assert_int_equal(child->origin->members[0]->node_id, 3);
    assert_int_equal(child->origin->parent_group_id, FIRST);
    assert_int_equal(child->origin->lineage->epoch, parent->origin->lineage->epoch);
    assert_int_equal(child->origin->timing->heartbeat_ms, 50);
    assert_int_equal(child->plan->quota_bytes, 1000);
    assert_int_equal(child->plan->replicas, 4);
    assert_true(child->plan->manual);
    assert_true(child->plan->generation > child->committed->plan_generation);
    const Flotilla__Disk__V1__KvSettings *settings =
        message_unpack(&flotilla__disk__v1__kv_settings__descriptor,
                       slice_from_field(child->origin->settings), &catalog->arena);
    assert_bound(settings->range_start, "m/");
    assert_int_equal(settings->layout->unit_depth, 1);
}

static void a_learner_or_a_silent_node_does_not_lead_the_child(void **state)
{
    struct catalog *catalog = *state;
    assert_int_equal(change_members(catalog, FIRST, CHANGE(ADD_LEARNER), 4, 0), REASON_OK);
    reach_plan(catalog, FIRST);
    catalog->silent_node_id = catalog->groups[FIRST]->committed->members[0]->node_id;
    Flotilla__Disk__V1__CatalogCommand__BeginSplit *split = make_split(catalog, FIRST, "m");
    split->leader_node_id = 4;
    assert_int_equal(apply(catalog, COMMAND(BEGIN_SPLIT, .begin_split = split)), REASON_OK);
    const Flotilla__Disk__V1__Member *leader = catalog->groups[SECOND]->origin->members[0];
    assert_in_range(leader->node_id, 1, 3);
    assert_int_not_equal(leader->node_id, catalog->silent_node_id);
}

static void a_parent_holds_its_voters_until_the_child_has_reported(void **state)
{
    struct catalog *catalog = *state;
    assert_int_equal(begin_split(catalog, FIRST, "m"), REASON_OK);
    uint64_t id = catalog->result->reshaping_id;
    assert_int_equal(catalog->groups[FIRST]->reshaping->role, ROLE(SPLITTING));
    assert_true(catalog->groups[FIRST]->plan->holds_voters);

    assert_int_equal(end_reshaping(catalog, FIRST, id, false), REASON_PRECONDITION_FAILED);
    reach_plan(catalog, SECOND);
    assert_int_equal(end_reshaping(catalog, FIRST, id, true), REASON_INVALID_ARGUMENT);
    assert_int_equal(end_reshaping(catalog, FIRST, id + 1, false), REASON_OK);
    assert_true(catalog->groups[FIRST]->plan->holds_voters);

    uint64_t generation = catalog->groups[FIRST]->plan->generation;
    assert_int_equal(end_reshaping(catalog, FIRST, id, false), REASON_OK);
    assert_null(catalog->groups[FIRST]->reshaping);
    assert_false(catalog->groups[FIRST]->plan->holds_voters);
    assert_int_equal(catalog->groups[FIRST]->plan->generation, generation + 1);
}

static void only_a_shard_at_rest_splits_and_only_between_its_units(void **state)
{
    struct catalog *catalog = *state;
    assert_int_equal(begin_split(catalog, CATALOG_GROUP_ID, "m"), REASON_INVALID_ARGUMENT);
    assert_int_equal(begin_split(catalog, DEFAULT_SHARD_ID, "m"), REASON_INVALID_ARGUMENT);
    assert_int_equal(begin_split(catalog, 99, "m"), REASON_NOT_FOUND);
    assert_int_equal(begin_split(catalog, FIRST, ""), REASON_INVALID_ARGUMENT);
    assert_int_equal(begin_split(catalog, FIRST, "m/inside"), REASON_INVALID_ARGUMENT);
    char long_key[CATALOG_MAX_SPLIT_KEY_BYTES + 2] = {0};
    memset(long_key, 'k', sizeof(long_key) - 1);
    assert_int_equal(begin_split(catalog, FIRST, long_key), REASON_INVALID_ARGUMENT);
    catalog->silent_node_id = 1;
    catalog->other_silent_node_id = 2;
    assert_int_equal(begin_split(catalog, FIRST, "m"), REASON_PRECONDITION_FAILED);
    catalog->silent_node_id = catalog->other_silent_node_id = 0;

    Command late = COMMAND(BEGIN_SPLIT, .begin_split = make_split(catalog, FIRST, "c"));
    assert_int_equal(begin_split(catalog, FIRST, "m"), REASON_OK);
    reach_plan(catalog, FIRST);
    assert_int_equal(begin_split(catalog, FIRST, "c"), REASON_PRECONDITION_FAILED);
    assert_int_equal(begin_split(catalog, SECOND, "t"), REASON_PRECONDITION_FAILED);
    reach_plan(catalog, SECOND);
    assert_int_equal(end_own(catalog, FIRST, false), REASON_OK);
    reach_plan(catalog, FIRST);
    assert_int_equal(apply(catalog, late), REASON_PRECONDITION_FAILED);
    assert_int_equal(begin_split(catalog, FIRST, "m"), REASON_INVALID_ARGUMENT);
    assert_int_equal(begin_split(catalog, SECOND, "m"), REASON_INVALID_ARGUMENT);

    pretend_group_count(catalog, CATALOG_MAX_GROUPS);
    assert_int_equal(begin_split(catalog, FIRST, "c"), REASON_NO_SPACE);
}

static void a_keyspace_splits_beyond_what_it_may_start_with(void **state)
{
    struct catalog *catalog = *state;
    assert_int_equal(create_keyspace(catalog, "h", make_keyspace_spec(catalog, CATALOG_MAX_SHARDS)),
                     REASON_OK);
    assert_int_equal(begin_split(catalog, SECOND + 16, "\1"), REASON_INVALID_ARGUMENT);
    assert_int_equal(begin_split(catalog, SECOND + 16, "\1\1\1\1\1\1\1\1"), REASON_OK);
    assert_int_equal(catalog->changes.count, 2);
    assert_string_equal(catalog->changes.items[0]->group->name, "h:4100");
}

static void either_neighbour_can_keep_a_donor(void **state)
{
    struct catalog *catalog = *state;
    split_wholly(catalog, FIRST, "h");
    split_wholly(catalog, SECOND, "p");
    assert_int_equal(set_boundary(catalog, SECOND, true), REASON_OK);
    assert_int_equal(begin_merge(catalog, FIRST, THIRD), REASON_PRECONDITION_FAILED);
    assert_int_equal(begin_merge(catalog, THIRD, FIRST), REASON_PRECONDITION_FAILED);
    assert_int_equal(begin_merge(catalog, FIRST, FIRST), REASON_PRECONDITION_FAILED);
    assert_int_equal(begin_merge(catalog, THIRD, DEFAULT_SHARD_ID), REASON_PRECONDITION_FAILED);

    assert_int_equal(begin_merge(catalog, SECOND, THIRD), REASON_OK);
    assert_int_equal(catalog->groups[THIRD]->reshaping->role, ROLE(KEEPING));
    assert_range(catalog, THIRD, "p", "");
    assert_int_equal(end_own(catalog, THIRD, false), REASON_OK);
    assert_null(catalog->groups[SECOND]->merged);
    assert_int_equal(end_own(catalog, SECOND, false), REASON_OK);
    assert_int_equal(catalog->groups[SECOND]->merged->keeper_group_id, THIRD);
    assert_null(catalog->groups[THIRD]->reshaping);
    assert_range(catalog, THIRD, "h", "");

    assert_int_equal(begin_merge(catalog, THIRD, FIRST), REASON_PRECONDITION_FAILED);
    assert_int_equal(begin_merge(catalog, FIRST, THIRD), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "fixed boundary");
    assert_int_equal(set_boundary(catalog, THIRD, false), REASON_OK);
    assert_int_equal(begin_merge(catalog, THIRD, FIRST), REASON_OK);
    assert_int_equal(end_own(catalog, THIRD, false), REASON_OK);
    assert_range(catalog, FIRST, "", "");
    assert_int_equal(set_boundary(catalog, FIRST, true), REASON_INVALID_ARGUMENT);
}

static void merge_wholly(struct catalog *catalog, uint64_t donor_id, uint64_t keeper_id)
{
    assert_int_equal(begin_merge(catalog, donor_id, keeper_id), REASON_OK);
    assert_int_equal(end_own(catalog, donor_id, false), REASON_OK);
}

/* Returns how many groups are left. */
static uint64_t pass_time(struct catalog *catalog, uint64_t elapsed_ms)
{
    machine_fixture_pass_time(catalog->fixture, elapsed_ms);
    return machine_fixture_summarize(catalog->fixture).item_count;
}

static void a_donor_stays_for_a_day_if_history_has_no_age(void **state)
{
    struct catalog *catalog = *state;
    split_wholly(catalog, FIRST, "h");
    split_wholly(catalog, SECOND, "p");
    merge_wholly(catalog, THIRD, SECOND);
    assert_int_equal(pass_time(catalog, 1000), THIRD);
    merge_wholly(catalog, SECOND, FIRST);
    assert_null(catalog->groups[SECOND]->shard);
    assert_int_equal(begin_merge(catalog, FIRST, SECOND), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "has merged");

    reopen(catalog);
    assert_int_equal(pass_time(catalog, CATALOG_MERGED_SHARD_MS - 1001), THIRD);
    assert_int_equal(pass_time(catalog, 1), SECOND);
    assert_int_equal(pass_time(catalog, 999), SECOND);
    assert_int_equal(pass_time(catalog, 1), FIRST);
    assert_true(machine_fixture_summarize(catalog->fixture).deadline_ms == MACHINE_NO_DEADLINE);
}

static void a_donor_stays_for_as_long_as_history_does(void **state)
{
    struct catalog *catalog = *state;
    split_wholly(catalog, FIRST, "m");
    merge_wholly(catalog, SECOND, FIRST);
    KeyspaceSpec *spec = make_keyspace_spec(catalog, 0);
    spec->history->max_age_ms = 5000;
    assert_int_equal(create_keyspace(catalog, "brief", spec), REASON_OK);
    split_wholly(catalog, THIRD, "m");
    merge_wholly(catalog, THIRD, THIRD + 1);
    assert_int_equal(pass_time(catalog, 4999), THIRD + 1);
    assert_int_equal(pass_time(catalog, 1), THIRD);
    assert_non_null(catalog->groups[SECOND]);
}

static void a_merged_donor_can_move_and_goes_on_command_or_with_its_keyspace(void **state)
{
    struct catalog *catalog = *state;
    split_wholly(catalog, FIRST, "h");
    split_wholly(catalog, SECOND, "p");
    merge_wholly(catalog, THIRD, SECOND);
    merge_wholly(catalog, SECOND, FIRST);
    assert_int_equal(change_members(catalog, SECOND, CHANGE(MOVE), 3, 4), REASON_OK);
    reach_plan(catalog, SECOND);
    assert_plan(catalog, SECOND, "1 2 4");

    assert_int_equal(remove_group(catalog, FIRST), REASON_INVALID_ARGUMENT);
    assert_int_equal(remove_group(catalog, THIRD), REASON_OK);
    assert_null(catalog->groups[THIRD]);
    assert_int_equal(remove_keyspace(catalog, KEYSPACE_ID), REASON_OK);
    assert_null(catalog->groups[SECOND]);
    assert_true(machine_fixture_summarize(catalog->fixture).deadline_ms == MACHINE_NO_DEADLINE);
}

static void a_merge_leaves_no_key_with_fewer_copies(void **state)
{
    struct catalog *catalog = *state;
    split_wholly(catalog, FIRST, "m");
    assert_int_equal(change_members(catalog, FIRST, CHANGE(REMOVE), 3, 0), REASON_OK);
    reach_plan(catalog, FIRST);
    assert_int_equal(begin_merge(catalog, SECOND, FIRST), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "fewer voters");
    assert_int_equal(begin_merge(catalog, FIRST, SECOND), REASON_OK);
}

static void an_aborted_merge_leaves_both_and_its_late_end_does_nothing(void **state)
{
    struct catalog *catalog = *state;
    split_wholly(catalog, FIRST, "m");
    assert_int_equal(begin_merge(catalog, SECOND, FIRST), REASON_OK);
    uint64_t id = catalog->result->reshaping_id;
    assert_int_equal(begin_merge(catalog, FIRST, SECOND), REASON_PRECONDITION_FAILED);
    assert_int_equal(begin_split(catalog, FIRST, "c"), REASON_PRECONDITION_FAILED);
    assert_int_equal(set_boundary(catalog, SECOND, true), REASON_PRECONDITION_FAILED);
    assert_int_equal(end_reshaping(catalog, SECOND, id, true), REASON_OK);
    assert_null(catalog->groups[FIRST]->reshaping);

    reopen(catalog);
    assert_int_equal(begin_merge(catalog, SECOND, FIRST), REASON_OK);
    assert_int_equal(catalog->result->reshaping_id, id + 1);
    assert_int_equal(end_reshaping(catalog, SECOND, id, false), REASON_OK);
    assert_range(catalog, SECOND, "m", "");
}

static void a_child_is_not_merged_away_before_its_split_has_ended(void **state)
{
    struct catalog *catalog = *state;
    split_wholly(catalog, FIRST, "p");
    assert_int_equal(begin_split(catalog, FIRST, "h"), REASON_OK);
    reach_plan(catalog, THIRD);
    assert_int_equal(begin_merge(catalog, THIRD, SECOND), REASON_PRECONDITION_FAILED);
    assert_int_equal(end_own(catalog, FIRST, false), REASON_OK);
    assert_int_equal(begin_merge(catalog, THIRD, SECOND), REASON_OK);
}

static void changes_during_a_split_reach_both_sides_and_keep_the_hold(void **state)
{
    struct catalog *catalog = *state;
    assert_int_equal(begin_split(catalog, FIRST, "m"), REASON_OK);
    set_heartbeat(catalog, 50);
    Flotilla__Disk__V1__CatalogCommand__SetQuota *quota = NEW(catalog, catalog_command__set_quota);
    quota->groups = select_keyspace(catalog);
    quota->quota_bytes = 5;
    assert_int_equal(apply(catalog, COMMAND(SET_QUOTA, .set_quota = quota)), REASON_OK);
    Flotilla__Disk__V1__CatalogCommand__RemoveNode *removal =
        NEW(catalog, catalog_command__remove_node);
    removal->node_id = 1;
    assert_int_equal(apply(catalog, COMMAND(REMOVE_NODE, .remove_node = removal)), REASON_OK);
    for (uint64_t id = CATALOG_GROUP_ID; id <= FIRST; id++) {
        reach_plan(catalog, id);
    }
    assert_int_equal(catalog->nodes[1]->state, STATE(LEAVING));
    reach_plan(catalog, SECOND);
    assert_int_equal(catalog->nodes[1]->state, STATE(RETIRED));

    Flotilla__Disk__V1__CatalogCommand__AdmitNode *admit =
        NEW(catalog, catalog_command__admit_node);
    admit->node = make_node(catalog, "n2", 50);
    catalog->silent_node_id = 2;
    assert_int_equal(apply(catalog, COMMAND(ADMIT_NODE, .admit_node = admit)), REASON_OK);
    for (uint64_t id = FIRST; id <= SECOND; id++) {
        assert_plan(catalog, id, "3 4 5");
        assert_int_equal(catalog->groups[id]->plan->timing->heartbeat_ms, 50);
        assert_int_equal(catalog->groups[id]->plan->quota_bytes, 5);
        assert_int_equal(catalog->groups[id]->plan->holds_voters, id == FIRST);
    }
}

static void a_keyspace_is_removed_whole_in_the_middle_of_a_split(void **state)
{
    struct catalog *catalog = *state;
    assert_int_equal(begin_split(catalog, FIRST, "m"), REASON_OK);
    uint64_t id = catalog->result->reshaping_id;
    assert_int_equal(remove_keyspace(catalog, KEYSPACE_ID), REASON_OK);
    assert_null(catalog->groups[FIRST]);
    assert_null(catalog->groups[SECOND]);
    assert_int_equal(end_reshaping(catalog, FIRST, id, false), REASON_OK);
    reopen(catalog);
    assert_int_equal(catalog->header->group_count, DEFAULT_SHARD_ID);
}

static void a_split_clears_the_mark_of_an_oversized_shard(void **state)
{
    struct catalog *catalog = *state;
    Flotilla__Disk__V1__CatalogCommand__SetOversized *set =
        NEW(catalog, catalog_command__set_oversized);
    set->group_id = FIRST;
    set->oversized = true;
    assert_int_equal(apply_checked(catalog, COMMAND(SET_OVERSIZED, .set_oversized = set)),
                     REASON_OK);
    assert_true(catalog->groups[FIRST]->shard->oversized);
    assert_int_equal(begin_split(catalog, FIRST, "m"), REASON_OK);
    assert_false(catalog->groups[FIRST]->shard->oversized);
    assert_false(catalog->groups[SECOND]->shard->oversized);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_child_takes_after_its_parent),
        TEST(a_learner_or_a_silent_node_does_not_lead_the_child),
        TEST(a_parent_holds_its_voters_until_the_child_has_reported),
        TEST(only_a_shard_at_rest_splits_and_only_between_its_units),
        TEST(a_keyspace_splits_beyond_what_it_may_start_with),
        TEST(either_neighbour_can_keep_a_donor),
        TEST(a_donor_stays_for_a_day_if_history_has_no_age),
        TEST(a_donor_stays_for_as_long_as_history_does),
        TEST(a_merged_donor_can_move_and_goes_on_command_or_with_its_keyspace),
        TEST(a_merge_leaves_no_key_with_fewer_copies),
        TEST(an_aborted_merge_leaves_both_and_its_late_end_does_nothing),
        TEST(a_child_is_not_merged_away_before_its_split_has_ended),
        TEST(changes_during_a_split_reach_both_sides_and_keep_the_hold),
        TEST(a_keyspace_is_removed_whole_in_the_middle_of_a_split),
        TEST(a_split_clears_the_mark_of_an_oversized_shard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
