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

/* The server's loops neither dial nor hear peers earlier. */
static bool has_links(const struct sim_loop *loop)
{
    return router_has_loaded_catalog(loop->router);
}

static bool lets_in(struct sim_node *node, uint64_t from_node_id)
{
    struct acquaintance *sender = node_get_acquaintance(node, from_node_id);
    if (sender->revision == 0 && !sender->introduced) {
        SIM_TRACE(node->sim, "n%" PRIu64 " is introduced to n%" PRIu64, from_node_id, node->id);
        SIM_REACH(node->sim, NODE_INTRODUCED);
        sender->introduced = true;
        for (size_t i = 0; i < node->loop_count; i++) {
            loop_post_call(&node->loops[i], host_introduce_node, from_node_id);
        }
    }
    return !sender->barred;
}

static void arrive(struct sim *sim, struct event *event)
{
    struct flight *flight = CONTAINER_OF(event, struct flight, event);
    struct sim_node *node = sim_find_node(sim, flight->to);
    /* A connection lands on some loop, which need not be the one that its messages are for. */
    struct sim_loop *loop =
        node != NULL && node->running
            ? &node->loops[(flight->from + flight->from_loop + node->start_count) %
                           node->loop_count]
            : NULL;
    if (loop != NULL && has_links(loop) && lets_in(node, flight->from)) {
        if (node->start_count != flight->to_start_count) {
            SIM_REACH(sim, FRAME_TO_LATER_BOOT);
        }
        loop_post_frame(loop, flight->from, slice_make(flight->bytes, flight->size));
    }
    LIST_REMOVE(flight, link);
    free(flight);
}

static void launch(const struct sim_loop *from, const struct sim_node *to, struct slice frame,
                   uint64_t extra_us)
{
    struct sim *sim = from->node->sim;
    const struct weather *weather = &sim->network.weather;
    struct link *link = &sim->network.links[from->node->number][to->number];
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
        .to = to->id,
        .from_loop = from->index,
        .to_start_count = to->start_count,
        .size = frame.size,
    };
    slice_copy_to(frame, flight->bytes);
    LIST_INSERT_HEAD(&sim->network.flights, flight, link);
    sim_schedule(sim, &flight->event, delay_us + extra_us);
}

bool network_send(struct sim_loop *from, uint64_t to_node_id, struct slice frame)
{
    struct sim *sim = from->node->sim;
    struct network *network = &sim->network;
    const struct sim_node *to = sim_find_node(sim, to_node_id);
    const struct acquaintance *known = node_get_acquaintance(from->node, to_node_id);
    sim_absorb(sim, frame);
    if (to == NULL || !has_links(from) || known->barred ||
        (known->revision == 0 && !known->introduced)) {
        return false;
    }
    const struct link *link = &network->links[from->node->number][to->number];
    if (link->cuts > 0) {
        return !link->cut_is_seen;
    }
    if (!to->running && to->stop_was_seen) {
        return false;
    }

    uint64_t extra_us = 0;
    if (network->filter != NULL &&
        !network->filter(from->node->number, to->number, frame, &extra_us)) {
        return true;
    }
    const struct weather *weather = &network->weather;
    if (weather->loss_percent > 0 && rng_chance(&sim->rng, weather->loss_percent)) {
        SIM_TRACE(sim, "n%" PRIu64 " loses a frame for n%" PRIu64, from->node->id, to->id);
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
    SIM_TRACE(sim, "FAULT link of machines %" PRIu64 " -> %" PRIu64 " is cut", from, to);
    struct link *link = &sim->network.links[from][to];
    link->cuts++;
    link->cut_is_seen = seen;
    if (seen) {
        node_lose_link(&sim->nodes[from - 1], sim->nodes[to - 1].id);
    }
}

void network_mend(struct sim *sim, uint64_t from, uint64_t to)
{
    SIM_TRACE(sim, "FAULT link of machines %" PRIu64 " -> %" PRIu64 " is mended", from, to);
    sim->network.links[from][to].cuts--;
}
