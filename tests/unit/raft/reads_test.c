/* Shows when a linearizable read may be answered. */
#include "tests/unit/raft/cluster.h"

static void every_role_reads_without_waiting_for_a_heartbeat(void **state)
{
    (void)state;
    for (int id = A; id <= D; id++) {
        struct cluster *cluster = cluster_create_quiet(3, 1);
        cluster_read(cluster, id);
        cluster_read(cluster, id);
        assert_int_equal(cluster->nodes[id].read_number, 1);
        cluster_settle(cluster);
        assert_true(cluster_is_read_ready(cluster, id));
        assert_int_equal(cluster->nodes[id].ready_index, 1);
        cluster_destroy(cluster);
    }
}

static void sole_voter_needs_no_round(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(1, 1);
    size_t sent_before = cluster->sent_count;
    cluster_read(cluster, A);
    cluster_drain(cluster, A);
    assert_true(cluster_is_read_ready(cluster, A));
    assert_int_equal(cluster->sent_count, sent_before);
    cluster_destroy(cluster);
}

static void delayed_confirmations_do_not_answer_a_later_read(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[B][A].held_types = cluster->links[C][A].held_types = ALL_TYPES;
    cluster_read(cluster, A);
    cluster_settle(cluster);
    cluster_isolate(cluster, A);
    cluster_campaign(cluster, B);
    uint64_t index = cluster_write(cluster, B);

    cluster_read(cluster, A);
    cluster_settle(cluster);
    cluster->links[B][A].held_types = cluster->links[C][A].held_types = 0;
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[A].ready_number, 1);
    assert_false(cluster_is_read_ready(cluster, A));

    /* The read lives through the change of leader. */
    cluster_heal(cluster);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[A].ready_index, index);
    cluster_destroy(cluster);
}

static void new_leader_answers_no_read_before_its_first_entry_commits(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][B].lost_types = cluster->links[A][C].lost_types = TYPE(RAFT_COMMIT);
    uint64_t index = cluster_write(cluster, A);
    cluster_crash(cluster, A);
    cluster->links[B][C].lost_types = TYPE(RAFT_APPEND);
    cluster_campaign(cluster, B);
    assert_int_equal(cluster_status(cluster, B).commit_index, index - 1);

    cluster_read(cluster, B);
    cluster_read(cluster, C);
    cluster_run(cluster, 3UL * HEARTBEAT_MS);
    assert_false(cluster_is_read_ready(cluster, B) || cluster_is_read_ready(cluster, C));

    cluster_heal(cluster);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_true(cluster->nodes[B].ready_index >= index && cluster->nodes[C].ready_index >= index);
    cluster_destroy(cluster);
}

static void reply_from_before_a_restart_answers_nothing(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][B].held_types = TYPE(RAFT_READ_REPLY);
    cluster_read(cluster, B);
    cluster_settle(cluster);
    cluster_crash(cluster, B);
    uint64_t index = cluster_write(cluster, A);
    cluster_start(cluster, B);
    cluster->links[B][A].lost_types = TYPE(RAFT_READ);
    cluster_read(cluster, B);
    cluster_run(cluster, HEARTBEAT_MS);

    cluster_heal(cluster);
    cluster_settle(cluster);
    assert_false(cluster_is_read_ready(cluster, B));
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[B].ready_index, index);
    cluster_destroy(cluster);
}

static void abandoned_read_is_not_asked_again(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[B][A].lost_types = TYPE(RAFT_READ);
    cluster_read(cluster, B);
    cluster_settle(cluster);
    raft_abandon_reads(cluster->nodes[B].raft);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_int_equal(cluster->sent[RAFT_READ], 1);
    assert_true(cluster_is_quiet(cluster));
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_role_reads_without_waiting_for_a_heartbeat),
        cmocka_unit_test(sole_voter_needs_no_round),
        cmocka_unit_test(delayed_confirmations_do_not_answer_a_later_read),
        cmocka_unit_test(new_leader_answers_no_read_before_its_first_entry_commits),
        cmocka_unit_test(reply_from_before_a_restart_answers_nothing),
        cmocka_unit_test(abandoned_read_is_not_asked_again),
    };
    return cmocka_run_group_tests_name("reads", tests, NULL, NULL);
}
