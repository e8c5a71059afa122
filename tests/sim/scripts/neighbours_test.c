/* What groups that share nodes may, and may not, do to each other. */
#include "flotilla/peer/v1/frame.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/script.h"

enum { PATIENCE_MS = 30000, FLOOD_COUNT = 12, FLOOD_VALUE_BYTES = 600 * KIB };

static void create_keyspace(struct sim *sim, const char *name, uint32_t shard_count)
{
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = (char *)name;
    create.hashed = true;
    create.shards = shard_count;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base),
                   PATIENCE_MS);
}

static struct outcome *put(struct sim *sim, uint64_t node, const char *keyspace, size_t value_size)
{
    static const uint8_t zeros[FLOOD_VALUE_BYTES];
    Flotilla__V1__PutRequest request = FLOTILLA__V1__PUT_REQUEST__INIT;
    request.keyspace = (char *)keyspace;
    request.key = slice_to_field(slice_from_text("k"));
    request.value = slice_to_field(slice_make(zeros, value_size));
    return script_call(sim, node, route_kv_put, &request.base);
}

static uint64_t get_version(struct sim *sim, uint64_t node, const char *keyspace)
{
    Flotilla__V1__GetRequest request = FLOTILLA__V1__GET_REQUEST__INIT;
    request.keyspace = (char *)keyspace;
    request.key = slice_to_field(slice_from_text("k"));
    const Flotilla__V1__GetResponse *response =
        script_succeed(sim, script_call(sim, node, route_kv_get, &request.base), PATIENCE_MS);
    return response->item->version;
}

/* ---- Crowds ---- */

static uint64_t message_count;

static bool count_messages(uint64_t from, uint64_t to, struct slice bytes, uint64_t *delay_us)
{
    (void)from;
    (void)to;
    *delay_us = 0;
    struct arena arena = {0};
    const Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &arena);
    message_count += frame->n_envelopes;
    arena_free(&arena);
    return true;
}

/* The most in any tenth of a second. */
static uint64_t find_peak_message_count(struct sim *sim, uint64_t duration_ms)
{
    uint64_t peak = 0;
    sim->network.filter = count_messages;
    for (uint64_t spent_ms = 0; spent_ms < duration_ms; spent_ms += 100) {
        message_count = 0;
        sim_run_for(sim, 100);
        peak = MAX(peak, message_count);
    }
    return peak;
}

static void a_node_that_goes_and_comes_wakes_groups_a_few_at_a_time(void **state)
{
    (void)state;
    enum { GROUP_COUNT = 1200 };
    struct sim *sim = script_begin(1, 3);
    create_keyspace(sim, "idle", GROUP_COUNT);
    script_settle(sim);
    sim->scenario.tuning.max_ticks_per_slice = 2;
    script_retune(sim);

    /* Waking a group takes four messages, and keeping it awake four more for each heartbeat. */
    node_crash(script_node(sim, 3));
    assert_in_range(find_peak_message_count(sim, 4 * SCRIPT_ELECTION_MS), 1, GROUP_COUNT);
    script_settle(sim);
    node_start(script_node(sim, 3));
    assert_in_range(find_peak_message_count(sim, 4 * SCRIPT_ELECTION_MS), 1, GROUP_COUNT);
    script_end(sim);
}

SCRIPT(a_node_that_stalls_does_not_take_the_others_for_silent, 3)
{
    script_settle(sim);
    script_isolate(sim, 2);
    script_node(sim, 2)->paused_until_us = sim->now_us + SCRIPT_ELECTION_MS * US_PER_MS;
    sim_run_for(sim, SCRIPT_ELECTION_MS + 200);
    const struct host *host = script_node(sim, 2)->loops[0].host;
    assert_true(host_is_node_live(host, 1));
    sim_run_for(sim, sim->scenario.tuning.node_silent_ms);
    assert_false(host_is_node_live(host, 1));
}

/* ---- Floods ---- */

struct flood {
    struct outcome *puts[FLOOD_COUNT];
    size_t peak_bytes;
};

static void start_flood(struct sim *sim, struct flood *flood)
{
    flood->peak_bytes = 0;
    for (size_t i = 0; i < FLOOD_COUNT; i++) {
        flood->puts[i] = put(sim, 1, "", FLOOD_VALUE_BYTES);
    }
}

static bool has_ebbed(struct sim *sim, void *context)
{
    struct flood *flood = context;
    flood->peak_bytes =
        MAX(flood->peak_bytes, script_get_status(sim, 1, DEFAULT_GROUP_ID).unapplied_bytes);
    for (size_t i = 0; i < FLOOD_COUNT; i++) {
        if (!flood->puts[i]->answered) {
            return false;
        }
    }
    return true;
}

/* Reads a shard on each of the node's loops. */
static struct outcome *read_neighbours(struct sim *sim)
{
    Flotilla__V1__ScanRequest scan = FLOTILLA__V1__SCAN_REQUEST__INIT;
    scan.keyspace = "neighbours";
    return script_call(sim, 1, route_kv_scan, &scan.base);
}

static void use_neighbours(struct sim *sim)
{
    create_keyspace(sim, "neighbours", script_node(sim, 1)->loop_count);
    script_succeed(sim, read_neighbours(sim), PATIENCE_MS);
}

SCRIPT(a_flooded_group_keeps_to_its_share_only_beside_others, 3)
{
    struct flood flood;
    script_settle(sim);
    start_flood(sim, &flood);
    assert_true(sim_run_until(sim, has_ebbed, &flood, PATIENCE_MS));
    assert_true(flood.peak_bytes > 2 * FLOOD_VALUE_BYTES);

    use_neighbours(sim);
    start_flood(sim, &flood);
    assert_true(sim_run_until(sim, has_ebbed, &flood, PATIENCE_MS));
    assert_in_range(flood.peak_bytes, FLOOD_VALUE_BYTES, FLOOD_VALUE_BYTES + KIB);
    assert_int_equal(get_version(sim, 1, ""), 2 * FLOOD_COUNT);
}

/* Of a flood, if each is as long as it may be. */
static uint64_t get_all_pauses_ms(const struct sim *sim)
{
    return (uint64_t)(FLOOD_COUNT - 1) * FLOOD_VALUE_BYTES * 1000 /
           sim->scenario.tuning.large_write_bytes_per_second;
}

/* Returns how long a flood takes while a shard on each loop is read this often, or never. */
static uint64_t time_flood_ms(struct sim *sim, uint64_t reads_per_ms)
{
    struct flood flood;
    uint64_t start_us = sim->now_us;
    start_flood(sim, &flood);
    while (!has_ebbed(sim, &flood)) {
        assert_true(sim->now_us < start_us + PATIENCE_MS * US_PER_MS);
        for (uint64_t i = 0; i < reads_per_ms; i++) {
            read_neighbours(sim);
        }
        sim_run_for(sim, 1);
    }
    return (sim->now_us - start_us) / US_PER_MS;
}

static void large_writes_pause_until_a_lull_or_many_small_requests(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    uint64_t all_pauses_ms = get_all_pauses_ms(sim);
    use_neighbours(sim);
    uint64_t beside_few_ms = time_flood_ms(sim, 0);
    assert_in_range(beside_few_ms, 1, all_pauses_ms / 2);
    assert_in_range(time_flood_ms(sim, 1), all_pauses_ms, all_pauses_ms + 2 * beside_few_ms);
    assert_in_range(time_flood_ms(sim, 12), beside_few_ms, all_pauses_ms * 3 / 4);
    assert_int_equal(get_version(sim, 1, ""), 3 * FLOOD_COUNT);
    script_end(sim);
}

static bool delay_frames(uint64_t from, uint64_t to, struct slice bytes, uint64_t *delay_us)
{
    (void)from;
    (void)to;
    (void)bytes;
    *delay_us = 12 * US_PER_MS;
    return true;
}

static void a_request_that_is_served_slowly_is_no_lull(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    use_neighbours(sim);
    sim->network.filter = delay_frames;
    struct flood flood;
    uint64_t start_us = sim->now_us;
    start_flood(sim, &flood);
    while (!has_ebbed(sim, &flood)) {
        script_succeed(sim, read_neighbours(sim), PATIENCE_MS);
    }
    assert_in_range((sim->now_us - start_us) / US_PER_MS, get_all_pauses_ms(sim), PATIENCE_MS);
    script_end(sim);
}

SCRIPT(a_small_write_does_not_wait_for_the_pause_after_a_large_one, 3)
{
    use_neighbours(sim);
    script_succeed(sim, put(sim, 1, "", FLOOD_VALUE_BYTES), PATIENCE_MS);
    struct outcome *small = put(sim, 1, "", 1);
    for (int ms = 0; !small->answered; ms++) {
        assert_in_range(ms, 0, 40); /* The pause would last 73 ms. */
        read_neighbours(sim);
        sim_run_for(sim, 1);
    }
    assert_int_equal(small->reason, REASON_OK);
}

/* A lease's renewal, or a step of a split, cannot wait for all their pauses. */
SCRIPT(small_writes_pass_the_large_ones_that_wait_for_a_pause, 3)
{
    struct flood flood;
    use_neighbours(sim);
    start_flood(sim, &flood);
    uint64_t start_us = sim->now_us;
    uint64_t small_count = 0;
    while (!has_ebbed(sim, &flood)) {
        struct outcome *small = put(sim, 1, "", 1);
        for (uint64_t ms = 0; !small->answered; ms++) {
            assert_in_range(ms, 0, get_all_pauses_ms(sim) / (FLOOD_COUNT - 1));
            read_neighbours(sim);
            sim_run_for(sim, 1);
        }
        small_count++;
        /* Nor do they keep the large ones from their turn. */
        assert_in_range((sim->now_us - start_us) / US_PER_MS, 0, 2 * get_all_pauses_ms(sim));
    }
    assert_int_equal(get_version(sim, 1, ""), FLOOD_COUNT + small_count);
}

SCRIPT(writes_that_wait_their_turn_follow_a_new_leader_and_count_once, 3)
{
    struct flood flood;
    use_neighbours(sim);
    start_flood(sim, &flood);
    script_transfer(sim, "default:0", 2);
    assert_true(sim_run_until(sim, has_ebbed, &flood, PATIENCE_MS));
    assert_int_equal(get_version(sim, 1, ""), FLOOD_COUNT);
}

/* ---- The catalog ---- */

SCRIPT(without_the_catalogs_quorum_a_group_serves_after_its_nodes_crash, 5)
{
    uint64_t group_id = DEFAULT_GROUP_ID + 1;
    create_keyspace(sim, "new", 1);
    script_succeed(sim, put(sim, 1, "new", 1), PATIENCE_MS);
    sim_run_for(sim, 100);

    /* Two of the group's three come back, and have not flushed the catalog's news of it. */
    uint64_t members[5] = {0};
    size_t member_count = 0;
    for (uint64_t node = 1; node <= 5; node++) {
        if (node_find_replica(script_node(sim, node), group_id) != NULL) {
            members[member_count++] = node;
        }
        node_crash(script_node(sim, node));
    }
    node_start(script_node(sim, members[0]));
    node_start(script_node(sim, members[1]));
    script_succeed(sim, put(sim, members[0], "new", 1), 3 * SCRIPT_ELECTION_MS);
    assert_int_equal(get_version(sim, members[1], "new"), 2);
    assert_int_equal(script_find_leader(sim, CATALOG_GROUP_ID), 0);

    for (uint64_t node = 1; node <= 5; node++) {
        if (!script_node(sim, node)->running) {
            node_start(script_node(sim, node));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_goes_and_comes_wakes_groups_a_few_at_a_time),
        cmocka_unit_test(a_node_that_stalls_does_not_take_the_others_for_silent),
        cmocka_unit_test(a_flooded_group_keeps_to_its_share_only_beside_others),
        cmocka_unit_test(large_writes_pause_until_a_lull_or_many_small_requests),
        cmocka_unit_test(a_request_that_is_served_slowly_is_no_lull),
        cmocka_unit_test(a_small_write_does_not_wait_for_the_pause_after_a_large_one),
        cmocka_unit_test(small_writes_pass_the_large_ones_that_wait_for_a_pause),
        cmocka_unit_test(writes_that_wait_their_turn_follow_a_new_leader_and_count_once),
        cmocka_unit_test(without_the_catalogs_quorum_a_group_serves_after_its_nodes_crash),
    };
    return cmocka_run_group_tests_name("neighbours", tests, NULL, NULL);
}
