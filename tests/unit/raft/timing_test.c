/* Shows that timing changes under a running group, and when leases run. */
#include "tests/unit/raft/cluster.h"

enum { DRIFT_PPM = 200000, LEASE_MS = 662 };

static const struct raft_timing fast = {1, HEARTBEAT_MS, ELECTION_MIN_MS, ELECTION_MAX_MS,
                                        DRIFT_PPM};
static const struct raft_timing slow = {1, 5000, 20000, 30000, DRIFT_PPM};

/* It never goes quiet. A's clock is as slow as allowed, and the others as fast, if `drifting`. */
static struct cluster *create(struct raft_timing timing, bool drifting)
{
    struct cluster *cluster = cluster_create_timed(3, 0, 1, timing);
    cluster->tuning.quiet_after_ms = UINT32_MAX;
    for (int id = A; id <= C && drifting; id++) {
        cluster->nodes[id].drift_ppm = id == A ? -DRIFT_PPM : DRIFT_PPM;
    }
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    cluster_settle(cluster);
    return cluster;
}

static void change_timing(struct cluster *cluster, struct raft_timing timing)
{
    assert_int_equal(cluster_try_timing(cluster, A, timing), RAFT_OK);
    cluster_settle(cluster);
}

/* A, which is cut off, has a lease. It must have ended by the time that anyone else commits. */
static void assert_lease_ends_before_the_next_commit(struct cluster *cluster, uint64_t limit_ms)
{
    assert_true(cluster_read_under_lease(cluster, A));
    uint64_t commit_index = cluster->commit_index;
    for (uint64_t waited_ms = 0; cluster->commit_index == commit_index; waited_ms++) {
        assert_true(waited_ms < limit_ms);
        cluster_run(cluster, 1);
    }
    assert_false(cluster_read_under_lease(cluster, A));
}

static void timing_changes_both_ways_without_an_election(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, false);
    change_timing(cluster, slow);
    size_t heartbeats = cluster->sent[RAFT_HEARTBEAT];
    cluster_run(cluster, 52500);
    assert_in_range(cluster->sent[RAFT_HEARTBEAT] - heartbeats, 20, 24);

    /* The last answers are older than the new timeout, and the next ones take a while. */
    cluster->links[B][A].held_types = cluster->links[C][A].held_types = ALL_TYPES;
    change_timing(cluster, fast);
    cluster_run(cluster, ELECTION_MAX_MS - HEARTBEAT_MS);
    cluster_heal(cluster);
    cluster_run(cluster, 10000);
    assert_int_equal(cluster->sent[RAFT_PRE_VOTE], 0);

    cluster_crash(cluster, A);
    int leader = cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS);
    assert_true(cluster_read_under_lease(cluster, leader));
    cluster_destroy(cluster);
}

static void follower_times_out_by_the_timing_that_it_has_just_appended(void **state)
{
    (void)state;
    struct cluster *cluster = create(slow, false);
    cluster->links[B][A].lost_types = cluster->links[C][A].lost_types = ALL_TYPES;
    change_timing(cluster, fast);
    cluster_crash(cluster, A);
    cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS);
    cluster_destroy(cluster);
}

static void leader_keeps_the_pace_of_a_follower_that_lacks_the_new_timing(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, false);
    cluster->links[A][C].lost_types = TYPE(RAFT_APPEND);
    change_timing(cluster, slow);
    cluster_run(cluster, 60000);
    assert_int_equal(raft_get_config(cluster->nodes[C].raft)->timing.generation, 1);
    assert_int_equal(cluster->sent[RAFT_PRE_VOTE], 0);
    cluster_destroy(cluster);
}

static void lease_needs_drift_a_leader_and_a_group_that_is_awake(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    assert_false(cluster_read_under_lease(cluster, A));
    cluster_run(cluster, QUIET_AFTER_MS - HEARTBEAT_MS);
    assert_false(cluster_status(cluster, A).quiet);
    assert_false(cluster_read_under_lease(cluster, A));

    change_timing(cluster, fast);
    assert_true(cluster_read_under_lease(cluster, A));
    assert_false(cluster_read_under_lease(cluster, B));
    cluster_run(cluster, QUIET_AFTER_MS + HEARTBEAT_MS);
    assert_true(cluster_is_quiet(cluster));
    assert_false(cluster_read_under_lease(cluster, A));
    cluster_settle(cluster);
    assert_true(cluster_read_under_lease(cluster, A));
    cluster_destroy(cluster);
}

static void lease_runs_from_when_the_heartbeat_left(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, false);
    cluster->links[B][A].held_types = cluster->links[C][A].held_types = ALL_TYPES;
    cluster_run(cluster, HEARTBEAT_MS);
    cluster->links[A][B].lost_types = cluster->links[A][C].lost_types = ALL_TYPES;
    cluster_run(cluster, LEASE_MS - 1);
    assert_false(cluster_read_under_lease(cluster, A));
    cluster->links[B][A].held_types = 0;
    cluster_settle(cluster);
    assert_true(cluster_read_under_lease(cluster, A));
    cluster_run(cluster, 1);
    assert_false(cluster_read_under_lease(cluster, A));
    cluster_destroy(cluster);
}

static void forced_election_waits_out_the_lease_at_the_worst_drift(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, true);
    cluster_isolate(cluster, A);
    cluster_campaign(cluster, B);
    assert_int_equal(cluster_status(cluster, B).role, RAFT_LEADER);
    assert_false(cluster_read_under_lease(cluster, B));
    assert_lease_ends_before_the_next_commit(cluster, ELECTION_MIN_MS);
    cluster_destroy(cluster);
}

static void winner_waits_for_a_promise_that_only_its_voter_made(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, true);
    cluster_cut(cluster, A, B);
    cluster_run(cluster, 2UL * ELECTION_MAX_MS);
    cluster_isolate(cluster, A);
    cluster_campaign(cluster, B);
    assert_lease_ends_before_the_next_commit(cluster, ELECTION_MIN_MS);
    cluster_destroy(cluster);
}

static void promise_outlasts_a_restart(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, true);
    change_timing(cluster, slow);
    cluster_isolate(cluster, A);
    for (int id = B; id <= C; id++) {
        cluster_crash(cluster, id);
        cluster_start(cluster, id);
    }
    cluster_campaign(cluster, B);
    assert_lease_ends_before_the_next_commit(cluster, slow.election_max_ms);
    cluster_destroy(cluster);
}

static void second_winner_waits_if_the_first_gave_way_early(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, true);
    cluster_isolate(cluster, A);
    cluster_campaign(cluster, B);
    cluster_campaign(cluster, C);
    assert_lease_ends_before_the_next_commit(cluster, ELECTION_MIN_MS);
    cluster_destroy(cluster);
}

static void transfer_moves_the_lease_without_a_wait(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, false);
    raft_transfer(cluster->nodes[A].raft, cluster->now_ms, B + REPLICA_ID_OFFSET);
    cluster_settle(cluster);
    assert_true(cluster_read_under_lease(cluster, B));
    assert_false(cluster_read_under_lease(cluster, A));
    cluster_destroy(cluster);
}

static void very_late_take_over_cuts_no_lease_short(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, false);
    cluster->links[A][B].held_types = TYPE(RAFT_TAKE_OVER);
    raft_transfer(cluster->nodes[A].raft, cluster->now_ms, B + REPLICA_ID_OFFSET);
    cluster_run(cluster, 3UL * ELECTION_MAX_MS);
    cluster_heal(cluster);
    cluster_isolate(cluster, A);
    cluster_settle(cluster);
    assert_int_equal(cluster_status(cluster, B).role, RAFT_LEADER);
    assert_lease_ends_before_the_next_commit(cluster, ELECTION_MAX_MS);
    cluster_destroy(cluster);
}

static void promises_under_one_contract_carry_no_lease_under_the_next(void **state)
{
    (void)state;
    struct cluster *cluster = create(slow, false);
    cluster->nodes[B].holds_syncs = cluster->nodes[C].holds_syncs = true;
    change_timing(cluster, fast);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_false(cluster_read_under_lease(cluster, A));

    cluster->nodes[B].holds_syncs = cluster->nodes[C].holds_syncs = false;
    cluster_settle(cluster);
    cluster_isolate(cluster, A);
    cluster_campaign(cluster, B);
    assert_lease_ends_before_the_next_commit(cluster, ELECTION_MAX_MS);
    cluster_destroy(cluster);
}

/* After a restart, C would know only the short contract. */
static void follower_that_has_not_synced_the_contract_carries_no_lease(void **state)
{
    (void)state;
    struct cluster *cluster = create(fast, false);
    cluster->nodes[C].holds_syncs = true;
    change_timing(cluster, slow);
    cluster_cut(cluster, A, B);
    cluster_run(cluster, slow.election_min_ms);
    assert_true(cluster_member(cluster, A, C).live);
    assert_false(cluster_read_under_lease(cluster, A));
    cluster_destroy(cluster);
}

static void sole_voter_never_waits_for_a_lease(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_timed(2, 0, 1, fast);
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    cluster_settle(cluster);
    cluster->links[B][A].lost_types = ALL_TYPES;
    cluster_change(cluster, A, A, LEARNER);
    assert_false(cluster_read_under_lease(cluster, A));
    cluster_crash(cluster, B);
    cluster_start(cluster, B);
    cluster_settle(cluster);
    assert_true(cluster_read_under_lease(cluster, B));
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timing_changes_both_ways_without_an_election),
        cmocka_unit_test(follower_times_out_by_the_timing_that_it_has_just_appended),
        cmocka_unit_test(leader_keeps_the_pace_of_a_follower_that_lacks_the_new_timing),
        cmocka_unit_test(lease_needs_drift_a_leader_and_a_group_that_is_awake),
        cmocka_unit_test(lease_runs_from_when_the_heartbeat_left),
        cmocka_unit_test(forced_election_waits_out_the_lease_at_the_worst_drift),
        cmocka_unit_test(winner_waits_for_a_promise_that_only_its_voter_made),
        cmocka_unit_test(promise_outlasts_a_restart),
        cmocka_unit_test(second_winner_waits_if_the_first_gave_way_early),
        cmocka_unit_test(transfer_moves_the_lease_without_a_wait),
        cmocka_unit_test(very_late_take_over_cuts_no_lease_short),
        cmocka_unit_test(promises_under_one_contract_carry_no_lease_under_the_next),
        cmocka_unit_test(follower_that_has_not_synced_the_contract_carries_no_lease),
        cmocka_unit_test(sole_voter_never_waits_for_a_lease),
    };
    return cmocka_run_group_tests_name("timing", tests, NULL, NULL);
}
