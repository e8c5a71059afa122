/* One connection that this loop has dialled to another node, with a stream for each of its lanes.
 * It is up once the other end has accepted them all, and ends when any one does. */
#pragma once

#include "server/peers/peers_parts.h"

struct circuit;

/* They come from the loop, and may close the circuit. */
struct circuit_events {
    void (*on_up)(void *context, struct circuit *circuit);
    /* The last: the circuit is gone on return. The status is success if it was drained. `refuser`
     * is the node itself, verified, if the status is its word; otherwise NULL. */
    void (*on_end)(void *context, struct circuit *circuit, const struct status *status,
                   const struct peer_facts *refuser);
};

struct circuit_options {
    struct peers *peers;
    uint64_t node_id;
    enum peer_lane first_lane;
    enum peer_lane last_lane;
    const struct circuit_events *events;
    void *context;
};

/* NULL if the address is not HOST:PORT. */
struct circuit *circuit_dial(const struct circuit_options *options, const char *address);

/* No event follows. It is freed as the loop runs on. */
void circuit_close(struct circuit *circuit);

/* ---- Once it is up ---- */

/* False if the lane is full. */
bool circuit_send(struct circuit *circuit, enum peer_lane lane, struct slice frame);

/* Ends the lanes after the frames that they hold. */
void circuit_drain(struct circuit *circuit);

const struct pass *circuit_get_pass(const struct circuit *circuit);

/* Of the credentials that this node showed. */
uint64_t circuit_get_generation(const struct circuit *circuit);

/* The other end has new credentials. */
bool circuit_is_renewal_asked(const struct circuit *circuit);
