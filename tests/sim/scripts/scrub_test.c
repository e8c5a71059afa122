/* Scrubs find damage, mend it where a majority can, and cost a quiet group nothing. */
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/scrub/alarm.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/etcd/alarms.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/as_etcd.h"

enum { INTERVAL_MS = 3000, PATIENCE_MS = 5 * INTERVAL_MS };

/* As a host does when it starts. */
static void lay_slots_out(struct host *host, uint64_t unused)
{
    (void)unused;
    host_read_clock(host);
    scrub_init(host);
}

static void start_scrubbing(struct sim *sim)
{
    script_settle(sim);
    sim->scenario.tuning.scrub_interval_ms = INTERVAL_MS;
    script_retune(sim);
    for (size_t i = 0; i < sim->scenario.node_count; i++) {
        for (size_t loop = 0; loop < sim->nodes[i].loop_count; loop++) {
            loop_post_call(&sim->nodes[i].loops[loop], lay_slots_out, 0);
        }
    }
}

static const struct replica *find_any_replica(struct sim *sim, uint64_t node, uint64_t group_id)
{
    const struct sim_node *machine = script_node(sim, node);
    return group_find(machine->loops[group_id % machine->loop_count].host, group_id)->replica;
}

struct awaited {
    uint64_t group_id;
    Flotilla__Disk__V1__Repair repair;
};

static bool has_repair(struct sim *sim, void *context)
{
    const struct awaited *awaited = context;
    const struct directory_group *group = rot_find_group(sim, awaited->group_id);
    return group != NULL && group->damage != NULL && group->damage->repair == awaited->repair;
}

static const Flotilla__Disk__V1__CatalogDamage *await_repair(struct sim *sim, uint64_t group_id,
                                                             Flotilla__Disk__V1__Repair repair)
{
    assert_true(sim_run_until(sim, has_repair, &(struct awaited){group_id, repair}, PATIENCE_MS));
    return rot_find_group(sim, group_id)->damage;
}

static bool is_any_condemned(struct sim *sim, void *unused)
{
    (void)unused;
    return sim->rot.condemned_count > 0;
}

static void require_mended(struct sim *sim, uint64_t node, uint64_t group_id)
{
    const Flotilla__Disk__V1__CatalogDamage *damage = await_repair(sim, group_id, REPAIR(MENDED));
    assert_int_equal(damage->n_node_ids, 1);
    assert_int_equal(damage->node_ids[0], node);
    assert_false(rot_is_state_spoilt(script_node(sim, node), group_id));
}

SCRIPT(quiet_groups_are_scrubbed_without_an_entry_or_an_election, 3)
{
    sim_run_for(sim, 3 * sim->scenario.tuning.flush_interval_ms); /* Earlier writes leave more. */
    start_scrubbing(sim);
    struct raft_status before = script_get_status(sim, 1, DEFAULT_GROUP_ID);
    uint64_t write_number = script_node(sim, 2)->volume->witnessed_number;
    const struct host *host = find_any_replica(sim, 2, DEFAULT_GROUP_ID)->host;
    for (uint64_t waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms += 100) {
        sim_run_for(sim, 100);
        assert_true(script_get_status(sim, 1, DEFAULT_GROUP_ID).quiet);
    }
    assert_true(host->scrub.paid_until_us / 1000 + INTERVAL_MS + 100 >= host->now_ms);
    assert_int_equal(script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index, before.last_index);
    assert_int_equal(script_node(sim, 2)->volume->witnessed_number, write_number);
}

SCRIPT(a_state_or_a_log_is_mended_on_a_follower_a_leader_and_the_catalog, 3)
{
    start_scrubbing(sim);
    rot_spoil_state(script_node(sim, 1), DEFAULT_GROUP_ID, 1);
    rot_spoil_log(script_node(sim, 2), CATALOG_GROUP_ID);
    require_mended(sim, 1, DEFAULT_GROUP_ID);
    require_mended(sim, 2, CATALOG_GROUP_ID);
    assert_int_not_equal(script_find_leader(sim, DEFAULT_GROUP_ID), 1);

    /* The copy was confirmed, so it helps to outvote the next. */
    uint64_t first_id = rot_find_group(sim, DEFAULT_GROUP_ID)->damage->alarm_id;
    rot_spoil_state(script_node(sim, 3), DEFAULT_GROUP_ID, 1);
    assert_int_not_equal(await_repair(sim, DEFAULT_GROUP_ID, REPAIR(REBUILDING))->alarm_id,
                         first_id);
    require_mended(sim, 3, DEFAULT_GROUP_ID);
    assert_int_equal(sim->rot.condemned_count, 3);
}

static void keep_writing(struct sim *sim, uint64_t duration_ms)
{
    for (uint64_t waited_ms = 0; waited_ms < duration_ms && sim->rot.condemned_count == 0;
         waited_ms += 2) {
        script_put(sim, 1, "k", "v");
        sim_run_for(sim, 2);
    }
}

SCRIPT(a_busy_group_is_compared_at_an_entry, 3)
{
    start_scrubbing(sim);
    rot_spoil_state(script_node(sim, 3), DEFAULT_GROUP_ID, 1);
    keep_writing(sim, INTERVAL_MS + 1000);
    assert_int_equal(sim->rot.condemned_count, 1);
    require_mended(sim, 3, DEFAULT_GROUP_ID);
}

static uint64_t drop_for_node_2(uint64_t from, uint64_t to, const struct raft_message *message)
{
    (void)from;
    return to == 2 && message->entry_count > 0 ? SCRIPT_DROP : 0;
}

static bool is_examined(struct sim *sim, void *unused)
{
    (void)unused;
    return find_any_replica(sim, 3, DEFAULT_GROUP_ID)->examination != NULL;
}

/* Node 2 is sound, but lacks a write that was acknowledged on the word of nodes 1 and 3. */
SCRIPT(a_condemned_replica_takes_no_snapshot_that_lacks_what_it_acknowledged, 3)
{
    sim->scenario.tuning.scrub_bytes_per_second = 16 * KIB;
    start_scrubbing(sim);
    rot_spoil_state(script_node(sim, 3), DEFAULT_GROUP_ID, 1);
    assert_true(sim_run_until(sim, is_examined, NULL, PATIENCE_MS));
    sim_run_for(sim, 20);
    script_filter(sim, drop_for_node_2);
    script_write(sim, 1, "k", "promised");
    assert_true(sim_run_until(sim, is_any_condemned, NULL, PATIENCE_MS));
    sim_run_for(sim, 20);
    node_crash(script_node(sim, 1));
    node_crash(script_node(sim, 3));
    node_start(script_node(sim, 3));

    sim_run_for(sim, PATIENCE_MS);
    assert_non_null(find_any_replica(sim, 3, DEFAULT_GROUP_ID)->quarantine);
    assert_int_equal(script_find_leader(sim, DEFAULT_GROUP_ID), 0);
    script_heal(sim);
    node_start(script_node(sim, 1));
    require_mended(sim, 3, DEFAULT_GROUP_ID);
    assert_string_equal(script_read(sim, 3, "k"), "promised");
}

SCRIPT(a_rebuild_needs_no_leader, 3)
{
    start_scrubbing(sim);
    rot_spoil_log(script_node(sim, 3), DEFAULT_GROUP_ID);
    assert_true(sim_run_until(sim, is_any_condemned, NULL, PATIENCE_MS));
    node_crash(script_node(sim, 1));
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    script_write(sim, 3, "k", "v");
    node_start(script_node(sim, 1));
}

static bool is_snapshot(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    (void)from;
    (void)to;
    return envelope->body_case == SCRIPT_BODY(SNAPSHOT);
}

SCRIPT(a_stopped_replica_cannot_be_made_to_stand, 3)
{
    start_scrubbing(sim);
    script_drop(sim, is_snapshot);
    rot_spoil_state(script_node(sim, 3), DEFAULT_GROUP_ID, 1);
    assert_true(sim_run_until(sim, is_any_condemned, NULL, PATIENCE_MS));
    Flotilla__V1__StartElectionRequest elect = FLOTILLA__V1__START_ELECTION_REQUEST__INIT;
    elect.group = "default:0";
    elect.node = "n3";
    struct outcome *outcome = script_call(sim, 1, route_admin_start_election, &elect.base);
    assert_int_equal(script_await(sim, outcome), REASON_PRECONDITION_FAILED);
    script_heal(sim);
    require_mended(sim, 3, DEFAULT_GROUP_ID);
}

static void a_crash_at_any_step_of_a_rebuild_leaves_it_quarantined_or_whole(void **state)
{
    (void)state;
    for (uint64_t steps = 0; steps < 240; steps += 8) {
        struct sim *sim = script_begin(steps, 3);
        uint64_t group_id = steps % 16 == 0 ? DEFAULT_GROUP_ID : CATALOG_GROUP_ID;
        start_scrubbing(sim);
        rot_spoil_state(script_node(sim, 2), group_id, 1);
        assert_true(sim_run_until(sim, is_any_condemned, NULL, PATIENCE_MS));
        script_run_events(sim, steps);
        node_crash(script_node(sim, 2));
        node_start(script_node(sim, 2));
        require_mended(sim, 2, group_id);
        script_end(sim);
    }
}

static void require_only_an_alarm(struct sim *sim, size_t node_count)
{
    assert_int_equal(await_repair(sim, DEFAULT_GROUP_ID, REPAIR(NO_MAJORITY))->n_node_ids,
                     node_count);
    script_write(sim, 1, "k", "v");
    sim_run_for(sim, 2 * INTERVAL_MS);
    assert_int_equal(sim->rot.condemned_count, 0);
    assert_true(rot_is_state_spoilt(script_node(sim, 2), DEFAULT_GROUP_ID));
    rot_restore_state(script_node(sim, 1), DEFAULT_GROUP_ID);
    rot_restore_state(script_node(sim, 2), DEFAULT_GROUP_ID);
    await_repair(sim, DEFAULT_GROUP_ID, REPAIR(MENDED));
}

SCRIPT(two_replicas_that_differ_only_raise_an_alarm, 2)
{
    start_scrubbing(sim);
    rot_spoil_state(script_node(sim, 2), DEFAULT_GROUP_ID, 1);
    require_only_an_alarm(sim, 2);
}

SCRIPT(so_do_three_that_all_differ, 3)
{
    start_scrubbing(sim);
    rot_spoil_state(script_node(sim, 1), DEFAULT_GROUP_ID, 1);
    rot_spoil_state(script_node(sim, 2), DEFAULT_GROUP_ID, 2);
    require_only_an_alarm(sim, 3);
}

/* As if node 1 had been damaged before it filled node 2. */
SCRIPT(a_replica_and_its_unconfirmed_copy_outvote_nobody, 3)
{
    script_change(sim, 1, SCRIPT_CHANGE(REMOVE), 2);
    for (size_t i = 0; i < 2 * sim->scenario.tuning.min_trim_entries; i++) {
        script_write(sim, 1, "k", "v");
    }
    sim_run_for(sim, 3 * sim->scenario.tuning.flush_interval_ms);
    script_change(sim, 1, SCRIPT_CHANGE(ADD_LEARNER), 2);
    script_change(sim, 1, SCRIPT_CHANGE(PROMOTE), 2);
    start_scrubbing(sim);
    rot_spoil_state(script_node(sim, 1), DEFAULT_GROUP_ID, 1);
    rot_spoil_state(script_node(sim, 2), DEFAULT_GROUP_ID, 1);
    require_only_an_alarm(sim, 3);
}

SCRIPT(a_scrub_keeps_to_its_rate, 3)
{
    enum { VALUE_BYTES = 4 * KIB, VALUE_COUNT = 16, RATE = 32 * KIB };
    static char value[VALUE_BYTES];
    memset(value, 'v', sizeof value - 1);
    for (int i = 0; i < VALUE_COUNT; i++) {
        script_write(sim, 1, (char[]){(char)('a' + i), 0}, value);
    }
    sim->scenario.tuning.scrub_bytes_per_second = RATE;
    start_scrubbing(sim);
    rot_spoil_state(script_node(sim, 3), DEFAULT_GROUP_ID, 1);
    assert_true(sim_run_until(sim, is_examined, NULL, PATIENCE_MS));
    /* Each value is in the state and in the log. */
    assert_false(
        sim_run_until(sim, is_any_condemned, NULL, 2 * VALUE_BYTES * VALUE_COUNT * 1000 / RATE));
    assert_true(sim_run_until(sim, is_any_condemned, NULL, 2 * PATIENCE_MS));
}

static const void *ask_tenant(struct sim *sim, uint64_t node, const void *request)
{
    return script_succeed(sim, script_call(sim, node, route_as_etcd, request), PATIENCE_MS);
}

static void bound_snapshots(struct sim *sim, uint64_t node, uint64_t max_bytes)
{
    node_crash(script_node(sim, node));
    script_node(sim, node)->max_snapshot_bytes = max_bytes;
    node_start(script_node(sim, node));
}

SCRIPT(an_etcd_tenant_is_told_of_its_own_damage_until_it_is_mended, 3)
{
    enum { TENANT_GROUP_ID = DEFAULT_GROUP_ID + 1 };
    Etcdserverpb__AlarmRequest alarm = ETCDSERVERPB__ALARM_REQUEST__INIT;
    Etcdserverpb__StatusRequest status = ETCDSERVERPB__STATUS_REQUEST__INIT;
    ask_tenant(sim, 1, &status);
    start_scrubbing(sim);
    bound_snapshots(sim, 3, 1);
    script_settle(sim);
    rot_spoil_state(script_node(sim, 3), TENANT_GROUP_ID, 1);
    rot_spoil_state(script_node(sim, 2), DEFAULT_GROUP_ID, 1);
    await_repair(sim, TENANT_GROUP_ID, REPAIR(REBUILDING));
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    for (uint64_t node = 1; node <= 3; node++) {
        const Etcdserverpb__StatusResponse *response = ask_tenant(sim, node, &status);
        assert_int_equal(response->n_errors, 1);
        assert_string_equal(response->errors[0], "memberID:3 alarm:CORRUPT ");
    }
    Etcdserverpb__AlarmRequest disarm = alarm;
    disarm.action = ETCDSERVERPB__ALARM_REQUEST__ALARM_ACTION__DEACTIVATE;
    disarm.alarm = ETCD_ALARM(CORRUPT);
    disarm.memberid = 3;
    assert_int_equal(script_await(sim, script_call(sim, 1, route_as_etcd, &disarm.base)),
                     REASON_PRECONDITION_FAILED);

    bound_snapshots(sim, 3, 0);
    require_mended(sim, 3, TENANT_GROUP_ID);
    require_mended(sim, 2, DEFAULT_GROUP_ID);
    script_settle(sim);
    assert_int_equal(((const Etcdserverpb__AlarmResponse *)ask_tenant(sim, 3, &alarm))->n_alarms,
                     0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quiet_groups_are_scrubbed_without_an_entry_or_an_election),
        cmocka_unit_test(a_state_or_a_log_is_mended_on_a_follower_a_leader_and_the_catalog),
        cmocka_unit_test(a_busy_group_is_compared_at_an_entry),
        cmocka_unit_test(a_condemned_replica_takes_no_snapshot_that_lacks_what_it_acknowledged),
        cmocka_unit_test(a_rebuild_needs_no_leader),
        cmocka_unit_test(a_stopped_replica_cannot_be_made_to_stand),
        cmocka_unit_test(a_crash_at_any_step_of_a_rebuild_leaves_it_quarantined_or_whole),
        cmocka_unit_test(two_replicas_that_differ_only_raise_an_alarm),
        cmocka_unit_test(so_do_three_that_all_differ),
        cmocka_unit_test(a_replica_and_its_unconfirmed_copy_outvote_nobody),
        cmocka_unit_test(a_scrub_keeps_to_its_rate),
        cmocka_unit_test(an_etcd_tenant_is_told_of_its_own_damage_until_it_is_mended),
    };
    return cmocka_run_group_tests_name("scrub", tests, NULL, NULL);
}
