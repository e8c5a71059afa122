/* Each frame in flight is an event. */
#include "tests/sim/world/network.h"

#include <inttypes.h>

#include "tests/sim/sim.h"

struct flight {
    struct event event;
    uint64_t from;
    uint64_t to;
    size_t from_loop;
    uint64_t to_start_count;
    LIST_ENTRY(flight) link;
    size_t size;
    uint8_t bytes[];
};

void network_init(struct network *network)
{
    LIST_INIT(&network->flights);
}

void network_free(struct sim *sim)
{
    struct flight *flight = NULL;
    struct flight *next = NULL;
    LIST_FOREACH_SAFE (flight, &sim->network.flights, link, next) {
        free(flight);
    }
}

static void arrive(struct sim *sim, struct event *event)
{
    struct flight *flight = CONTAINER_OF(event, struct flight, event);
    struct sim_node *node = &sim->nodes[flight->to - 1];
    if (node->running) {
        if (node->start_count != flight->to_start_count) {
            SIM_REACH(sim, FRAME_TO_LATER_BOOT);
        }
        /* A connection lands on some loop, which need not be the one that its messages are for. */
        size_t loop = (flight->from + flight->from_loop + node->start_count) % node->loop_count;
        loop_post_frame(&node->loops[loop], flight->from, slice_make(flight->bytes, flight->size));
    }
    LIST_REMOVE(flight, link);
    free(flight);
}

static void launch(const struct sim_loop *from, uint64_t to, struct slice frame, uint64_t extra_us)
{
    struct sim *sim = from->node->sim;
    const struct weather *weather = &sim->network.weather;
    struct link *link = &sim->network.links[from->node->id][to];
    uint64_t delay_us = sim_draw_delay(sim, sim->scenario.network_us);
    if (!weather->reorders) {
        link->last_arrival_us = MAX(link->last_arrival_us, sim->now_us + delay_us);
        delay_us = link->last_arrival_us - sim->now_us;
    }
    if (weather->straggler_percent > 0 && rng_chance(&sim->rng, weather->straggler_percent)) {
        delay_us +=
            rng_below(&sim->rng,
                      STRAGGLER_TIMEOUTS * sim->scenario.tuning.timing.election_max_ms * US_PER_MS);
    }

    struct flight *flight = alloc_bytes(sizeof *flight + frame.size);
    *flight = (struct flight){
        .event.happen = arrive,
        .from = from->node->id,
        .to = to,
        .from_loop = from->index,
        .to_start_count = sim->nodes[to - 1].start_count,
        .size = frame.size,
    };
    slice_copy_to(frame, flight->bytes);
    LIST_INSERT_HEAD(&sim->network.flights, flight, link);
    sim_schedule(sim, &flight->event, delay_us + extra_us);
}

bool network_send(struct sim_loop *from, uint64_t to, struct slice frame)
{
    struct sim *sim = from->node->sim;
    struct network *network = &sim->network;
    const struct link *link = &network->links[from->node->id][to];
    const struct sim_node *receiver = &sim->nodes[to - 1];
    sim_absorb(sim, frame);
    if (link->cuts > 0) {
        return !link->cut_is_seen;
    }
    if (!receiver->running && receiver->stop_was_seen) {
        return false;
    }

    uint64_t extra_us = 0;
    if (network->filter != NULL && !network->filter(from->node->id, to, frame, &extra_us)) {
        return true;
    }
    const struct weather *weather = &network->weather;
    if (weather->loss_percent > 0 && rng_chance(&sim->rng, weather->loss_percent)) {
        SIM_TRACE(sim, "n%" PRIu64 " loses a frame for n%" PRIu64, from->node->id, to);
        /* Sometimes for want of room in a queue, which the sender is told. */
        return rng_chance(&sim->rng, 80);
    }
    launch(from, to, frame, extra_us);
    if (weather->duplicate_percent > 0 && rng_chance(&sim->rng, weather->duplicate_percent)) {
        launch(from, to, frame, extra_us);
    }
    return true;
}

void network_cut(struct sim *sim, uint64_t from, uint64_t to, bool seen)
{
    SIM_TRACE(sim, "FAULT link n%" PRIu64 " -> n%" PRIu64 " is cut", from, to);
    struct link *link = &sim->network.links[from][to];
    link->cuts++;
    link->cut_is_seen = seen;
    if (seen) {
        node_lose_link(&sim->nodes[from - 1], to);
    }
}

void network_mend(struct sim *sim, uint64_t from, uint64_t to)
{
    SIM_TRACE(sim, "FAULT link n%" PRIu64 " -> n%" PRIu64 " is mended", from, to);
    sim->network.links[from][to].cuts--;
}
