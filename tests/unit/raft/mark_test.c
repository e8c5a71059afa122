/* Shows the replicated policy: commits from memory, the mark, and what follows a crash. */
#include "tests/unit/raft/cluster.h"

enum { LONG_MS = 10 * ELECTION_MAX_MS };

static void hold_syncs(struct cluster *cluster, bool holds)
{
    for (int id = A; id <= cluster->size; id++) {
        cluster->nodes[id].holds_syncs = holds;
    }
    cluster_settle(cluster);
}

static struct cluster *create_unmarked(int voters, int learners)
{
    struct cluster *cluster = cluster_create(voters, learners, 1);
    cluster_make_replicated(cluster);
    raft_lead_first_term(cluster->nodes[A].raft, cluster->now_ms);
    cluster_settle(cluster);
    return cluster;
}

/* A leads, every voter has its mark, and from now on nothing is synced. */
static struct cluster *create_marked(int voters, int learners)
{
    struct cluster *cluster = create_unmarked(voters, learners);
    cluster_write(cluster, A);
    hold_syncs(cluster, true);
    return cluster;
}

static bool commits_write(struct cluster *cluster, int leader)
{
    uint64_t index = cluster_write(cluster, leader);
    return cluster_status(cluster, leader).commit_index == index;
}

static bool has_mark(const struct cluster *cluster, int id)
{
    return cluster->nodes[id].disk.hard_state.marked;
}

static void reboot(struct cluster *cluster, int id)
{
    cluster_crash(cluster, id);
    cluster_start(cluster, id);
    cluster_report_to_all(cluster, id, RAFT_NODE_REBOOTED);
}

static void writes_commit_from_memory_only_once_the_marks_are_synced(void **state)
{
    (void)state;
    struct cluster *cluster = create_unmarked(3, 1);
    assert_false(has_mark(cluster, A));
    hold_syncs(cluster, true);
    assert_false(commits_write(cluster, A));
    assert_false(commits_write(cluster, A));

    cluster_sync_one(cluster, A);
    cluster_sync_one(cluster, B);
    cluster_settle(cluster);
    struct raft_status status = cluster_status(cluster, A);
    assert_int_equal(status.commit_index, status.last_index);
    assert_int_equal(status.durable_index, status.last_index - 1);
    assert_int_equal(cluster->nodes[A].applied_index, status.last_index);
    hold_syncs(cluster, false);
    assert_true(has_mark(cluster, C));
    assert_false(has_mark(cluster, D));
    cluster_destroy(cluster);
}

static void a_durable_group_refuses_an_acknowledgement_from_memory(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->nodes[B].holds_syncs = cluster->nodes[C].holds_syncs = true;
    uint64_t index = cluster_write(cluster, A);
    struct raft_message held = {.type = RAFT_HELD, .term = 1, .held = {index}};
    held.chain = cluster->nodes[A].disk.entries.items[index - 1]->chain;
    assert_int_equal(cluster_inject(cluster, B, A, held), RAFT_BAD_MESSAGE);
    assert_int_equal(cluster_status(cluster, A).commit_index, index - 1);
    assert_int_equal(cluster->sent[RAFT_HELD], 0);
    assert_false(has_mark(cluster, A));
    cluster_destroy(cluster);
}

static void with_two_voters_nothing_commits_from_memory(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(2, 1);
    assert_false(commits_write(cluster, A));
    assert_false(has_mark(cluster, A) || has_mark(cluster, B));
    cluster_destroy(cluster);
}

static void what_is_committed_and_unsynced_is_bounded(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 0);
    size_t count = 0;
    while (commits_write(cluster, A)) {
        count++;
    }
    assert_int_equal(count, cluster->tuning.max_held_bytes / (sizeof(struct raft_entry) + 100));
    hold_syncs(cluster, false);
    hold_syncs(cluster, true);
    assert_true(commits_write(cluster, A));
    cluster_destroy(cluster);
}

static void members_and_entries_that_ask_for_it_are_synced(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 1);
    uint64_t before = cluster_status(cluster, A).commit_index;
    cluster_change(cluster, A, D, VOTER);
    assert_false(commits_write(cluster, A));
    assert_int_equal(cluster_status(cluster, A).commit_index, before);
    hold_syncs(cluster, false);
    hold_syncs(cluster, true);
    assert_true(commits_write(cluster, A));

    uint64_t index = 0;
    struct raft_proposal proposal = {.kind = RAFT_ENTRY_COMMAND, .needs_sync = true};
    assert_int_equal(raft_propose(cluster->nodes[A].raft, cluster->now_ms, &proposal, &index),
                     RAFT_OK);
    cluster_settle(cluster);
    assert_int_equal(cluster_status(cluster, A).commit_index, index - 1);
    hold_syncs(cluster, false);
    assert_int_equal(cluster_status(cluster, A).commit_index, index);
    cluster_destroy(cluster);
}

static void marks_are_cleared_without_writes_even_under_reads_or_without_a_leader(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 0);
    hold_syncs(cluster, false);
    cluster_isolate(cluster, C);
    for (int waited_ms = 0; waited_ms < QUIET_AFTER_MS; waited_ms += HEARTBEAT_MS) {
        assert_true(has_mark(cluster, A) && has_mark(cluster, B) && has_mark(cluster, C));
        cluster_read(cluster, A);
        cluster_run(cluster, HEARTBEAT_MS);
    }
    assert_false(has_mark(cluster, A) || has_mark(cluster, B) || has_mark(cluster, C));
    cluster_destroy(cluster);
}

static void a_stopping_replica_clears_its_mark_and_holds_nothing_more(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 0);
    cluster_isolate(cluster, C);
    raft_stop_campaigning(cluster->nodes[B].raft);
    cluster_settle(cluster);
    assert_false(commits_write(cluster, A));
    hold_syncs(cluster, false);
    assert_false(has_mark(cluster, B));
    cluster_destroy(cluster);
}

static void a_leader_forgets_what_a_rebooted_follower_held(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(5, 0);
    cluster_isolate(cluster, D);
    cluster_isolate(cluster, E);
    cluster->links[A][C].held_types = TYPE(RAFT_APPEND);
    uint64_t index = cluster_write(cluster, A);
    cluster_isolate(cluster, B);
    reboot(cluster, B);
    cluster->links[A][C].held_types = 0;
    cluster_settle(cluster);
    assert_int_equal(cluster_status(cluster, C).last_index, index);
    assert_int_equal(cluster_status(cluster, A).commit_index, index - 1);
    cluster_destroy(cluster);
}

/* A and B commit from memory, and B forgets. With its vote, C would lead without that entry. */
static void a_suspended_replica_elects_nobody(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 0);
    cluster_isolate(cluster, C);
    assert_true(commits_write(cluster, A));
    uint64_t index = cluster_status(cluster, A).commit_index;
    cluster_heal(cluster);
    cluster_isolate(cluster, A);
    reboot(cluster, B);
    hold_syncs(cluster, false);
    assert_int_equal(raft_campaign(cluster->nodes[B].raft, cluster->now_ms), RAFT_NOT_VOTER);
    cluster_campaign(cluster, C);
    cluster_run(cluster, LONG_MS);
    assert_int_equal(cluster_status(cluster, C).leader_node_id, 0);
    assert_false(cluster_status(cluster, C).fenced);

    cluster_heal(cluster);
    assert_int_equal(cluster_await_leader(cluster, 0, LONG_MS), A);
    cluster_run(cluster, LONG_MS);
    assert_false(cluster_status(cluster, B).suspended || has_mark(cluster, B));
    assert_true(cluster->nodes[B].applied_index > index);
    assert_true(cluster_is_quiet(cluster));
    cluster_destroy(cluster);
}

static void it_counts_for_nothing_until_a_fresh_quorum_of_the_others_has_answered(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 0);
    hold_syncs(cluster, false);
    /* These answers will come late, and are from before the restart. */
    cluster->links[C][A].held_types = ALL_TYPES;
    cluster_read(cluster, A);
    cluster_run(cluster, HEARTBEAT_MS);
    cluster->links[A][C].held_types = ALL_TYPES;
    reboot(cluster, B);
    cluster_settle(cluster);
    cluster->links[C][A].held_types = 0;

    assert_false(commits_write(cluster, A));
    cluster_read(cluster, A);
    cluster_run(cluster, 3 * HEARTBEAT_MS);
    struct raft_status status = cluster_status(cluster, A);
    assert_int_equal(cluster_member(cluster, A, B).match_index, status.last_index);
    assert_int_equal(status.commit_index, status.last_index - 1);
    assert_false(cluster_is_read_ready(cluster, A) || cluster_member(cluster, A, B).live);
    assert_true(cluster_status(cluster, B).suspended);
    assert_int_equal(raft_transfer(cluster->nodes[A].raft, cluster->now_ms, B + REPLICA_ID_OFFSET),
                     RAFT_NOT_VOTER);

    cluster_heal(cluster);
    cluster_settle(cluster);
    assert_false(cluster_status(cluster, B).suspended);
    cluster_isolate(cluster, C);
    assert_true(commits_write(cluster, A));
    cluster_destroy(cluster);
}

static void it_is_reinstated_only_once_synced_and_only_in_the_run_that_asked(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 0);
    assert_true(commits_write(cluster, A));
    hold_syncs(cluster, false);
    cluster->nodes[B].holds_syncs = true;
    assert_true(commits_write(cluster, A));
    reboot(cluster, B);
    cluster->nodes[B].holds_syncs = true;
    cluster_run(cluster, 3 * HEARTBEAT_MS);
    assert_int_equal(cluster->sent[RAFT_REINSTATE], 0);

    cluster->links[A][B].held_types = TYPE(RAFT_REINSTATE);
    hold_syncs(cluster, false);
    assert_int_not_equal(cluster->sent[RAFT_REINSTATE], 0);
    cluster_isolate(cluster, C);
    reboot(cluster, B);
    cluster_run(cluster, HEARTBEAT_MS);
    cluster->links[A][B].held_types = 0;
    cluster_run(cluster, HEARTBEAT_MS);
    assert_true(cluster_status(cluster, B).suspended);
    cluster_destroy(cluster);
}

static void a_marked_majority_fences_the_group_even_if_its_leader_lives(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(3, 1);
    assert_true(commits_write(cluster, A));
    cluster_crash(cluster, C);
    reboot(cluster, B);
    reboot(cluster, C);
    hold_syncs(cluster, false);
    for (int round = 0; round < 2; round++) {
        cluster_run(cluster, LONG_MS);
        for (int id = A; id <= D; id++) {
            struct raft_status status = cluster_status(cluster, id);
            assert_true(status.fenced);
            assert_int_equal(status.suspended, id == B || id == C);
            assert_int_equal(status.term, 1);
        }
        reboot(cluster, B);
    }
    cluster_destroy(cluster);
}

/* The suspended call only on voters, and this one asks for votes until its demotion commits. */
static void a_voter_that_is_being_demoted_hears_of_the_fence_too(void **state)
{
    (void)state;
    struct cluster *cluster = create_marked(4, 0);
    cluster->links[B][A].lost_types = cluster->links[C][A].lost_types = ALL_TYPES;
    cluster_change(cluster, A, D, LEARNER);
    hold_syncs(cluster, false);
    cluster_crash(cluster, C);
    reboot(cluster, B);
    reboot(cluster, C);
    cluster_heal(cluster);
    cluster_run(cluster, LONG_MS);
    assert_int_equal(cluster_status(cluster, D).role, RAFT_PRE_CANDIDATE);
    assert_true(cluster_status(cluster, D).fenced);
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_commit_from_memory_only_once_the_marks_are_synced),
        cmocka_unit_test(a_durable_group_refuses_an_acknowledgement_from_memory),
        cmocka_unit_test(with_two_voters_nothing_commits_from_memory),
        cmocka_unit_test(what_is_committed_and_unsynced_is_bounded),
        cmocka_unit_test(members_and_entries_that_ask_for_it_are_synced),
        cmocka_unit_test(marks_are_cleared_without_writes_even_under_reads_or_without_a_leader),
        cmocka_unit_test(a_stopping_replica_clears_its_mark_and_holds_nothing_more),
        cmocka_unit_test(a_leader_forgets_what_a_rebooted_follower_held),
        cmocka_unit_test(a_suspended_replica_elects_nobody),
        cmocka_unit_test(it_counts_for_nothing_until_a_fresh_quorum_of_the_others_has_answered),
        cmocka_unit_test(it_is_reinstated_only_once_synced_and_only_in_the_run_that_asked),
        cmocka_unit_test(a_marked_majority_fences_the_group_even_if_its_leader_lives),
        cmocka_unit_test(a_voter_that_is_being_demoted_hears_of_the_fence_too),
    };
    return cmocka_run_group_tests_name("mark", tests, NULL, NULL);
}
