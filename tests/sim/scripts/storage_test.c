/* Faults of disks and restarts that other systems have had, played on whole nodes. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/scripts/script.h"
#include "tests/support/memory_engine.h"

static void cut_power(struct sim *sim)
{
    for (size_t i = 0; i < sim->scenario.node_count; i++) {
        node_crash(&sim->nodes[i]);
    }
    for (size_t i = 0; i < sim->scenario.node_count; i++) {
        node_start(&sim->nodes[i]);
    }
}

static void cut_power_at_each_acknowledgement(struct sim *sim)
{
    for (int i = 0; i < 10; i++) {
        char value[16];
        snprintf(value, sizeof value, "%d", i);
        script_write(sim, 1, "k", value);
        cut_power(sim);
        assert_string_equal(script_read(sim, sim->scenario.node_count, "k"), value);
    }
}

SCRIPT(a_sole_voter_keeps_what_it_acknowledged_through_a_power_cut, 1)
{
    cut_power_at_each_acknowledgement(sim);
}

SCRIPT(all_voters_keep_what_they_acknowledged_through_a_power_cut, 3)
{
    cut_power_at_each_acknowledgement(sim);
}

SCRIPT(a_voter_that_lost_power_carries_a_write_to_a_lagging_one, 3)
{
    script_isolate(sim, 3);
    script_write(sim, 1, "k", "on two disks");
    node_crash(script_node(sim, 1));
    node_crash(script_node(sim, 2));
    script_heal(sim);
    node_start(script_node(sim, 2));
    assert_string_equal(script_read(sim, 3, "k"), "on two disks");
    node_start(script_node(sim, 1));
}

/* A key's version counts its puts, so an entry that is skipped or applied twice shows. */
SCRIPT(hundreds_of_kills_skip_and_repeat_no_entry, 3)
{
    enum { KILLS = 200, PUTS_A_KILL = 4 };
    uint64_t acknowledged_count = 0;
    uint64_t unknown_count = 0;
    sim->scenario.tuning.flush_interval_ms = 3;
    sim->scenario.tuning.min_trim_entries = 1;
    for (int kill = 0; kill < KILLS; kill++) {
        script_write(sim, 1, "other", "v");
        struct outcome *puts[PUTS_A_KILL];
        for (size_t i = 0; i < PUTS_A_KILL; i++) {
            puts[i] = script_put(sim, rng_between(&sim->rng, 1, 3), "counter", "v");
            sim_run_for(sim, rng_below(&sim->rng, 4));
        }
        struct sim_node *victim = script_node(sim, rng_between(&sim->rng, 1, 3));
        node_crash(victim);
        node_start(victim);
        for (size_t i = 0; i < PUTS_A_KILL; i++) {
            enum reason reason = script_await(sim, puts[i]);
            acknowledged_count += reason == REASON_OK;
            unknown_count += !reason_is_certain(reason);
        }
    }
    const Flotilla__V1__GetResponse *get =
        script_succeed(sim, script_get(sim, 1, "counter"), 3 * SCRIPT_ELECTION_MS);
    assert_true(acknowledged_count > KILLS);
    assert_in_range(get->item->version, acknowledged_count, acknowledged_count + unknown_count);
    assert_true(sim->situations[SITUATION_RESTART_ON_TRIMMED_LOG] > 0);
}

static void hang_syncs_for_a_minute(struct sim *sim, uint64_t node)
{
    script_node(sim, node)->stuck_until_us = sim->now_us + 60000 * US_PER_MS;
    while (sim->now_us < script_node(sim, node)->stuck_until_us) {
        script_write(sim, 3, "k", "during");
        sim_run_for(sim, 500);
    }
    assert_string_equal(script_read(sim, node, "k"), "during");
}

SCRIPT(writes_go_on_while_the_leaders_syncs_hang, 3)
{
    hang_syncs_for_a_minute(sim, 1);
}

SCRIPT(writes_go_on_while_a_followers_syncs_hang, 3)
{
    hang_syncs_for_a_minute(sim, 2);
}

static bool has_trimmed(struct sim *sim, void *context)
{
    (void)context;
    return script_get_status(sim, 1, DEFAULT_GROUP_ID).base_index > 0 &&
           script_node(sim, 1)->batches.count == 0;
}

static void write_until_trimmed(struct sim *sim)
{
    for (uint64_t i = 0; i < sim->scenario.tuning.min_trim_entries; i++) {
        script_write(sim, 1, "k", "trimmed");
    }
    assert_true(sim_run_until(sim, has_trimmed, NULL, 2 * sim->scenario.tuning.flush_interval_ms));
}

SCRIPT(a_power_cut_just_after_a_trim_leaves_no_gap, 3)
{
    write_until_trimmed(sim);
    cut_power(sim);
    assert_string_equal(script_read(sim, 1, "k"), "trimmed");
}

/* Otherwise a crash could leave state behind that no record accounts for. */
SCRIPT(a_replica_whose_record_is_not_synced_stores_no_state, 3)
{
    enum { NEW_GROUP_ID = DEFAULT_GROUP_ID + 1 };
    struct sim_node *node = script_node(sim, 3);
    node->worker_stuck_until_us = UINT64_MAX;
    Flotilla__V1__CreateKeyspaceRequest create = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    create.name = "new";
    script_call(sim, 1, route_admin_create_keyspace, &create.base);
    sim_run_for(sim, 100);
    node->worker_stuck_until_us = 0;
    node->stuck_until_us = UINT64_MAX;
    sim_run_for(sim, 2 * sim->scenario.tuning.flush_interval_ms);
    assert_non_null(node_find_replica(node, NEW_GROUP_ID));

    struct state_store *store = state_store_create(node->volume->state_engine, 0);
    struct engine_cursor *cursor = state_store_cut_group(store, NEW_GROUP_ID);
    struct slice key;
    struct slice value;
    assert_false(node->volume->state_engine->ops->next(cursor, &key, &value));
    node->volume->state_engine->ops->close_cursor(cursor);
    state_store_destroy(store);
    node_recover(node);
}

/* An engine may flush at any time. */
SCRIPT(the_catalogs_first_contents_may_outlast_its_first_record, 3)
{
    struct sim_node *node = script_node(sim, 4);
    script_join(sim, 4);
    node->stuck_until_us = UINT64_MAX;
    sim_run_for(sim, 10);
    struct engine *engine = node->volume->state_engine;
    engine->ops->flush(engine);
    assert_int_equal(state_store_find_group(engine, 1), CATALOG_GROUP_ID);
    node_crash(node);
    node_recover(node);
    node_start(node);
    script_write(sim, 4, "k", "v");
}

static void exit_if_gap_is_named(enum fatal_cause cause, const char *message)
{
    _exit(strstr(message, "state is older than the start of its log") != NULL ? (int)cause : 1);
}

SCRIPT(a_state_older_than_its_log_stops_the_node, 3)
{
    write_until_trimmed(sim);
    pid_t child = fork();
    if (child == 0) {
        struct sim_node *node = script_node(sim, 1);
        node_crash(node);
        node->volume->state_engine = memory_engine_create(MEMORY_ENGINE_STATE);
        fatal_set_hook(exit_if_gap_is_named);
        node_start(node);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), FATAL_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sole_voter_keeps_what_it_acknowledged_through_a_power_cut),
        cmocka_unit_test(all_voters_keep_what_they_acknowledged_through_a_power_cut),
        cmocka_unit_test(a_voter_that_lost_power_carries_a_write_to_a_lagging_one),
        cmocka_unit_test(hundreds_of_kills_skip_and_repeat_no_entry),
        cmocka_unit_test(writes_go_on_while_the_leaders_syncs_hang),
        cmocka_unit_test(writes_go_on_while_a_followers_syncs_hang),
        cmocka_unit_test(a_power_cut_just_after_a_trim_leaves_no_gap),
        cmocka_unit_test(a_replica_whose_record_is_not_synced_stores_no_state),
        cmocka_unit_test(the_catalogs_first_contents_may_outlast_its_first_record),
        cmocka_unit_test(a_state_older_than_its_log_stops_the_node),
    };
    return cmocka_run_group_tests_name("storage", tests, NULL, NULL);
}
