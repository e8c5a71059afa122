/* Alarms are raised when they should be; the seeded runs only check what happens during them. */
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/script.h"

enum { NOTICE_MS = 300 };

static void require_only_puts_refused(struct sim *sim)
{
    assert_int_equal(script_await(sim, script_put(sim, 2, "k", "v")), REASON_NO_SPACE);
    assert_string_equal(script_read(sim, 2, "ready"), "yes");
    script_transfer(sim, "default:0", 2);
    assert_int_equal(script_await(sim, script_put(sim, 2, "k", "v")), REASON_NO_SPACE);
}

static void delete_key(struct sim *sim, const char *key)
{
    Flotilla__V1__DeleteRequest delete = FLOTILLA__V1__DELETE_REQUEST__INIT;
    delete.target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY;
    delete.key = slice_to_field(slice_from_text(key));
    script_succeed(sim, script_call(sim, 2, route_kv_delete, &delete.base), NOTICE_MS);
}

SCRIPT(a_followers_low_disk_stops_puts_until_there_is_room_to_spare, 3)
{
    uint64_t min_bytes = sim->scenario.tuning.min_free_bytes;
    node_set_free_bytes(script_node(sim, 3), min_bytes - 1);
    sim_run_for(sim, NOTICE_MS);
    require_only_puts_refused(sim);
    delete_key(sim, "ready");

    node_set_free_bytes(script_node(sim, 3), min_bytes + 1);
    sim_run_for(sim, NOTICE_MS);
    assert_int_equal(script_await(sim, script_put(sim, 2, "k", "v")), REASON_NO_SPACE);
    node_set_free_bytes(script_node(sim, 3), 2 * min_bytes);
    sim_run_for(sim, NOTICE_MS);
    script_write(sim, 2, "k", "v");
}

SCRIPT(a_quotas_alarm_outlasts_its_leader_and_ends_with_a_delete, 3)
{
    Flotilla__V1__SetQuotaRequest set = FLOTILLA__V1__SET_QUOTA_REQUEST__INIT;
    set.target_case = FLOTILLA__V1__SET_QUOTA_REQUEST__TARGET_GROUP;
    set.group = "default:0";
    set.quota_bytes = 40;
    script_succeed(sim, script_call(sim, 1, route_admin_set_quota, &set.base), SCRIPT_ELECTION_MS);
    script_write(sim, 1, "large", "a value that takes the group past its quota");
    sim_run_for(sim, NOTICE_MS);
    require_only_puts_refused(sim);

    delete_key(sim, "large");
    sim_run_for(sim, NOTICE_MS);
    script_write(sim, 2, "k", "v");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_followers_low_disk_stops_puts_until_there_is_room_to_spare),
        cmocka_unit_test(a_quotas_alarm_outlasts_its_leader_and_ends_with_a_delete),
    };
    return cmocka_run_group_tests_name("alarm", tests, NULL, NULL);
}
