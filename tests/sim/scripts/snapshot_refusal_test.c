/* Snapshots that are damaged, find no room, or are too large or too new for their receiver. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "tests/sim/scripts/snapshot_support.h"
#include "tests/support/memory_spools.h"

static void damage_a_spool(struct sim *sim, uint64_t node)
{
    keep_no_slack(sim);
    fall_behind(sim, 20);
    memory_spools_damage_next_append(script_node(sim, node)->volume->spools);
    node_start(script_node(sim, BEHIND));
    await_catching_up(sim, DEFAULT_GROUP_ID);
    assert_int_equal(COUNT(sim, BEHIND, refused_damaged), 1);
    assert_int_equal(COUNT(sim, BEHIND, installed), 1);
    assert_string_equal(script_read(sim, BEHIND, "k"), "missed");
}

SCRIPT(a_spool_damaged_at_the_sender_is_refused_and_made_again, 3)
{
    damage_a_spool(sim, 1);
}

SCRIPT(so_is_one_damaged_at_the_receiver, 3)
{
    damage_a_spool(sim, BEHIND);
}

static void fill_a_disk(struct sim *sim, uint64_t node)
{
    keep_no_slack(sim);
    fall_behind(sim, 20);
    memory_spools_set_full(script_node(sim, node)->volume->spools, true);
    node_start(script_node(sim, BEHIND));
    sim_run_for(sim, PATIENCE_MS);
    assert_in_range(COUNT(sim, 1, abandoned), 3, 10);
    assert_int_equal(COUNT(sim, BEHIND, installed), 0);
    memory_spools_set_full(script_node(sim, node)->volume->spools, false);
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

SCRIPT(a_full_disk_at_the_sender_only_delays_a_snapshot, 3)
{
    fill_a_disk(sim, 1);
}

SCRIPT(so_does_one_at_the_receiver, 3)
{
    fill_a_disk(sim, BEHIND);
}

SCRIPT(a_receiver_without_room_to_install_spools_nothing, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    sim->scenario.tuning.min_free_bytes = 0;
    script_node(sim, BEHIND)->free_bytes = 50 * KIB;
    node_start(script_node(sim, BEHIND));
    sim_run_for(sim, STALL_MS);
    assert_true(COUNT(sim, BEHIND, refused_no_space) > 0);
    assert_int_equal(COUNT(sim, 1, sent_bytes), 0);
    script_node(sim, BEHIND)->free_bytes = NODE_AMPLE_BYTES;
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

static int warning_count;

static void count_warning(enum logging_level level, const char *message)
{
    warning_count += level == LOGGING_WARN && strstr(message, "--max-snapshot-size") != NULL;
}

SCRIPT(a_snapshot_above_the_receivers_bound_is_not_sent, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    warning_count = 0;
    logging_set_sink(count_warning);
    sim->scenario.tuning.snapshots.max_bytes = 30 * KIB;
    node_start(script_node(sim, BEHIND));
    sim_run_for(sim, STALL_MS);
    assert_int_equal(warning_count, 1);
    assert_in_range(COUNT(sim, 1, made), 0, 1);
    assert_int_equal(COUNT(sim, 1, sent_bytes), 0);

    sim->scenario.tuning.snapshots.max_bytes = 0;
    node_stop(script_node(sim, BEHIND));
    node_start(script_node(sim, BEHIND));
    await_catching_up(sim, DEFAULT_GROUP_ID);
}

static bool was_found_too_large(struct sim *sim, void *context)
{
    (void)context;
    return COUNT(sim, 1, too_large) > 0;
}

SCRIPT(a_raised_bound_is_noticed_though_the_old_one_was_never_announced, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 100);
    script_drop_heartbeats(sim, BEHIND);
    sim->scenario.tuning.snapshots.max_bytes = 30 * KIB;
    node_start(script_node(sim, BEHIND));
    assert_true(sim_run_until(sim, was_found_too_large, NULL, PATIENCE_MS));

    sim->scenario.tuning.snapshots.max_bytes = 0;
    node_crash(script_node(sim, BEHIND));
    script_heal(sim);
    node_start(script_node(sim, BEHIND));
    uint64_t group_id = DEFAULT_GROUP_ID;
    assert_true(sim_run_until(sim, has_caught_up, &group_id, STALL_MS / 2));
}

static void exit_if_nothing_is_spooled(enum fatal_cause cause, const char *message)
{
    bool clean = count_spools(sim_get_current(), BEHIND) == 0;
    _exit(clean && strstr(message, "snapshot") != NULL ? (int)cause : 1);
}

SCRIPT(a_snapshot_of_a_later_version_stops_the_node_and_is_not_stored, 3)
{
    keep_no_slack(sim);
    fall_behind(sim, 4);
    pid_t child = fork();
    if (child == 0) {
        node_find_replica(script_node(sim, 1), DEFAULT_GROUP_ID)->applier.payload_version = 99;
        fatal_set_hook(exit_if_nothing_is_spooled);
        node_start(script_node(sim, BEHIND));
        sim_run_for(sim, PATIENCE_MS);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), FATAL_VERSION);
    node_start(script_node(sim, BEHIND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spool_damaged_at_the_sender_is_refused_and_made_again),
        cmocka_unit_test(so_is_one_damaged_at_the_receiver),
        cmocka_unit_test(a_full_disk_at_the_sender_only_delays_a_snapshot),
        cmocka_unit_test(so_does_one_at_the_receiver),
        cmocka_unit_test(a_receiver_without_room_to_install_spools_nothing),
        cmocka_unit_test(a_snapshot_above_the_receivers_bound_is_not_sent),
        cmocka_unit_test(a_raised_bound_is_noticed_though_the_old_one_was_never_announced),
        cmocka_unit_test(a_snapshot_of_a_later_version_stops_the_node_and_is_not_stored),
    };
    return cmocka_run_group_tests_name("snapshot refusals", tests, NULL, NULL);
}
