/* Frames between nodes, and all that can befall them. Links and filters go by machine numbers.
 *
 * It stands in for the transport: nodes talk only while neither has heard that the other is retired
 * or denied, and one that its receiver has never heard of is introduced first. */
#pragma once

#include "tests/sim/event.h"
#include "tests/sim/scenario.h"

struct sim_loop;

/* One direction between two nodes. */
struct link {
    unsigned cuts;    /* Faults may overlap; it works at zero. */
    bool cut_is_seen; /* The sender knows, as when a connection is reset, not just silent. */
    uint64_t last_arrival_us;
};

/* Lets a scripted test drop a frame, by returning false, or add to its delay. */
typedef bool network_filter(uint64_t from, uint64_t to, struct slice frame, uint64_t *delay_us);

struct network {
    struct weather weather; /* Calm unless a storm sets it. */
    struct link links[SIM_MAX_MACHINES + 1][SIM_MAX_MACHINES + 1]; /* From, to. */
    LIST_HEAD(, flight) flights;
    network_filter *filter;
};

void network_init(struct network *network);
void network_free(struct sim *sim);

bool network_send(struct sim_loop *from, uint64_t to_node_id, struct slice frame);

/* One direction. Each cut needs its own mend. */
void network_cut(struct sim *sim, uint64_t from, uint64_t to, bool seen);
void network_mend(struct sim *sim, uint64_t from, uint64_t to);
