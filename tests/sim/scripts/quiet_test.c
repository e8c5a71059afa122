/* Faults of quiet groups and of leases that other systems have had, played on whole nodes. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/checks/settling.h"
#include "tests/sim/scripts/script.h"

SCRIPT(a_lagging_followers_campaign_wakes_the_one_that_can_win, 3)
{
    settling_require_rest(sim, 5000);
    network_cut(sim, 1, 2, false);
    network_cut(sim, 2, 1, false);
    script_write(sim, 1, "k", "missed by 2");
    sim_run_for(sim, 2 * SCRIPT_ELECTION_MS);

    script_isolate(sim, 1);
    assert_string_equal(script_read(sim, 2, "k"), "missed by 2");
    assert_int_equal(script_find_leader(sim, DEFAULT_GROUP_ID), 3);
}

static uint64_t keep_node_2_in_the_dark(uint64_t from, uint64_t to,
                                        const struct raft_message *message)
{
    (void)from;
    (void)message;
    return to == 2 ? SCRIPT_DROP : 0;
}

SCRIPT(node_heartbeats_keep_nobody_loyal_to_an_old_leader, 3)
{
    settling_require_rest(sim, 5000);
    script_filter(sim, keep_node_2_in_the_dark);
    script_transfer(sim, "default:0", 3);
    node_crash(script_node(sim, 3));
    assert_int_equal(script_get_status(sim, 2, DEFAULT_GROUP_ID).leader_node_id, 1);

    /* Node 1 is alive, and needs the vote of node 2, which still takes it for the leader. */
    script_heal(sim);
    script_write(sim, 2, "k", "v");
    node_start(script_node(sim, 3));
}

static uint64_t sum_terms(struct sim *sim)
{
    uint64_t sum = 0;
    for (uint64_t id = 1; id <= raft_check_get_last_group_id(sim->raft_check); id++) {
        sum += script_get_status(sim, 1, id).term;
    }
    return sum;
}

static void keep_busy(struct sim *sim, uint64_t node, uint64_t duration_ms)
{
    for (uint64_t spent_ms = 0; spent_ms < duration_ms; spent_ms += 250) {
        script_succeed(sim, script_put(sim, node, "busy", "v"), 100);
        sim_run_for(sim, 250);
    }
}

static void idle_groups_sleep_through_a_nodes_absence_and_return(void **state)
{
    (void)state;
    struct sim *sim = script_begin(1, 3);
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "idle";
    create.hashed = true;
    create.shards = 2000;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base), 10000);

    node_crash(script_node(sim, 3));
    sim_run_for(sim, 3 * SCRIPT_ELECTION_MS);
    settling_require_rest(sim, 0);
    keep_busy(sim, 1, 120000);

    /* Its return starts no election, and the busy group never waits. */
    uint64_t terms = sum_terms(sim);
    node_start(script_node(sim, 3));
    keep_busy(sim, 1, 3 * SCRIPT_ELECTION_MS);
    assert_int_equal(sum_terms(sim), terms);

    for (uint64_t node = 1; node <= 3; node++) {
        node_hand_over(script_node(sim, node));
        sim_run_for(sim, 500);
        node_stop(script_node(sim, node));
        node_start(script_node(sim, node));
        keep_busy(sim, 1 + node % 3, SCRIPT_ELECTION_MS);
    }
    script_end(sim);
}

static struct outcome *renew(struct sim *sim, uint64_t node, uint64_t lease)
{
    Flotilla__V1__KeepLeaseAliveRequest request = FLOTILLA__V1__KEEP_LEASE_ALIVE_REQUEST__INIT;
    request.id = lease;
    return script_call(sim, node, route_kv_keep_lease_alive, &request.base);
}

static uint64_t put_with_lease(struct sim *sim, const char *key, uint64_t ttl_ms)
{
    Flotilla__V1__GrantLeaseRequest grant = FLOTILLA__V1__GRANT_LEASE_REQUEST__INIT;
    grant.ttl_ms = ttl_ms;
    const Flotilla__V1__GrantLeaseResponse *granted =
        script_succeed(sim, script_call(sim, 1, route_kv_grant_lease, &grant.base), 100);
    Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
    put.key = slice_to_field(slice_from_text(key));
    put.value = slice_to_field(slice_make("held", sizeof "held"));
    put.lease = granted->lease->id;
    script_succeed(sim, script_call(sim, 1, route_kv_put, &put.base), 100);
    return put.lease;
}

SCRIPT(a_stalled_leader_neither_revokes_nor_renews_a_lease, 3)
{
    enum { TTL_MS = 1000 };
    uint64_t kept = put_with_lease(sim, "kept", TTL_MS);
    uint64_t lapsed = put_with_lease(sim, "lapsed", TTL_MS);
    struct sim_node *stalled = script_node(sim, 1);
    stalled->paused_until_us = sim->now_us + 10 * TTL_MS * US_PER_MS;
    struct outcome *through_stalled = renew(sim, 1, lapsed);

    /* The election outlasts the lease, but its holder gets time to renew with the new leader. */
    while (sim->now_us < stalled->paused_until_us + 3 * TTL_MS * US_PER_MS) {
        enum reason reason = script_await(sim, renew(sim, 2, kept));
        assert_true(reason == REASON_OK || reason == REASON_OUTCOME_UNKNOWN);
        sim_run_for(sim, TTL_MS / 4);
    }
    assert_string_equal(script_read(sim, 1, "kept"), "held");
    assert_int_equal(script_await(sim, through_stalled), REASON_NOT_FOUND);
    assert_string_equal(script_read(sim, 1, "lapsed"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lagging_followers_campaign_wakes_the_one_that_can_win),
        cmocka_unit_test(node_heartbeats_keep_nobody_loyal_to_an_old_leader),
        cmocka_unit_test(idle_groups_sleep_through_a_nodes_absence_and_return),
        cmocka_unit_test(a_stalled_leader_neither_revokes_nor_renews_a_lease),
    };
    return cmocka_run_group_tests_name("quiet", tests, NULL, NULL);
}
