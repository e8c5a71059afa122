/* Shows who gets to lead, when, and how leadership is handed over. */
#include "tests/unit/raft/cluster.h"

static void sole_voter_leads_once_its_vote_is_durable(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(1, 1, 1);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_CANDIDATE);
    cluster_sync_one(cluster, A);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_LEADER);
    assert_int_equal(raft_campaign(cluster->nodes[B].raft, cluster->now_ms), RAFT_NOT_VOTER);
    cluster_destroy(cluster);
}

static void first_leader_reaches_replicas_that_are_made_late(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(3, 0, 1);
    cluster_crash(cluster, B);
    cluster_crash(cluster, C);
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    cluster_run(cluster, 550);

    cluster_start(cluster, B);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[B].applied_index, 1);
    assert_int_equal(cluster_status(cluster, B).term, 1);
    cluster_destroy(cluster);
}

static void votes_wait_for_the_disk_and_survive_a_restart(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(3, 0, 1);
    cluster_isolate(cluster, A);
    cluster->nodes[B].holds_syncs = cluster->nodes[C].holds_syncs = true;
    cluster_campaign(cluster, B);
    assert_int_equal(cluster->sent[RAFT_VOTE], 0);

    cluster_sync_one(cluster, B);
    cluster_settle(cluster);
    assert_int_equal(cluster->sent[RAFT_VOTE_REPLY], 0);

    cluster_sync_one(cluster, C);
    cluster_settle(cluster);
    assert_int_equal(cluster_status(cluster, B).role, RAFT_LEADER);

    /* A asks for the same term, and C has not forgotten. */
    cluster_crash(cluster, C);
    cluster_start(cluster, C);
    cluster_heal(cluster);
    cluster_isolate(cluster, B);
    cluster_campaign(cluster, A);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_CANDIDATE);
    cluster_destroy(cluster);
}

static void repeated_votes_and_learners_make_no_majority(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(5, 1, 1);
    cluster_isolate(cluster, A);
    cluster_campaign(cluster, A);
    const struct raft_message vote = {.type = RAFT_VOTE_REPLY, .term = 2, .granted = true};
    assert_int_equal(cluster_inject(cluster, B, A, vote), RAFT_OK);
    assert_int_equal(cluster_inject(cluster, B, A, vote), RAFT_OK);
    assert_int_equal(cluster_inject(cluster, E + 1, A, vote), RAFT_OK);

    /* B's connection carries a vote in C's name. */
    struct raft_message misnamed = vote;
    misnamed.from_replica_id = C + REPLICA_ID_OFFSET;
    misnamed.to_replica_id = A + REPLICA_ID_OFFSET;
    assert_int_equal(raft_receive(cluster->nodes[A].raft, cluster->now_ms, B, &misnamed),
                     RAFT_BAD_MESSAGE);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_CANDIDATE);

    cluster_inject(cluster, C, A, vote);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_LEADER);
    cluster_destroy(cluster);
}

static void lost_requests_for_votes_are_repeated_each_heartbeat(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(3, 0, 1);
    cluster_isolate(cluster, B);
    cluster_campaign(cluster, B);
    cluster_heal(cluster);
    assert_int_equal(cluster_await_leader(cluster, 0, HEARTBEAT_MS), B);
    cluster_destroy(cluster);
}

static void split_vote_is_retried_after_a_short_pause(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_crash(cluster, A);
    cluster_report_to_all(cluster, A, RAFT_NODE_SILENT);
    raft_campaign(cluster->nodes[B].raft, cluster->now_ms);
    cluster_campaign(cluster, C);
    assert_int_equal(cluster_status(cluster, B).role, RAFT_CANDIDATE);
    assert_int_equal(cluster_status(cluster, C).role, RAFT_CANDIDATE);
    cluster_await_leader(cluster, A, 2UL * HEARTBEAT_MS);
    cluster_destroy(cluster);
}

/* In every other run one survivor has missed the last write, and so cannot win. */
static void fail_over(uint64_t seed, bool quiet)
{
    const uint64_t detection_ms = 700;
    struct cluster *cluster = cluster_create(3, 0, seed);
    cluster->max_delay_ms = 10;
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    cluster_run(cluster, quiet ? 2 * QUIET_AFTER_MS : 500);
    if (!quiet && seed % 2 == 0) {
        cluster_cut(cluster, A, C);
        cluster_write(cluster, A);
    }
    cluster_crash(cluster, A);
    uint64_t died_ms = cluster->now_ms;
    cluster_run(cluster, detection_ms);
    for (int id = B; id <= C; id++) {
        raft_report_node(cluster->nodes[id].raft, cluster->now_ms, A, RAFT_NODE_SILENT, died_ms);
    }
    cluster_await_leader(cluster, A, 2300 - detection_ms);
    cluster_destroy(cluster);
}

static void every_group_fails_over_soon_after_the_longest_timeout(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        fail_over(seed, false);
        fail_over(seed, true);
    }
}

static void one_cut_link_does_not_unseat_the_leader(void **state)
{
    (void)state;
    const struct {
        bool outward;
        bool inward;
    } cuts[] = {{true, true}, {true, false}, {false, true}};
    for (size_t i = 0; i < 3; i++) {
        struct cluster *cluster = cluster_create_led(3, 0);
        cluster->links[A][B].lost_types = cuts[i].outward ? ALL_TYPES : 0;
        cluster->links[B][A].lost_types = cuts[i].inward ? ALL_TYPES : 0;
        for (int write = 0; write < 10; write++) {
            cluster_run(cluster, ELECTION_MAX_MS + 500);
            uint64_t index = cluster_write(cluster, A);
            assert_int_equal(cluster->nodes[A].applied_index, index);
        }
        cluster_heal(cluster);
        cluster_run(cluster, 2UL * HEARTBEAT_MS);
        assert_int_equal(cluster_status(cluster, B).term, 1);
        assert_int_equal(cluster_status(cluster, B).leader_node_id, A);
        cluster_destroy(cluster);
    }
}

static void leader_that_hears_no_one_steps_down(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[B][A].lost_types = cluster->links[C][A].lost_types = ALL_TYPES;
    cluster_await_leader(cluster, A, ELECTION_MAX_MS + ELECTION_MIN_MS);
    assert_int_not_equal(cluster_status(cluster, A).role, RAFT_LEADER);
    cluster_destroy(cluster);
}

static void survivor_from_an_old_term_helps_to_elect(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_isolate(cluster, C);
    for (int i = 0; i < 4; i++) {
        cluster_campaign(cluster, i % 2 == 0 ? B : A);
        cluster_run(cluster, ELECTION_MIN_MS);
    }
    assert_int_equal(cluster_status(cluster, C).term, 1);
    cluster_crash(cluster, A);
    cluster_heal(cluster);
    assert_int_equal(cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS), B);
    cluster_destroy(cluster);
}

static void longer_log_wins_over_higher_term(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_isolate(cluster, C);
    cluster_write(cluster, A);
    for (int i = 0; i < 4; i++) {
        cluster_campaign(cluster, C);
    }
    cluster_crash(cluster, A);
    cluster_heal(cluster);
    assert_int_equal(cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS), B);
    cluster_destroy(cluster);
}

static void leader_with_a_hung_disk_gives_way_and_catches_up_later(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->nodes[A].holds_syncs = true;
    cluster_write(cluster, A);
    int leader = cluster_await_leader(cluster, A, ELECTION_MAX_MS + ELECTION_MIN_MS);
    uint64_t index = cluster_write(cluster, leader);
    assert_int_equal(cluster->nodes[leader].applied_index, index);

    cluster_campaign(cluster, A);
    cluster_run(cluster, 60000);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_FOLLOWER);
    assert_int_equal(cluster_status(cluster, A).term, 2);

    cluster->nodes[A].holds_syncs = false;
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[A].applied_index, index);
    cluster_destroy(cluster);
}

static void transfer_catches_the_successor_up_first(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 1);
    struct raft *leader = cluster->nodes[A].raft;
    assert_int_equal(raft_transfer(leader, cluster->now_ms, D + REPLICA_ID_OFFSET), RAFT_NOT_VOTER);
    assert_int_equal(raft_transfer(cluster->nodes[B].raft, cluster->now_ms, 0), RAFT_NOT_LEADER);
    cluster_cut(cluster, A, C);
    uint64_t index = cluster_write(cluster, A);
    cluster_heal(cluster);

    assert_int_equal(raft_transfer(leader, cluster->now_ms, C + REPLICA_ID_OFFSET), RAFT_OK);
    assert_int_equal(cluster_try_propose(cluster, A, 1), RAFT_TRANSFERRING);
    assert_int_equal(cluster_await_leader(cluster, A, 2UL * HEARTBEAT_MS), C);
    assert_int_equal(cluster->nodes[A].applied_index, index + 1);
    cluster_destroy(cluster);
}

static void transfer_to_a_stopping_replica_lapses_and_the_next_picks_another(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    raft_stop_campaigning(cluster->nodes[B].raft);
    assert_int_equal(raft_transfer(cluster->nodes[A].raft, cluster->now_ms, 0), RAFT_OK);
    cluster_run(cluster, ELECTION_MIN_MS);
    assert_false(cluster_status(cluster, A).transferring);
    cluster_write(cluster, A);

    assert_int_equal(raft_transfer(cluster->nodes[A].raft, cluster->now_ms, 0), RAFT_OK);
    assert_int_equal(cluster_await_leader(cluster, A, 10), C);
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sole_voter_leads_once_its_vote_is_durable),
        cmocka_unit_test(first_leader_reaches_replicas_that_are_made_late),
        cmocka_unit_test(votes_wait_for_the_disk_and_survive_a_restart),
        cmocka_unit_test(repeated_votes_and_learners_make_no_majority),
        cmocka_unit_test(lost_requests_for_votes_are_repeated_each_heartbeat),
        cmocka_unit_test(split_vote_is_retried_after_a_short_pause),
        cmocka_unit_test(every_group_fails_over_soon_after_the_longest_timeout),
        cmocka_unit_test(one_cut_link_does_not_unseat_the_leader),
        cmocka_unit_test(leader_that_hears_no_one_steps_down),
        cmocka_unit_test(survivor_from_an_old_term_helps_to_elect),
        cmocka_unit_test(longer_log_wins_over_higher_term),
        cmocka_unit_test(leader_with_a_hung_disk_gives_way_and_catches_up_later),
        cmocka_unit_test(transfer_catches_the_successor_up_first),
        cmocka_unit_test(transfer_to_a_stopping_replica_lapses_and_the_next_picks_another),
    };
    return cmocka_run_group_tests_name("election", tests, NULL, NULL);
}
