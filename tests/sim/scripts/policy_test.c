/* The replicated policy, on a log group and a keyspace that node 1 leads. */
#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/log_routes.h"
#include "tests/sim/checks/aftermath.h"
#include "tests/sim/load/rescuer.h"
#include "tests/sim/scripts/shards.h"
#include "tests/sim/world/joiner.h"

enum { LOG_ID = PARENT + 1, AT_ONCE_MS = 50, PATIENCE_MS = 30000 };

static struct outcome *append(struct sim *sim, uint64_t node)
{
    ProtobufCBinaryData record = slice_to_field(slice_from_text("record"));
    Flotilla__V1__ProposeRequest propose = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    propose.group = "events";
    propose.n_records = 1;
    propose.records = &record;
    return script_call(sim, node, route_log_propose, &propose.base);
}

static size_t count_records(struct sim *sim, uint64_t node, uint64_t limit_ms)
{
    Flotilla__V1__ReadRequest read = FLOTILLA__V1__READ_REQUEST__INIT;
    read.group = "events";
    const Flotilla__V1__ReadResponse *page =
        script_succeed(sim, script_call(sim, node, route_log_read, &read.base), limit_ms);
    return page->n_records;
}

static void write_to_both(struct sim *sim, uint64_t limit_ms)
{
    script_succeed(sim, append(sim, 1), limit_ms);
    script_succeed(sim, shards_put(sim, 1, "key"), limit_ms);
}

/* Each takes one write, so every replica is marked. */
static void make_groups(struct sim *sim)
{
    Flotilla__V1__CreateKeyspaceRequest keyspace = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    keyspace.name = "s";
    keyspace.policy = FLOTILLA__V1__POLICY__POLICY_REPLICATED;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &keyspace.base),
                   PATIENCE_MS);
    Flotilla__V1__CreateGroupRequest log = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    log.name = "events";
    log.policy = FLOTILLA__V1__POLICY__POLICY_REPLICATED;
    script_succeed(sim, script_call(sim, 1, route_admin_create_group, &log.base), PATIENCE_MS);
    script_transfer(sim, "s:0", 1);
    script_transfer(sim, "events", 1);
    write_to_both(sim, PATIENCE_MS);
    sim_run_for(sim, AT_ONCE_MS);
}

static void hold_syncs(struct sim *sim, uint64_t duration_ms)
{
    for (uint64_t node = 1; node <= sim->scenario.node_count; node++) {
        script_node(sim, node)->stuck_until_us = sim->now_us + duration_ms * US_PER_MS;
    }
}

/* Ends every process, and then starts them all. */
static void restart_all(struct sim *sim, void (*end)(struct sim_node *node))
{
    for (uint64_t node = 1; node <= sim->scenario.node_count; node++) {
        end(script_node(sim, node));
    }
    hold_syncs(sim, 0);
    for (uint64_t node = 1; node <= sim->scenario.node_count; node++) {
        node_start(script_node(sim, node));
    }
}

SCRIPT(writes_and_reads_need_no_disk_and_a_durable_write_still_does, 3)
{
    make_groups(sim);
    hold_syncs(sim, 800);
    struct outcome *durable = script_put(sim, 1, "key", "value");
    for (size_t count = 2; count < 10; count++) {
        write_to_both(sim, AT_ONCE_MS);
        assert_int_equal(count_records(sim, count % 3 + 1, AT_ONCE_MS), count);
        script_succeed(sim, script_get(sim, count % 3 + 1, "ready"), AT_ONCE_MS);
    }
    assert_false(durable->answered);
    script_succeed(sim, durable, PATIENCE_MS);
}

SCRIPT(a_clean_stop_of_all_keeps_what_was_only_in_memory, 3)
{
    make_groups(sim);
    hold_syncs(sim, PATIENCE_MS);
    write_to_both(sim, AT_ONCE_MS);
    restart_all(sim, node_stop);
    assert_int_equal(count_records(sim, 2, PATIENCE_MS), 2);
}

SCRIPT(a_power_cut_of_quiet_groups_fences_none, 3)
{
    make_groups(sim);
    script_settle(sim);
    restart_all(sim, node_crash);
    assert_int_equal(count_records(sim, 2, PATIENCE_MS), 1);
}

SCRIPT(a_power_cut_of_a_minority_with_the_leader_loses_nothing, 3)
{
    make_groups(sim);
    hold_syncs(sim, 500);
    write_to_both(sim, AT_ONCE_MS);
    node_crash(script_node(sim, 1));
    node_start(script_node(sim, 1));
    assert_true(script_get_status(sim, 1, LOG_ID).suspended);
    assert_int_equal(count_records(sim, 1, PATIENCE_MS), 2);
}

/* Crashes the nodes from `first_node` on with two records in their memory, and recovers the groups.
 * Returns what a read with the token of the second gets, which no write under way can have held. */
static enum reason cut_power_and_recover(uint64_t first_node)
{
    struct sim *sim = script_begin(1, 3);
    make_groups(sim);
    hold_syncs(sim, 500);
    script_succeed(sim, append(sim, 1), AT_ONCE_MS);
    const Flotilla__V1__ProposeResponse *last = script_succeed(sim, append(sim, 1), AT_ONCE_MS);
    for (uint64_t node = first_node; node <= 3; node++) {
        node_crash(script_node(sim, node));
    }
    for (uint64_t node = first_node; node <= 3; node++) {
        node_start(script_node(sim, node));
    }
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    assert_int_equal(script_await(sim, append(sim, 2)), REASON_NO_QUORUM);
    for (uint64_t node = 1; node <= 3; node++) {
        assert_true(script_get_status(sim, node, LOG_ID).fenced);
    }
    script_write(sim, 1, "other groups", "go on");

    struct aftermath *aftermath = aftermath_begin(sim);
    struct rescuer rescuer = {.sim = sim, .survivors = 1U << 1 | 1U << 2 | 1U << 3};
    rescuer_finish(&rescuer, PATIENCE_MS);
    size_t kept_count = count_records(sim, 3, PATIENCE_MS);
    Flotilla__V1__ReadRequest read = FLOTILLA__V1__READ_REQUEST__INIT;
    ProtobufCBinaryData token = last->token;
    read.group = "events";
    read.consistency = FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE;
    read.n_tokens = 1;
    read.tokens = &token;
    enum reason reason = script_await(sim, script_call(sim, 2, route_log_read, &read.base));
    assert_int_equal(kept_count == 3, reason == REASON_OK);
    write_to_both(sim, PATIENCE_MS);

    aftermath_require_order(aftermath, script_node(sim, 1), PATIENCE_MS);
    aftermath_destroy(aftermath);
    script_discard(sim);
    rescuer_free(&rescuer);
    return reason;
}

static void a_power_cut_of_all_fences_and_after_the_recovery_a_lost_token_says_so(void **state)
{
    (void)state;
    assert_int_equal(cut_power_and_recover(1), REASON_LINEAGE_MISMATCH);
}

static void one_that_spares_the_leader_fences_too_but_loses_nothing(void **state)
{
    (void)state;
    assert_int_equal(cut_power_and_recover(2), REASON_OK);
}

static bool has_appended_beyond(struct sim *sim, void *index)
{
    return script_get_status(sim, 1, PARENT).last_index > *(const uint64_t *)index;
}

SCRIPT(a_split_commits_only_once_it_is_synced, 3)
{
    make_groups(sim);
    uint64_t index = script_get_status(sim, 1, PARENT).last_index;
    struct outcome *split = shards_split(sim, "m", true);
    assert_true(sim_run_until(sim, has_appended_beyond, &index, PATIENCE_MS));
    hold_syncs(sim, 500);
    sim_run_for(sim, 400);
    struct raft_status status = script_get_status(sim, 1, PARENT);
    assert_true(status.marked);
    assert_int_equal(status.commit_index, index);
    script_succeed(sim, split, PATIENCE_MS);
}

/* Node 2 is suspended, and only a leader that node 3 elects can end that. */
SCRIPT(a_node_is_not_given_up_while_a_suspended_voter_needs_it, 3)
{
    make_groups(sim);
    script_join(sim, 4);
    write_to_both(sim, PATIENCE_MS);
    sim_run_for(sim, AT_ONCE_MS);
    struct sim_node *needed = script_node(sim, 3);
    node_crash(script_node(sim, 2));
    node_stop(needed);
    node_start(script_node(sim, 2));
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    assert_true(script_get_status(sim, 2, LOG_ID).suspended);

    Flotilla__V1__DenyNodeRequest deny = FLOTILLA__V1__DENY_NODE_REQUEST__INIT;
    deny.name = needed->name;
    assert_int_equal(script_await(sim, script_call(sim, 1, route_admin_deny_node, &deny.base)),
                     REASON_PRECONDITION_FAILED);
    Flotilla__V1__RemoveNodeRequest remove = FLOTILLA__V1__REMOVE_NODE_REQUEST__INIT;
    remove.name = needed->name;
    remove.force = true;
    assert_int_equal(script_await(sim, script_call(sim, 1, route_admin_remove_node, &remove.base)),
                     REASON_PRECONDITION_FAILED);
    node_wipe(needed);
    node_start(needed);
    sim_run_for(sim, PATIENCE_MS);
    assert_false(needed->running);
    assert_int_equal(joiner_get_refusal(needed), REASON_NO_QUORUM);

    node_swap_volumes(needed);
    node_start(needed);
    assert_int_equal(count_records(sim, 2, PATIENCE_MS), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_and_reads_need_no_disk_and_a_durable_write_still_does),
        cmocka_unit_test(a_clean_stop_of_all_keeps_what_was_only_in_memory),
        cmocka_unit_test(a_power_cut_of_quiet_groups_fences_none),
        cmocka_unit_test(a_power_cut_of_a_minority_with_the_leader_loses_nothing),
        cmocka_unit_test(a_power_cut_of_all_fences_and_after_the_recovery_a_lost_token_says_so),
        cmocka_unit_test(one_that_spares_the_leader_fences_too_but_loses_nothing),
        cmocka_unit_test(a_split_commits_only_once_it_is_synced),
        cmocka_unit_test(a_node_is_not_given_up_while_a_suspended_voter_needs_it),
    };
    return cmocka_run_group_tests_name("policy", tests, NULL, NULL);
}
