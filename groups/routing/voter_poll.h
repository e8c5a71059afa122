/* Before a node is given up, asks its groups' other voters whether they can vote. The catalog
 * counts any voter on a live node, and cannot know that one is suspended or has stopped. */
#pragma once

#include "groups/routing/route_call.h"

struct voter_poll {
    uint64_t absent_node_id;
    /* For the refusal. */
    enum reason reason;
    const char *advice;
    /* Runs unless the call is refused, perhaps before voter_poll_run() returns. */
    void (*on_passed)(void *context);
    void *context;
};

void voter_poll_run(struct route_call *call, struct voter_poll poll);
