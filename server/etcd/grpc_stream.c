/* Passes events both ways. After a call into the stream, the bridge may be gone. */
#include "server/etcd/grpc_stream.h"

/* Of requests that wait to be carried out. Beyond it, flow control stops the client. */
enum { MAX_BACKLOG_BYTES = 1 * MIB };

/* In the call's arena. */
struct bridge {
    struct etcd_stream_owner owner;
    struct etcd_stream *stream;
    struct rpc_call *call;
    struct driver *driver;
    bool streams_requests;
    bool paused;
};

void etcd_grpc_fail(struct rpc_call *call, const struct status *status)
{
    struct etcd_failure failure = etcd_explain(status);
    rpc_call_fail(call, &(struct rpc_status){(enum rpc_code)failure.grpc_code,
                                             reason_get_name(status->reason), failure.text});
}

/* ---- From the stream ---- */

static struct bridge *get_bridge(struct etcd_stream_owner *owner)
{
    return CONTAINER_OF(owner, struct bridge, owner);
}

static void send_response(struct etcd_stream_owner *owner, struct slice response)
{
    rpc_call_send_bytes(get_bridge(owner)->call, response);
}

static bool has_room(struct etcd_stream_owner *owner)
{
    return rpc_call_is_writable(get_bridge(owner)->call);
}

static void hear_backlog(struct etcd_stream_owner *owner, size_t bytes)
{
    struct bridge *bridge = get_bridge(owner);
    if (!bridge->streams_requests) {
        return;
    }
    rpc_call_set_kept_bytes(bridge->call, bytes);
    if (bridge->paused != (bytes > MAX_BACKLOG_BYTES)) {
        bridge->paused = !bridge->paused;
        (bridge->paused ? rpc_call_pause : rpc_call_resume)(bridge->call);
    }
}

static void finish(struct etcd_stream_owner *owner, const struct status *status)
{
    if (status_is_ok(status)) {
        rpc_call_finish(get_bridge(owner)->call);
    } else {
        etcd_grpc_fail(get_bridge(owner)->call, status);
    }
}

/* ---- From the call ---- */

/* For one call into it, which a turn will follow. */
static struct etcd_stream *wake_stream(const struct bridge *bridge)
{
    driver_request_turn(bridge->driver);
    return bridge->stream;
}

/* Returns the call, which must then be finished. */
static struct rpc_call *abandon(const struct bridge *bridge)
{
    struct etcd_stream *stream = wake_stream(bridge);
    stream->type->abandon(stream);
    return bridge->call;
}

static void on_message(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct etcd_stream *stream = wake_stream(context);
    stream->type->push(stream, message);
}

static void on_requests_end(void *context, const struct rpc_status *error)
{
    struct etcd_stream *stream = wake_stream(context);
    if (error != NULL) {
        rpc_call_fail(abandon(context), error);
    } else if (stream->type->end_requests != NULL) {
        stream->type->end_requests(stream);
    }
}

static void on_writable(void *context)
{
    struct etcd_stream *stream = wake_stream(context);
    stream->type->resume(stream);
}

static void on_drain(void *context)
{
    struct status status;
    etcd_fail(&status, ETCD_STOPPED);
    etcd_grpc_fail(abandon(context), &status);
}

static void on_cancel(void *context)
{
    rpc_call_finish(abandon(context));
}

void etcd_grpc_open_stream(struct rpc_call *call, const struct etcd_method *method,
                           struct etcd_visitor visitor, struct driver *driver)
{
    static const struct rpc_call_events events = {on_message, on_requests_end, on_writable,
                                                  on_drain, on_cancel};
    struct bridge *bridge = ARENA_NEW(rpc_call_get_arena(call), struct bridge);
    *bridge = (struct bridge){.owner = {send_response, has_room, hear_backlog, finish},
                              .call = call,
                              .driver = driver,
                              .streams_requests = method->streams_requests};
    bridge->stream = method->stream->open(driver_get_router(driver), visitor, &bridge->owner);
    rpc_call_set_events(call, &events, bridge);
    if (method->streams_requests) {
        rpc_call_resume(call);
        driver_request_turn(driver);
    } else {
        on_message(bridge, rpc_call_get_request(call), SLICE_EMPTY);
    }
}
