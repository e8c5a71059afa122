/* One loop's links to the other nodes: a connection to each, with a long-lived stream a lane.
 * A link that breaks is dialled again for as long as the loop runs. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "groups/common/limits.h"
#include "server/peers/protocol.h"

/* Shared by all loops: how many of them have a link up to each node, by its id. */
struct link_census {
    atomic_size_t up_counts[LIMIT_NODES + 1];
};

struct links_options {
    const struct membership *membership;
    struct link_census *census;
    /* Every loop sees much the same, so only one tells the operator. */
    bool reports_changes;
    /* From the loop: frames that were sent to the node may not have arrived. */
    void (*on_lost)(void *context, uint64_t node_id);
    void *context;
};

struct links *links_open(uv_loop_t *loop, const struct links_options *options);

/* No callback follows. They are freed as the loop runs on. */
void links_close(struct links *links);

/* See `send` in groups/host/platform.h. */
bool links_send(struct links *links, uint64_t node_id, enum peer_lane lane, struct slice frame);
