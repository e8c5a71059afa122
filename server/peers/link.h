/* Keeps some lanes to another node open: dials again when their circuit breaks, and replaces it
 * without a gap when either end has new credentials. */
#pragma once

#include "server/peers/circuit.h"

/* They may not close the link. */
struct link_events {
    void (*on_up)(void *context, const struct pass *pass);
    /* Follows on_up. A link that is renewed goes down, having lost nothing, and up at once. */
    void (*on_down)(void *context, const struct pass *pass);
    /* Frames that were sent may not have arrived. */
    void (*on_loss)(void *context);
    /* A circuit failed: see circuit_events. */
    void (*on_failure)(void *context, const char *address, const struct status *status,
                       const struct peer_facts *refuser);
};

struct link_options {
    struct peers *peers;
    const struct contact *contact; /* Outlives the link, and may change. */
    enum peer_lane first_lane;
    enum peer_lane last_lane;
    const struct link_events *events; /* NULL for none. */
    void *context;
};

struct link *link_open(const struct link_options *options);

/* No event follows. It is freed as the loop runs on. */
void link_close(struct link *link);

bool link_send(struct link *link, enum peer_lane lane, struct slice frame);

/* After a change of the roster: drops the circuits whose pass is void, and acts on news. */
void link_review(struct link *link);

/* Starts to replace a circuit with older credentials, and returns the oldest generation in use. */
uint64_t link_renew(struct link *link, uint64_t generation);
