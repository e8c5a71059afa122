/* Shows what the balancer makes of sightings, reports and the catalog's records. */
#include <stdio.h>

#include "groups/machines/catalog/catalog_members.h"
#include "groups/routing/balance_census.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

enum {
    CENSUS_ID = 77,
    NODE_COUNT = 3,
    GROUP_ID = 5,
    INTERVAL_MS = 1000,
    DEAD_AFTER_MS = 30 * INTERVAL_MS,
    DELAY_MS = 10 * INTERVAL_MS,
    HOLD_MS = 100 * INTERVAL_MS,
};

typedef Flotilla__Peer__V1__BalanceReport__Group Reported;

struct fixture {
    struct balancer_tuning tuning;
    struct directory *directory;
    struct census *census;
    struct arena arena;
    struct census_sighting sightings[NODE_COUNT + 1]; /* By id. */
    uint64_t now_ms;
};

static void set_node(struct fixture *fixture, uint64_t id, Flotilla__Disk__V1__NodeState state)
{
    Flotilla__Disk__V1__CatalogNode node = FLOTILLA__DISK__V1__CATALOG_NODE__INIT;
    node.id = id;
    node.name = (char[]){(char)('0' + id), '\0'};
    node.state = state;
    node.abilities = message_create(&flotilla__disk__v1__abilities__descriptor, &fixture->arena);
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE;
    change.node = &node;
    directory_apply(fixture->directory, &change);
}

static void sight(struct fixture *fixture)
{
    for (const struct directory_node *node = directory_next_node(fixture->directory, 0);
         node != NULL; node = directory_next_node(fixture->directory, node->id)) {
        census_sight_node(fixture->census, node, fixture->sightings[node->id], fixture->now_ms);
    }
    census_pass_time(fixture->census, fixture->now_ms);
}

static void pass(struct fixture *fixture, uint64_t duration_ms)
{
    for (uint64_t passed_ms = 0; passed_ms < duration_ms; passed_ms += INTERVAL_MS) {
        fixture->now_ms += INTERVAL_MS;
        sight(fixture);
    }
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = ALLOC(struct fixture);
    fixture->tuning = (struct balancer_tuning){.interval_ms = INTERVAL_MS,
                                               .dead_after_ms = DEAD_AFTER_MS,
                                               .delay_ms = DELAY_MS,
                                               .hold_ms = HOLD_MS};
    fixture->directory = directory_create();
    fixture->census = census_create(CENSUS_ID, &fixture->tuning, 0);
    for (uint64_t id = 1; id <= NODE_COUNT; id++) {
        set_node(fixture, id, FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE);
        fixture->sightings[id].live = true;
    }
    sight(fixture);
    add_group(fixture->directory, GROUP_ID, "group");
    assert_true(census_load(fixture->census, fixture->directory));
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    census_destroy(fixture->census);
    directory_destroy(fixture->directory);
    arena_free(&fixture->arena);
    free(fixture);
    return 0;
}

static struct planner_node get_node(const struct fixture *fixture, uint64_t id)
{
    return census_get_input(fixture->census).nodes[id - 1];
}

static struct planner_group get_group(const struct fixture *fixture)
{
    return census_get_input(fixture->census).groups[0];
}

static void update(struct fixture *fixture, Flotilla__Disk__V1__CatalogGroup *record)
{
    announce_group(fixture->directory, record);
    census_update_group(fixture->census, fixture->directory, record->origin->id);
}

static Flotilla__Peer__V1__BalanceReceipt take(struct fixture *fixture,
                                               Flotilla__Peer__V1__BalanceReport report)
{
    Flotilla__Peer__V1__BalanceReceipt receipt = FLOTILLA__PEER__V1__BALANCE_RECEIPT__INIT;
    census_take_report(fixture->census, &report, fixture->now_ms, &receipt, &fixture->arena);
    return receipt;
}

static Flotilla__Peer__V1__BalanceReport make_report(uint64_t node_id, uint32_t loop)
{
    return (Flotilla__Peer__V1__BalanceReport){
        .node_id = node_id, .loop = loop, .loop_count = 2, .census_id = CENSUS_ID, .complete = 1};
}

static Flotilla__Peer__V1__BalanceReceipt report_group(struct fixture *fixture, uint64_t node_id,
                                                       Reported group)
{
    Flotilla__Peer__V1__BalanceReport report = make_report(node_id, 0);
    report.groups = (Reported *[]){&group};
    report.n_groups = 1;
    return take(fixture, report);
}

static void report_from_all(struct fixture *fixture)
{
    for (uint64_t id = 1; id <= NODE_COUNT; id++) {
        take(fixture, make_report(id, 0));
        take(fixture, make_report(id, 1));
    }
}

static enum census_doubt find_doubt(const struct fixture *fixture)
{
    return census_find_doubt(fixture->census, fixture->now_ms);
}

static void a_node_is_dead_only_after_unbroken_silence_that_was_watched(void **state)
{
    struct fixture *fixture = *state;
    fixture->sightings[2].live = false;
    pass(fixture, DEAD_AFTER_MS);
    fixture->sightings[2].live = true;
    pass(fixture, INTERVAL_MS);
    fixture->sightings[2].live = false;
    pass(fixture, DEAD_AFTER_MS);
    assert_int_equal(get_node(fixture, 2).health, PLANNER_AWAY);

    fixture->sightings[3].live = false;
    pass(fixture, INTERVAL_MS);
    assert_int_equal(get_node(fixture, 2).health, PLANNER_DEAD);
    fixture->now_ms += 10 * (uint64_t)DEAD_AFTER_MS;
    sight(fixture);
    assert_int_equal(get_node(fixture, 3).health, PLANNER_AWAY);
}

static void a_retired_node_is_dead_at_once(void **state)
{
    struct fixture *fixture = *state;
    set_node(fixture, 2, FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED);
    sight(fixture);
    assert_int_equal(get_node(fixture, 2).health, PLANNER_DEAD);
    assert_true(get_node(fixture, 2).draining);
}

static void doubts_last_until_a_restarted_node_has_reported_and_stayed(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(find_doubt(fixture), CENSUS_UNREPORTED);
    report_from_all(fixture);
    assert_int_equal(find_doubt(fixture), CENSUS_UNSTEADY);
    pass(fixture, DELAY_MS);
    assert_int_equal(find_doubt(fixture), CENSUS_SURE);

    fixture->sightings[2].report.stopping = true;
    pass(fixture, 2 * (uint64_t)DELAY_MS);
    assert_int_equal(find_doubt(fixture), CENSUS_NODE_AWAY);
    fixture->sightings[2].report.stopping = false;
    sight(fixture);
    Flotilla__Peer__V1__BalanceReport first = make_report(2, 1);
    first.census_id = 0;
    assert_int_equal(take(fixture, first).census_id, CENSUS_ID);
    assert_int_equal(find_doubt(fixture), CENSUS_UNREPORTED);
    report_from_all(fixture);
    assert_int_equal(find_doubt(fixture), CENSUS_UNSTEADY);
    assert_true(get_node(fixture, 2).fresh);
    pass(fixture, DELAY_MS);
    assert_int_equal(find_doubt(fixture), CENSUS_SURE);
    assert_false(get_node(fixture, 2).fresh);
}

static void the_highest_term_names_the_leader_and_the_size(void **state)
{
    struct fixture *fixture = *state;
    report_group(fixture, 2, (Reported){.id = GROUP_ID, .term = 4, .bytes = 400});
    report_group(fixture, 3, (Reported){.id = GROUP_ID, .term = 3, .bytes = 300});
    assert_int_equal(census_get_node_id(fixture->census, get_group(fixture).leader), 2);
    assert_int_equal(get_group(fixture).bytes, 400);
}

static void what_cannot_be_taken_is_asked_for_again(void **state)
{
    struct fixture *fixture = *state;
    Flotilla__Peer__V1__BalanceReceipt receipt =
        report_group(fixture, 2, (Reported){.id = GROUP_ID + 1, .term = 1});
    assert_int_equal(receipt.n_unknown_group_ids, 1);
    assert_int_equal(receipt.unknown_group_ids[0], GROUP_ID + 1);

    assert_int_equal(take(fixture, make_report(NODE_COUNT + 1, 0)).census_id, 0);
    Flotilla__Peer__V1__BalanceReport report = make_report(1, HOST_MAX_LOOPS);
    assert_int_equal(take(fixture, report).census_id, 0);
    report.loop_count = UINT32_MAX;
    assert_int_equal(take(fixture, report).census_id, 0);
}

static void only_a_change_or_the_end_of_a_hold_is_news(void **state)
{
    struct fixture *fixture = *state;
    report_group(fixture, 1, (Reported){.id = GROUP_ID, .held_ms = UINT64_MAX});
    assert_true(census_take_news(fixture->census));
    pass(fixture, HOLD_MS - INTERVAL_MS);
    report_from_all(fixture);
    assert_false(census_take_news(fixture->census));
    assert_true(get_group(fixture).leader_held);
    pass(fixture, INTERVAL_MS);
    assert_true(census_take_news(fixture->census));
    assert_false(get_group(fixture).leader_held);
}

static void a_move_shows_both_of_its_ends(void **state)
{
    struct fixture *fixture = *state;
    Flotilla__Disk__V1__CatalogGroup *record =
        make_group_record(GROUP_ID, "group", &fixture->arena);
    catalog_replace_member(record, 2, 3, &fixture->arena);
    update(fixture, record);
    struct planner_group group = get_group(fixture);
    assert_int_equal(group.member_count, 2);
    for (size_t i = 0; i < 2; i++) {
        bool arrives = census_get_node_id(fixture->census, group.members[i].node) == 3;
        assert_int_equal(group.members[i].planned, arrives ? PLANNER_VOTER : PLANNER_ABSENT);
        assert_int_equal(group.members[i].current, arrives ? PLANNER_ABSENT : PLANNER_VOTER);
    }
}

static void a_child_is_locked_until_it_reports_and_a_parent_until_its_split_ends(void **state)
{
    struct fixture *fixture = *state;
    Flotilla__Disk__V1__CatalogGroup *record =
        make_shard_record(GROUP_ID + 1, "keys:1", 1, "m", "", &fixture->arena);
    record->origin->parent_group_id = GROUP_ID;
    record->plan->generation++;
    update(fixture, record);
    const struct planner_group *shard = &census_get_input(fixture->census).groups[1];
    assert_true(shard->locked);
    record->committed->plan_generation = record->plan->generation;
    update(fixture, record);
    assert_false(shard->locked);

    record->reshaping = message_create(&flotilla__disk__v1__reshaping__descriptor, &fixture->arena);
    record->reshaping->id = 1;
    record->reshaping->role = FLOTILLA__DISK__V1__RESHAPING_ROLE__RESHAPING_ROLE_SPLITTING;
    update(fixture, record);
    assert_true(shard->locked);
}

static void a_merging_shard_is_repaired_but_not_evened_out(void **state)
{
    struct fixture *fixture = *state;
    Flotilla__Disk__V1__CatalogGroup *record =
        make_shard_record(GROUP_ID + 1, "keys:1", 1, "m", "", &fixture->arena);
    record->reshaping = message_create(&flotilla__disk__v1__reshaping__descriptor, &fixture->arena);
    record->reshaping->id = 1;
    record->reshaping->role = FLOTILLA__DISK__V1__RESHAPING_ROLE__RESHAPING_ROLE_KEEPING;
    update(fixture, record);
    const struct planner_group *shard = &census_get_input(fixture->census).groups[1];
    assert_false(shard->locked);
    assert_true(shard->manual);
}

static void many_groups_load_in_parts_while_others_come_and_go(void **state)
{
    enum { COUNT = 5000, FIRST_ID = 100 };
    struct fixture *fixture = *state;
    for (unsigned i = 0; i < COUNT; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "many-%u", i);
        add_group(fixture->directory, FIRST_ID + i, name);
    }
    assert_false(census_load(fixture->census, fixture->directory));
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID;
    change.removed_group_id = GROUP_ID;
    directory_apply(fixture->directory, &change);
    census_update_group(fixture->census, fixture->directory, GROUP_ID);
    update(fixture, make_group_record(FIRST_ID + COUNT, "early", &fixture->arena));
    assert_false(census_load(fixture->census, fixture->directory));
    assert_true(census_load(fixture->census, fixture->directory));

    assert_int_equal(census_get_input(fixture->census).group_count, COUNT + 1);
    for (size_t i = 0; i <= COUNT; i++) {
        uint64_t id = census_get_group_id(fixture->census, i);
        assert_in_range(id, FIRST_ID, FIRST_ID + COUNT);
        report_group(fixture, 2, (Reported){.id = id, .term = 1, .bytes = id});
        assert_int_equal(census_get_input(fixture->census).groups[i].bytes, id);
    }
}

static void a_full_node_stays_so_until_a_heartbeat_says_otherwise(void **state)
{
    struct fixture *fixture = *state;
    fixture->sightings[2].report = (struct node_report){.payload_version = 1, .alarm_id = 7};
    sight(fixture);
    fixture->sightings[2].report = (struct node_report){0};
    sight(fixture);
    assert_true(get_node(fixture, 2).full);
    fixture->sightings[2].report.payload_version = 1;
    sight(fixture);
    assert_false(get_node(fixture, 2).full);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_node_is_dead_only_after_unbroken_silence_that_was_watched),
        TEST(a_retired_node_is_dead_at_once),
        TEST(a_full_node_stays_so_until_a_heartbeat_says_otherwise),
        TEST(doubts_last_until_a_restarted_node_has_reported_and_stayed),
        TEST(the_highest_term_names_the_leader_and_the_size),
        TEST(what_cannot_be_taken_is_asked_for_again),
        TEST(only_a_change_or_the_end_of_a_hold_is_news),
        TEST(a_move_shows_both_of_its_ends),
        TEST(a_child_is_locked_until_it_reports_and_a_parent_until_its_split_ends),
        TEST(a_merging_shard_is_repaired_but_not_evened_out),
        TEST(many_groups_load_in_parts_while_others_come_and_go),
    };
    return cmocka_run_group_tests_name("balance_census", tests, NULL, NULL);
}
