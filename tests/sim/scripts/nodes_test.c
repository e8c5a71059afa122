/* Machines that are wiped, replaced and upgraded. The default keyspace starts on nodes 1, 2 and 3.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "groups/common/limits.h"
#include "groups/routing/admin_routes.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/joiner.h"
#include "tests/support/memory_engine.h"

static bool votes_in(struct sim *sim, uint64_t node, uint64_t group_id)
{
    const Flotilla__Disk__V1__Configuration *config =
        raft_check_get_config(sim->raft_check, group_id);
    for (size_t i = 0; i < config->n_members; i++) {
        if (config->members[i]->node_id == script_node(sim, node)->id) {
            return config->members[i]->voter;
        }
    }
    return false;
}

SCRIPT(a_wiped_node_comes_back_under_a_new_id_and_regains_its_votes, 3)
{
    node_wipe(script_node(sim, 1));
    script_join(sim, 1);
    script_settle(sim);
    assert_int_equal(script_node(sim, 1)->id, 4);
    assert_true(census_is_retired(&sim->census, 1));
    assert_true(votes_in(sim, 1, CATALOG_GROUP_ID) && votes_in(sim, 1, DEFAULT_GROUP_ID));

    node_crash(script_node(sim, 2));
    assert_string_equal(script_read(sim, 1, "ready"), "yes");
    node_start(script_node(sim, 2));
}

SCRIPT(a_wiped_node_is_refused_while_a_quorum_needs_its_volume, 5)
{
    struct sim_node *wiped = script_node(sim, 3);
    script_isolate(sim, 1);
    script_write(sim, 2, "k", "only on 2 and 3");
    node_crash(script_node(sim, 2));
    node_wipe(wiped);
    script_heal(sim);
    node_start(wiped);
    sim_run_for(sim, LIMIT_MAX_TIMEOUT_MS / 2);
    assert_false(wiped->running);
    assert_int_equal(joiner_get_refusal(wiped), REASON_NO_QUORUM);
    assert_false(census_is_retired(&sim->census, 3));

    node_swap_volumes(wiped);
    node_start(wiped);
    assert_string_equal(script_read(sim, 1, "k"), "only on 2 and 3");
    node_start(script_node(sim, 2));
}

static bool is_retired(struct sim *sim, void *node)
{
    return census_is_retired(&sim->census, ((const struct sim_node *)node)->id);
}

static void replace(struct sim *sim, uint64_t old, uint64_t new)
{
    script_join(sim, new);
    script_settle(sim);
    script_remove_node(sim, new, old);
    assert_true(sim_run_until(sim, is_retired, script_node(sim, old), LIMIT_MAX_TIMEOUT_MS));
    node_wipe(script_node(sim, old));
    script_write(sim, new, "k", script_node(sim, new)->name);
}

SCRIPT(all_nodes_are_replaced_one_by_one, 3)
{
    for (uint64_t old = 1; old <= 3; old++) {
        replace(sim, old, old + 3);
    }
    script_settle(sim);
    for (uint64_t node = 4; node <= 6; node++) {
        assert_true(votes_in(sim, node, CATALOG_GROUP_ID) && votes_in(sim, node, DEFAULT_GROUP_ID));
        assert_string_equal(script_read(sim, node, "ready"), "yes");
    }
}

SCRIPT(a_node_that_slept_while_its_peers_were_replaced_catches_up, 3)
{
    node_stop(script_node(sim, 3));
    replace(sim, 1, 4);
    replace(sim, 2, 5);
    uint64_t introduced_count = sim->situations[SITUATION_NODE_INTRODUCED];
    node_start(script_node(sim, 3));
    script_settle(sim);
    assert_true(sim->situations[SITUATION_NODE_INTRODUCED] > introduced_count);

    node_crash(script_node(sim, 4));
    assert_string_equal(script_read(sim, 3, "k"), "n5");
    node_start(script_node(sim, 4));
}

static bool is_catalog_for_node_3(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    (void)from;
    return to == 3 && envelope->group_id == CATALOG_GROUP_ID;
}

SCRIPT(a_write_for_a_leader_that_has_not_heard_of_its_sender_is_tried_again, 3)
{
    script_transfer(sim, "default:0", 3);
    script_drop(sim, is_catalog_for_node_3);
    script_join(sim, 4);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    struct outcome *put = script_put(sim, 4, "k", "v");
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    assert_false(put->answered);
    script_heal(sim);
    script_succeed(sim, put, SCRIPT_ELECTION_MS);
}

/* The demotion is only in the catalog's log, and cannot commit without node 2. */
SCRIPT(a_wiped_node_is_refused_if_the_catalog_has_just_come_to_need_it, 3)
{
    script_transfer(sim, "catalog", 1);
    script_settle(sim);
    struct sim_node *wiped = script_node(sim, 2);
    node_wipe(wiped);
    node_start(wiped);
    sim_run_for(sim, sim->scenario.tuning.timing.heartbeat_ms);
    Flotilla__V1__ChangeMembersRequest demote = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
    demote.group = "catalog";
    demote.change_case = SCRIPT_CHANGE(DEMOTE);
    demote.demote = "n3";
    script_call(sim, 1, route_admin_change_members, &demote.base);
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    assert_int_equal(script_find_leader(sim, CATALOG_GROUP_ID), 0);
    /* A proposal would still be waiting, and could commit once the old volume is back. */
    assert_int_equal(joiner_get_refusal(wiped), REASON_NO_QUORUM);

    node_swap_volumes(wiped);
    node_start(wiped);
    sim_run_for(sim, 5 * SCRIPT_ELECTION_MS);
    assert_false(census_is_retired(&sim->census, 2));
}

static bool is_safe_to_stop(struct sim *sim, uint64_t node)
{
    Flotilla__V1__CheckSafeToStopRequest check = FLOTILLA__V1__CHECK_SAFE_TO_STOP_REQUEST__INIT;
    check.nodes = &(char *){script_node(sim, node)->name};
    check.n_nodes = 1;
    const Flotilla__V1__CheckSafeToStopResponse *verdict =
        script_succeed(sim, script_call(sim, 1, route_admin_check_safe_to_stop, &check.base),
                       LIMIT_MAX_TIMEOUT_MS);
    return verdict->safe;
}

SCRIPT(no_node_is_safe_to_stop_while_another_is_down, 3)
{
    script_settle(sim);
    assert_true(is_safe_to_stop(sim, 2));
    node_crash(script_node(sim, 3));
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    assert_false(is_safe_to_stop(sim, 2));
    assert_true(is_safe_to_stop(sim, 3));
    node_start(script_node(sim, 3));
    script_settle(sim);
    assert_true(is_safe_to_stop(sim, 2));
}

/* ---- Versions ---- */

static void restart_with_build(struct sim *sim, uint64_t node, uint32_t payload_version)
{
    node_stop(script_node(sim, node));
    script_node(sim, node)->payload_version = payload_version;
    node_start(script_node(sim, node));
    script_write(sim, node, "k", "v");
    script_settle(sim);
}

static enum reason raise_version(struct sim *sim)
{
    Flotilla__V1__RaiseVersionRequest raise = FLOTILLA__V1__RAISE_VERSION_REQUEST__INIT;
    raise.cluster_version = SIM_NEXT_VERSION;
    return script_await(sim, script_call(sim, 1, route_admin_raise_version, &raise.base));
}

/* Its log has only the write that every start makes, and its state has none. */
static void exit_if_untouched(enum fatal_cause cause, const char *message)
{
    (void)message;
    const struct sim_node *node = script_node(sim_get_current(), 3);
    bool is_untouched =
        node->volume->witnessed_number < log_store_get_boot_id(node->volume->log_store) &&
        node->batches.count == 0 && memory_engine_count_unflushed(node->volume->state_engine) == 0;
    _exit(is_untouched ? (int)cause : 1);
}

static int run_old_build(struct sim *sim, struct sim_node *node)
{
    pid_t child = fork();
    if (child == 0) {
        node_stop(node);
        node->payload_version = SIM_NEXT_VERSION - 1;
        fatal_set_hook(exit_if_untouched);
        node_start(node);
        sim_run_for(sim, SCRIPT_ELECTION_MS);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WEXITSTATUS(status);
}

SCRIPT(builds_go_back_until_the_version_rises_and_then_an_old_one_stops, 3)
{
    for (uint64_t node = 1; node <= 3; node++) {
        assert_int_equal(raise_version(sim), REASON_PRECONDITION_FAILED);
        restart_with_build(sim, node, SIM_NEXT_VERSION);
    }
    restart_with_build(sim, 3, SIM_NEXT_VERSION - 1);
    assert_int_equal(raise_version(sim), REASON_PRECONDITION_FAILED);
    restart_with_build(sim, 3, SIM_NEXT_VERSION);
    assert_int_equal(sim->situations[SITUATION_ENTRY_OF_RAISED_VERSION], 0);

    assert_int_equal(raise_version(sim), REASON_OK);
    script_settle(sim);
    script_write(sim, 1, "k", "in the new version");
    assert_true(sim->situations[SITUATION_ENTRY_OF_RAISED_VERSION] > 0);
    script_settle(sim);
    assert_int_equal(run_old_build(sim, script_node(sim, 3)), FATAL_VERSION);
}

/* ---- Calls that go by heartbeats ---- */

/* Node 1 is asked when it has had a frame of node 2's new start, and no heartbeat yet. */
static struct outcome *hold_just_after_a_restart(struct sim *sim, route_handler *handler,
                                                 const ProtobufCMessage *request)
{
    script_transfer(sim, "default:0", 1);
    node_stop(script_node(sim, 2));
    script_drop_heartbeats(sim, 2);
    node_start(script_node(sim, 2));
    script_write(sim, 2, "k", "v");
    struct outcome *outcome = script_call(sim, 1, handler, request);
    sim_run_for(sim, sim->scenario.tuning.timing.heartbeat_ms);
    assert_false(outcome->answered);
    script_heal(sim);
    return outcome;
}

static const void *call_just_after_a_restart(struct sim *sim, route_handler *handler,
                                             const ProtobufCMessage *request)
{
    return script_succeed(sim, hold_just_after_a_restart(sim, handler, request),
                          SCRIPT_ELECTION_MS);
}

static void raise_just_after_a_restart(struct sim *sim, uint32_t asked_version)
{
    for (uint64_t node = 1; node <= 3; node++) {
        restart_with_build(sim, node, SIM_NEXT_VERSION);
    }
    Flotilla__V1__RaiseVersionRequest raise = FLOTILLA__V1__RAISE_VERSION_REQUEST__INIT;
    raise.cluster_version = asked_version;
    const Flotilla__V1__RaiseVersionResponse *raised =
        call_just_after_a_restart(sim, route_admin_raise_version, &raise.base);
    assert_int_equal(raised->cluster_version, SIM_NEXT_VERSION);
}

SCRIPT(the_version_rises_just_after_a_restart, 3)
{
    raise_just_after_a_restart(sim, SIM_NEXT_VERSION);
}

SCRIPT(the_highest_version_is_found_just_after_a_restart, 3)
{
    raise_just_after_a_restart(sim, 0);
}

static void a_node_is_denied_just_after_another_has_restarted(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    Flotilla__V1__DenyNodeRequest deny = FLOTILLA__V1__DENY_NODE_REQUEST__INIT;
    deny.name = script_node(sim, 3)->name;
    const Flotilla__V1__DenyNodeResponse *denied =
        call_just_after_a_restart(sim, route_admin_deny_node, &deny.base);
    assert_true(denied->node->denied);
    script_discard(sim);
}

SCRIPT(a_node_is_safe_to_stop_only_once_a_restarted_one_is_heard, 3)
{
    Flotilla__V1__CheckSafeToStopRequest check = FLOTILLA__V1__CHECK_SAFE_TO_STOP_REQUEST__INIT;
    check.nodes = &(char *){script_node(sim, 3)->name};
    check.n_nodes = 1;
    const Flotilla__V1__CheckSafeToStopResponse *verdict =
        call_just_after_a_restart(sim, route_admin_check_safe_to_stop, &check.base);
    assert_true(verdict->safe);
}

/* Its id is that of no alarm, which only a heartbeat can tell. */
SCRIPT(an_alarm_is_denied_only_once_its_restarted_node_is_heard, 3)
{
    Flotilla__V1__ClearAlarmRequest clear = FLOTILLA__V1__CLEAR_ALARM_REQUEST__INIT;
    clear.id = 1;
    clear.subject_case = FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_NODE;
    clear.node = script_node(sim, 2)->name;
    struct outcome *outcome = hold_just_after_a_restart(sim, route_admin_clear_alarm, &clear.base);
    assert_int_equal(script_await(sim, outcome), REASON_PRECONDITION_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wiped_node_comes_back_under_a_new_id_and_regains_its_votes),
        cmocka_unit_test(a_wiped_node_is_refused_while_a_quorum_needs_its_volume),
        cmocka_unit_test(a_wiped_node_is_refused_if_the_catalog_has_just_come_to_need_it),
        cmocka_unit_test(all_nodes_are_replaced_one_by_one),
        cmocka_unit_test(a_node_that_slept_while_its_peers_were_replaced_catches_up),
        cmocka_unit_test(a_write_for_a_leader_that_has_not_heard_of_its_sender_is_tried_again),
        cmocka_unit_test(no_node_is_safe_to_stop_while_another_is_down),
        cmocka_unit_test(builds_go_back_until_the_version_rises_and_then_an_old_one_stops),
        cmocka_unit_test(the_version_rises_just_after_a_restart),
        cmocka_unit_test(the_highest_version_is_found_just_after_a_restart),
        cmocka_unit_test(a_node_is_denied_just_after_another_has_restarted),
        cmocka_unit_test(a_node_is_safe_to_stop_only_once_a_restarted_one_is_heard),
        cmocka_unit_test(an_alarm_is_denied_only_once_its_restarted_node_is_heard),
    };
    return cmocka_run_group_tests_name("nodes", tests, NULL, NULL);
}
