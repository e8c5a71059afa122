/* How a node behaves when one of its parts is stuck, or it is left alone. */
#include <stdio.h>

#include "groups/common/limits.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/script.h"

SCRIPT(a_leader_whose_worker_is_stuck_gives_way, 3)
{
    script_node(sim, 1)->worker_stuck_until_us = UINT64_MAX;
    script_put(sim, 1, "k", "never applied by the leader");
    sim_run_for(sim, sim->scenario.tuning.state_stuck_ms);
    script_write(sim, 2, "k", "v");
    assert_int_not_equal(script_find_leader(sim, DEFAULT_GROUP_ID), 1);
    node_recover(script_node(sim, 1));
}

SCRIPT(clients_of_a_node_whose_syncs_hang_are_served_by_the_others, 3)
{
    script_node(sim, 1)->stuck_until_us = UINT64_MAX;
    Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
    put.key = put.request_id = slice_to_field(slice_from_text("k"));
    put.value = slice_to_field(slice_make("v", sizeof "v"));
    script_succeed(sim, script_call(sim, 1, route_kv_put, &put.base), 5 * SCRIPT_ELECTION_MS);
    assert_string_equal(script_read(sim, 1, "k"), "v");
    node_recover(script_node(sim, 1));
}

SCRIPT(a_forwarded_write_outlasts_a_short_silence_but_not_a_long_one, 3)
{
    uint64_t silent_ms = sim->scenario.tuning.node_silent_ms;
    script_node(sim, 1)->paused_until_us = sim->now_us + (silent_ms + 250) * US_PER_MS;
    struct outcome *put = script_put(sim, 2, "k", "v");
    sim_run_for(sim, silent_ms + 200);
    assert_false(host_is_node_live(script_node(sim, 2)->loops[0].host, 1));
    script_succeed(sim, put, 2 * SCRIPT_ELECTION_MS);

    script_transfer(sim, "default:0", 1);
    sim_run_for(sim, 100);
    script_node(sim, 1)->paused_until_us = UINT64_MAX;
    put = script_put(sim, 2, "k", "w");
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);
    assert_true(put->answered);
    assert_int_equal(put->reason, REASON_OUTCOME_UNKNOWN);
    node_recover(script_node(sim, 1));
}

static uint64_t count_unapplied_entries(struct sim *sim, uint64_t node, size_t group_count)
{
    uint64_t count = 0;
    for (uint64_t id = 1; id <= group_count; id++) {
        const struct replica *replica = node_find_replica(script_node(sim, node), id);
        count += raft_get_status(replica->raft).last_index - replica->applied.entry.index;
    }
    return count;
}

SCRIPT(a_follower_that_applies_nothing_stops_taking_entries, 3)
{
    enum { SHARDS = 12, VALUE_BYTES = 4 * KIB, ROOM = 20, PUTS = 200 };
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "wide";
    create.hashed = true;
    create.shards = SHARDS;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base), 1000);
    char name[32];
    for (int i = 0; i < SHARDS; i++) {
        snprintf(name, sizeof name, "wide:%d", i);
        script_transfer(sim, name, 1);
    }

    struct sim_node *slow = script_node(sim, 3);
    slow->worker_stuck_until_us = UINT64_MAX;
    for (size_t i = 0; i < slow->loop_count; i++) {
        slow->loops[i].host->options.tuning.max_unapplied_bytes = ROOM * VALUE_BYTES;
    }
    static const uint8_t value[VALUE_BYTES];
    for (int i = 0; i < PUTS; i++) {
        Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
        put.keyspace = "wide";
        put.key = slice_to_field(slice_make(&i, sizeof i));
        put.value = slice_to_field(slice_make(value, sizeof value));
        script_succeed(sim, script_call(sim, 1, route_kv_put, &put.base), 100);
    }
    assert_in_range(count_unapplied_entries(sim, 3, DEFAULT_GROUP_ID + SHARDS), ROOM, 3 * ROOM);
    node_recover(slow);
}

static uint64_t message_count;

static uint64_t count_message(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    (void)to;
    (void)message;
    message_count++;
    return 0;
}

SCRIPT(a_node_left_alone_calls_out_only_once_an_election_timeout, 3)
{
    enum { WATCHED_MS = 60000, PEERS = 2, KINDS = 2 };
    script_node(sim, 2)->paused_until_us = script_node(sim, 3)->paused_until_us = UINT64_MAX;
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    message_count = 0;
    script_filter(sim, count_message);
    sim_run_for(sim, WATCHED_MS);
    assert_in_range(message_count, 1,
                    PEERS * KINDS * WATCHED_MS / sim->scenario.tuning.timing.election_min_ms);
    node_recover(script_node(sim, 2));
    node_recover(script_node(sim, 3));
}

SCRIPT(the_largest_frame_can_be_passed_to_another_loop, 3)
{
    struct sim_node *node = script_node(sim, 2);
    while (node->loop_count == 1) {
        node_stop(node);
        node_start(node);
    }
    Flotilla__Peer__V1__Envelope envelope = FLOTILLA__PEER__V1__ENVELOPE__INIT;
    envelope.group_id = CATALOG_GROUP_ID;
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT;
    envelope.raft.data = alloc_zeroed(PEER_MAX_FRAME_BYTES, 1);
    envelope.raft.len = PEER_MAX_FRAME_BYTES;
    Flotilla__Peer__V1__Frame frame = FLOTILLA__PEER__V1__FRAME__INIT;
    frame.version = FRAME_VERSION;
    frame.boot_id = script_node(sim, 1)->loops[0].host->boot_id;
    frame.envelopes = &(Flotilla__Peer__V1__Envelope *){&envelope};
    frame.n_envelopes = 1;
    envelope.raft.len -= protobuf_c_message_get_packed_size(&frame.base) - PEER_MAX_FRAME_BYTES;

    struct arena arena = {0};
    loop_post_frame(&node->loops[0], 1, message_pack(&frame.base, &arena));
    arena_free(&arena);
    free(envelope.raft.data);
    assert_string_equal(script_read(sim, 2, "ready"), "yes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leader_whose_worker_is_stuck_gives_way),
        cmocka_unit_test(clients_of_a_node_whose_syncs_hang_are_served_by_the_others),
        cmocka_unit_test(a_forwarded_write_outlasts_a_short_silence_but_not_a_long_one),
        cmocka_unit_test(a_follower_that_applies_nothing_stops_taking_entries),
        cmocka_unit_test(a_node_left_alone_calls_out_only_once_an_election_timeout),
        cmocka_unit_test(the_largest_frame_can_be_passed_to_another_loop),
    };
    return cmocka_run_group_tests_name("host", tests, NULL, NULL);
}
