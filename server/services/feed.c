/* flotilla.v1.Feed: joins a call to a feed stream, which is read for only while the client reads.
 */
#include "groups/routing/feed/feed_stream.h"
#include "server/services/call_status.h"
#include "server/services/gateway.h"

/* Of requests that wait to be carried out. Beyond it, flow control stops the client. */
enum { MAX_BACKLOG_BYTES = 1 * MIB };

/* In the call's arena. */
struct subscriber {
    struct feed_stream_owner owner;
    struct feed_stream *stream;
    struct rpc_call *call;
    struct driver *driver;
    bool paused;
};

/* ---- From the stream ---- */

static bool has_room(struct feed_stream_owner *owner)
{
    return rpc_call_is_writable(CONTAINER_OF(owner, struct subscriber, owner)->call);
}

static bool respond(struct feed_stream_owner *owner, struct slice response)
{
    rpc_call_send_bytes(CONTAINER_OF(owner, struct subscriber, owner)->call, response);
    return has_room(owner);
}

static void finish(struct feed_stream_owner *owner, const struct status *status)
{
    call_fail(CONTAINER_OF(owner, struct subscriber, owner)->call, status);
}

static void hear_backlog(struct feed_stream_owner *owner, size_t bytes)
{
    struct subscriber *subscriber = CONTAINER_OF(owner, struct subscriber, owner);
    rpc_call_set_kept_bytes(subscriber->call, bytes);
    if (subscriber->paused != (bytes > MAX_BACKLOG_BYTES)) {
        subscriber->paused = !subscriber->paused;
        (subscriber->paused ? rpc_call_pause : rpc_call_resume)(subscriber->call);
    }
}

/* ---- From the call ---- */

/* Returns the call, which must then be finished. */
static struct rpc_call *abandon(const struct subscriber *subscriber)
{
    feed_stream_abandon(subscriber->stream);
    driver_request_turn(subscriber->driver);
    return subscriber->call;
}

static void on_message(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct subscriber *subscriber = context;
    hear_backlog(&subscriber->owner, feed_stream_push(subscriber->stream, message));
    driver_request_turn(subscriber->driver);
}

static void on_requests_end(void *context, const struct rpc_status *error)
{
    if (error != NULL) {
        rpc_call_fail(abandon(context), error);
    }
}

static void on_writable(void *context)
{
    const struct subscriber *subscriber = context;
    feed_stream_resume(subscriber->stream);
    driver_request_turn(subscriber->driver);
}

static void on_drain(void *context)
{
    struct status status;
    status_fail(&status, REASON_CLOSED, "this node is stopping; resume through another");
    call_fail(abandon(context), &status);
}

static void on_cancel(void *context)
{
    rpc_call_finish(abandon(context));
}

static void subscribe(struct rpc_call *call, struct driver *driver, struct caller caller)
{
    static const struct rpc_call_events events = {
        .on_message = on_message,
        .on_requests_end = on_requests_end,
        .on_writable = on_writable,
        .on_drain = on_drain,
        .on_cancel = on_cancel,
    };
    struct router *router = driver_get_router(driver);
    struct subscriber *subscriber = ARENA_NEW(rpc_call_get_arena(call), struct subscriber);
    subscriber->owner = (struct feed_stream_owner){respond, finish, hear_backlog, has_room, caller};
    subscriber->call = call;
    subscriber->driver = driver;
    subscriber->stream = feed_stream_open(router, &subscriber->owner);
    rpc_call_set_events(call, &events, subscriber);
    driver_request_turn(driver);
}

void feed_service_add(struct gateway *gateway)
{
    static const struct stream_route streams[] = {
        {"/flotilla.v1.Feed/Subscribe", RPC_BIDI_STREAMING,
         &flotilla__v1__subscribe_request__descriptor, subscribe, ROUTE_READS,
         .checks_rights = true},
    };
    gateway_add_streams(gateway, streams, COUNT_OF(streams));
}
