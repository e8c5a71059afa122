/* However a leader loses its place, it serves no read under a lease once its successor writes. Its
 * clock is as slow, and the others' are as fast, as the committed drift allows. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/script.h"

enum { DRIFT_PPM = 200000, MILLION = 1000000, READ_EVERY_MS = 5 };

static struct outcome *read_under_lease(struct sim *sim)
{
    Flotilla__V1__GetRequest get = FLOTILLA__V1__GET_REQUEST__INIT;
    get.key = slice_to_field(slice_from_text("k"));
    get.consistency = FLOTILLA__V1__CONSISTENCY__CONSISTENCY_LEASE;
    return script_call(sim, 1, route_kv_get, &get.base);
}

static void give_node_1_a_lease(struct sim *sim)
{
    for (uint64_t node = 1; node <= 3; node++) {
        node_stop(script_node(sim, node));
        script_node(sim, node)->clock_rate_ppm =
            node == 1 ? MILLION - DRIFT_PPM : MILLION + DRIFT_PPM;
        node_start(script_node(sim, node));
    }
    Flotilla__V1__SetTimingRequest set = FLOTILLA__V1__SET_TIMING_REQUEST__INIT;
    set.target_case = FLOTILLA__V1__SET_TIMING_REQUEST__TARGET_GROUP;
    set.group = "default:0";
    set.drift_case = FLOTILLA__V1__SET_TIMING_REQUEST__DRIFT_MAX_DRIFT_PPM;
    set.max_drift_ppm = DRIFT_PPM;
    script_succeed(sim, script_call(sim, 1, route_admin_set_timing, &set.base),
                   5 * SCRIPT_ELECTION_MS);
    script_transfer(sim, "default:0", 1);
    script_write(sim, 1, "k", "old");
    while (sim->situations[SITUATION_LEASE_READ] == 0) {
        script_succeed(sim, read_under_lease(sim), SCRIPT_ELECTION_MS);
        assert_true(sim->now_us < 20 * SCRIPT_ELECTION_MS * US_PER_MS);
    }
}

/* Returns how many reads node 1 served under its lease meanwhile. The checker judges each. */
static uint64_t write_on_node_2_while_node_1_reads(struct sim *sim)
{
    uint64_t earlier_count = sim->situations[SITUATION_LEASE_READ];
    Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
    put.key = put.request_id = slice_to_field(slice_from_text("k"));
    put.value = slice_to_field(slice_make("new", sizeof "new"));
    struct outcome *write = script_call(sim, 2, route_kv_put, &put.base);
    while (!write->answered) {
        read_under_lease(sim);
        sim_run_for(sim, READ_EVERY_MS);
    }
    assert_int_equal(write->reason, REASON_OK);

    struct outcome *late = read_under_lease(sim);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    uint64_t served_count = sim->situations[SITUATION_LEASE_READ] - earlier_count;
    script_heal(sim);
    script_succeed(sim, late, 3 * SCRIPT_ELECTION_MS);
    assert_string_equal(script_read_value(late), "new");
    return served_count;
}

static bool is_taking_over;

static uint64_t note_take_over(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    (void)to;
    is_taking_over = is_taking_over || message->type == RAFT_TAKE_OVER;
    return 0;
}

static bool has_sent_take_over(struct sim *sim, void *unused)
{
    (void)sim;
    (void)unused;
    return is_taking_over;
}

SCRIPT(a_successor_waits_out_a_lease_that_was_not_given_up, 3)
{
    give_node_1_a_lease(sim);
    is_taking_over = false;
    script_filter(sim, note_take_over);
    Flotilla__V1__TransferLeadershipRequest transfer =
        FLOTILLA__V1__TRANSFER_LEADERSHIP_REQUEST__INIT;
    transfer.group = "default:0";
    transfer.node = "n2";
    script_call(sim, 1, route_admin_transfer_leadership, &transfer.base);
    assert_true(sim_run_until(sim, has_sent_take_over, NULL, 100));
    script_isolate(sim, 1);
    assert_true(write_on_node_2_while_node_1_reads(sim) > 0);
}

static void force_election_of_node_2(struct sim *sim)
{
    Flotilla__V1__StartElectionRequest elect = FLOTILLA__V1__START_ELECTION_REQUEST__INIT;
    elect.group = "default:0";
    elect.node = "n2";
    script_call(sim, 2, route_admin_start_election, &elect.base);
}

SCRIPT(the_winner_of_a_forced_election_waits_the_lease_out, 3)
{
    give_node_1_a_lease(sim);
    script_isolate(sim, 1);
    force_election_of_node_2(sim);
    assert_true(write_on_node_2_while_node_1_reads(sim) > 0);
}

SCRIPT(voters_keep_to_a_lease_through_a_restart, 3)
{
    give_node_1_a_lease(sim);
    script_isolate(sim, 1);
    for (uint64_t node = 2; node <= 3; node++) {
        node_crash(script_node(sim, node));
        node_start(script_node(sim, node));
    }
    force_election_of_node_2(sim);
    assert_true(write_on_node_2_while_node_1_reads(sim) > 0);
}

SCRIPT(a_lease_on_a_slow_clock_ends_before_fast_ones_elect, 3)
{
    give_node_1_a_lease(sim);
    script_isolate(sim, 1);
    assert_true(write_on_node_2_while_node_1_reads(sim) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_successor_waits_out_a_lease_that_was_not_given_up),
        cmocka_unit_test(the_winner_of_a_forced_election_waits_the_lease_out),
        cmocka_unit_test(voters_keep_to_a_lease_through_a_restart),
        cmocka_unit_test(a_lease_on_a_slow_clock_ends_before_fast_ones_elect),
    };
    return cmocka_run_group_tests_name("lease", tests, NULL, NULL);
}
