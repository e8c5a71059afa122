/* Shows how entries spread, commit, leave memory and come back. */
#include "base/macros.h"
#include "tests/unit/raft/cluster.h"

static uint64_t write_many(struct cluster *cluster, int id, int count)
{
    uint64_t index = 0;
    for (int i = 0; i < count; i++) {
        index = cluster_write(cluster, id);
    }
    return index;
}

/* Those that someone besides the disk holds. */
static size_t count_in_memory(const struct disk *disk)
{
    size_t count = 0;
    VECTOR_FOREACH (entry, &disk->entries) {
        count += (*entry)->references > 1;
    }
    return count;
}

static void commit_needs_a_synced_majority_and_apply_a_local_sync(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 1);
    for (int id = A; id <= C; id++) {
        cluster->nodes[id].holds_syncs = true;
    }
    uint64_t index = cluster_write(cluster, A);
    cluster_run(cluster, 3UL * HEARTBEAT_MS);
    assert_int_equal(cluster_status(cluster, B).last_index, index);

    /* One voter and a learner are not enough. */
    cluster_sync_one(cluster, B);
    cluster_settle(cluster);
    assert_int_equal(cluster_status(cluster, A).commit_index, index - 1);

    cluster_sync_one(cluster, C);
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[D].applied_index, index);
    assert_int_equal(cluster->nodes[A].handed_index, index - 1);

    cluster_sync_one(cluster, A);
    assert_int_equal(cluster->nodes[A].handed_index, index);
    cluster_destroy(cluster);
}

/* Figure 8 of the Raft paper. */
static void entry_of_an_earlier_term_is_not_committed_by_counting(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_isolate(cluster, A);
    uint64_t index = cluster_write(cluster, A);
    cluster->links[C][B].lost_types = TYPE(RAFT_APPEND);
    cluster_campaign(cluster, C);
    cluster_crash(cluster, C);

    /* A leads again, and B takes the old entry alone. */
    cluster_heal(cluster);
    cluster->links[A][B].lost_types = TYPE(RAFT_APPEND);
    cluster_campaign(cluster, A);
    cluster_campaign(cluster, A);
    cluster_run(cluster, HEARTBEAT_MS);
    cluster_campaign(cluster, A);
    struct raft_entry **old = cluster->nodes[A].disk.entries.items + index - 1;
    assert_int_equal(cluster_status(cluster, A).role, RAFT_LEADER);
    cluster_inject(cluster, A, B,
                   (struct raft_message){.type = RAFT_APPEND,
                                         .term = cluster_status(cluster, A).term,
                                         .index = index - 1,
                                         .log_term = 1,
                                         .chain = (*old)->previous_chain,
                                         .entries = old,
                                         .entry_count = 1});
    cluster_settle(cluster);
    assert_int_equal(raft_get_member(cluster->nodes[A].raft, 1).match_index, index);
    assert_int_equal(cluster_status(cluster, A).commit_index, index - 1);

    /* And rightly so: C can still replace it. */
    cluster_crash(cluster, A);
    cluster_start(cluster, C);
    assert_int_equal(cluster_await_leader(cluster, A, 3UL * ELECTION_MAX_MS), C);
    assert_int_equal(cluster->nodes[B].disk.entries.items[index - 1]->term, 2);
    cluster_destroy(cluster);
}

static void deposed_leader_replaces_its_uncommitted_entries_after_few_probes(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->tuning.max_unsynced_bytes = 2 * cluster->tuning.window_bytes;
    cluster_isolate(cluster, A);
    write_many(cluster, A, 50);
    cluster_campaign(cluster, B);
    write_many(cluster, B, 60);
    cluster_campaign(cluster, C);
    cluster_heal(cluster);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);

    assert_int_equal(cluster->nodes[A].applied_index, cluster_status(cluster, C).last_index);
    assert_int_equal(cluster->nodes[A].disk.entries.items[1]->term, 2);
    assert_int_equal(cluster->sent[RAFT_REJECT], 1);
    cluster_destroy(cluster);
}

static void completion_for_truncated_entries_counts_for_nothing(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_isolate(cluster, A);
    cluster->nodes[A].holds_syncs = true;
    write_many(cluster, A, 2);
    cluster_campaign(cluster, B);
    cluster_heal(cluster);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_int_equal(cluster_status(cluster, A).last_index, 2);

    cluster_sync_one(cluster, A);
    cluster_sync_one(cluster, A);
    assert_int_equal(cluster_status(cluster, A).durable_index, 1);
    cluster->nodes[A].holds_syncs = false;
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[A].applied_index, 2);
    cluster_destroy(cluster);
}

static void heartbeats_that_overtake_appends_cause_no_resend(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][B].held_types = TYPE(RAFT_APPEND);
    uint64_t index = write_many(cluster, A, 5);
    cluster_run(cluster, 5UL * HEARTBEAT_MS);
    cluster_heal(cluster);
    cluster_run(cluster, 5UL * HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[B].applied_index, index);
    assert_int_equal(cluster->nodes[B].entries_received, index);
    cluster_destroy(cluster);
}

static void lost_append_is_sent_again_once_however_many_rejections_follow(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_cut(cluster, A, B);
    cluster_write(cluster, A);
    cluster_heal(cluster);
    cluster->links[B][A].held_types = TYPE(RAFT_REJECT);
    uint64_t index = write_many(cluster, A, 4);
    assert_int_equal(cluster->sent[RAFT_REJECT], 4);

    /* The rejections arrive one by one, and the resent entries stay unacknowledged. */
    cluster->nodes[B].holds_syncs = true;
    cluster->nodes[B].entries_received = 0;
    for (size_t i = 0; i < cluster->packets.count; i++) {
        cluster->packets.items[i].due_ms += i;
    }
    cluster_heal(cluster);
    cluster_run(cluster, 10);
    assert_int_equal(cluster_status(cluster, B).last_index, index);
    assert_int_equal(cluster->nodes[B].entries_received, 5);
    cluster_destroy(cluster);
}

static void lost_last_append_and_lost_ack_are_recovered_by_heartbeats(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][B].lost_types = cluster->links[C][A].lost_types = ALL_TYPES;
    uint64_t index = cluster_write(cluster, A);
    cluster_heal(cluster);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_int_equal(cluster_status(cluster, A).held_by_all_index, index);
    cluster_destroy(cluster);
}

static void proposals_are_refused_while_commits_stop_and_taken_again_afterwards(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    for (int cycle = 0; cycle < 10; cycle++) {
        cluster->links[B][A].lost_types = cluster->links[C][A].lost_types = ALL_TYPES;
        size_t taken = 0;
        size_t received_before = cluster->nodes[B].entries_received;
        for (int i = 0; i < 100; i++) {
            taken += cluster_try_propose(cluster, A, KIB - sizeof(struct raft_entry)) == RAFT_OK;
            cluster_settle(cluster);
        }
        assert_int_equal(taken, cluster->tuning.max_unapplied_bytes / KIB);
        assert_int_equal(cluster_try_propose(cluster, A, 1), RAFT_BUSY);
        assert_int_equal(cluster->nodes[B].entries_received - received_before,
                         cluster->tuning.window_bytes / KIB);
        cluster_heal(cluster);
        cluster_run(cluster, 5UL * HEARTBEAT_MS);
    }
    cluster_destroy(cluster);
}

static void follower_with_a_hung_disk_holds_little_and_catches_up_later(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->tuning.window_entries = cluster->tuning.window_bytes = MIB;
    cluster->nodes[B].holds_syncs = true;
    uint64_t index = write_many(cluster, A, 300);
    cluster_run(cluster, 60000);
    assert_int_equal(cluster->nodes[A].applied_index, index);
    assert_true(cluster_status(cluster, B).last_index * 100 < cluster->tuning.max_unsynced_bytes);

    cluster->tuning.window_bytes = cluster->tuning.max_unsynced_bytes;
    cluster->nodes[B].holds_syncs = false;
    cluster_run(cluster, 3UL * HEARTBEAT_MS);
    assert_int_equal(cluster->nodes[B].applied_index, index);
    cluster_destroy(cluster);
}

static void silent_follower_gets_no_entries_and_catches_up_from_disk_when_back(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_report(cluster, A, C, RAFT_NODE_SILENT);
    uint64_t index = write_many(cluster, A, 500);
    assert_int_equal(cluster->nodes[C].entries_received, 1);
    assert_int_equal(count_in_memory(&cluster->nodes[A].disk), 0);
    assert_int_equal(cluster_status(cluster, B).held_by_all_index, 1);

    cluster_report(cluster, A, C, RAFT_NODE_BACK);
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[C].applied_index, index);
    assert_in_range(cluster->nodes[A].fetch_count, 1, 50);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster_status(cluster, B).held_by_all_index, index);
    cluster_destroy(cluster);
}

static void leader_caches_a_bounded_amount_for_a_slow_follower(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_cut(cluster, A, C);
    write_many(cluster, A, 200);
    assert_int_equal(count_in_memory(&cluster->nodes[A].disk),
                     cluster->tuning.max_cached_bytes / (100 + sizeof(struct raft_entry)));
    cluster_destroy(cluster);
}

static void restart_replays_a_long_log_in_bounded_memory(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    uint64_t index = write_many(cluster, A, 500);
    assert_int_equal(cluster->nodes[B].disk.hard_state_writes, 0);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_int_equal(cluster->nodes[B].disk.hard_state.commit_index, index);

    cluster_crash(cluster, B);
    cluster_isolate(cluster, B);
    cluster_start(cluster, B);
    assert_true(count_in_memory(&cluster->nodes[B].disk) * 100 < cluster->tuning.max_cached_bytes);
    cluster->nodes[B].holds_applies = true;
    cluster_settle(cluster);
    assert_in_range(cluster->nodes[B].handed_index, 1, cluster->tuning.max_apply_bytes / 100);
    cluster->nodes[B].holds_applies = false;
    cluster_settle(cluster);
    assert_int_equal(cluster->nodes[B].applied_index, index);
    cluster_destroy(cluster);
}

static void stored_log_that_does_not_hold_together_is_refused(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(3, 0, 1);
    const struct raft_options options = {.tuning = &cluster->tuning,
                                         .replica_id = A + REPLICA_ID_OFFSET,
                                         .config = cluster->origin,
                                         .hard_state = {.term = 1, .commit_index = 2}};
    struct raft *raft = raft_create(&options);
    struct raft_entry *first = make_entry(NULL, 1, slice_from_text("one"));
    struct raft_entry *rival = make_entry(NULL, 1, slice_from_text("other"));
    struct raft_entry *second = make_entry(rival, 1, SLICE_EMPTY);

    assert_false(raft_restore_entry(raft, second));
    assert_true(raft_restore_entry(raft, first));
    assert_false(raft_restore_entry(raft, second));
    assert_false(raft_start(raft, 0));
    raft_destroy(raft);
    raft_entry_release(first);
    raft_entry_release(rival);
    raft_entry_release(second);
    cluster_destroy(cluster);
}

static void committed_entry_is_never_replaced_and_a_twin_is_divergence(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    struct raft_entry *later = make_entry(NULL, 2, SLICE_EMPTY);
    struct raft_entry *twin = make_entry(NULL, 1, SLICE_EMPTY);
    struct raft_message append = {
        .type = RAFT_APPEND, .term = 2, .entries = &later, .entry_count = 1};
    assert_int_equal(cluster_inject(cluster, C, B, append), RAFT_BAD_MESSAGE);
    assert_int_equal(cluster_status(cluster, B).term, 1);

    append.entries = &twin;
    assert_int_equal(cluster_inject(cluster, C, B, append), RAFT_DIVERGED);
    const struct raft_message ack = {
        .type = RAFT_ACK, .term = 1, .index = 1, .accepted_index = 1, .chain = twin->chain};
    assert_int_equal(cluster_inject(cluster, B, A, ack), RAFT_DIVERGED);
    raft_entry_release(later);
    raft_entry_release(twin);
    cluster_destroy(cluster);
}

static void group_clock_follows_the_leader_and_stamps_never_fall(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_run(cluster, 700);
    uint64_t index = cluster_write(cluster, A);
    assert_int_equal(cluster->nodes[B].disk.entries.items[index - 1]->clock_ms, 700);

    /* B restarts from that stamp, so its clock is behind when it takes over. */
    cluster_run(cluster, 500);
    cluster_crash(cluster, B);
    cluster_start(cluster, B);
    assert_int_equal(raft_read_clock(cluster->nodes[C].raft, cluster->now_ms), 1200);
    cluster_campaign(cluster, B);
    assert_int_equal(cluster->nodes[C].disk.entries.items[index]->clock_ms, 700);
    assert_int_equal(raft_read_clock(cluster->nodes[C].raft, cluster->now_ms + 5), 705);
    cluster_destroy(cluster);
}

static void entries_stand_in_for_heartbeats_while_they_flow(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_run(cluster, HEARTBEAT_MS);
    cluster->sent[RAFT_HEARTBEAT] = 0;
    for (int i = 0; i < 2 * ELECTION_MAX_MS / HEARTBEAT_MS; i++) {
        cluster_write(cluster, A);
        cluster_run(cluster, HEARTBEAT_MS);
    }
    assert_int_equal(cluster->sent[RAFT_HEARTBEAT], 0);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_LEADER);
    cluster_run(cluster, HEARTBEAT_MS);
    assert_int_equal(cluster->sent[RAFT_HEARTBEAT], 2);
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_stand_in_for_heartbeats_while_they_flow),
        cmocka_unit_test(commit_needs_a_synced_majority_and_apply_a_local_sync),
        cmocka_unit_test(entry_of_an_earlier_term_is_not_committed_by_counting),
        cmocka_unit_test(deposed_leader_replaces_its_uncommitted_entries_after_few_probes),
        cmocka_unit_test(completion_for_truncated_entries_counts_for_nothing),
        cmocka_unit_test(heartbeats_that_overtake_appends_cause_no_resend),
        cmocka_unit_test(lost_append_is_sent_again_once_however_many_rejections_follow),
        cmocka_unit_test(lost_last_append_and_lost_ack_are_recovered_by_heartbeats),
        cmocka_unit_test(proposals_are_refused_while_commits_stop_and_taken_again_afterwards),
        cmocka_unit_test(follower_with_a_hung_disk_holds_little_and_catches_up_later),
        cmocka_unit_test(silent_follower_gets_no_entries_and_catches_up_from_disk_when_back),
        cmocka_unit_test(leader_caches_a_bounded_amount_for_a_slow_follower),
        cmocka_unit_test(restart_replays_a_long_log_in_bounded_memory),
        cmocka_unit_test(stored_log_that_does_not_hold_together_is_refused),
        cmocka_unit_test(committed_entry_is_never_replaced_and_a_twin_is_divergence),
        cmocka_unit_test(group_clock_follows_the_leader_and_stamps_never_fall),
    };
    return cmocka_run_group_tests_name("replication", tests, NULL, NULL);
}
