/* One WatchLeadership call. It keeps only the latest status of each group, so an owner that does
 * not take responses costs nothing more and holds nobody up. */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/router.h"

/* Of one watch, and of all on a loop, whose polls share the room for requests with its calls. */
enum { LEADERSHIP_WATCH_MAX_GROUPS = 256, LEADERSHIP_WATCH_MAX_LOOP_GROUPS = 16 * 1024 };

/* These run from a turn of the host, never inside a call below, and may abandon the watch. What
 * they are given is borrowed. */
struct leadership_watch_owner {
    /* Returns whether the owner can take another. If not, it calls leadership_watch_resume(). */
    bool (*respond)(struct leadership_watch_owner *owner,
                    const Flotilla__V1__WatchLeadershipResponse *response);
    /* The last call, always with a failure: the owner must forget the watch, which frees itself. */
    void (*finish)(struct leadership_watch_owner *owner, const struct status *status);
    /* Needs the monitor right on each group. The watch ends when it loses one. */
    struct caller caller;
};

/* Copies the request. Run a turn of the host after this and after resuming. */
struct leadership_watch *leadership_watch_open(struct router *router,
                                               const Flotilla__V1__WatchLeadershipRequest *request,
                                               struct leadership_watch_owner *owner);

void leadership_watch_resume(struct leadership_watch *watch);

/* The owner goes away before `finish`, and hears nothing more. The watch frees itself once its
 * questions are answered. */
void leadership_watch_abandon(struct leadership_watch *watch);
