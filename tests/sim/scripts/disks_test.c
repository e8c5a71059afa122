/* Disks that fail, fill, lose what they had synced, or are put back from an older copy. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "storage/peer_witness.h"
#include "tests/sim/scripts/script.h"
#include "tests/sim/world/joiner.h"
#include "tests/support/memory_engine.h"

enum { A = 1, B, C, NEW_ID };

/* ---- Writes that fail ---- */

static struct sim_node *failing;

static void stop_failing_node(struct sim *sim, struct event *event)
{
    (void)sim;
    (void)event;
    node_crash(failing);
}

static const char *name_key(int number)
{
    static char key[16];
    snprintf(key, sizeof key, "%d", number);
    return key;
}

/* Writes through C until the node's next write has failed, and returns the number of the next key.
 */
static int write_until_failure(struct sim *sim, uint64_t node, int number)
{
    static struct event failure = {.happen = stop_failing_node};
    failing = script_node(sim, node);
    failing->on_next_write = &failure;
    for (int limit = number + 1000; failing->running; number++) {
        assert_true(number < limit);
        script_write(sim, C, name_key(number), "kept");
    }
    return number;
}

static void fill_disk_under_load(struct sim *sim, uint64_t node)
{
    /* So that it must spool and install a snapshot when it returns. */
    sim->scenario.tuning.flush_interval_ms = 50;
    sim->scenario.tuning.min_trim_entries = 1;
    sim->scenario.tuning.snapshots.slack_bytes = 0;
    sim->scenario.tuning.min_free_bytes = 0;
    script_retune(sim);
    sim_run_for(sim, host_get_default_tuning().flush_interval_ms);

    node_set_free_bytes(script_node(sim, node), 0);
    int count = 0;
    for (int start = 0; start < 3; start++) {
        count = write_until_failure(sim, node, count);
        for (int i = 0; i < 3; i++) {
            script_write(sim, C, name_key(count++), "kept");
            sim_run_for(sim, 100);
        }
        node_set_free_bytes(script_node(sim, node), NODE_AMPLE_BYTES);
        node_start(script_node(sim, node));
    }
    script_settle(sim);
    assert_true(sim->situations[SITUATION_SNAPSHOT_INSTALLED] > 0);
    node_crash(script_node(sim, C));
    for (int i = 0; i < count; i++) {
        assert_string_equal(script_read(sim, node, name_key(i)), "kept");
    }
    node_start(script_node(sim, C));
}

SCRIPT(a_leader_whose_writes_fail_comes_back_with_all_that_it_acknowledged, 3)
{
    fill_disk_under_load(sim, A);
}

SCRIPT(so_does_a_follower, 3)
{
    fill_disk_under_load(sim, B);
}

/* ---- Damage that a node finds by itself ---- */

static const char *expected_cause;

static void exit_if_cause_is_named(enum fatal_cause cause, const char *message)
{
    _exit(strstr(message, expected_cause) != NULL ? (int)cause : 1);
}

static void assert_start_finds_damage(struct sim_node *node, const char *cause)
{
    pid_t child = fork();
    if (child == 0) {
        expected_cause = cause;
        fatal_set_hook(exit_if_cause_is_named);
        node_start(node);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), FATAL_DAMAGED);
}

static void replace_engine(struct engine **engine, struct engine *copy)
{
    (*engine)->ops->close(*engine);
    *engine = copy;
}

/* Leaves C running, and behind. */
static void write_to_a_and_b_only(struct sim *sim)
{
    script_isolate(sim, C);
    script_write(sim, A, "k", "on A and B");
    sim_run_for(sim, SCRIPT_ELECTION_MS);
}

static void rejoin_and_find_the_write(struct sim *sim)
{
    script_join(sim, A);
    script_settle(sim);
    assert_int_equal(script_node(sim, A)->id, NEW_ID);
    assert_string_equal(script_read(sim, A, "k"), "on A and B");
}

SCRIPT(a_shortened_log_makes_no_majority_with_a_lagging_one, 3)
{
    struct sim_node *damaged = script_node(sim, A);
    struct engine *shortened = memory_engine_copy(damaged->volume->log_engine);
    write_to_a_and_b_only(sim);
    node_crash(damaged);
    node_crash(script_node(sim, B));
    script_heal(sim);
    replace_engine(&damaged->volume->log_engine, shortened);
    assert_start_finds_damage(damaged, "was synced");

    node_wipe(damaged);
    node_start(damaged);
    assert_int_equal(script_await(sim, script_get(sim, C, "k")), REASON_NO_QUORUM);
    assert_false(damaged->running);
    joiner_stop(damaged);
    node_start(script_node(sim, B));
    rejoin_and_find_the_write(sim);
}

SCRIPT(a_state_that_holds_a_removed_replica_is_damage, 3)
{
    struct sim_node *node = script_node(sim, C);
    script_settle(sim);
    node_stop(node);
    struct engine *older = memory_engine_copy(node->volume->state_engine);
    node_start(node);
    script_change(sim, A, SCRIPT_CHANGE(REMOVE), C);
    sim_run_for(sim, 2 * sim->scenario.tuning.flush_interval_ms);
    node_stop(node);

    struct engine *present = node->volume->state_engine;
    node->volume->state_engine = older;
    assert_start_finds_damage(node, "it has a state, and no record");
    replace_engine(&node->volume->state_engine, present);
    node_start(node);
}

/* ---- Older copies, which only a peer can tell ---- */

struct copy {
    struct engine *log;
    struct engine *state;
    uint64_t witnessed_number;
};

/* As a snapshot of the volume would, while the node runs. */
static struct copy copy_volume(struct sim *sim)
{
    script_settle(sim);
    const struct volume *volume = script_node(sim, A)->volume;
    return (struct copy){memory_engine_copy(volume->log_engine),
                         memory_engine_copy(volume->state_engine), volume->witnessed_number};
}

static void put_back(struct sim *sim, struct copy copy)
{
    struct volume *volume = script_node(sim, A)->volume;
    node_halt(script_node(sim, A));
    replace_engine(&volume->log_engine, copy.log);
    replace_engine(&volume->state_engine, copy.state);
    volume->witnessed_number = copy.witnessed_number;
    volume->is_older_copy = true;
}

static bool is_set_aside(struct sim *sim, void *unused)
{
    (void)unused;
    return script_node(sim, A)->id == 0;
}

static void await_setting_aside(struct sim *sim)
{
    assert_true(sim_run_until(sim, is_set_aside, NULL, SCRIPT_ELECTION_MS));
    script_heal(sim);
    rejoin_and_find_the_write(sim);
}

SCRIPT(an_older_copy_is_noticed_just_after_the_write_that_it_lacks, 3)
{
    struct copy copy = copy_volume(sim);
    script_isolate(sim, C);
    script_write(sim, A, "k", "on A and B");
    sim_run_for(sim, sim->scenario.tuning.timing.heartbeat_ms);
    put_back(sim, copy);
    node_start(script_node(sim, A));
    await_setting_aside(sim);
}

SCRIPT(peers_remember_through_a_power_cut, 3)
{
    struct copy copy = copy_volume(sim);
    write_to_a_and_b_only(sim);
    put_back(sim, copy);
    node_crash(script_node(sim, B));
    node_start(script_node(sim, B));
    node_start(script_node(sim, A));
    await_setting_aside(sim);
}

/* C knows nothing against A, and asks it for a vote before B is heard. */
SCRIPT(an_older_copy_waits_for_a_slow_peer_before_it_answers_a_lagging_one, 3)
{
    struct copy copy = copy_volume(sim);
    write_to_a_and_b_only(sim);
    put_back(sim, copy);
    script_heal(sim);
    script_isolate(sim, B);
    for (int i = 0; i < 5; i++) {
        sim_run_for(sim, rng_below(&sim->rng, SCRIPT_ELECTION_MS));
        node_start(script_node(sim, A));
        sim_run_for(sim, sim->scenario.tuning.node_silent_ms - 100);
        node_crash(script_node(sim, A));
    }
    script_heal(sim);
    node_start(script_node(sim, A));
    await_setting_aside(sim);
}

/* No link opens before the catalog is read, so the wait for B must not pass meanwhile. */
SCRIPT(so_does_one_that_is_slow_to_read_its_catalog, 3)
{
    struct sim_node *node = script_node(sim, A);
    uint64_t silent_ms = sim->scenario.tuning.node_silent_ms;
    struct copy copy = copy_volume(sim);
    write_to_a_and_b_only(sim);
    put_back(sim, copy);
    for (int i = 0; i < 5; i++) {
        script_isolate(sim, A);
        sim_run_for(sim, rng_below(&sim->rng, SCRIPT_ELECTION_MS));
        node->worker_stuck_until_us = sim->now_us + 2 * silent_ms * US_PER_MS;
        node_start(node);
        sim_run_for(sim, 2 * silent_ms + 50);
        script_heal(sim);
        script_isolate(sim, B);
        sim_run_for(sim, silent_ms - 200);
        node_crash(node);
    }
    script_heal(sim);
    node_start(node);
    await_setting_aside(sim);
}

SCRIPT(an_older_copy_cannot_count_its_way_past_what_peers_remember, 3)
{
    struct copy copy = copy_volume(sim);
    write_to_a_and_b_only(sim);
    struct sim_node *node = script_node(sim, A);
    uint64_t true_number = node->volume->witnessed_number;
    put_back(sim, copy);
    script_isolate(sim, A);
    node_start(node);
    while (log_store_get_boot_id(node->volume->log_store) <= true_number) {
        node_crash(node);
        node_start(node);
    }
    /* B hears it first, and must not take its word in place of the old. */
    network_mend(sim, A, B);
    sim_run_for(sim, SCRIPT_ELECTION_MS);
    network_mend(sim, B, A);
    await_setting_aside(sim);
}

SCRIPT(a_peer_that_slept_through_hundreds_of_starts_accuses_nobody, 3)
{
    script_settle(sim);
    script_isolate(sim, A);
    for (int i = 0; i < 300; i++) {
        node_crash(script_node(sim, A));
        node_start(script_node(sim, A));
    }
    script_heal(sim);
    script_write(sim, A, "k", "v");
    script_settle(sim);
    assert_int_equal(script_node(sim, A)->id, A);
}

SCRIPT(what_peers_remember_costs_an_idle_cluster_no_write, 3)
{
    script_settle(sim);
    sim_run_for(sim, 3 * sim->scenario.tuning.flush_interval_ms);
    const struct volume *volume = script_node(sim, A)->volume;
    uint64_t number = volume->witnessed_number;
    sim_run_for(sim, 5 * SCRIPT_ELECTION_MS);
    assert_int_equal(volume->witnessed_number, number);
    assert_int_equal(peer_witness_find_unsaved(log_store_get_peer_witness(volume->log_store)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leader_whose_writes_fail_comes_back_with_all_that_it_acknowledged),
        cmocka_unit_test(so_does_a_follower),
        cmocka_unit_test(a_shortened_log_makes_no_majority_with_a_lagging_one),
        cmocka_unit_test(a_state_that_holds_a_removed_replica_is_damage),
        cmocka_unit_test(an_older_copy_is_noticed_just_after_the_write_that_it_lacks),
        cmocka_unit_test(peers_remember_through_a_power_cut),
        cmocka_unit_test(an_older_copy_waits_for_a_slow_peer_before_it_answers_a_lagging_one),
        cmocka_unit_test(so_does_one_that_is_slow_to_read_its_catalog),
        cmocka_unit_test(an_older_copy_cannot_count_its_way_past_what_peers_remember),
        cmocka_unit_test(a_peer_that_slept_through_hundreds_of_starts_accuses_nobody),
        cmocka_unit_test(what_peers_remember_costs_an_idle_cluster_no_write),
    };
    return cmocka_run_group_tests_name("disks", tests, NULL, NULL);
}
