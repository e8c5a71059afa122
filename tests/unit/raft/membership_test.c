/* Shows how members come and go. */
#include "base/checksum.h"
#include "base/message.h"
#include "groups/raft/replica.h"
#include "tests/unit/raft/cluster.h"

static enum standing get_standing(const struct cluster *cluster, int viewer, int id)
{
    return find_standing(raft_get_config(cluster->nodes[viewer].raft), id);
}

static void assert_takes_writes(struct cluster *cluster, int leader)
{
    uint64_t index = cluster_write(cluster, leader);
    assert_int_equal(cluster->nodes[leader].applied_index, index);
}

static void new_member_wakes_the_group_catches_up_and_then_counts(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(1, 0);
    cluster_change(cluster, A, B, LEARNER);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_false(cluster_status(cluster, A).quiet);
    assert_false(cluster_member(cluster, A, B).live);
    assert_int_equal(cluster_try_change(cluster, A, B, VOTER), RAFT_NO_QUORUM);

    cluster_add_node(cluster);
    assert_int_equal(get_standing(cluster, B, B), ABSENT);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_true(cluster_is_quiet(cluster));
    assert_true(cluster_member(cluster, A, B).caught_up);
    cluster_change(cluster, A, B, VOTER);

    cluster->nodes[B].holds_syncs = true;
    uint64_t index = cluster_write(cluster, A);
    assert_int_equal(cluster_status(cluster, A).commit_index, index - 1);
    cluster_destroy(cluster);
}

static void member_is_caught_up_while_it_trails_by_less_than_a_heartbeat(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(1, 1);
    cluster_run(cluster, HEARTBEAT_MS);
    cluster->nodes[B].holds_syncs = true;
    cluster_write(cluster, A);
    assert_true(cluster_member(cluster, A, B).caught_up);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_true(cluster_member(cluster, A, B).live);
    assert_false(cluster_member(cluster, A, B).caught_up);
    cluster_report(cluster, A, B, RAFT_NODE_SILENT);
    assert_false(cluster_member(cluster, A, B).live);
    cluster_destroy(cluster);
}

static void change_that_costs_the_live_majority_is_refused(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_quiet(3, 0);
    cluster_crash(cluster, C);
    cluster_report_to_all(cluster, C, RAFT_NODE_SILENT);
    assert_int_equal(cluster_try_change(cluster, A, B, ABSENT), RAFT_NO_QUORUM);
    assert_int_equal(cluster_try_change(cluster, A, A, LEARNER), RAFT_NO_QUORUM);
    assert_int_equal(cluster_try_change(cluster, B, C, ABSENT), RAFT_NOT_LEADER);
    cluster_change(cluster, A, C, ABSENT);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    assert_true(cluster_is_quiet(cluster));
    cluster_destroy(cluster);
}

/* F17 */
static void isolated_leader_cannot_remove_its_peers_one_after_another(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_isolate(cluster, A);
    cluster_report(cluster, A, B, RAFT_NODE_SILENT);
    cluster_report(cluster, A, C, RAFT_NODE_SILENT);
    cluster_change(cluster, A, C, ABSENT);
    assert_int_equal(cluster_try_change(cluster, A, B, ABSENT), RAFT_BUSY);
    assert_int_equal(cluster_status(cluster, A).commit_index, 1);
    cluster_destroy(cluster);
}

/* F17 */
static void new_leader_changes_nothing_until_it_has_committed(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(4, 0);
    cluster_isolate(cluster, A);
    cluster_change(cluster, A, B, ABSENT);
    cluster->links[B][D].lost_types = TYPE(RAFT_APPEND);
    cluster_campaign(cluster, B);
    /* With this, B and C would be a majority, and so would A and D. */
    assert_int_equal(cluster_try_change(cluster, B, A, ABSENT), RAFT_BUSY);

    cluster->links[B][D].lost_types = 0;
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    cluster_change(cluster, B, A, LEARNER);
    cluster_crash(cluster, A);
    cluster_start(cluster, A);
    cluster_heal(cluster);
    cluster_campaign(cluster, A);
    assert_int_not_equal(cluster_status(cluster, A).role, RAFT_LEADER);
    assert_takes_writes(cluster, cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS));
    cluster_destroy(cluster);
}

/* F18 */
static void abandoned_change_survives_a_restart_and_goes_with_its_entry(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_isolate(cluster, A);
    cluster_change(cluster, A, C, ABSENT);
    cluster_trim(cluster, A);
    assert_int_equal(find_standing(cluster->nodes[A].disk.config, C), VOTER);
    cluster_crash(cluster, A);
    cluster_start(cluster, A);
    assert_int_equal(get_standing(cluster, A, C), ABSENT);

    cluster_campaign(cluster, C);
    cluster_heal(cluster);
    cluster_run(cluster, 2UL * HEARTBEAT_MS);
    assert_int_equal(cluster_status(cluster, A).leader_node_id, C);
    assert_int_equal(get_standing(cluster, A, C), VOTER);
    assert_int_equal(raft_get_config(cluster->nodes[A].raft)->index, 0);
    cluster_destroy(cluster);
}

/* F19 */
static void learner_that_missed_its_promotion_votes(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(2, 1);
    cluster_cut(cluster, A, C);
    cluster_change(cluster, A, C, VOTER);
    assert_int_equal(get_standing(cluster, C, C), LEARNER);
    cluster_crash(cluster, A);
    assert_int_equal(cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS), B);
    assert_takes_writes(cluster, B);
    cluster_destroy(cluster);
}

static void voter_elects_and_follows_a_replica_that_it_never_heard_of(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_crash(cluster, C);
    cluster_change(cluster, A, cluster_add_node(cluster), LEARNER);
    cluster_change(cluster, A, D, VOTER);
    cluster_change(cluster, A, B, ABSENT);
    cluster_crash(cluster, B);
    cluster_crash(cluster, A);
    cluster_start(cluster, C);
    assert_int_equal(cluster_await_leader(cluster, A, 2UL * ELECTION_MAX_MS), D);
    assert_takes_writes(cluster, D);
    cluster_destroy(cluster);
}

/* F19 */
static void leader_that_removes_itself_hands_over_without_a_timeout(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->nodes[C].holds_syncs = true;
    cluster_change(cluster, A, A, ABSENT);
    uint64_t index = cluster_write(cluster, A);
    assert_int_equal(cluster_status(cluster, A).commit_index, 1);

    cluster->nodes[C].holds_syncs = false;
    int leader = cluster_await_leader(cluster, A, 10);
    assert_int_equal(cluster->nodes[A].applied_index, index);
    assert_int_equal(raft_campaign(cluster->nodes[A].raft, cluster->now_ms), RAFT_NOT_VOTER);
    assert_takes_writes(cluster, leader);
    cluster_destroy(cluster);
}

static void demoted_leader_steps_down_even_if_nobody_takes_over(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][B].lost_types = cluster->links[A][C].lost_types = TYPE(RAFT_TAKE_OVER);
    cluster_change(cluster, A, A, LEARNER);
    assert_int_equal(cluster_status(cluster, A).role, RAFT_FOLLOWER);
    int leader = cluster_await_leader(cluster, A, ELECTION_MIN_MS);
    uint64_t index = cluster_write(cluster, leader);
    assert_int_equal(cluster->nodes[A].applied_index, index);
    cluster_destroy(cluster);
}

/* With D gone, B and C need A's vote, which their shorter logs cannot get. */
static void replica_that_alone_holds_its_removal_is_elected_to_finish_it(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(4, 0);
    cluster_isolate(cluster, A);
    cluster_change(cluster, A, A, ABSENT);
    cluster_crash(cluster, D);
    cluster_crash(cluster, A);
    cluster_start(cluster, A);
    cluster_heal(cluster);
    int leader = cluster_await_leader(cluster, A, 3UL * ELECTION_MAX_MS);
    assert_int_equal(get_standing(cluster, leader, A), ABSENT);
    assert_takes_writes(cluster, leader);
    cluster_destroy(cluster);
}

/* F20 */
static void removed_replica_wakes_nobody_and_is_not_taken_for_its_successor(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster_crash(cluster, C);
    cluster_change(cluster, A, C, ABSENT);
    cluster_run(cluster, 2UL * QUIET_AFTER_MS);
    size_t others_before = cluster->sent_count - cluster->sent[RAFT_PRE_VOTE];
    cluster_start(cluster, C);
    cluster_report_to_all(cluster, C, RAFT_NODE_REBOOTED);
    cluster_run(cluster, 3UL * ELECTION_MAX_MS);
    assert_true(cluster->sent[RAFT_PRE_VOTE] > 0);
    assert_int_equal(cluster->sent_count - cluster->sent[RAFT_PRE_VOTE], others_before);
    cluster_crash(cluster, C);

    struct raft *leader = cluster->nodes[A].raft;
    struct raft_config *config = raft_config_copy(raft_get_config(leader), 1);
    config->members[config->member_count++] =
        (struct raft_member){config->next_replica_id++, C, false};
    assert_int_equal(raft_propose_config(leader, cluster->now_ms, config, 1, 0), RAFT_OK);
    free(config);
    const struct raft_message late[] = {
        {.type = RAFT_ACK, .term = 1},
        {.type = RAFT_VOTE, .term = 9, .index = 9, .log_term = 8, .forced = true},
        {.type = RAFT_HEARTBEAT, .term = 9},
    };
    for (size_t i = 0; i < COUNT_OF(late); i++) {
        assert_int_equal(cluster_inject(cluster, C, A, late[i]), RAFT_OK);
    }
    assert_int_equal(cluster_status(cluster, A).term, 1);
    assert_false(cluster_member(cluster, A, C).live);
    cluster_destroy(cluster);
}

static void member_whose_removal_is_undone_is_not_still_thought_silent(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(5, 0);
    for (int id = C; id <= E; id++) {
        cluster_cut(cluster, A, id);
    }
    cluster_report(cluster, B, A, RAFT_NODE_SILENT);
    cluster_change(cluster, A, A, ABSENT);
    assert_int_equal(get_standing(cluster, B, A), ABSENT);
    cluster_report(cluster, B, A, RAFT_NODE_BACK);

    cluster_campaign(cluster, C);
    cluster_heal(cluster);
    cluster_campaign(cluster, B);
    assert_true(cluster_member(cluster, B, A).live);
    cluster_destroy(cluster);
}

static void read_of_a_member_that_is_removed_meanwhile_is_dropped(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 1);
    cluster->links[B][A].held_types = cluster->links[C][A].held_types = ALL_TYPES;
    cluster_read(cluster, D);
    cluster_read(cluster, A);
    cluster_settle(cluster);
    cluster_change(cluster, A, D, ABSENT);
    cluster_heal(cluster);
    cluster_settle(cluster);
    assert_true(cluster_is_read_ready(cluster, A));
    assert_false(cluster_is_read_ready(cluster, D));
    cluster_destroy(cluster);
}

static void strangers_take_bounded_room_and_never_that_of_the_leader(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(3, 0, 1);
    const int leader = 50;
    const struct raft_message heartbeat = {.type = RAFT_HEARTBEAT, .term = 2, .sequence = 1};
    assert_int_equal(cluster_inject(cluster, leader, B, heartbeat), RAFT_OK);
    for (int id = leader + 1; id < 1000; id++) {
        const struct raft_message vote = {.type = RAFT_VOTE, .term = 2};
        assert_int_equal(cluster_inject(cluster, id, B, vote), RAFT_OK);
    }
    assert_in_range(cluster->nodes[B].raft->peer_count, 4, 11);
    assert_int_equal(cluster_status(cluster, B).leader_node_id, leader);
    cluster_destroy(cluster);
}

static void assert_refused(struct cluster *cluster, struct slice body)
{
    const struct raft_entry header = {
        .kind = RAFT_ENTRY_CONFIG, .body_crc = checksum_crc32c(body), .index = 1, .term = 1};
    struct raft_entry *entry = raft_entry_create(&header, body);
    const struct raft_message append = {
        .type = RAFT_APPEND, .term = 1, .entries = &entry, .entry_count = 1};
    assert_int_equal(cluster_inject(cluster, A, B, append), RAFT_BAD_MESSAGE);
    assert_int_equal(cluster_status(cluster, B).last_index, 0);

    struct raft *raft = raft_create(&(struct raft_options){.tuning = &cluster->tuning,
                                                           .replica_id = B + REPLICA_ID_OFFSET,
                                                           .config = cluster->origin});
    assert_false(raft_restore_entry(raft, entry));
    raft_destroy(raft);
    raft_entry_release(entry);
}

static void unsound_configuration_is_refused_from_a_peer_and_from_disk(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(3, 0, 1);
    struct arena arena = {0};
    Flotilla__Disk__V1__Configuration *message = raft_config_to_message(cluster->origin, &arena);
    assert_refused(cluster, slice_from_text("no protobuf"));
    message->index = 2;
    assert_refused(cluster, message_pack(&message->base, &arena));
    message->index = 1;
    message->members[1]->node_id = A;
    assert_refused(cluster, message_pack(&message->base, &arena));
    arena_free(&arena);
    cluster_destroy(cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_member_wakes_the_group_catches_up_and_then_counts),
        cmocka_unit_test(member_is_caught_up_while_it_trails_by_less_than_a_heartbeat),
        cmocka_unit_test(change_that_costs_the_live_majority_is_refused),
        cmocka_unit_test(isolated_leader_cannot_remove_its_peers_one_after_another),
        cmocka_unit_test(new_leader_changes_nothing_until_it_has_committed),
        cmocka_unit_test(abandoned_change_survives_a_restart_and_goes_with_its_entry),
        cmocka_unit_test(learner_that_missed_its_promotion_votes),
        cmocka_unit_test(voter_elects_and_follows_a_replica_that_it_never_heard_of),
        cmocka_unit_test(leader_that_removes_itself_hands_over_without_a_timeout),
        cmocka_unit_test(demoted_leader_steps_down_even_if_nobody_takes_over),
        cmocka_unit_test(replica_that_alone_holds_its_removal_is_elected_to_finish_it),
        cmocka_unit_test(removed_replica_wakes_nobody_and_is_not_taken_for_its_successor),
        cmocka_unit_test(member_whose_removal_is_undone_is_not_still_thought_silent),
        cmocka_unit_test(read_of_a_member_that_is_removed_meanwhile_is_dropped),
        cmocka_unit_test(strangers_take_bounded_room_and_never_that_of_the_leader),
        cmocka_unit_test(unsound_configuration_is_refused_from_a_peer_and_from_disk),
    };
    return cmocka_run_group_tests_name("membership", tests, NULL, NULL);
}
