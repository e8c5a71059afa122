/* The quotas of tenants, through changes of the catalog's leader. */
#include "groups/routing/kv_routes.h"
#include "groups/routing/tenants/tenant_routes.h"
#include "groups/routing/tenants/warden.h"
#include "tests/sim/scripts/script.h"

enum { NOTICE_MS = 3 * WARDEN_MIN_PAUSE_MS };

static void set_size(struct sim *sim, uint64_t max_bytes)
{
    Flotilla__V1__SetTenantQuotaRequest set = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__INIT;
    set.tenant_case = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__TENANT_KEYSPACE;
    set.keyspace = "default";
    set.max_bytes = max_bytes;
    script_succeed(sim, script_call(sim, 1, route_admin_set_tenant_quota, &set.base),
                   SCRIPT_ELECTION_MS);
}

static void fill(struct sim *sim)
{
    set_size(sim, 40);
    script_write(sim, 1, "large", "a value that takes the tenant past its quota");
    sim_run_for(sim, NOTICE_MS);
    for (uint64_t node = 1; node <= 3; node++) {
        assert_int_equal(script_await(sim, script_put(sim, node, "k", "v")), REASON_NO_SPACE);
    }
    assert_string_equal(script_read(sim, 2, "k"), "");
}

SCRIPT(a_new_catalog_leader_keeps_a_tenant_full_until_it_has_room, 3)
{
    fill(sim);
    uint64_t leader = script_find_leader(sim, CATALOG_GROUP_ID);
    uint64_t other = leader % 3 + 1;
    node_crash(script_node(sim, leader));
    sim_run_for(sim, 3 * (uint64_t)SCRIPT_ELECTION_MS);
    assert_int_equal(script_await(sim, script_put(sim, other, "k", "v")), REASON_NO_SPACE);

    Flotilla__V1__DeleteRequest deletion = FLOTILLA__V1__DELETE_REQUEST__INIT;
    deletion.target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY;
    deletion.key = slice_to_field(slice_from_text("large"));
    script_succeed(sim, script_call(sim, other, route_kv_delete, &deletion.base), NOTICE_MS);
    sim_run_for(sim, NOTICE_MS);
    script_write(sim, other, "k", "v");
    node_start(script_node(sim, leader));
}

SCRIPT(a_raised_quota_lets_writes_in_at_once, 3)
{
    fill(sim);
    set_size(sim, 1000);
    script_write(sim, 3, "k", "v");
    sim_run_for(sim, NOTICE_MS);
    script_write(sim, 2, "k", "v");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_catalog_leader_keeps_a_tenant_full_until_it_has_room),
        cmocka_unit_test(a_raised_quota_lets_writes_in_at_once),
    };
    return cmocka_run_group_tests_name("tenants", tests, NULL, NULL);
}
