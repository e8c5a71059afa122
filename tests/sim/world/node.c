/* Starts, stops and crashes a node, and plays its log writer. */
#include "tests/sim/world/node.h"

#include <inttypes.h>
#include <stdio.h>

#include "groups/host/group.h"
#include "tests/sim/checks/owners.h"
#include "tests/sim/sim.h"
#include "tests/sim/world/joiner.h"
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
    node->volume->witnessed_number = log_store_write(node->volume->log_store, batches, count);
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
    SIM_TRACE(sim, "n%" PRIu64 " synced write %" PRIu64, node->id, node->volume->witnessed_number);
    sim_absorb(sim,
               slice_make(&node->volume->witnessed_number, sizeof node->volume->witnessed_number));
    for (size_t i = 0; i < node->syncing_count; i++) {
        const struct pending_batch *done = &node->batches.items[i];
        loop_post_call(&node->loops[done->loop], host_report_durable, done->number);
    }
    drop_batches(node, node->syncing_count);
    begin_write(node);
}

void node_write_log(struct sim_node *node, size_t loop, struct log_batch *batch, uint64_t number)
{
    if (node->crashing) {
        log_batch_destroy(batch);
        return;
    }
    VECTOR_PUSH(&node->batches, (struct pending_batch){batch, loop, number});
    begin_write(node);
}

/* ---- The process ---- */

struct acquaintance *node_get_acquaintance(struct sim_node *node, uint64_t node_id)
{
    while (node->roster.count <= node_id) {
        VECTOR_PUSH(&node->roster, (struct acquaintance){0});
    }
    return &node->roster.items[node_id];
}

static void hear_node(struct router_observer *observer,
                      const Flotilla__Disk__V1__CatalogNode *record)
{
    struct sim_node *node = CONTAINER_OF(observer, struct sim_node, observer);
    struct acquaintance *known = node_get_acquaintance(node, record->id);
    if (record->revision > known->revision) {
        bool retired = record->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
        *known = (struct acquaintance){record->revision, .barred = retired || record->denied};
    }
    census_hear_node(node->sim, record);
}

static void hear_cluster_version(struct router_observer *observer, uint32_t version)
{
    census_hear_version(CONTAINER_OF(observer, struct sim_node, observer)->sim, version);
}

void node_init(struct sim_node *node, struct sim *sim, uint64_t number)
{
    uint64_t drift_ppm = sim->scenario.max_drift_ppm;
    *node = (struct sim_node){
        .sim = sim,
        .number = number,
        .free_bytes = NODE_AMPLE_BYTES,
        .payload_version = 1,
        .clock_rate_ppm = rng_between(&sim->rng, MILLION - drift_ppm, MILLION + drift_ppm),
        .wall_origin_ms = (uint64_t)1800 * MILLION * 1000,
        .observer = {hear_node, hear_cluster_version},
        .synced.happen = end_write,
    };
    snprintf(node->name, sizeof node->name, "n%u", (uint8_t)number);
    if (sim->scenario.zone_count > 0) {
        snprintf(node->zone, sizeof node->zone, "z%u",
                 (uint8_t)(number % sim->scenario.zone_count));
    }
    node->volume = volume_create(&sim->rng, node->name);
    node->volume->applicant->zone = node->zone;
}

void node_halt(struct sim_node *node)
{
    joiner_stop(node);
    if (node->running) {
        node_crash(node);
    }
}

void node_free(struct sim_node *node)
{
    volume_destroy(node->volume);
    volume_destroy(node->unmounted);
    VECTOR_FREE(&node->batches);
    VECTOR_FREE(&node->roster);
}

void node_swap_volumes(struct sim_node *node)
{
    node_halt(node);
    struct volume *mounted = node->unmounted;
    node->unmounted = node->volume;
    node->volume = mounted;
    node_set_free_bytes(node, node->free_bytes);
    node->id = mounted->admission != NULL ? mounted->admission->node_id : 0;
    SIM_TRACE(node->sim, "FAULT machine %s now has the volume of n%" PRIu64, node->name, node->id);
}

void node_wipe(struct sim_node *node)
{
    volume_destroy(node->unmounted);
    node->unmounted = volume_create(&node->sim->rng, node->name);
    node->unmounted->applicant->zone = node->zone;
    node_swap_volumes(node);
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
    if (node->volume->admission == NULL) {
        joiner_start(node);
        return;
    }
    node->id = node->volume->admission->node_id;
    size_t loop_count = rng_between(&sim->rng, 1, sim->scenario.max_loops);
    SIM_TRACE(sim, "n%" PRIu64 " starts on machine %s, with %zu loops, at version %" PRIu32,
              node->id, node->name, loop_count, node->payload_version);
    if (node->volume->log_store != NULL) {
        log_store_close(node->volume->log_store);
        if (loop_count != node->loop_count) {
            SIM_REACH(sim, LOOPS_CHANGED);
        }
    }
    node->volume->log_store = log_store_boot(
        node->volume->log_engine, node->volume->witnessed_number, rng_next(&sim->rng) | 1);
    log_store_visit_records(node->volume->log_store, LOG_RECORD_TOMBSTONE, count_tombstone, sim);
    node->running = true;
    node->roster.count = 0;
    node->start_count++;
    node->loop_count = loop_count;
    node->clock_origin_ms = rng_below(&sim->rng, (uint64_t)1000 * MILLION);
    for (size_t i = 0; i < loop_count; i++) {
        loop_start(&node->loops[i], node, i);
    }
    const Flotilla__Disk__V1__CatalogNode *wanted = node->volume->applicant;
    wanted->abilities->payload_version = node->payload_version;
    wanted->abilities->max_snapshot_bytes = node->max_snapshot_bytes;
    router_announce_self(node->loops[0].router, wanted);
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
    for (size_t i = 0; i < sim->machine_count && seen; i++) {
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
    sim->last_crashed = node;
    sim->situations[SITUATION_CRASH_IN_TRANSIT] += owners_find_transit(sim) != 0;
    size_t unflushed = memory_engine_count_unflushed(node->volume->state_engine);
    size_t kept = rng_chance(&sim->rng, 60) ? 0 : rng_between(&sim->rng, 0, unflushed);
    if (kept < unflushed) {
        SIM_REACH(sim, CRASH_LOST_STATE);
    }

    /* Freeing the process's memory runs its last jobs, but nothing that they write may last. */
    const struct engine_ops *ops = node->volume->state_engine->ops;
    struct engine_ops dying_ops = *ops;
    dying_ops.flush = flush_nothing;
    node->volume->state_engine->ops = &dying_ops;
    node->crashing = true;
    end_process(node, rng_chance(&sim->rng, 50));
    node->crashing = false;
    node->volume->state_engine->ops = ops;
    memory_engine_crash(node->volume->state_engine, kept);
    memory_spools_crash(node->volume->spools, &sim->rng);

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
    node->volume->state_engine->ops->flush(node->volume->state_engine);
}

static void hasten(struct sim_node *node, struct event *event)
{
    if (event_is_scheduled(event)) {
        sim_schedule(node->sim, event, sim_draw_delay(node->sim, node->sim->scenario.sync_us));
    }
}

void node_recover(struct sim_node *node)
{
    node->paused_until_us = MIN(node->paused_until_us, node->sim->now_us); /* Checkers read it. */
    node->stuck_until_us = 0;
    node->slow_until_us = 0;
    node->worker_stuck_until_us = 0;
    node->on_next_write = NULL;
    node_set_free_bytes(node, NODE_AMPLE_BYTES);
    /* What a slow disk had begun must not outlast the fault. */
    hasten(node, &node->synced);
    for (size_t i = 0; i < node->loop_count && node->running; i++) {
        for (size_t lane = 0; lane < JOB_LANE_COUNT; lane++) {
            hasten(node, &node->loops[i].lanes[lane].event);
        }
    }
}

void node_set_free_bytes(struct sim_node *node, uint64_t free_bytes)
{
    if (free_bytes != node->free_bytes) {
        SIM_TRACE(node->sim, "FAULT n%" PRIu64 " has %" PRIu64 " bytes free", node->id, free_bytes);
    }
    node->free_bytes = free_bytes;
    memory_spools_set_full(node->volume->spools, free_bytes == 0);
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
