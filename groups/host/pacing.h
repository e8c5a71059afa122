/* Bounds the work that replicas start unasked, so that thousands which wake together cannot bury
 * the node's heartbeats and its busy groups, and so wake each other again.
 *
 * A replica whose timer is due, or that is quiet when a node comes or goes, waits here for its
 * turn. Messages and requests never wait. Turns that a slow loop misses are not made up for. While
 * the wait is long the loop is crowded: its leaders go quiet as soon as they can, and then need no
 * timer. */
#pragma once

#include "base/containers.h"
#include "groups/host/timers.h"

struct replica;

/* One loop's. */
struct pacing {
    TAILQ_HEAD(, replica) waiting;
    struct timer timer;
    uint64_t slice_end_ms;
    size_t slice_count; /* Turns given in this slice. */
    uint64_t crowded_until_ms;
};

/* One replica's. */
struct pacing_place {
    bool is_taken;
    uint64_t since_ms;
    TAILQ_ENTRY(replica) link;
};

void pacing_init(struct host *host);

/* Has the running replica ticked and stirred: now, or when its turn comes. */
void pacing_tick(struct replica *replica);

/* Gives up its place, if it has one. */
void pacing_forget(struct replica *replica);
