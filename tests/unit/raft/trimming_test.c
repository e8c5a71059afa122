/* Shows what becomes of a member whose log ends before the leader's starts. */
#include "tests/unit/raft/cluster.h"

static uint64_t write_and_trim(struct cluster *cluster, int leader, int count)
{
    uint64_t index = 0;
    for (int i = 0; i < count; i++) {
        index = cluster_write(cluster, leader);
    }
    cluster_trim(cluster, leader);
    return index;
}

static struct cluster *create_with_c_left_behind(void)
{
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->holds_snapshots = true;
    cluster_isolate(cluster, C);
    write_and_trim(cluster, A, 50);
    assert_false(cluster_member(cluster, A, C).needs_snapshot);
    cluster_heal(cluster);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_true(cluster_member(cluster, A, C).needs_snapshot);
    return cluster;
}

static void member_that_awaits_a_snapshot_stays_loyal_and_confirms_reads(void **state)
{
    (void)state;
    struct cluster *cluster = create_with_c_left_behind();
    cluster_crash(cluster, B);
    cluster_report_to_all(cluster, B, RAFT_NODE_SILENT);
    size_t rejections = cluster->sent[RAFT_REJECT];
    cluster_run(cluster, 100UL * HEARTBEAT_MS);
    assert_int_equal(cluster->sent[RAFT_REJECT] - rejections, 100);
    assert_int_equal(cluster->sent[RAFT_PRE_VOTE] + cluster->sent[RAFT_QUIET], 0);
    assert_int_equal(cluster_status(cluster, C).commit_index, 1);
    cluster_read(cluster, A);
    cluster_settle(cluster);
    assert_true(cluster_is_read_ready(cluster, A));

    uint64_t index = cluster_write(cluster, A);
    assert_int_equal(cluster_status(cluster, A).commit_index, index - 1);
    assert_true(cluster_send_snapshot(cluster, A, C));
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[C].applied_index, index);
    assert_false(cluster_member(cluster, A, C).needs_snapshot);
    cluster_destroy(cluster);
}

static void silent_member_needs_no_snapshot_until_it_is_back(void **state)
{
    (void)state;
    struct cluster *cluster = create_with_c_left_behind();
    cluster_isolate(cluster, C);
    cluster_report(cluster, A, C, RAFT_NODE_SILENT);
    assert_false(cluster_member(cluster, A, C).needs_snapshot);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_true(cluster_status(cluster, A).quiet);
    cluster_heal(cluster);
    cluster_report(cluster, A, C, RAFT_NODE_BACK);
    cluster_settle(cluster);
    assert_true(cluster_member(cluster, A, C).needs_snapshot);
    cluster_destroy(cluster);
}

static void leader_that_has_trimmed_further_asks_for_another_snapshot(void **state)
{
    (void)state;
    struct cluster *cluster = create_with_c_left_behind();
    assert_true(cluster_send_snapshot(cluster, A, C));
    cluster_isolate(cluster, C);
    uint64_t index = write_and_trim(cluster, A, 5);
    cluster_heal(cluster);
    cluster->holds_snapshots = false;
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[C].snapshots_installed, 2);
    assert_int_equal(cluster_member(cluster, A, C).match_index, index);
    cluster_destroy(cluster);
}

static void snapshot_from_beyond_the_probe_is_noticed(void **state)
{
    (void)state;
    struct cluster *cluster = create_with_c_left_behind();
    cluster_write(cluster, A);
    cluster_trim(cluster, B);
    assert_true(cluster_send_snapshot(cluster, B, C));
    uint64_t index = cluster_write(cluster, A);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[C].applied_index, index);
    assert_int_equal(cluster->nodes[C].entries_received, 1);
    cluster_destroy(cluster);
}

static void member_whose_entries_were_under_way_needs_no_snapshot(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][C].held_types = TYPE(RAFT_APPEND);
    uint64_t index = write_and_trim(cluster, A, 5);
    cluster_run(cluster, 3UL * HEARTBEAT_MS);
    assert_false(cluster_member(cluster, A, C).needs_snapshot);
    cluster_heal(cluster);
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[C].applied_index, index);
    assert_int_equal(cluster->nodes[C].snapshots_installed, 0);
    cluster_destroy(cluster);
}

/* F15 */
static void snapshot_inside_a_deposed_leaders_tail_is_followed_by_appends(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_isolate(cluster, A);
    write_and_trim(cluster, A, 50);
    cluster_campaign(cluster, B);
    uint64_t base_index = write_and_trim(cluster, B, 10);
    assert_true(raft_holds_committed(cluster->nodes[C].raft, base_index, 2));
    assert_false(raft_holds_committed(cluster->nodes[A].raft, base_index, 2));
    uint64_t index = cluster_write(cluster, B);

    cluster_heal(cluster);
    cluster_run(cluster, 3UL * HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[A].snapshots_installed, 1);
    assert_int_equal(cluster_status(cluster, A).last_index, index);
    assert_int_equal(cluster->nodes[A].applied_index, index);
    cluster_destroy(cluster);
}

static void new_member_learns_its_place_from_a_snapshot(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_change(cluster, A, D, LEARNER);
    write_and_trim(cluster, A, 1);
    cluster_add_node(cluster);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_int_equal(find_standing(raft_get_config(cluster->nodes[D].raft), D), LEARNER);
    assert_true(cluster_is_quiet(cluster));
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(member_that_awaits_a_snapshot_stays_loyal_and_confirms_reads),
        cmocka_unit_test(silent_member_needs_no_snapshot_until_it_is_back),
        cmocka_unit_test(leader_that_has_trimmed_further_asks_for_another_snapshot),
        cmocka_unit_test(snapshot_from_beyond_the_probe_is_noticed),
        cmocka_unit_test(member_whose_entries_were_under_way_needs_no_snapshot),
        cmocka_unit_test(snapshot_inside_a_deposed_leaders_tail_is_followed_by_appends),
        cmocka_unit_test(new_member_learns_its_place_from_a_snapshot),
    };
    return cmocka_run_group_tests_name("trimming", tests, NULL, NULL);
}
