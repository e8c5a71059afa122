/* A Feed.Subscribe call on a simulated node, as a gRPC client would see it. */
#pragma once

#include "flotilla/v1/feed.pb-c.h"
#include "tests/sim/sim.h"

struct feed_caller {
    /* The next request, in `arena`, or NULL. Asked on the node's loop after feed_call_send(). */
    const Flotilla__V1__SubscribeRequest *(*build_request)(struct feed_caller *caller,
                                                           struct arena *arena);
    /* Returns false to hear no more until feed_call_resume(). May close the call. */
    bool (*take_response)(struct feed_caller *caller, struct slice response);
    /* The caller must forget the call. */
    void (*take_end)(struct feed_caller *caller, const struct status *status);
    struct caller who;
};

/* The node must be running. Sends at once. */
struct feed_call *feed_call_open(struct sim_node *node, struct feed_caller *caller);
void feed_call_send(struct feed_call *call);
void feed_call_resume(struct feed_call *call);

/* The caller hears nothing more. */
void feed_call_close(struct feed_call *call);
