/* The safety report on a group that is changing, has a deposed leader, or has diverged. */
#include "base/logging.h"
#include "groups/common/limits.h"
#include "groups/host/replica.h"
#include "groups/host/scrub/alarm.h"
#include "groups/routing/admin_routes.h"
#include "tests/sim/checks/settling.h"
#include "tests/sim/scripts/script.h"

enum { CHAINS_MATCH = 1 };

static struct outcome *start_report(struct sim *sim, uint64_t node)
{
    Flotilla__V1__SafetyReportRequest request = FLOTILLA__V1__SAFETY_REPORT_REQUEST__INIT;
    request.group = "default:0";
    return script_call(sim, node, route_admin_safety_report, &request.base);
}

static const Flotilla__V1__GroupSafety *await_report(struct sim *sim, struct outcome *outcome,
                                                     uint64_t limit_ms)
{
    const Flotilla__V1__SafetyReportResponse *report = script_succeed(sim, outcome, limit_ms);
    return report->groups[0];
}

static const Flotilla__V1__GroupSafety *report_on_default(struct sim *sim, uint64_t node)
{
    return await_report(sim, start_report(sim, node), LIMIT_MAX_TIMEOUT_MS);
}

static void require_prompt_pass(struct sim *sim, struct outcome *report)
{
    const Flotilla__V1__GroupSafety *group = await_report(sim, report, SCRIPT_ELECTION_MS);
    for (size_t i = 0; i < group->n_invariants; i++) {
        const Flotilla__V1__Invariant *invariant = group->invariants[i];
        if (invariant->verdict != FLOTILLA__V1__VERDICT__VERDICT_PASS) {
            fail_msg("%s does not pass on %s", invariant->name, invariant->nodes[0]);
        }
    }
}

SCRIPT(a_handover_at_any_step_of_a_report_leaves_it_a_pass, 3)
{
    bool was_under_way = true;
    for (uint64_t event_count = 0; was_under_way; event_count++) {
        uint64_t successor = script_find_leader(sim, DEFAULT_GROUP_ID) % 3 + 1;
        struct outcome *report = start_report(sim, 1);
        script_run_events(sim, event_count);
        was_under_way = !report->answered;
        script_transfer(sim, "default:0", successor);
        require_prompt_pass(sim, report);
    }
}

/* One that has applied the hash entry comes back past it, without the hash. */
SCRIPT(a_restart_at_any_step_of_a_report_does_not_hold_it_up, 3)
{
    bool was_under_way = true;
    for (uint64_t event_count = 0; was_under_way; event_count++) {
        struct outcome *report = start_report(sim, 1);
        script_run_events(sim, event_count);
        was_under_way = !report->answered;
        node_stop(script_node(sim, 3));
        node_start(script_node(sim, 3));
        assert_int_not_equal(await_report(sim, report, 2 * SCRIPT_ELECTION_MS)->verdict,
                             FLOTILLA__V1__VERDICT__VERDICT_FAIL);
        script_settle(sim);
    }
}

static struct outcome *start_move(struct sim *sim, uint64_t from_node, uint64_t to_node)
{
    Flotilla__V1__ReplicaMove move = FLOTILLA__V1__REPLICA_MOVE__INIT;
    move.from_node = script_node(sim, from_node)->name;
    move.to_node = script_node(sim, to_node)->name;
    Flotilla__V1__ChangeMembersRequest request = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
    request.group = "default:0";
    request.change_case = SCRIPT_CHANGE(MOVE);
    request.move = &move;
    return script_call(sim, 1, route_admin_change_members, &request.base);
}

SCRIPT(every_report_during_a_move_is_a_pass, 3)
{
    script_join(sim, 4);
    uint64_t spare = 4;
    for (int i = 0; i < 24; i++) {
        uint64_t leaver = spare % 4 + 1;
        struct outcome *move = start_move(sim, leaver, spare);
        while (!move->answered) {
            require_prompt_pass(sim, start_report(sim, 2));
        }
        assert_int_equal(move->reason, REASON_OK);
        spare = leaver;
    }
}

SCRIPT(a_group_with_a_node_down_is_looked_at_only_once, 3)
{
    node_stop(script_node(sim, 3));
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    uint64_t last_index = script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index;
    assert_int_equal(report_on_default(sim, 1)->verdict,
                     FLOTILLA__V1__VERDICT__VERDICT_INSUFFICIENT_EVIDENCE);
    assert_int_equal(script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index, last_index + 1);
    node_start(script_node(sim, 3));
}

static uint64_t drop_for_node_3(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    return to == 3 && message->type == RAFT_APPEND ? SCRIPT_DROP : 0;
}

SCRIPT(a_finding_outlasts_its_group_while_another_is_looked_at_again, 3)
{
    Flotilla__V1__CreateGroupRequest create = FLOTILLA__V1__CREATE_GROUP_REQUEST__INIT;
    create.name = "brief";
    script_succeed(sim, script_call(sim, 1, route_admin_create_group, &create.base), 1000);
    script_settle(sim);

    /* Once node 3 is only probed, the dropped frames carry nothing of the report. */
    script_filter(sim, drop_for_node_3);
    script_write(sim, 1, "k", "v");
    sim_run_for(sim, SCRIPT_ELECTION_MS + 50);
    uint64_t second_hash_index = script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index + 2;
    Flotilla__V1__SafetyReportRequest request = FLOTILLA__V1__SAFETY_REPORT_REQUEST__INIT;
    struct outcome *report = script_call(sim, 1, route_admin_safety_report, &request.base);
    while (script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index < second_hash_index) {
        assert_false(report->answered);
        sim_run_for(sim, 100);
    }
    Flotilla__V1__DeleteGroupRequest deletion = FLOTILLA__V1__DELETE_GROUP_REQUEST__INIT;
    deletion.name = "brief";
    script_succeed(sim, script_call(sim, 1, route_admin_delete_group, &deletion.base), 5000);
    assert_false(report->answered);
    script_heal(sim);

    const Flotilla__V1__SafetyReportResponse *page = script_succeed(sim, report, 5000);
    const char *names[] = {"brief", "catalog", "default:0"};
    assert_int_equal(page->n_groups, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(page->groups[i]->name, names[i]);
        assert_int_equal(page->groups[i]->verdict, FLOTILLA__V1__VERDICT__VERDICT_PASS);
    }
}

SCRIPT(a_deposed_leaders_uncommitted_entries_fail_no_safety_report, 3)
{
    script_isolate(sim, 1);
    for (int i = 0; i < 20; i++) {
        script_put(sim, 1, "k", "never committed");
    }
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    uint64_t follower = script_find_leader(sim, DEFAULT_GROUP_ID) == 2 ? 3 : 2;
    network_mend(sim, 1, follower);
    network_mend(sim, follower, 1);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    assert_int_equal(report_on_default(sim, follower)->verdict,
                     FLOTILLA__V1__VERDICT__VERDICT_INSUFFICIENT_EVIDENCE);
}

static void ignore_log_line(enum logging_level level, const char *message)
{
    (void)level;
    (void)message;
}

SCRIPT(a_diverged_replica_stops_raises_an_alarm_and_fails_the_safety_report, 3)
{
    /* The leader seems to hold another entry than node 3 does at the same term and index. */
    settling_require_rest(sim, 5000);
    struct replica *replica = node_find_replica(script_node(sim, 3), DEFAULT_GROUP_ID);
    struct raft_base last = replica->applied.entry;
    struct raft_message heartbeat = {
        .type = RAFT_HEARTBEAT,
        .from_replica_id = node_find_replica(script_node(sim, 1), DEFAULT_GROUP_ID)->id,
        .to_replica_id = replica->id,
        .term = last.term,
        .index = last.index,
        .log_term = last.term,
        .chain = last.chain + 1,
    };
    logging_set_sink(ignore_log_line);
    replica_receive(replica, 1, &heartbeat);

    const Flotilla__V1__Invariant *chains = report_on_default(sim, 1)->invariants[CHAINS_MATCH];
    assert_int_equal(chains->verdict, FLOTILLA__V1__VERDICT__VERDICT_FAIL);
    assert_int_equal(chains->n_nodes, 1);
    assert_string_equal(chains->nodes[0], "n3");
    assert_string_equal(script_read(sim, 3, "ready"), "yes");
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    const Flotilla__Disk__V1__CatalogDamage *damage = rot_find_group(sim, DEFAULT_GROUP_ID)->damage;
    assert_non_null(damage);
    assert_int_equal(damage->repair, REPAIR(NO_MAJORITY));
    assert_int_equal(damage->n_node_ids, 2);
    assert_memory_equal(damage->node_ids, ((uint64_t[]){3, 1}), 2 * sizeof(uint64_t));
    node_stop(script_node(sim, 3));
    node_start(script_node(sim, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handover_at_any_step_of_a_report_leaves_it_a_pass),
        cmocka_unit_test(a_restart_at_any_step_of_a_report_does_not_hold_it_up),
        cmocka_unit_test(every_report_during_a_move_is_a_pass),
        cmocka_unit_test(a_group_with_a_node_down_is_looked_at_only_once),
        cmocka_unit_test(a_finding_outlasts_its_group_while_another_is_looked_at_again),
        cmocka_unit_test(a_deposed_leaders_uncommitted_entries_fail_no_safety_report),
        cmocka_unit_test(a_diverged_replica_stops_raises_an_alarm_and_fails_the_safety_report),
    };
    return cmocka_run_group_tests_name("safety", tests, NULL, NULL);
}
