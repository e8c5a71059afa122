/* Each fault strikes, lasts a while, and is undone. */
#include "tests/sim/world/storm.h"

#include <inttypes.h>

#include "tests/sim/checks/fences.h"
#include "tests/sim/world/fleet.h"

enum { DAY_MS = 24 * 60 * 60 * 1000 };

/* A fault that has more to do later. */
struct fault {
    struct event event;
    struct sim_node *node;
    uint64_t start_count; /* Of the node, so that the fault spares a later process. */
    /* The links cut run from one set of nodes to another; each is a mask of machine numbers. */
    unsigned from_mask;
    unsigned to_mask;
    LIST_ENTRY(fault) link;
};

struct storm {
    struct sim *sim;
    struct event strike;
    struct event power_cut;
    LIST_HEAD(, fault) faults;
};

/* From an instant to a few election timeouts. */
static uint64_t draw_duration_us(struct sim *sim)
{
    uint64_t election_us = sim->scenario.tuning.timing.election_max_ms * US_PER_MS;
    return rng_below(&sim->rng, rng_chance(&sim->rng, 30) ? election_us / 20 : 3 * election_us);
}

/* Half of the time the node that last won an election, where a fault hurts the most. */
static struct sim_node *draw_victim(struct sim *sim)
{
    bool at_random = sim->newest_leader == NULL || rng_chance(&sim->rng, 50);
    return at_random ? sim_draw_member(sim) : sim->newest_leader;
}

static struct fault *add_fault(struct storm *storm, struct sim_node *node,
                               void (*next)(struct sim *sim, struct event *event))
{
    struct fault *fault = ALLOC(struct fault);
    fault->event.happen = next;
    fault->node = node;
    fault->start_count = node->start_count;
    LIST_INSERT_HEAD(&storm->faults, fault, link);
    return fault;
}

static void for_each_link(struct sim *sim, const struct fault *fault, bool cut)
{
    bool seen = cut && rng_chance(&sim->rng, 30);
    for (uint64_t from = 1; from <= sim->machine_count; from++) {
        for (uint64_t to = 1; to <= sim->machine_count; to++) {
            if (from == to || (fault->from_mask >> from & fault->to_mask >> to & 1) == 0) {
                continue;
            }
            if (cut) {
                network_cut(sim, from, to, seen);
            } else {
                network_mend(sim, from, to);
            }
        }
    }
}

static void forget(struct sim *sim, struct event *event)
{
    struct fault *fault = CONTAINER_OF(event, struct fault, event);
    sim_cancel(sim, event);
    LIST_REMOVE(fault, link);
    free(fault);
}

static void undo(struct sim *sim, struct event *event)
{
    struct fault *fault = CONTAINER_OF(event, struct fault, event);
    for_each_link(sim, fault, false);
    if (fault->from_mask == 0 && !fault->node->running && fault->node->id != 0) {
        node_start(fault->node);
    }
    forget(sim, event);
}

static void end_process(struct sim *sim, struct event *event, void (*end)(struct sim_node *node))
{
    struct fault *fault = CONTAINER_OF(event, struct fault, event);
    if (fault->node->running && fault->node->start_count == fault->start_count) {
        end(fault->node);
    }
    event->happen = undo;
    sim_schedule(sim, event, draw_duration_us(sim));
}

static void crash(struct sim *sim, struct event *event)
{
    bool may_crash = !sim->scenario.replicated || sim->scenario.crashes_majorities ||
                     fences_allow_crash(sim, CONTAINER_OF(event, struct fault, event)->node);
    end_process(sim, event, may_crash ? node_crash : node_stop);
}

static void crash_some(struct storm *storm, unsigned percent)
{
    struct sim *sim = storm->sim;
    for (size_t i = 0; i < sim->machine_count; i++) {
        if (percent == 100 || rng_chance(&sim->rng, percent)) {
            sim_schedule(sim, &add_fault(storm, &sim->nodes[i], crash)->event, 0);
        }
    }
}

static void cut_power(struct sim *sim, struct event *event)
{
    crash_some(CONTAINER_OF(event, struct storm, power_cut), rng_chance(&sim->rng, 50) ? 100 : 50);
}

static void stop(struct sim *sim, struct event *event)
{
    end_process(sim, event, node_stop);
}

/* An operator goes back only while the cluster's version cannot have risen. */
static void change_build(struct sim_node *node)
{
    node_stop(node);
    node->rolled_back = node->payload_version == SIM_NEXT_VERSION && !node->sim->may_raise_version;
    node->payload_version = node->rolled_back ? SIM_NEXT_VERSION - 1 : SIM_NEXT_VERSION;
    node->sim->situations[SITUATION_BUILD_ROLLED_BACK] += node->rolled_back;
}

static void stop_for_other_build(struct sim *sim, struct event *event)
{
    end_process(sim, event, change_build);
}

static void bound_snapshots(struct sim_node *node)
{
    node_stop(node);
    node->max_snapshot_bytes = rng_between(&node->sim->rng, 1, 8 * KIB);
}

static void stop_to_bound_snapshots(struct sim *sim, struct event *event)
{
    end_process(sim, event, bound_snapshots);
}

static void free_space(struct sim *sim, struct event *event)
{
    node_set_free_bytes(CONTAINER_OF(event, struct fault, event)->node, NODE_AMPLE_BYTES);
    forget(sim, event);
}

static void start_spare_machine(struct sim *sim)
{
    struct sim_node *spare = &sim->nodes[rng_below(&sim->rng, sim->machine_count)];
    if (spare->id == 0 && spare->joiner == NULL) {
        /* It must be refused until it is upgraded. */
        if (sim->census.cluster_version == SIM_NEXT_VERSION) {
            spare->payload_version = SIM_NEXT_VERSION - 1;
        }
        node_start(spare);
    }
}

static void cut(struct storm *storm, unsigned from_mask, unsigned to_mask, uint64_t duration_us)
{
    if (from_mask != 0) {
        struct fault *fault = add_fault(storm, &storm->sim->nodes[0], undo);
        fault->from_mask = from_mask;
        fault->to_mask = to_mask;
        for_each_link(storm->sim, fault, true);
        sim_schedule(storm->sim, &fault->event, duration_us);
    }
}

static void cut_both_ways(struct storm *storm, unsigned one, unsigned other, uint64_t duration_us)
{
    cut(storm, one, other, duration_us);
    cut(storm, other, one, duration_us);
}

static void strike_network(struct storm *storm, enum fault_kind kind, unsigned victim)
{
    struct sim *sim = storm->sim;
    uint64_t duration_us = draw_duration_us(sim);
    unsigned some = (unsigned)rng_next(&sim->rng);
    unsigned another = 1U << sim_draw_member(sim)->number;
    if (kind == FAULT_ISOLATE) {
        cut_both_ways(storm, victim, ~victim, duration_us);
    } else if (kind == FAULT_SPLIT) {
        cut_both_ways(storm, some, ~some, duration_us);
    } else if (kind == FAULT_CUT_LINK) {
        cut_both_ways(storm, victim, another, duration_us);
    } else {
        unsigned others = rng_chance(&sim->rng, 50) ? another : ~victim;
        bool deaf = rng_chance(&sim->rng, 50);
        cut(storm, deaf ? others : victim, deaf ? victim : others, duration_us);
    }
}

static void strike_machine(struct storm *storm, enum fault_kind kind, struct sim_node *node)
{
    struct sim *sim = storm->sim;
    if (kind == FAULT_LOW_DISK) {
        node_set_free_bytes(
            node, rng_chance(&sim->rng, 50) ? 0 : sim->scenario.tuning.min_free_bytes / 2);
        sim_schedule(sim, &add_fault(storm, node, free_space)->event, draw_duration_us(sim));
        /* The log's write fails too, which ends the process. */
        if (node->free_bytes == 0 && rng_chance(&sim->rng, 30)) {
            node->on_next_write = &add_fault(storm, node, crash)->event;
        }
    } else if (kind == FAULT_DAMAGED_SPOOL) {
        memory_spools_damage_next_append(node->volume->spools);
    } else if (kind == FAULT_SMALL_SNAPSHOTS) {
        sim_schedule(sim, &add_fault(storm, node, stop_to_bound_snapshots)->event, 0);
    } else if (kind == FAULT_OTHER_BUILD) {
        node_hand_over(node);
        sim_schedule(sim, &add_fault(storm, node, stop_for_other_build)->event,
                     draw_duration_us(sim) / 4);
    } else if (kind == FAULT_JOIN) {
        start_spare_machine(sim);
    } else if (node->unmounted == NULL) {
        /* Its volume may be needed for a quorum, and so is kept until its id is retired. */
        node_wipe(node);
        node_start(node);
    }
}

static void inflict(struct storm *storm, enum fault_kind kind, struct sim_node *node)
{
    struct sim *sim = storm->sim;
    uint64_t until_us = sim->now_us + draw_duration_us(sim);
    switch (kind) {
    case FAULT_CRASH:
        sim_schedule(sim, &add_fault(storm, node, crash)->event, 0);
        break;
    case FAULT_CRASH_ALL:
        if (sim->scenario.replicated) {
            sim->on_unsynced_commit = &storm->power_cut;
        } else {
            crash_some(storm, 100);
        }
        break;
    case FAULT_CRASH_AT_WRITE:
        node->on_next_write = &add_fault(storm, node, crash)->event;
        break;
    case FAULT_GRACEFUL_RESTART:
        node_hand_over(node);
        sim_schedule(sim, &add_fault(storm, node, stop)->event, draw_duration_us(sim) / 4);
        break;
    case FAULT_PAUSE:
        SIM_TRACE(sim, "FAULT n%" PRIu64 " pauses until %" PRIu64, node->id, until_us / US_PER_MS);
        node->paused_until_us = until_us;
        break;
    case FAULT_SLOW_DISK:
        SIM_TRACE(sim, "FAULT n%" PRIu64 " is slow until %" PRIu64, node->id, until_us / US_PER_MS);
        node->slow_until_us = until_us;
        break;
    case FAULT_STUCK_DISK:
        SIM_TRACE(sim, "FAULT n%" PRIu64 " is stuck until %" PRIu64, node->id,
                  until_us / US_PER_MS);
        node->stuck_until_us = until_us;
        break;
    case FAULT_STUCK_WORKER:
        SIM_TRACE(sim, "FAULT n%" PRIu64 " applies nothing until %" PRIu64, node->id,
                  until_us / US_PER_MS);
        node->worker_stuck_until_us = until_us;
        break;
    case FAULT_CLOCK_JUMP:
        SIM_TRACE(sim, "FAULT n%" PRIu64 "'s wall clock jumps", node->id);
        node->wall_origin_ms += rng_below(&sim->rng, 2 * DAY_MS) - DAY_MS;
        break;
    case FAULT_ISOLATE:
    case FAULT_SPLIT:
    case FAULT_CUT_LINK:
    case FAULT_ONE_WAY:
        strike_network(storm, kind, 1U << node->number);
        break;
    default:
        strike_machine(storm, kind, node);
        break;
    }
}

static void strike(struct sim *sim, struct event *event)
{
    const unsigned *weights = sim->scenario.fault_weights;
    uint64_t total = 0;
    for (size_t kind = 0; kind < FAULT_KIND_COUNT; kind++) {
        total += weights[kind];
    }
    if (rng_chance(&sim->rng, 50)) {
        fleet_clear_retired(sim);
    }
    struct sim_node *victim = draw_victim(sim);
    if (total > 0 && victim->running) {
        enum fault_kind kind = 0;
        for (uint64_t draw = rng_below(&sim->rng, total); draw >= weights[kind]; kind++) {
            draw -= weights[kind];
        }
        inflict(CONTAINER_OF(event, struct storm, strike), kind, victim);
    }
    sim_schedule(sim, event, rng_below(&sim->rng, 2 * sim->scenario.fault_gap_ms * US_PER_MS));
}

struct storm *storm_begin(struct sim *sim)
{
    struct storm *storm = ALLOC(struct storm);
    storm->sim = sim;
    storm->strike.happen = strike;
    storm->power_cut.happen = cut_power;
    sim->next_fault = &storm->strike;
    LIST_INIT(&storm->faults);
    sim->network.weather = sim->scenario.weather;
    sim_schedule(sim, &storm->strike, rng_below(&sim->rng, sim->scenario.fault_gap_ms * US_PER_MS));
    return storm;
}

void storm_end(struct storm *storm)
{
    struct sim *sim = storm->sim;
    SIM_TRACE(sim, "the faults end");
    sim->network.weather = (struct weather){0};
    sim_cancel(sim, &storm->strike);
    sim->next_fault = NULL;
    sim_cancel(sim, &storm->power_cut);
    sim->on_unsynced_commit = NULL;
    for (size_t i = 0; i < sim->machine_count; i++) {
        struct sim_node *node = &sim->nodes[i];
        bool must_restart = node->handing_over || (node->running && node->max_snapshot_bytes != 0);
        node_recover(node);
        node->max_snapshot_bytes = 0;
        if (must_restart) {
            node_stop(node);
            node_start(node);
        }
    }
    struct fault *fault = NULL;
    struct fault *next = NULL;
    LIST_FOREACH_SAFE (fault, &storm->faults, link, next) {
        undo(sim, &fault->event);
    }
    free(storm);
}
