/* Shows when a group stops its timers, and what starts them again. */
#include "groups/raft/replica.h"
#include "tests/unit/raft/cluster.h"

static void quiet_group_sends_nothing_until_a_request(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 1);
    size_t sent_before = cluster->sent_count;
    cluster_run(cluster, 600000);
    assert_int_equal(cluster->sent_count, sent_before);

    uint64_t index = cluster_write(cluster, A);
    assert_int_equal(cluster->nodes[D].applied_index, index);
    assert_false(cluster_status(cluster, B).quiet);
    cluster_run(cluster, QUIET_AFTER_MS + HEARTBEAT_MS);
    assert_true(cluster_is_quiet(cluster));
    assert_int_equal(cluster_status(cluster, D).held_by_all_index, index);
    cluster_destroy(cluster);
}

static void quiet_replica_is_small(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    for (int id = A; id <= C; id++) {
        const struct raft *raft = cluster->nodes[id].raft;
        size_t bytes = sizeof(*raft) + raft->peer_count * sizeof(struct raft_peer) +
                       sizeof(struct raft_config) +
                       raft->member_count * sizeof(struct raft_member) +
                       raft->log.terms.capacity * sizeof(struct raft_term_start) +
                       raft->outbox.capacity * sizeof(struct raft_message);
        assert_in_range(bytes, 1, 1792);
        assert_null(raft->log.slots.items);
        assert_null(raft->writes.pending.items);
        assert_null(raft->applying.flights.items);
    }
    cluster_destroy(cluster);
}

static void follower_woken_alone_hears_its_leader_and_goes_quiet_again(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    cluster_cut(cluster, A, B);
    raft_wake(cluster->nodes[B].raft, cluster->now_ms);
    cluster_run(cluster, 250);
    assert_false(cluster_status(cluster, B).quiet);
    cluster_heal(cluster);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_true(cluster_is_quiet(cluster));
    assert_int_equal(cluster->sent[RAFT_PRE_VOTE], 0);
    cluster_destroy(cluster);
}

static void follower_woken_alone_replaces_a_dead_leader(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    cluster_crash(cluster, A);
    raft_wake(cluster->nodes[B].raft, cluster->now_ms);
    cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS);
    cluster_destroy(cluster);
}

static void late_heartbeat_wakes_no_one_and_late_quiet_stops_no_timer(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][B].held_types = TYPE(RAFT_HEARTBEAT);
    cluster_run(cluster, QUIET_AFTER_MS + HEARTBEAT_MS);
    cluster_heal(cluster);
    cluster_settle(cluster);
    assert_true(cluster_is_quiet(cluster));

    cluster->links[A][B].held_types = TYPE(RAFT_QUIET);
    raft_wake(cluster->nodes[B].raft, cluster->now_ms);
    cluster_settle(cluster);
    cluster_read(cluster, A);
    cluster_settle(cluster);
    cluster_heal(cluster);
    cluster_settle(cluster);
    assert_false(cluster_status(cluster, B).quiet);
    cluster_destroy(cluster);
}

static void failed_campaign_wakes_the_follower_that_can_win(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    cluster_cut(cluster, A, B);
    cluster_report(cluster, A, B, RAFT_NODE_SILENT);
    cluster_write(cluster, A);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_true(cluster_is_quiet(cluster));

    cluster_cut(cluster, A, C);
    cluster_read(cluster, B);
    assert_int_equal(cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS), C);
    assert_true(cluster_is_read_ready(cluster, B));
    cluster_destroy(cluster);
}

static void old_leader_on_a_live_node_does_not_keep_a_follower_loyal(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    cluster_cut(cluster, C, B);
    cluster_campaign(cluster, C);
    assert_int_equal(cluster_status(cluster, A).leader_node_id, C);
    assert_false(cluster_status(cluster, B).quiet);
    assert_int_equal(cluster_status(cluster, B).leader_node_id, 0);
    cluster_destroy(cluster);
}

static void leader_without_a_live_quorum_steps_down_and_keeps_saying_so(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    cluster_isolate(cluster, A);
    cluster_report(cluster, A, B, RAFT_NODE_SILENT);
    assert_true(cluster_is_quiet(cluster));
    cluster_report(cluster, A, C, RAFT_NODE_SILENT);
    cluster_run(cluster, ELECTION_MAX_MS + HEARTBEAT_MS);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_FOLLOWER);

    cluster_heal(cluster);
    cluster_report(cluster, A, B, RAFT_NODE_BACK);
    cluster_report(cluster, A, C, RAFT_NODE_BACK);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster_status(cluster, B).leader_node_id, 0);
    cluster_await_leader(cluster, 0, ELECTION_MIN_MS);
    size_t notices = cluster->sent[RAFT_NOT_LEADING];
    cluster_run(cluster, ELECTION_MAX_MS);
    assert_int_equal(cluster->sent[RAFT_NOT_LEADING], notices);
    cluster_destroy(cluster);
}

static void group_is_quiet_with_a_node_down_and_its_return_starts_no_election(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_crash(cluster, C);
    cluster_report_to_all(cluster, C, RAFT_NODE_SILENT);
    uint64_t index = cluster_write(cluster, A);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_true(cluster_is_quiet(cluster));

    cluster_start(cluster, C);
    cluster_report_to_all(cluster, C, RAFT_NODE_REBOOTED);
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[C].applied_index, index);
    assert_true(cluster_is_quiet(cluster));

    /* A member that missed nothing costs no heartbeat at all. */
    size_t heartbeats = cluster->sent[RAFT_HEARTBEAT];
    cluster_crash(cluster, B);
    cluster_start(cluster, B);
    cluster_report_to_all(cluster, B, RAFT_NODE_REBOOTED);
    cluster_run(cluster, 2UL * ELECTION_MAX_MS);
    assert_true(cluster_is_quiet(cluster));
    assert_int_equal(cluster->sent[RAFT_HEARTBEAT], heartbeats);
    assert_int_equal(cluster->sent[RAFT_PRE_VOTE], 0);
    cluster_destroy(cluster);
}

static void reboot_of_the_leader_starts_an_election_early(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    cluster_crash(cluster, A);
    cluster_start(cluster, A);
    cluster_report_to_all(cluster, A, RAFT_NODE_REBOOTED);
    cluster_await_leader(cluster, 0, ELECTION_MIN_MS);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_true(cluster_is_quiet(cluster));
    cluster_destroy(cluster);
}

static void restarted_learner_finds_a_quiet_leader_by_itself(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 1);
    cluster_crash(cluster, D);
    cluster_start(cluster, D);
    cluster_run(cluster, ELECTION_MAX_MS);
    assert_int_equal(cluster_status(cluster, D).leader_node_id, A);
    assert_true(cluster_is_quiet(cluster));
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quiet_group_sends_nothing_until_a_request),
        cmocka_unit_test(quiet_replica_is_small),
        cmocka_unit_test(follower_woken_alone_hears_its_leader_and_goes_quiet_again),
        cmocka_unit_test(follower_woken_alone_replaces_a_dead_leader),
        cmocka_unit_test(late_heartbeat_wakes_no_one_and_late_quiet_stops_no_timer),
        cmocka_unit_test(failed_campaign_wakes_the_follower_that_can_win),
        cmocka_unit_test(old_leader_on_a_live_node_does_not_keep_a_follower_loyal),
        cmocka_unit_test(leader_without_a_live_quorum_steps_down_and_keeps_saying_so),
        cmocka_unit_test(group_is_quiet_with_a_node_down_and_its_return_starts_no_election),
        cmocka_unit_test(reboot_of_the_leader_starts_an_election_early),
        cmocka_unit_test(restarted_learner_finds_a_quiet_leader_by_itself),
    };
    return cmocka_run_group_tests_name("quiet", tests, NULL, NULL);
}
