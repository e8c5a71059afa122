/* One `flotilla mirror` process: the shipped copier, calling any node of the one cluster. */
#pragma once

#include "groups/mirror/copier.h"
#include "tests/sim/world/call.h"
#include "tests/sim/world/feed_call.h"

struct sim_copier {
    struct sim *sim;
    struct copier *core; /* NULL once it has been killed. */
    bool was_fenced;     /* Out of at least one mirror. */

    struct event turn;
    struct sim_call call;
    bool is_calling;
    struct feed_caller caller;
    struct feed_call *feed;
    uint64_t heard_us;
};

/* Takes what to copy from `wanted`, and draws the rest. */
struct sim_copier *sim_copier_start(struct sim *sim, struct copier_options wanted);

/* A call that is under way may still take effect. */
void sim_copier_kill(struct sim_copier *copier);
/* Once it is killed, and not calling. */
void sim_copier_free(struct sim_copier *copier);

/* A member that is not shut out, if a few draws find one. */
struct sim_node *sim_copier_draw_node(struct sim *sim);
