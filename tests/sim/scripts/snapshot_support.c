/* Tunes, fills and watches the cluster of a script on snapshots. */
#include "tests/sim/scripts/snapshot_support.h"

#include <stdio.h>

#include "tests/support/memory_spools.h"

uint64_t add_up(struct sim *sim, uint64_t number, size_t field)
{
    const struct sim_node *node = script_node(sim, number);
    uint64_t sum = 0;
    for (size_t i = 0; i < node->loop_count; i++) {
        sum += *(const uint64_t *)((const char *)&node->loops[i].host->snapshots.counts + field);
    }
    return sum;
}

size_t count_spools(struct sim *sim, uint64_t node)
{
    return memory_spools_count(script_node(sim, node)->volume->spools);
}

void keep_no_slack(struct sim *sim)
{
    struct host_tuning *tuning = &sim->scenario.tuning;
    tuning->flush_interval_ms = 50;
    tuning->min_trim_entries = 1;
    tuning->snapshots.slack_bytes = 0;
    tuning->snapshots.chunk_bytes = KIB;
    tuning->snapshots.window_bytes = 2 * KIB;
    tuning->snapshots.stall_ms = STALL_MS;
    script_retune(sim);
    /* The flush that is scheduled by the old interval. */
    sim_run_for(sim, host_get_default_tuning().flush_interval_ms);
}

void set_rate(struct sim *sim, uint64_t bytes_per_second)
{
    sim->scenario.tuning.snapshots.bytes_per_second = bytes_per_second;
    script_retune(sim);
}

const char *draw_text(struct sim *sim)
{
    static char text[200];
    for (size_t i = 0; i + 1 < sizeof text; i++) {
        text[i] = (char)rng_between(&sim->rng, '!', '~');
    }
    return text;
}

void write_keys(struct sim *sim, uint64_t node, int count)
{
    for (int i = 0; i < count; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        script_write(sim, node, key, draw_text(sim));
    }
}

static uint64_t get_base(struct sim *sim, uint64_t node, uint64_t group_id)
{
    return script_get_status(sim, node, group_id).base_index;
}

void write_filler(struct sim *sim)
{
    script_write(sim, 2, "filler", "x");
}

void write_until_trimmed(struct sim *sim, uint64_t group_id, uint64_t index, writer *write)
{
    for (int i = 0; get_base(sim, 1, group_id) <= index || get_base(sim, 2, group_id) <= index;
         i++) {
        assert_true(i < 100);
        write(sim);
        sim_run_for(sim, 100);
    }
}

void fall_behind(struct sim *sim, int key_count)
{
    node_crash(script_node(sim, BEHIND));
    write_keys(sim, 1, key_count);
    script_write(sim, 1, "k", "missed");
    uint64_t index = script_get_status(sim, 1, DEFAULT_GROUP_ID).last_index;
    write_until_trimmed(sim, DEFAULT_GROUP_ID, index, write_filler);
}

bool has_caught_up(struct sim *sim, void *context)
{
    uint64_t group_id = *(const uint64_t *)context;
    const struct replica *replica = node_find_replica(script_node(sim, BEHIND), group_id);
    uint64_t leader = script_find_leader(sim, group_id);
    return replica != NULL && leader != 0 &&
           replica->applied.entry.index == script_get_status(sim, leader, group_id).last_index;
}

bool has_no_spools(struct sim *sim, void *context)
{
    (void)context;
    return count_spools(sim, 1) + count_spools(sim, 2) + count_spools(sim, 3) == 0;
}

void await_catching_up(struct sim *sim, uint64_t group_id)
{
    assert_true(sim_run_until(sim, has_caught_up, &group_id, PATIENCE_MS));
    assert_true(sim_run_until(sim, has_no_spools, NULL, PATIENCE_MS));
}

static bool has_spooled(struct sim *sim, void *bytes)
{
    return memory_spools_count_bytes(script_node(sim, BEHIND)->volume->spools) >= *(size_t *)bytes;
}

void await_spooling(struct sim *sim, size_t bytes)
{
    assert_true(sim_run_until(sim, has_spooled, &bytes, PATIENCE_MS));
}

bool is_sending(struct sim *sim, void *context)
{
    (void)context;
    return count_spools(sim, 1) > 0;
}
