/* Snapshots get through in spite of new leaders, writes, stalls and each other. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/snapshot_support.h"

/* ---- Leaders and slow transfers ---- */

SCRIPT(a_snapshot_inside_a_deposed_leaders_tail_replaces_that_tail, 3)
{
    enum { TAIL_ENTRIES = 200 };
    keep_no_slack(sim);
    script_transfer(sim, "default:0", BEHIND);
    script_isolate(sim, BEHIND);
    for (int i = 0; i < TAIL_ENTRIES; i++) {
        script_put(sim, BEHIND, "k", "never committed");
    }
    script_write(sim, 1, "k", "committed");
    uint64_t index = script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index;
    write_until_trimmed(sim, DEFAULT_GROUP_ID, index, write_filler);
    uint64_t tail_end = script_get_status(sim, BEHIND, DEFAULT_GROUP_ID).last_index;
    node_crash(script_node(sim, BEHIND));
    script_heal(sim);
    node_start(script_node(sim, BEHIND));

    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_true(script_get_status(sim, BEHIND, DEFAULT_GROUP_ID).last_index < tail_end);
    write_keys(sim, 1, 10);
    assert_string_equal(script_read(sim, BEHIND, "k"), "committed");
    assert_int_equal(COUNT(sim, BEHIND, installed), 1);
    node_crash(script_node(sim, BEHIND));
    node_start(script_node(sim, BEHIND));
}

static void write_for(struct sim *sim, uint64_t duration_ms)
{
    for (uint64_t end_us = sim->now_us + duration_ms * US_PER_MS; sim->now_us < end_us;) {
        write_keys(sim, 2, 3);
        sim_run_for(sim, 50);
    }
}

SCRIPT(one_slow_snapshot_is_enough_under_writes_and_changes_of_leader, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    set_rate(sim, 2 * KIB);
    script_write(sim, 1, "k", "before");
    node_start(script_node(sim, BEHIND));
    await_spooling(sim, 4 * KIB);
    for (uint64_t round = 0; COUNT(sim, BEHIND, installed) == 0; round++) {
        assert_true(round < 50);
        script_transfer(sim, "default:0", 2 - round % 2);
        write_for(sim, 1000);
    }
    write_for(sim, 2 * STALL_MS);

    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, BEHIND, installed), 1);
    assert_int_equal(COUNT(sim, 1, made) + COUNT(sim, 2, made), 1);
}

static bool drop_pieces(uint64_t from, uint64_t to, struct slice frame, uint64_t *delay_us)
{
    (void)from;
    (void)delay_us;
    return to != BEHIND || frame.size < 400;
}

static bool delay_by_200_ms(uint64_t from, uint64_t to, struct slice frame, uint64_t *delay_us)
{
    (void)frame;
    *delay_us += from == BEHIND || to == BEHIND ? 200 * US_PER_MS : 0;
    return true;
}

/* Otherwise two groups could each give up, for ever, the place that the other waits for. */
SCRIPT(a_sender_keeps_the_place_that_it_gets_at_the_end_of_its_patience, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 20);
    node_start(script_node(sim, BEHIND));
    for (size_t i = 0; i < script_node(sim, BEHIND)->loop_count; i++) {
        script_node(sim, BEHIND)->loops[i].host->options.tuning.snapshots.max_transfers = 0;
    }
    assert_true(sim_run_until(sim, is_sending, NULL, PATIENCE_MS));
    sim->network.filter = delay_by_200_ms;
    sim_run_for(sim, STALL_MS - sim->scenario.tuning.snapshots.resend_ms / 2);
    assert_true(COUNT(sim, BEHIND, refused_busy) > 0);
    script_retune(sim);
    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, 1, abandoned), 0);
}

SCRIPT(a_stalled_transfer_is_abandoned_and_the_log_stays_bounded, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    set_rate(sim, 20 * KIB);
    node_start(script_node(sim, BEHIND));
    await_spooling(sim, 4 * KIB);
    sim->network.filter = drop_pieces;

    uint64_t longest = 0;
    for (int second = 0; second < 8 * STALL_MS / 1000; second++) {
        write_for(sim, 1000);
        struct raft_status status = script_get_status(sim, 1, DEFAULT_GROUP_ID);
        longest = MAX(longest, status.last_index - status.base_index);
    }
    assert_true(COUNT(sim, 1, abandoned) >= 3);
    assert_true(longest < script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index / 3);
    script_heal(sim);
    set_rate(sim, MIB);
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

SCRIPT(a_member_within_the_slack_catches_up_without_a_snapshot, 3)
{
    keep_no_slack(sim);
    sim->scenario.tuning.snapshots.slack_bytes = MIB;
    script_retune(sim);
    node_crash(script_node(sim, BEHIND));
    write_for(sim, 3000);
    node_start(script_node(sim, BEHIND));
    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, 1, made), 0);
}

/* ---- Many groups ---- */

enum { SHARD_COUNT = 300 };

static void touch_every_shard(struct sim *sim)
{
    struct outcome *puts[4 * SHARD_COUNT];
    for (size_t i = 0; i < COUNT_OF(puts); i++) {
        Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
        put.keyspace = "wide";
        put.key = put.value = (ProtobufCBinaryData){sizeof i, (uint8_t *)&i};
        puts[i] = script_call(sim, 1, route_kv_put, &put.base);
    }
    for (size_t i = 0; i < COUNT_OF(puts); i++) {
        script_await(sim, puts[i]);
    }
    sim_run_for(sim, 200);
}

static void fall_behind_shards(struct sim *sim, uint32_t shard_count)
{
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "wide";
    create.hashed = true;
    create.shards = shard_count;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base),
                   PATIENCE_MS);
    /* A replica that missed its first entry would get a snapshot, which holds the log. */
    script_settle(sim);
    node_crash(script_node(sim, BEHIND));
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    touch_every_shard(sim);
    touch_every_shard(sim);
}

static bool has_installed_most(struct sim *sim, void *context)
{
    (void)context;
    return COUNT(sim, BEHIND, installed) >= SHARD_COUNT * 9 / 10;
}

static void many_small_groups_share_the_loops_slack_and_catch_up_quickly(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    keep_no_slack(sim);
    sim->scenario.sync_us = 100;
    sim->scenario.tuning.snapshots = SNAPSHOT_DEFAULT_TUNING;
    sim->scenario.tuning.snapshots.loop_slack_bytes = KIB;
    script_retune(sim);
    fall_behind_shards(sim, SHARD_COUNT);

    node_start(script_node(sim, BEHIND));
    assert_true(sim_run_until(sim, has_installed_most, NULL, 3000));
    script_end(sim);
}

enum { CROWDED_SHARD_COUNT = 16 };

static bool has_installed_all_within_room(struct sim *sim, void *context)
{
    (void)context;
    const struct sim_node *node = script_node(sim, BEHIND);
    for (size_t i = 0; i < node->loop_count; i++) {
        assert_true(node->loops[i].host->options.spools->promised_bytes <= node->free_bytes);
    }
    return COUNT(sim, BEHIND, installed) >= CROWDED_SHARD_COUNT;
}

static void snapshots_that_do_not_fit_together_take_turns(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    keep_no_slack(sim);
    fall_behind_shards(sim, CROWDED_SHARD_COUNT);
    sim->scenario.tuning.min_free_bytes = 0;
    script_node(sim, BEHIND)->free_bytes = 36 * KIB;
    node_start(script_node(sim, BEHIND));
    assert_true(sim_run_until(sim, has_installed_all_within_room, NULL, PATIENCE_MS));
    script_node(sim, BEHIND)->free_bytes = NODE_AMPLE_BYTES;
    script_end(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_inside_a_deposed_leaders_tail_replaces_that_tail),
        cmocka_unit_test(one_slow_snapshot_is_enough_under_writes_and_changes_of_leader),
        cmocka_unit_test(a_sender_keeps_the_place_that_it_gets_at_the_end_of_its_patience),
        cmocka_unit_test(a_stalled_transfer_is_abandoned_and_the_log_stays_bounded),
        cmocka_unit_test(many_small_groups_share_the_loops_slack_and_catch_up_quickly),
        cmocka_unit_test(snapshots_that_do_not_fit_together_take_turns),
        cmocka_unit_test(a_member_within_the_slack_catches_up_without_a_snapshot),
    };
    return cmocka_run_group_tests_name("snapshot", tests, NULL, NULL);
}
