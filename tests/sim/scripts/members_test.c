/* Faults of membership changes that other systems have had, played on whole nodes. The default
 * keyspace starts with voters on nodes 1, 2 and 3. */
#include "flotilla/peer/v1/frame.pb-c.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/routing/admin_routes.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/scripts/script.h"

static const struct raft_config *get_config(struct sim *sim, uint64_t node)
{
    return raft_get_config(node_find_replica(script_node(sim, node), DEFAULT_GROUP_ID)->raft);
}

/* In the eyes of `judge`. */
static bool is_voter(struct sim *sim, uint64_t judge, uint64_t node)
{
    const struct raft_member *member = raft_config_find_node(get_config(sim, judge), node);
    return member != NULL && member->voter;
}

static void add_voter(struct sim *sim, uint64_t node)
{
    script_change(sim, 1, SCRIPT_CHANGE(ADD_LEARNER), node);
    script_change(sim, 1, SCRIPT_CHANGE(PROMOTE), node);
    script_settle(sim);
}

static struct outcome *start_election(struct sim *sim, uint64_t node)
{
    Flotilla__V1__StartElectionRequest elect = FLOTILLA__V1__START_ELECTION_REQUEST__INIT;
    elect.group = "default:0";
    elect.node = script_node(sim, node)->name;
    return script_call(sim, node, route_admin_start_election, &elect.base);
}

/* ---- One change at a time ---- */

static uint64_t lose_entries(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    (void)to;
    return message->entry_count > 0 ? SCRIPT_DROP : 0;
}

static uint64_t keep_entries_from_all_but_node_3(uint64_t from, uint64_t to,
                                                 const struct raft_message *message)
{
    return from == 2 && to == 3 ? 0 : lose_entries(from, to, message);
}

SCRIPT(no_change_starts_before_a_commit_in_the_leaders_term, 5)
{
    add_voter(sim, 4);
    uint64_t committed_index = get_config(sim, 1)->index;
    script_filter(sim, keep_entries_from_all_but_node_3);
    script_change(sim, 5, SCRIPT_CHANGE(DEMOTE), 3);
    sim_run_for(sim, 500);
    assert_false(is_voter(sim, 1, 3));

    /* Nodes 2 and 3 would be a majority of the second change, and 1 and 4 of the first. */
    script_change(sim, 5, SCRIPT_CHANGE(PROMOTE), 3);
    script_change(sim, 5, SCRIPT_CHANGE(DEMOTE), 1);
    script_succeed(sim, start_election(sim, 2), SCRIPT_ELECTION_MS);
    assert_int_equal(script_find_leader(sim, DEFAULT_GROUP_ID), 2);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    assert_int_equal(get_config(sim, 2)->index, committed_index);

    script_await(sim, start_election(sim, 1));
    script_heal(sim);
    script_settle(sim);
    assert_true(is_voter(sim, 4, 3) && !is_voter(sim, 4, 1));
}

static uint64_t cut_node_1_off(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)message;
    return from == 1 || to == 1 ? SCRIPT_DROP : 0;
}

SCRIPT(a_leader_that_is_cut_off_cannot_remove_its_peers, 5)
{
    add_voter(sim, 4);
    add_voter(sim, 5);
    uint64_t commit_index = raft_check_get_commit(sim->raft_check, DEFAULT_GROUP_ID);
    script_filter(sim, cut_node_1_off);
    for (uint64_t node = 5; node > 1; node--) {
        script_change(sim, 1, SCRIPT_CHANGE(REMOVE), node);
    }
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    assert_int_equal(get_config(sim, 1)->member_count, 4);
    assert_int_equal(script_get_status(sim, 1, DEFAULT_GROUP_ID).commit_index, commit_index);

    script_heal(sim);
    script_settle(sim);
    assert_int_equal(get_config(sim, 1)->member_count, 1);
    assert_string_equal(script_read(sim, 5, "ready"), "yes");
}

/* ---- A change that never commits ---- */

SCRIPT(an_abandoned_change_is_in_no_snapshot_and_outlasts_no_overwrite, 4)
{
    sim->scenario.tuning.flush_interval_ms = 50;
    sim->scenario.tuning.min_trim_entries = 1;
    sim->scenario.tuning.snapshots.slack_bytes = 0;
    script_retune(sim);
    script_change(sim, 1, SCRIPT_CHANGE(ADD_LEARNER), 4);
    script_settle(sim);
    node_crash(script_node(sim, 4));
    for (int i = 0; i < 20; i++) {
        script_write(sim, 1, "k", "missed by 4");
        sim_run_for(sim, 1000);
    }

    script_filter(sim, lose_entries);
    script_change(sim, 2, SCRIPT_CHANGE(DEMOTE), 3);
    sim_run_for(sim, 500);
    script_change(sim, 2, SCRIPT_CHANGE(PROMOTE), 3);
    node_start(script_node(sim, 4));
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    assert_false(is_voter(sim, 1, 3));
    assert_int_equal(script_get_status(sim, 4, DEFAULT_GROUP_ID).commit_index,
                     script_get_status(sim, 1, DEFAULT_GROUP_ID).commit_index);
    assert_true(is_voter(sim, 4, 3));

    node_crash(script_node(sim, 1));
    script_heal(sim);
    script_isolate(sim, 1);
    node_start(script_node(sim, 1));
    assert_false(is_voter(sim, 1, 3));
    script_write(sim, 2, "k", "overwrites it");
    script_heal(sim);
    script_settle(sim);
    assert_int_equal(sim->situations[SITUATION_VOTER_ADDED], 0);
    assert_true(is_voter(sim, 1, 3));
}

/* ---- Leaders that go ---- */

static uint64_t keep_entries_from_node_3(uint64_t from, uint64_t to,
                                         const struct raft_message *message)
{
    return to == 3 ? lose_entries(from, to, message) : 0;
}

SCRIPT(a_learner_that_missed_its_promotion_still_votes, 3)
{
    script_change(sim, 1, SCRIPT_CHANGE(DEMOTE), 3);
    script_settle(sim);
    script_filter(sim, keep_entries_from_node_3);
    script_change(sim, 1, SCRIPT_CHANGE(PROMOTE), 3);
    sim_run_for(sim, 500);
    assert_int_equal(raft_check_get_config(sim->raft_check, DEFAULT_GROUP_ID)->index,
                     get_config(sim, 2)->index);
    assert_true(is_voter(sim, 2, 3) && !is_voter(sim, 3, 3));

    node_crash(script_node(sim, 1));
    script_heal(sim);
    script_write(sim, 2, "k", "v");
    node_start(script_node(sim, 1));
}

SCRIPT(writes_go_on_while_the_leader_is_removed, 3)
{
    script_change(sim, 2, SCRIPT_CHANGE(REMOVE), 1);
    for (int i = 0; i < 200; i++) {
        script_succeed(sim, script_put(sim, 1 + i % 3, "k", "v"), SCRIPT_ELECTION_MS / 4);
        sim_run_for(sim, 5);
    }
    assert_null(node_find_replica(script_node(sim, 1), DEFAULT_GROUP_ID));
    assert_int_equal(get_config(sim, 2)->member_count, 2);
}

/* ---- Messages of a replica that is gone ---- */

struct recording {
    uint64_t from;
    uint64_t to;
    Flotilla__Peer__V1__Frame *frame;
};

static struct {
    struct arena arena;
    VECTOR(struct recording) frames;
    bool withholds;
} recorder;

static bool record_node_3(uint64_t from, uint64_t to, struct slice bytes, uint64_t *delay_us)
{
    *delay_us = 0;
    Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &recorder.arena);
    size_t kept_count = 0;
    for (size_t i = 0; i < frame->n_envelopes && (from == 3 || to == 3); i++) {
        if (frame->envelopes[i]->group_id == DEFAULT_GROUP_ID &&
            frame->envelopes[i]->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT) {
            frame->envelopes[kept_count++] = frame->envelopes[i];
        }
    }
    frame->n_envelopes = kept_count;
    if (kept_count > 0) {
        VECTOR_PUSH(&recorder.frames, (struct recording){from, to, frame});
    }
    return kept_count == 0 || !recorder.withholds;
}

/* Under the senders' present boot ids, so that only the replica ids can fence them. */
static void replay(struct sim *sim)
{
    VECTOR_FOREACH (old, &recorder.frames) {
        const struct sim_node *sender = script_node(sim, old->from);
        old->frame->boot_id = log_store_get_boot_id(sender->volume->log_store);
        if (script_node(sim, old->to)->running) {
            loop_post_frame(&script_node(sim, old->to)->loops[0], old->from,
                            message_pack(&old->frame->base, &recorder.arena));
        }
    }
    sim_run_for(sim, SCRIPT_ELECTION_MS);
}

SCRIPT(a_removed_replica_is_not_heard_revived_or_taken_for_its_successor, 3)
{
    uint64_t term = script_get_status(sim, 1, DEFAULT_GROUP_ID).term;
    uint64_t old_id = node_find_replica(script_node(sim, 3), DEFAULT_GROUP_ID)->id;
    sim->network.filter = record_node_3;
    recorder.withholds = false;
    script_write(sim, 1, "k", "v");
    recorder.withholds = true;
    script_await(sim, start_election(sim, 3));
    assert_true(script_get_status(sim, 3, DEFAULT_GROUP_ID).term > term);
    node_crash(script_node(sim, 3));
    script_heal(sim);

    sim_run_for(sim, SCRIPT_ELECTION_MS);
    script_change(sim, 1, SCRIPT_CHANGE(REMOVE), 3);
    script_settle(sim);
    replay(sim);
    node_start(script_node(sim, 3));
    replay(sim);
    script_settle(sim);
    replay(sim);
    assert_null(node_find_replica(script_node(sim, 3), DEFAULT_GROUP_ID));

    add_voter(sim, 3);
    replay(sim);
    assert_true(node_find_replica(script_node(sim, 3), DEFAULT_GROUP_ID)->id > old_id);
    assert_string_equal(script_read(sim, 3, "k"), "v");
    assert_int_equal(script_get_status(sim, 3, DEFAULT_GROUP_ID).term, term);
    VECTOR_FREE(&recorder.frames);
    arena_free(&recorder.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_change_starts_before_a_commit_in_the_leaders_term),
        cmocka_unit_test(a_leader_that_is_cut_off_cannot_remove_its_peers),
        cmocka_unit_test(an_abandoned_change_is_in_no_snapshot_and_outlasts_no_overwrite),
        cmocka_unit_test(a_learner_that_missed_its_promotion_still_votes),
        cmocka_unit_test(writes_go_on_while_the_leader_is_removed),
        cmocka_unit_test(a_removed_replica_is_not_heard_revived_or_taken_for_its_successor),
    };
    return cmocka_run_group_tests_name("members", tests, NULL, NULL);
}
