/* The way to a tenant of etcd's API, while nodes race, lag or are cut off. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/etcd/call.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/as_etcd.h"

enum { PATIENCE_MS = 5 * SCRIPT_ELECTION_MS };

#define SERVER_NAME "shop.example"

static void call_by_name(struct route_call *call)
{
    route_as_etcd_from(call, (struct etcd_origin){.server_name = SERVER_NAME});
}

static void call_needing_leader(struct route_call *call)
{
    route_as_etcd_from(call, (struct etcd_origin){.requires_leader = true});
}

static struct outcome *put(struct sim *sim, uint64_t node, route_handler *way)
{
    Etcdserverpb__PutRequest request = ETCDSERVERPB__PUT_REQUEST__INIT;
    request.key = slice_to_field(slice_from_text("k"));
    return script_call(sim, node, way, &request.base);
}

/* It needs no leader, so only the gate can refuse it. */
static struct outcome *peek(struct sim *sim, uint64_t node, route_handler *way)
{
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    request.key = slice_to_field(slice_from_text("k"));
    request.serializable = true;
    return script_call(sim, node, way, &request.base);
}

static const Etcdserverpb__ResponseHeader *await_put(struct sim *sim, struct outcome *outcome)
{
    return ((const Etcdserverpb__PutResponse *)script_succeed(sim, outcome, PATIENCE_MS))->header;
}

SCRIPT(nodes_that_race_for_the_first_use_share_one_keyspace, 3)
{
    struct outcome *puts[] = {put(sim, 1, call_needing_leader), put(sim, 2, call_needing_leader),
                              put(sim, 3, route_as_etcd)};
    unsigned revisions = 0;
    for (size_t i = 0; i < COUNT_OF(puts); i++) {
        revisions |= 1U << await_put(sim, puts[i])->revision;
    }
    assert_int_equal(revisions, 1U << 2 | 1U << 3 | 1U << 4);
}

SCRIPT(a_node_that_has_missed_a_selector_sends_nobody_to_the_wrong_tenant, 3)
{
    uint64_t default_id = await_put(sim, put(sim, 3, call_by_name))->cluster_id;
    script_settle(sim);
    script_isolate(sim, 3);
    sim_run_for(sim, PATIENCE_MS);

    char *names[] = {SERVER_NAME};
    Flotilla__V1__EtcdSelectors selectors = FLOTILLA__V1__ETCD_SELECTORS__INIT;
    selectors.server_names = names;
    selectors.n_server_names = COUNT_OF(names);
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "shop";
    create.etcd = true;
    create.selectors = &selectors;
    script_succeed(sim, script_call(sim, 1, route_admin_create_keyspace, &create.base),
                   PATIENCE_MS);
    uint64_t shop_id = await_put(sim, put(sim, 1, call_by_name))->cluster_id;
    assert_int_not_equal(shop_id, default_id);

    assert_int_equal(script_await(sim, peek(sim, 3, route_as_etcd)), REASON_OK);
    assert_int_equal(script_await(sim, peek(sim, 3, call_by_name)), REASON_NO_QUORUM);
    script_heal(sim);
    assert_int_equal(await_put(sim, put(sim, 3, call_by_name))->cluster_id, shop_id);
}

SCRIPT(a_caller_that_needs_a_leader_is_refused_at_once_where_there_is_none, 3)
{
    await_put(sim, put(sim, 1, route_as_etcd));
    script_settle(sim);
    for (uint64_t node = 1; node <= 3; node++) {
        script_succeed(sim, peek(sim, node, call_needing_leader), PATIENCE_MS);
        script_isolate(sim, node);
        sim_run_for(sim, PATIENCE_MS);

        struct outcome *refused = put(sim, node, call_needing_leader);
        sim_run_for(sim, SCRIPT_ELECTION_MS / 4);
        assert_true(refused->answered);
        assert_int_equal(refused->reason, REASON_NO_QUORUM);
        assert_int_equal(script_await(sim, peek(sim, node, route_as_etcd)), REASON_OK);
        await_put(sim, put(sim, node % 3 + 1, call_needing_leader));
        script_heal(sim);
        script_settle(sim);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_that_race_for_the_first_use_share_one_keyspace),
        cmocka_unit_test(a_node_that_has_missed_a_selector_sends_nobody_to_the_wrong_tenant),
        cmocka_unit_test(a_caller_that_needs_a_leader_is_refused_at_once_where_there_is_none),
    };
    return cmocka_run_group_tests_name("etcd gate", tests, NULL, NULL);
}
