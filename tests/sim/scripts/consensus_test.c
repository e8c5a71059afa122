/* Faults of elections and reads that other systems have had, played on whole nodes. */
#include "groups/host/parts.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/script.h"

enum { HELD_MS = 500 };

static uint64_t hold_acks_to_node_1(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    return to == 1 && message->type == RAFT_ACK ? HELD_MS : 0;
}

SCRIPT(late_heartbeat_replies_confirm_no_later_read, 3)
{
    script_write(sim, 1, "k", "old");

    /* Replies that would confirm a read are on their way when the leader is cut off and deposed. */
    script_filter(sim, hold_acks_to_node_1);
    struct outcome *early = script_get(sim, 1, "k");
    sim_run_for(sim, 20);
    script_isolate(sim, 1);
    Flotilla__V1__StartElectionRequest elect = FLOTILLA__V1__START_ELECTION_REQUEST__INIT;
    elect.group = "default:0";
    elect.node = "n2";
    script_succeed(sim, script_call(sim, 2, route_admin_start_election, &elect.base), 100);
    script_write(sim, 2, "k", "new");
    assert_false(early->answered);

    /* They arrive after a fresh read has begun, and answer only the early one. */
    struct outcome *fresh = script_get(sim, 1, "k");
    script_succeed(sim, early, HELD_MS);
    sim_run_for(sim, HELD_MS);
    assert_false(fresh->answered);

    script_heal(sim);
    script_succeed(sim, fresh, SCRIPT_ELECTION_MS);
    assert_string_equal(script_read_value(fresh), "new");
}

static uint64_t hidden_index;

/* Followers never learn that the hidden entry committed, and no later leader commits anything. */
static uint64_t hide_commit(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    (void)to;
    bool tells = message->commit_index >= hidden_index;
    return tells || (message->type == RAFT_ACK && message->index > hidden_index) ? SCRIPT_DROP : 0;
}

static void read_after_hidden_commit(struct sim *sim, size_t crash_count)
{
    hidden_index = script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index + 1;
    script_filter(sim, hide_commit);
    script_write(sim, 1, "k", "acknowledged");
    for (uint64_t node = 1; node <= crash_count; node++) {
        node_crash(script_node(sim, node));
        node_start(script_node(sim, node));
    }

    struct outcome *reads[3];
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        reads[i] = script_get(sim, i + 1, "k");
    }
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    assert_true(script_get_status(sim, 2, DEFAULT_GROUP_ID).last_index > hidden_index);
    script_heal(sim);
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        script_succeed(sim, reads[i], 3 * SCRIPT_ELECTION_MS);
        assert_string_equal(script_read_value(reads[i]), "acknowledged");
    }
}

SCRIPT(reads_wait_for_the_first_commit_after_the_leader_is_killed, 3)
{
    read_after_hidden_commit(sim, 1);
}

SCRIPT(reads_wait_for_the_first_commit_after_every_node_restarts, 3)
{
    read_after_hidden_commit(sim, 3);
}

SCRIPT(one_cut_link_unseats_no_leader, 3)
{
    uint64_t term = script_get_status(sim, 1, DEFAULT_GROUP_ID).term;
    for (unsigned directions = 1; directions <= 3; directions++) {
        if (directions & 1) {
            network_cut(sim, 1, 3, false);
        }
        if (directions & 2) {
            network_cut(sim, 3, 1, false);
        }
        for (int i = 0; i < 40; i++) {
            script_succeed(sim, script_put(sim, 2, "k", "v"), 100);
            sim_run_for(sim, 200);
        }
        script_heal(sim);
    }
    assert_int_equal(script_find_leader(sim, DEFAULT_GROUP_ID), 1);
    assert_int_equal(script_get_status(sim, 1, DEFAULT_GROUP_ID).term, term);
}

SCRIPT(a_leader_that_hears_nobody_is_replaced, 3)
{
    network_cut(sim, 2, 1, false);
    network_cut(sim, 3, 1, false);
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    assert_int_not_equal(script_get_status(sim, 1, DEFAULT_GROUP_ID).role, RAFT_LEADER);
    script_write(sim, 2, "k", "v");
}

SCRIPT(a_voter_that_missed_several_terms_helps_to_elect, 3)
{
    script_isolate(sim, 3);
    for (uint64_t turn = 1; turn <= 4; turn++) {
        script_transfer(sim, "default:0", 1 + turn % 2);
        script_write(sim, 1, "k", "before");
    }
    node_crash(script_node(sim, 1));
    script_heal(sim);
    assert_string_equal(script_read(sim, 3, "k"), "before");
    node_start(script_node(sim, 1));
}

static uint64_t lose_entries(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    (void)to;
    return message->entry_count > 0 ? SCRIPT_DROP : 0;
}

SCRIPT(a_replaced_write_gets_no_other_entrys_result, 3)
{
    script_filter(sim, lose_entries);
    struct outcome *replaced = script_put(sim, 1, "mine", "v");
    sim_run_for(sim, 20);
    script_heal(sim);
    script_isolate(sim, 1);
    script_write(sim, 2, "theirs", "v");
    script_write(sim, 2, "theirs", "w");
    assert_false(replaced->answered);

    /* Once its entry is known to be lost, it is proposed anew: a success must be its own. */
    script_heal(sim);
    const Flotilla__V1__PutResponse *put = script_succeed(sim, replaced, SCRIPT_ELECTION_MS);
    const Flotilla__V1__GetResponse *get = script_succeed(sim, script_get(sim, 3, "mine"), 100);
    assert_true(get->found);
    assert_int_equal(get->item->version, 1);
    assert_int_equal(get->item->mod_revision, put->revision);
}

static void bound_a_stalled_log(struct sim *sim, const char *value, size_t capacity)
{
    enum { EXCESS = 6 };
    script_filter(sim, lose_entries);
    struct outcome *puts[32];
    for (size_t i = 0; i < capacity + EXCESS; i++) {
        puts[i] = script_put(sim, 1, "k", value);
        sim_run_for(sim, 10);
    }
    struct raft_status status = script_get_status(sim, 1, DEFAULT_GROUP_ID);
    assert_int_equal(status.last_index - status.commit_index, capacity);

    script_heal(sim);
    for (size_t i = 0; i < capacity + EXCESS; i++) {
        assert_int_equal(script_await(sim, puts[i]), i < capacity ? REASON_OK : REASON_OVERLOADED);
    }
}

SCRIPT(stalled_commits_bound_the_log_and_capacity_returns, 3)
{
    enum { VALUE_BYTES = 16 * KIB, CAPACITY = 16 };
    char *value = memset(alloc_zeroed(VALUE_BYTES + 1, 1), 'v', VALUE_BYTES);
    const struct sim_node *leader = script_node(sim, 1);
    for (size_t i = 0; i < leader->loop_count; i++) {
        leader->loops[i].host->options.tuning.raft.max_unapplied_bytes = CAPACITY * VALUE_BYTES;
    }
    for (int cycle = 0; cycle < 10; cycle++) {
        bound_a_stalled_log(sim, value, CAPACITY);
    }
    free(value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_heartbeat_replies_confirm_no_later_read),
        cmocka_unit_test(reads_wait_for_the_first_commit_after_the_leader_is_killed),
        cmocka_unit_test(reads_wait_for_the_first_commit_after_every_node_restarts),
        cmocka_unit_test(one_cut_link_unseats_no_leader),
        cmocka_unit_test(a_leader_that_hears_nobody_is_replaced),
        cmocka_unit_test(a_voter_that_missed_several_terms_helps_to_elect),
        cmocka_unit_test(a_replaced_write_gets_no_other_entrys_result),
        cmocka_unit_test(stalled_commits_bound_the_log_and_capacity_returns),
    };
    return cmocka_run_group_tests_name("consensus", tests, NULL, NULL);
}
