/* How the child of a split gets its first state. Node 1 leads the parent, and so the child. */
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/routing/admin_routes.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/scripts/shards.h"

enum { AT_ONCE_MS = 400 }; /* Far less than an election takes. */

static struct snapshot_counts count(struct sim *sim, uint64_t number)
{
    const struct sim_node *node = script_node(sim, number);
    struct snapshot_counts sum = {0};
    for (size_t i = 0; i < node->loop_count; i++) {
        const struct snapshot_counts *counts = &node->loops[i].host->snapshots.counts;
        sum.made += counts->made;
        sum.installed += counts->installed;
        sum.filled += counts->filled;
    }
    return sum;
}

static void require_both_halves_writable(struct sim *sim, uint64_t node, uint64_t limit_ms)
{
    struct outcome *lower = shards_put(sim, node, "10");
    script_succeed(sim, shards_put(sim, node, "30"), limit_ms);
    script_succeed(sim, lower, limit_ms);
}

static bool has_child(struct sim *sim, void *node)
{
    (void)sim;
    return node_find_replica(node, CHILD) != NULL;
}

static bool has_filled_child(struct sim *sim, void *node)
{
    return has_child(sim, node) && !node_find_replica(node, CHILD)->empty;
}

static void await(struct sim *sim, sim_condition *holds, uint64_t node)
{
    assert_true(sim_run_until(sim, holds, script_node(sim, node), SHARDS_PATIENCE_MS));
}

static uint64_t held_back_node;

static bool has_parents_entries(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    (void)from;
    if (to != held_back_node || envelope->group_id != PARENT ||
        envelope->body_case != SCRIPT_BODY(RAFT)) {
        return false;
    }
    struct arena arena = {0};
    struct raft_message message;
    struct raft_entries entries = {0};
    raft_message_decode(slice_from_field(envelope->raft), &arena, &message, &entries);
    bool has_any = entries.count > 0;
    raft_entries_free(&entries);
    arena_free(&arena);
    return has_any;
}

static void hold_parent_back(struct sim *sim, uint64_t node)
{
    held_back_node = node;
    script_drop(sim, has_parents_entries);
}

SCRIPT(each_replica_fills_itself_and_the_first_leads_at_once, 3)
{
    shards_make_parent(sim);
    shards_split(sim, "20", false);
    await(sim, has_child, 2);
    require_both_halves_writable(sim, 2, AT_ONCE_MS);
    script_settle(sim);
    assert_int_equal(script_get_status(sim, 1, CHILD).term, 1);
    for (uint64_t node = 1; node <= 3; node++) {
        assert_int_equal(count(sim, node).filled, 1);
        assert_int_equal(count(sim, node).made, 0);
        shards_require_every_key(sim, node);
    }
}

SCRIPT(a_follower_that_fills_late_costs_no_election_and_no_snapshot, 3)
{
    shards_make_parent(sim);
    hold_parent_back(sim, 3);
    shards_split(sim, "20", false);
    await(sim, has_child, 2);
    script_node(sim, 2)->worker_stuck_until_us = sim->now_us + 200 * US_PER_MS;
    require_both_halves_writable(sim, 1, 200 + AT_ONCE_MS);
    assert_int_equal(script_get_status(sim, 1, CHILD).term, 1);
    assert_int_equal(count(sim, 1).made, 0);

    /* The replica that is still empty leaves even a stale read to the others. */
    await(sim, has_child, 3);
    struct outcome *read = shards_get(sim, 3, "25", FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE);
    script_succeed(sim, read, AT_ONCE_MS);
    assert_string_equal(script_read_value(read), shards_value);
    assert_true(node_find_replica(script_node(sim, 3), CHILD)->empty);
}

static bool has_opened_child(struct sim *sim, void *node)
{
    return has_filled_child(sim, node) && node_find_replica(node, CHILD)->opened;
}

/* Its snapshots name that version, so that a build which is too old does not install one. */
SCRIPT(a_child_has_its_parents_payload_version_before_any_entry_of_its_own, 3)
{
    for (uint64_t node = 1; node <= 3; node++) {
        node_stop(script_node(sim, node));
        script_node(sim, node)->payload_version = SIM_NEXT_VERSION;
        node_start(script_node(sim, node));
        script_settle(sim);
    }
    Flotilla__V1__RaiseVersionRequest raise = FLOTILLA__V1__RAISE_VERSION_REQUEST__INIT;
    raise.cluster_version = SIM_NEXT_VERSION;
    script_succeed(sim, script_call(sim, 1, route_admin_raise_version, &raise.base),
                   SHARDS_PATIENCE_MS);
    shards_make_parent(sim);
    shards_split(sim, "20", false);
    await(sim, has_opened_child, 1);
    const struct applier *applier = &node_find_replica(script_node(sim, 1), CHILD)->applier;
    assert_int_equal(applier->applied.index, 1);
    assert_int_equal(applier->payload_version, SIM_NEXT_VERSION);
}

SCRIPT(a_change_of_the_parents_leader_holds_up_neither_half, 3)
{
    shards_make_parent(sim);
    shards_split(sim, "20", false);
    await(sim, has_child, 1);
    script_transfer(sim, "s:0", 2);
    require_both_halves_writable(sim, 3, AT_ONCE_MS);
    assert_int_equal(script_get_status(sim, 1, CHILD).term, 1);
}

static bool has_voted_again(struct sim *sim, void *node)
{
    return has_child(sim, node) &&
           raft_get_status(node_find_replica(node, CHILD)->raft).leader_node_id == 2;
}

SCRIPT(an_empty_replica_votes_and_keeps_that_vote_when_it_fills, 3)
{
    shards_make_parent(sim);
    hold_parent_back(sim, 3);
    shards_split(sim, "20", false);
    await(sim, has_filled_child, 2);
    node_crash(script_node(sim, 1));
    await(sim, has_voted_again, 3);
    struct raft_status empty = script_get_status(sim, 3, CHILD);
    assert_int_equal(empty.last_index, 0);
    assert_true(empty.term > 1 && empty.voted_for != 0);

    script_heal(sim);
    await(sim, has_filled_child, 3);
    struct raft_status filled = script_get_status(sim, 3, CHILD);
    assert_int_equal(count(sim, 3).filled, 1);
    assert_int_equal(filled.term, empty.term);
    assert_int_equal(filled.voted_for, empty.voted_for);
    shards_require_every_key(sim, 3);
    node_start(script_node(sim, 1));
}

/* The checkers see to it that term 1 is led once, and that all replicas inherit the same. */
static void a_crash_at_any_step_leaves_a_replica_empty_or_filled(void **state)
{
    (void)state;
    bool has_passed_the_end = false;
    for (uint64_t step = 0; !has_passed_the_end; step++) {
        struct sim *sim = script_begin(1 + step % 3, 3);
        shards_make_parent(sim);
        shards_split(sim, "20", false);
        await(sim, has_child, 1);
        script_run_events(sim, 3 * step);
        has_passed_the_end = raft_check_get_commit(sim->raft_check, CHILD) > 2;
        for (uint64_t node = 1; node <= (step % 2 == 0 ? 1 : 3); node++) {
            node_crash(script_node(sim, node));
            node_start(script_node(sim, node));
        }
        shards_require_every_key(sim, 1);
        script_end(sim);
    }
}

static void trim_past(struct sim *sim, uint64_t group_id, const char *key)
{
    uint64_t index = script_get_status(sim, 1, group_id).last_index;
    for (int i = 0; script_get_status(sim, 1, group_id).base_index < index; i++) {
        assert_true(i < 10);
        script_succeed(sim, shards_put(sim, 1, key), SHARDS_PATIENCE_MS);
        sim_run_for(sim, sim->scenario.tuning.flush_interval_ms);
    }
}

SCRIPT(a_parent_that_is_being_installed_is_not_copied_until_it_is_whole, 3)
{
    shards_make_parent(sim);
    script_isolate(sim, 3);
    trim_past(sim, PARENT, "00");

    /* Without a second replica the child commits nothing, so the parent keeps what it hands over.
     */
    shards_split(sim, "20", false);
    await(sim, has_child, 2);
    node_set_free_bytes(script_node(sim, 2), 0);
    await(sim, has_filled_child, 1);
    sim->scenario.job_us = 5 * US_PER_MS;
    script_heal(sim);
    await(sim, has_filled_child, 3);
    assert_int_equal(count(sim, 3).filled, 1);
    node_set_free_bytes(script_node(sim, 2), NODE_AMPLE_BYTES);
    shards_require_every_key(sim, 3);
    assert_true(count(sim, 3).installed > 0);
}

SCRIPT(a_replica_whose_parent_stays_behind_takes_a_snapshot, 3)
{
    shards_make_parent(sim);
    hold_parent_back(sim, 3);
    script_succeed(sim, shards_split(sim, "20", true), SHARDS_PATIENCE_MS);
    await(sim, has_filled_child, 3);
    assert_int_equal(count(sim, 3).filled, 0);
    assert_int_equal(count(sim, 3).installed, 1);
    script_heal(sim);
    shards_require_every_key(sim, 3);
}

SCRIPT(a_node_that_missed_several_splits_catches_up_unasked, 3)
{
    shards_make_parent(sim);
    script_isolate(sim, 3);
    script_succeed(sim, shards_split(sim, "20", true), SHARDS_PATIENCE_MS);
    script_succeed(sim, shards_split(sim, "30", true), SHARDS_PATIENCE_MS);
    script_succeed(sim, shards_split(sim, "10", true), SHARDS_PATIENCE_MS);
    trim_past(sim, PARENT, "00");
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);

    script_heal(sim);
    script_settle(sim);
    script_isolate(sim, 1);
    shards_require_every_key(sim, 3);
}

SCRIPT(a_replica_that_is_added_later_takes_a_snapshot, 4)
{
    shards_make_parent(sim);
    script_succeed(sim, shards_split(sim, "20", true), SHARDS_PATIENCE_MS);
    struct sim_node *added = script_node(sim, 2);
    while (has_child(sim, added)) {
        added++;
    }
    Flotilla__V1__ChangeMembersRequest request = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
    request.group = "s:4"; /* After its id. */
    request.change_case = SCRIPT_CHANGE(ADD_LEARNER);
    request.add_learner = added->name;
    script_succeed(sim, script_call(sim, 1, route_admin_change_members, &request.base),
                   SHARDS_PATIENCE_MS);
    await(sim, has_filled_child, added->number);
    assert_int_equal(count(sim, added->number).installed, 1);
    shards_require_every_key(sim, added->number);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_replica_fills_itself_and_the_first_leads_at_once),
        cmocka_unit_test(a_follower_that_fills_late_costs_no_election_and_no_snapshot),
        cmocka_unit_test(a_child_has_its_parents_payload_version_before_any_entry_of_its_own),
        cmocka_unit_test(a_change_of_the_parents_leader_holds_up_neither_half),
        cmocka_unit_test(an_empty_replica_votes_and_keeps_that_vote_when_it_fills),
        cmocka_unit_test(a_crash_at_any_step_leaves_a_replica_empty_or_filled),
        cmocka_unit_test(a_parent_that_is_being_installed_is_not_copied_until_it_is_whole),
        cmocka_unit_test(a_replica_whose_parent_stays_behind_takes_a_snapshot),
        cmocka_unit_test(a_node_that_missed_several_splits_catches_up_unasked),
        cmocka_unit_test(a_replica_that_is_added_later_takes_a_snapshot),
    };
    return cmocka_run_group_tests_name("filling", tests, NULL, NULL);
}
