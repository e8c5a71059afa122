/* Lets an open stream hear that users or roles have changed, so that it can end if it must. */
#pragma once

#include "base/containers.h"

struct router;

struct access_watch {
    /* Runs in a turn soon after the change. It may stop this watch, or any other. */
    void (*review)(struct access_watch *watch);
    LIST_ENTRY(access_watch) link;
    bool is_started;
};

/* Zero is an empty one. */
struct access_watches {
    LIST_HEAD(, access_watch) reviewed;
    LIST_HEAD(, access_watch) waiting; /* Only during a review. */
    bool is_review_due;
};

void access_watch_start(struct access_watch *watch, struct router *router,
                        void (*review)(struct access_watch *watch));

/* Does nothing if it is not started. */
void access_watch_stop(struct access_watch *watch);

/* For the router. */
void access_watches_hear_change(struct router *router);
