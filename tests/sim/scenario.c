/* Draws scenarios. Bounds are mostly tiny, so that short runs hit them. */
#include "tests/sim/scenario.h"

#include "tests/support/rng.h"

#define PICK(rng, ...) \
    ((const uint64_t[]){__VA_ARGS__}[rng_below(rng, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))])

struct scenario scenario_make_calm(size_t node_count)
{
    return (struct scenario){
        .node_count = node_count,
        .max_loops = 2,
        .tuning = host_get_default_tuning(),
        .network_us = 300,
        .sync_us = 1000,
        .job_us = 100,
    };
}

static void draw_tuning(struct rng *rng, struct host_tuning *tuning)
{
    struct raft_tuning *raft = &tuning->raft;
    tuning->timing.election_min_ms = tuning->timing.heartbeat_ms * PICK(rng, 4, 4, 5, 10);
    tuning->timing.election_max_ms = 2 * tuning->timing.election_min_ms;
    raft->quiet_after_ms = PICK(rng, 20, 100, 300, 1000);
    raft->window_bytes = PICK(rng, 256, 4 * KIB, 4 * MIB);
    raft->window_entries = PICK(rng, 1, 4, 8192);
    raft->max_append_bytes = PICK(rng, 1, 512, 512 * KIB);
    raft->max_unapplied_bytes = PICK(rng, 400, 64 * MIB, 64 * MIB);
    raft->max_unsynced_bytes = PICK(rng, 2 * KIB, 16 * MIB, 16 * MIB);
    raft->max_apply_bytes = PICK(rng, 1, 4 * MIB);
    raft->max_cached_bytes = PICK(rng, 0, KIB, 4 * MIB);

    tuning->node_silent_ms = tuning->timing.election_min_ms * 7 / 10;
    tuning->log_stuck_ms = tuning->timing.election_min_ms;
    tuning->state_stuck_ms = tuning->timing.election_min_ms;
    tuning->flush_interval_ms = PICK(rng, 50, 400, 2000);
    tuning->min_trim_entries = PICK(rng, 1, 1, 8);
    tuning->max_unsynced_bytes = PICK(rng, 4 * KIB, 128 * MIB, 128 * MIB);
    tuning->max_unapplied_bytes = PICK(rng, 4 * KIB, 64 * MIB, 64 * MIB);
    tuning->max_ticks_per_slice = PICK(rng, 1, 128, 128);
    tuning->share_bytes = PICK(rng, 1, 512 * KIB);
    tuning->row_cache_bytes = PICK(rng, 0, KIB, MIB);
    tuning->max_gathered_bytes = PICK(rng, 1, 2 * KIB, 16 * MIB);
    tuning->flush_gathered_bytes = PICK(rng, KIB, 8 * MIB, 8 * MIB);
}

static void draw_snapshot_tuning(struct rng *rng, struct host_tuning *tuning)
{
    struct snapshot_tuning *snapshots = &tuning->snapshots;
    snapshots->bytes_per_second = PICK(rng, 256 * KIB, 64 * MIB);
    snapshots->max_transfers = PICK(rng, 1, 4);
    snapshots->max_small_transfers = PICK(rng, 1, 64);
    snapshots->chunk_bytes = PICK(rng, 256, 2 * KIB, 256 * KIB);
    snapshots->load_bytes = 3 * snapshots->chunk_bytes;
    snapshots->window_bytes = PICK(rng, 1, 4 * KIB, 2 * MIB);
    snapshots->resend_ms = 2 * tuning->timing.heartbeat_ms;
    snapshots->stall_ms = PICK(rng, 1, 3) * tuning->timing.election_max_ms;
    snapshots->slack_bytes = PICK(rng, 0, 0, KIB, 64 * MIB);
    snapshots->loop_slack_bytes = PICK(rng, 2 * KIB, 256 * MIB);
    snapshots->hold_bytes = PICK(rng, KIB, 1024 * MIB);
}

static void draw_faults(struct rng *rng, struct scenario *scenario)
{
    uint64_t election_ms = scenario->tuning.timing.election_max_ms;
    scenario->storm_ms = election_ms * rng_between(rng, 4, 9);
    scenario->fault_gap_ms = election_ms / PICK(rng, 1, 2, 5);
    for (size_t kind = 0; kind < FAULT_KIND_COUNT; kind++) {
        scenario->fault_weights[kind] = rng_chance(rng, 50) ? rng_between(rng, 1, 10) : 0;
    }
    /* These cost the most time, and would crowd the rest out. */
    scenario->fault_weights[FAULT_JOIN] /= 2;
    scenario->fault_weights[FAULT_WIPE] /= 3;
    scenario->weather.loss_percent = PICK(rng, 0, 0, 2, 15);
    scenario->weather.duplicate_percent = PICK(rng, 0, 0, 2, 15);
    scenario->weather.straggler_percent = PICK(rng, 0, 0, 1, 10);
    scenario->weather.reorders = rng_chance(rng, 40);
}

/* Keys and their values come to about 25 bytes, and now and then 700. */
static void draw_reshaping(struct rng *rng, struct scenario *scenario)
{
    struct reshaper_tuning *reshaper = &scenario->router.reshaper;
    reshaper->split_bytes = PICK(rng, 0, 0, 60, 400);
    reshaper->split_rate = PICK(rng, 0, 0, 16);
    reshaper->split_delay_ms = 100;
    reshaper->merge_delay_ms = PICK(rng, 0, 50, 50, 1000);
    scenario->chores[CHORE_SPLITS] = rng_chance(rng, 75);
}

static void draw_balancing(struct rng *rng, struct scenario *scenario)
{
    uint64_t election_ms = scenario->tuning.timing.election_max_ms;
    scenario->router.balancer = (struct balancer_tuning){
        .interval_ms = election_ms / PICK(rng, 2, 5),
        .dead_after_ms = election_ms * PICK(rng, 1, 1, 3),
        .delay_ms = election_ms / PICK(rng, 1, 4),
        .hold_ms = election_ms,
        .max_moves = PICK(rng, 2, 32),
        .max_node_moves = PICK(rng, 1, 4),
        .max_transfers = PICK(rng, 2, 32),
    };
    scenario->zone_count = PICK(rng, 0, 2, 3);
    scenario->chores[CHORE_PLACEMENT] = rng_chance(rng, 60);
}

static void draw_feed(struct rng *rng, struct scenario *scenario)
{
    scenario->chores[CHORE_FEED] = true;
    scenario->history_ms *= PICK(rng, 1, 4, 1000);
    scenario->router.feed = (struct feed_tuning){
        .page_bytes = PICK(rng, 1, 300, 0),
        .tail_bytes = PICK(rng, 1, 300, 0),
        .queue_bytes = PICK(rng, 1, KIB, 0),
        .crowd_size = PICK(rng, 1, 2, 0),
        .hold_ms = scenario->tuning.timing.election_min_ms,
        .stall_ms = scenario->tuning.timing.election_max_ms,
    };
    scenario->chores[CHORE_MIRRORS] = rng_chance(rng, 35);
}

static void draw_etcd_watches(struct rng *rng, struct scenario *scenario)
{
    scenario->chores[CHORE_ETCD_WATCHES] = true;
    struct watch_tuning *tuning = &scenario->router.watches;
    tuning->notify_ms = scenario->tuning.timing.election_min_ms;
    tuning->page_bytes = PICK(rng, 1, 600, 0);
    tuning->page_work = PICK(rng, 3, 0);
    tuning->fragment_bytes = PICK(rng, 1, 120, 0);
    tuning->revision_bytes = PICK(rng, 120, 0, 0, 0);
}

/* A group whose replica waits to be rebuilt must not lose another for good meanwhile. */
static void draw_scrubbing(struct rng *rng, struct scenario *scenario)
{
    struct host_tuning *tuning = &scenario->tuning;
    tuning->scrub_interval_ms = tuning->timing.election_max_ms * PICK(rng, 1, 2);
    tuning->scrub_bytes_per_second = PICK(rng, 512 * KIB, 8 * MIB);
    scenario->rots = !scenario->faultless && !scenario->replicated &&
                     scenario->fault_weights[FAULT_WIPE] == 0 && !scenario->chores[CHORE_NODES];
}

/* Only splits, merges and moves are left to disturb the clients. */
static void remove_faults(struct scenario *scenario)
{
    scenario->faultless = true;
    scenario->tuning = host_get_default_tuning();
    scenario->tuning.flush_interval_ms = scenario->tuning.timing.election_min_ms;
    scenario->tuning.min_trim_entries = 1;
    scenario->weather = (struct weather){0};
    memset(scenario->fault_weights, 0, sizeof scenario->fault_weights);
    memset(scenario->chores, 0, sizeof scenario->chores);
}

static void draw_policy(struct rng *rng, struct scenario *scenario)
{
    scenario->replicated = true;
    scenario->tuning.raft.max_held_bytes = PICK(rng, 400, 4 * MIB, 4 * MIB);
    if (scenario->faultless) {
        return;
    }
    scenario->sync_us = PICK(rng, 3000, 15000);
    scenario->crashes_majorities = rng_chance(rng, 35);
    scenario->fault_weights[FAULT_CRASH_AT_WRITE] += 3;
    scenario->fault_weights[FAULT_CRASH_ALL] += 3;
    if (!scenario->crashes_majorities) {
        /* A voter that is gone, and another that is suspended, leave no quorum either. */
        scenario->fault_weights[FAULT_WIPE] = 0;
        scenario->chores[CHORE_NODES] = false;
    }
}

bool scenario_reshapes(const struct scenario *scenario)
{
    const struct reshaper_tuning *reshaper = &scenario->router.reshaper;
    return scenario->chores[CHORE_SPLITS] || reshaper->split_bytes > 0 || reshaper->split_rate > 0;
}

bool scenario_balances(const struct scenario *scenario)
{
    return scenario->router.balancer.interval_ms > 0;
}

struct scenario scenario_draw(uint64_t seed)
{
    struct rng rng = {seed};
    struct scenario scenario =
        scenario_make_calm(PICK(&rng, 1, 2, 3, 3, 3, 3, 3, 3, 4, 5, 5, 6, SIM_MAX_FOUNDERS));
    scenario.max_loops = PICK(&rng, 1, 1, 2, SIM_MAX_LOOPS);
    scenario.network_us = PICK(&rng, 200, 2000, 8000);
    scenario.sync_us = PICK(&rng, 200, 3000, 15000);
    scenario.job_us = PICK(&rng, 50, 3000);
    scenario.max_drift_ppm = PICK(&rng, 0, 100, 50000);
    draw_tuning(&rng, &scenario.tuning);
    if (rng_chance(&rng, 60)) {
        scenario.tuning.timing.max_drift_ppm = MAX(scenario.max_drift_ppm, 1);
    }
    scenario.joiners_need_approval = rng_chance(&rng, 25);
    scenario.upgraded_percent = PICK(&rng, 0, 50, 100);
    draw_snapshot_tuning(&rng, &scenario.tuning);
    draw_faults(&rng, &scenario);

    bool many_groups = rng_chance(&rng, 3);
    scenario.log_group_count = many_groups ? 12 : rng_between(&rng, 1, 2);
    scenario.shard_count = many_groups ? 16 : rng_between(&rng, 1, 3);
    scenario.client_count = rng_between(&rng, 3, 16);
    scenario.think_ms = scenario.storm_ms * scenario.client_count / PICK(&rng, 60, 400, 1100);
    scenario.chores[CHORE_MEMBERS] = rng_chance(&rng, 55);
    scenario.chores[CHORE_NODES] = rng_chance(&rng, 15);
    scenario.chores[CHORE_TIMING] = rng_chance(&rng, 30);
    scenario.chores[CHORE_QUOTAS] = rng_chance(&rng, 20);
    if (rng_chance(&rng, 6)) {
        remove_faults(&scenario);
    }
    if (scenario.faultless || rng_chance(&rng, 45)) {
        draw_reshaping(&rng, &scenario);
    }
    if (rng_chance(&rng, 30)) {
        draw_balancing(&rng, &scenario);
    }
    scenario.history_ms = scenario.tuning.timing.election_min_ms;
    if (rng_chance(&rng, scenario_reshapes(&scenario) ? 60 : 35)) {
        draw_feed(&rng, &scenario);
    }
    if (scenario.node_count >= RAFT_MIN_REPLICATED_VOTERS && rng_chance(&rng, 20)) {
        draw_policy(&rng, &scenario);
    }
    if (rng_chance(&rng, 15)) {
        draw_scrubbing(&rng, &scenario);
    }
    scenario.ends_in_disaster = !scenario.faultless && scenario.node_count > 1 &&
                                rng_chance(&rng, scenario_reshapes(&scenario) ? 15 : 6);
    scenario.rots = scenario.rots && !scenario.ends_in_disaster;
    /* A restored copy would keep a quota that nobody lifts. */
    scenario.chores[CHORE_BACKUPS] = !scenario.chores[CHORE_QUOTAS] && rng_chance(&rng, 12);
    /* Their checker knows only one history, of sound replicas. No copier knows their tenant. */
    if (!scenario.ends_in_disaster && !scenario.replicated && !scenario.rots &&
        !scenario.chores[CHORE_MIRRORS] && rng_chance(&rng, 18)) {
        draw_etcd_watches(&rng, &scenario);
    }
    return scenario;
}
