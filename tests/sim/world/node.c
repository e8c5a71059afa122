/* Starts, stops and crashes a node, and plays its log writer. */
#include "tests/sim/world/node.h"

#include <inttypes.h>

#include "groups/host/group.h"
#include "tests/sim/sim.h"
#include "tests/support/memory_engine.h"

enum { MILLION = 1000000, SLOW_DISK_FACTOR = 40, RECHECK_US = 50000 };

uint64_t node_read_clock_ms(const struct sim_node *node)
{
    return node->clock_origin_ms + node->sim->now_us * node->clock_rate_ppm / MILLION / US_PER_MS;
}

uint64_t node_get_delay_until(const struct sim_node *node, uint64_t clock_ms)
{
    if (clock_ms <= node_read_clock_ms(node)) {
        return 0;
    }
    uint64_t own_us = (clock_ms - node->clock_origin_ms) * US_PER_MS;
    return own_us * MILLION / node->clock_rate_ppm + 1 - node->sim->now_us;
}

uint64_t node_get_sync_us(const struct sim_node *node)
{
    bool slow = node->sim->now_us < node->slow_until_us;
    return node->sim->scenario.sync_us * (slow ? SLOW_DISK_FACTOR : 1);
}

bool node_defer(struct sim_node *node, struct event *event, uint64_t until_us)
{
    struct sim *sim = node->sim;
    if (until_us <= sim->now_us) {
        return false;
    }
    /* In steps, since the fault may be ended early. */
    sim_schedule(sim, event, MIN(until_us - sim->now_us, RECHECK_US));
    return true;
}

/* ---- The log writer ---- */

static void begin_write(struct sim_node *node)
{
    struct sim *sim = node->sim;
    if (node->syncing_count > 0 || node->batches.count == 0) {
        return;
    }
    node->syncing_count = node->batches.count;
    uint64_t sync_us = sim_draw_delay(sim, node_get_sync_us(node));
    sim_schedule(sim, &node->synced, sync_us);
    if (node->on_next_write != NULL) {
        sim_schedule(sim, node->on_next_write, rng_below(&sim->rng, sync_us));
        node->on_next_write = NULL;
    }
}

static void store_batches(struct sim_node *node, size_t count)
{
    struct log_batch **batches = alloc_zeroed(count, sizeof *batches);
    for (size_t i = 0; i < count; i++) {
        batches[i] = node->batches.items[i].batch;
    }
    node->witnessed_number = log_store_write(node->log_store, batches, count);
    free(batches);
}

static void drop_batches(struct sim_node *node, size_t count)
{
    for (size_t i = 0; i < node->batches.count; i++) {
        if (i < count) {
            log_batch_destroy(node->batches.items[i].batch);
        } else {
            node->batches.items[i - count] = node->batches.items[i];
        }
    }
    node->batches.count -= count;
    node->syncing_count = 0;
}

static void end_write(struct sim *sim, struct event *event)
{
    struct sim_node *node = CONTAINER_OF(event, struct sim_node, synced);
    if (node_defer(node, event, MAX(node->paused_until_us, node->stuck_until_us))) {
        return;
    }
    store_batches(node, node->syncing_count);
    SIM_TRACE(sim, "n%" PRIu64 " synced write %" PRIu64, node->id, node->witnessed_number);
    sim_absorb(sim, slice_make(&node->witnessed_number, sizeof node->witnessed_number));
    for (size_t i = 0; i < node->syncing_count; i++) {
        const struct pending_batch *done = &node->batches.items[i];
        loop_post_call(&node->loops[done->loop], host_report_durable, done->number);
    }
    drop_batches(node, node->syncing_count);
    begin_write(node);
}

void node_write_log(struct sim_node *node, size_t loop, struct log_batch *batch, uint64_t number)
{
    VECTOR_PUSH(&node->batches, (struct pending_batch){batch, loop, number});
    begin_write(node);
}

/* ---- The process ---- */

void node_init(struct sim_node *node, struct sim *sim, uint64_t id)
{
    uint64_t drift_ppm = sim->scenario.max_drift_ppm;
    *node = (struct sim_node){
        .sim = sim,
        .id = id,
        .log_engine = memory_engine_create(MEMORY_ENGINE_LOG),
        .state_engine = memory_engine_create(MEMORY_ENGINE_STATE),
        .free_bytes = NODE_AMPLE_BYTES,
        .payload_version = 1,
        .clock_rate_ppm = rng_between(&sim->rng, MILLION - drift_ppm, MILLION + drift_ppm),
        .wall_origin_ms = (uint64_t)1800 * MILLION * 1000,
        .synced.happen = end_write,
    };
}

void node_free(struct sim_node *node)
{
    if (node->running) {
        node_crash(node);
    }
    log_store_close(node->log_store);
    node->log_engine->ops->close(node->log_engine);
    node->state_engine->ops->close(node->state_engine);
    VECTOR_FREE(&node->batches);
}

static void count_tombstone(void *context, uint64_t group_id, struct slice record)
{
    (void)group_id;
    (void)record;
    SIM_REACH((struct sim *)context, RESTART_WITH_TOMBSTONE);
}

void node_start(struct sim_node *node)
{
    struct sim *sim = node->sim;
    size_t loop_count = rng_between(&sim->rng, 1, sim->scenario.max_loops);
    SIM_TRACE(sim, "n%" PRIu64 " starts, with %zu loops", node->id, loop_count);
    if (node->log_store != NULL) {
        log_store_close(node->log_store);
        if (loop_count != node->loop_count) {
            SIM_REACH(sim, LOOPS_CHANGED);
        }
    }
    node->log_store = log_store_open(node->log_engine, node->witnessed_number);
    log_store_visit_records(node->log_store, LOG_RECORD_TOMBSTONE, count_tombstone, sim);
    node->running = true;
    node->start_count++;
    node->loop_count = loop_count;
    node->clock_origin_ms = rng_below(&sim->rng, (uint64_t)1000 * MILLION);
    for (size_t i = 0; i < loop_count; i++) {
        loop_start(&node->loops[i], node, i);
    }
}

static void end_process(struct sim_node *node, bool seen)
{
    struct sim *sim = node->sim;
    node->running = false;
    node->handing_over = false;
    node->stop_was_seen = seen;
    node->paused_until_us = 0;
    for (size_t i = 0; i < node->loop_count; i++) {
        loop_stop(&node->loops[i]);
    }
    sim_cancel(sim, &node->synced);
    for (size_t i = 0; i < sim->scenario.node_count && seen; i++) {
        node_lose_link(&sim->nodes[i], node->id);
    }
}

static void flush_nothing(struct engine *engine)
{
    (void)engine;
}

void node_crash(struct sim_node *node)
{
    struct sim *sim = node->sim;
    SIM_TRACE(sim, "FAULT n%" PRIu64 " crashes", node->id);
    size_t unflushed = memory_engine_count_unflushed(node->state_engine);
    size_t kept = rng_chance(&sim->rng, 60) ? 0 : rng_between(&sim->rng, 0, unflushed);
    if (kept < unflushed) {
        SIM_REACH(sim, CRASH_LOST_STATE);
    }

    /* Freeing the process's memory runs its last jobs, but nothing that they write may last. */
    const struct engine_ops *ops = node->state_engine->ops;
    struct engine_ops dying_ops = *ops;
    dying_ops.flush = flush_nothing;
    node->state_engine->ops = &dying_ops;
    node->crashing = true;
    end_process(node, rng_chance(&sim->rng, 50));
    node->crashing = false;
    node->state_engine->ops = ops;
    memory_engine_crash(node->state_engine, kept);

    if (node->syncing_count > 0 && rng_chance(&sim->rng, 30)) {
        SIM_REACH(sim, CRASH_KEPT_WRITE);
        store_batches(node, node->syncing_count);
    } else if (node->syncing_count > 0) {
        SIM_REACH(sim, CRASH_LOST_WRITE);
    }
    drop_batches(node, node->batches.count);
}

static void hand_over(struct host *host, uint64_t unused)
{
    (void)unused;
    host_hand_over(host);
}

void node_hand_over(struct sim_node *node)
{
    SIM_TRACE(node->sim, "n%" PRIu64 " is asked to stop", node->id);
    node->handing_over = true;
    for (size_t i = 0; i < node->loop_count; i++) {
        loop_post_call(&node->loops[i], hand_over, 0);
    }
}

void node_stop(struct sim_node *node)
{
    SIM_TRACE(node->sim, "n%" PRIu64 " stops", node->id);
    end_process(node, true);
    if (node->batches.count > 0) {
        store_batches(node, node->batches.count);
    }
    drop_batches(node, node->batches.count);
    node->state_engine->ops->flush(node->state_engine);
}

static void hasten(struct sim_node *node, struct event *event)
{
    if (event_is_scheduled(event)) {
        sim_schedule(node->sim, event, sim_draw_delay(node->sim, node->sim->scenario.sync_us));
    }
}

void node_recover(struct sim_node *node)
{
    node->paused_until_us = 0;
    node->stuck_until_us = 0;
    node->slow_until_us = 0;
    node->worker_stuck_until_us = 0;
    node->on_next_write = NULL;
    /* What a slow disk had begun must not outlast the fault. */
    hasten(node, &node->synced);
    for (size_t i = 0; i < node->loop_count && node->running; i++) {
        for (size_t lane = 0; lane < JOB_LANE_COUNT; lane++) {
            hasten(node, &node->loops[i].lanes[lane].event);
        }
    }
}

void node_lose_link(struct sim_node *node, uint64_t to_node_id)
{
    for (size_t i = 0; i < node->loop_count && node->running; i++) {
        loop_post_call(&node->loops[i], host_report_link_lost, to_node_id);
    }
}

struct replica *node_find_replica(const struct sim_node *node, uint64_t group_id)
{
    if (!node->running) {
        return NULL;
    }
    return group_get_running_replica(
        group_find(node->loops[group_id % node->loop_count].host, group_id));
}
