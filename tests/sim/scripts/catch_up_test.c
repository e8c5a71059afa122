/* When a restarted node says that it is ready. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/catch_up.h"
#include "groups/routing/route_call.h"
#include "tests/sim/scripts/script.h"

static bool ready;

static void note_ready(void *context)
{
    (void)context;
    ready = true;
}

static void await_catching_up(struct route_call *call)
{
    catch_up_await(call->router, note_ready, NULL);
    route_succeed(call, call->request);
}

static void restart(struct sim *sim, uint64_t node)
{
    Flotilla__V1__GetStatusRequest any = FLOTILLA__V1__GET_STATUS_REQUEST__INIT;
    ready = false;
    node_start(script_node(sim, node));
    script_succeed(sim, script_call(sim, node, await_catching_up, &any.base), SCRIPT_ELECTION_MS);
}

static uint64_t keep_entries_from_3(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    return to == 3 && message->entry_count > 0 ? SCRIPT_DROP : 0;
}

static size_t count_lagging_groups(struct sim *sim)
{
    Flotilla__V1__ListGroupsRequest list = FLOTILLA__V1__LIST_GROUPS_REQUEST__INIT;
    list.filter = FLOTILLA__V1__GROUP_FILTER__GROUP_FILTER_LAGGING;
    list.prefix = "default:";
    const Flotilla__V1__ListGroupsResponse *found = script_succeed(
        sim, script_call(sim, 2, route_admin_list_groups, &list.base), SCRIPT_ELECTION_MS);
    return found->n_groups;
}

SCRIPT(a_node_is_not_ready_for_as_long_as_one_voter_is_behind, 3)
{
    node_crash(script_node(sim, 3));
    script_write(sim, 1, "missed", "yes");
    script_filter(sim, keep_entries_from_3);
    restart(sim, 3);
    sim_run_for(sim, 2 * (uint64_t)CATCH_UP_LEADERLESS_MS);
    assert_false(ready);
    assert_int_equal(count_lagging_groups(sim), 1);

    script_heal(sim);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    assert_true(ready);
    assert_int_equal(count_lagging_groups(sim), 0);
}

SCRIPT(a_node_whose_groups_have_no_quorum_is_ready_soon, 3)
{
    for (uint64_t node = 1; node <= 3; node++) {
        node_crash(script_node(sim, node));
    }
    restart(sim, 3);
    sim_run_for(sim, sim->scenario.tuning.node_silent_ms);
    assert_false(ready);
    sim_run_for(sim, CATCH_UP_LEADERLESS_MS / 2);
    assert_true(ready);
    node_start(script_node(sim, 1));
    node_start(script_node(sim, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_is_not_ready_for_as_long_as_one_voter_is_behind),
        cmocka_unit_test(a_node_whose_groups_have_no_quorum_is_ready_soon),
    };
    return cmocka_run_group_tests_name("catch_up", tests, NULL, NULL);
}
