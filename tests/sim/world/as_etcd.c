/* Plays the part of a transport. */
#include "tests/sim/world/as_etcd.h"

#include "groups/routing/etcd/gate.h"
#include "groups/routing/etcd/methods.h"

struct relay {
    struct etcd_call etcd;
    struct etcd_stream_owner owner;
    struct route_call *outer;
    const ProtobufCMessage *response; /* Of a stream. */
};

static void keep_response(struct etcd_stream_owner *owner, struct slice response)
{
    struct relay *relay = CONTAINER_OF(owner, struct relay, owner);
    relay->response =
        message_unpack(relay->etcd.method->response_type, response, relay->outer->arena);
}

static bool has_room(struct etcd_stream_owner *owner)
{
    (void)owner;
    return true;
}

static void ignore_backlog(struct etcd_stream_owner *owner, size_t bytes)
{
    (void)owner;
    (void)bytes;
}

static void finish_stream(struct etcd_stream_owner *owner, const struct status *status)
{
    struct relay *relay = CONTAINER_OF(owner, struct relay, owner);
    relay->outer->finish(relay->outer, status, relay->response);
}

static void finish(struct route_call *routed, const struct status *status,
                   const ProtobufCMessage *response)
{
    struct relay *relay = CONTAINER_OF(routed, struct relay, etcd.routed);
    const struct etcd_stream_type *type = relay->etcd.method->stream;
    if (type == NULL || !status_is_ok(status)) {
        relay->outer->finish(relay->outer, status, response);
        return;
    }
    relay->owner =
        (struct etcd_stream_owner){keep_response, has_room, ignore_backlog, finish_stream};
    struct etcd_stream *stream = type->open(routed->router, relay->etcd.visitor, &relay->owner);
    type->push(stream, routed->request);
    type->end_requests(stream);
}

void route_as_etcd(struct route_call *call)
{
    route_as_etcd_from(call, (struct etcd_origin){0});
}

void route_as_etcd_from(struct route_call *call, struct etcd_origin origin)
{
    struct relay *relay = ARENA_NEW(call->arena, struct relay);
    relay->outer = call;
    relay->etcd.origin = origin;
    relay->etcd.routed = (struct route_call){.router = call->router,
                                             .request = call->request,
                                             .arena = call->arena,
                                             .deadline_ms = call->deadline_ms,
                                             .finish = finish};
    size_t number = 0;
    while (etcd_get_method(number)->request_type != call->request->descriptor) {
        number++;
    }
    relay->etcd.method = etcd_get_method(number);
    etcd_gate_start(&relay->etcd);
}
