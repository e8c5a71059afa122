/* Joins a call to a leadership watch, which sends only while the client reads. */
#include "server/services/watch_leadership.h"

#include "groups/routing/leadership_watch.h"
#include "server/services/call_status.h"

/* In the call's arena. */
struct watcher {
    struct leadership_watch_owner owner;
    struct leadership_watch *watch;
    struct rpc_call *call;
    struct driver *driver;
};

static bool respond(struct leadership_watch_owner *owner,
                    const Flotilla__V1__WatchLeadershipResponse *response)
{
    const struct watcher *watcher = CONTAINER_OF(owner, struct watcher, owner);
    rpc_call_send(watcher->call, &response->base);
    return rpc_call_is_writable(watcher->call);
}

static void finish(struct leadership_watch_owner *owner, const struct status *status)
{
    call_fail(CONTAINER_OF(owner, struct watcher, owner)->call, status);
}

static void on_writable(void *context)
{
    const struct watcher *watcher = context;
    leadership_watch_resume(watcher->watch);
    driver_request_turn(watcher->driver);
}

static void on_drain(void *context)
{
    const struct watcher *watcher = context;
    struct status status;
    status_fail(&status, REASON_CLOSED, "this node is stopping; watch through another");
    leadership_watch_abandon(watcher->watch);
    call_fail(watcher->call, &status);
}

static void on_cancel(void *context)
{
    const struct watcher *watcher = context;
    leadership_watch_abandon(watcher->watch);
    rpc_call_finish(watcher->call);
}

void watch_leadership_open_call(struct rpc_call *call, struct driver *driver, struct caller caller)
{
    static const struct rpc_call_events events = {
        .on_writable = on_writable,
        .on_drain = on_drain,
        .on_cancel = on_cancel,
    };
    struct router *router = driver_get_router(driver);
    struct watcher *watcher = ARENA_NEW(rpc_call_get_arena(call), struct watcher);
    watcher->owner = (struct leadership_watch_owner){respond, finish, caller};
    watcher->call = call;
    watcher->driver = driver;
    watcher->watch = leadership_watch_open(router, rpc_call_get_request(call), &watcher->owner);
    rpc_call_set_events(call, &events, watcher);
    driver_request_turn(driver);
}
