/* Takes each call through the gate. A unary one then gets its reply, and a stream is opened. */
#include "server/etcd/grpc.h"

#include "groups/routing/etcd/gate.h"
#include "groups/routing/etcd/methods.h"
#include "server/etcd/grpc_stream.h"
#include "server/etcd/json.h"
#include "server/etcd/origin.h"
#include "server/etcd/probes.h"
#include "server/runtime/system.h"

struct binding {
    struct gateway *gateway;
    const struct etcd_method *method;
    struct route route; /* For the recorder. */
};

/* In the call's arena. */
struct adapted_call {
    struct etcd_call etcd;
    struct rpc_call *call;
    const struct binding *binding;
    uint64_t started_ns;
    bool is_draining;
};

static void turn_away(struct rpc_call *call, enum etcd_error error)
{
    struct status status;
    etcd_fail(&status, error);
    etcd_grpc_fail(call, &status);
}

static void reply(const struct adapted_call *adapted, const ProtobufCMessage *response)
{
    if (adapted->etcd.method->effect == ETCD_READS &&
        !rpc_call_has_room(adapted->call, protobuf_c_message_get_packed_size(response))) {
        turn_away(adapted->call, ETCD_TOO_MANY_REQUESTS);
    } else {
        rpc_call_reply(adapted->call, response);
    }
}

/* Each tenant has a share of the streams, as each user has of the native ones. */
static void open_stream(const struct adapted_call *adapted)
{
    const struct gateway *gateway = adapted->binding->gateway;
    const struct etcd_visitor *visitor = &adapted->etcd.visitor;
    struct slice holder = slice_make(&visitor->keyspace_id, sizeof visitor->keyspace_id);
    if (adapted->is_draining || rpc_call_is_cancelled(adapted->call)) {
        turn_away(adapted->call, ETCD_STOPPED);
    } else if (!rpc_call_take_share(adapted->call, holder, gateway->settings->max_user_streams)) {
        turn_away(adapted->call, ETCD_TOO_MANY_REQUESTS);
    } else {
        etcd_grpc_open_stream(adapted->call, adapted->etcd.method, *visitor, gateway->driver);
    }
}

/* Go's client gives a watch up for good after "no leader", so only one that asked for it hears
 * that.
 */
static void fail_call(const struct adapted_call *adapted, const struct status *status)
{
    if (etcd_means(status, ETCD_NO_LEADER) && adapted->etcd.method->stream != NULL &&
        !adapted->etcd.origin.requires_leader) {
        turn_away(adapted->call, ETCD_TIMED_OUT);
    } else {
        etcd_grpc_fail(adapted->call, status);
    }
}

static void finish_call(struct route_call *routed, const struct status *status,
                        const ProtobufCMessage *response)
{
    const struct adapted_call *adapted = CONTAINER_OF(routed, struct adapted_call, etcd.routed);
    const struct binding *binding = adapted->binding;
    recorder_note(&binding->gateway->recorder,
                  &(struct finished_call){routed, &binding->route, status,
                                          adapted->etcd.origin.remote_host, adapted->started_ns});
    if (!status_is_ok(status)) {
        fail_call(adapted, status);
        return;
    }
    if (!binding->method->needs_no_proof) {
        rpc_call_vouch(adapted->call);
    }
    if (binding->method->stream != NULL) {
        open_stream(adapted);
    } else {
        reply(adapted, response);
    }
}

static void on_drain(void *context)
{
    struct adapted_call *adapted = context;
    adapted->is_draining = true;
}

static void handle_call(struct rpc_call *call, void *context)
{
    static const struct rpc_call_events opening_events = {.on_drain = on_drain};
    const struct binding *binding = context;
    const struct etcd_method *method = binding->method;
    struct driver *driver = binding->gateway->driver;
    struct router *router = driver_get_router(driver);
    if (router == NULL) {
        turn_away(call, method->stream != NULL ? ETCD_STOPPED : ETCD_NO_LEADER);
        return;
    }
    struct arena *arena = rpc_call_get_arena(call);
    struct adapted_call *adapted = ARENA_NEW(arena, struct adapted_call);
    *adapted = (struct adapted_call){
        .etcd = {.routed = {.router = router,
                            .request = method->streams_requests
                                           ? message_create(method->request_type, arena)
                                           : rpc_call_get_request(call),
                            .arena = arena,
                            .deadline_ms = system_now_ms() + gateway_choose_timeout_ms(call),
                            .needs_authentication = binding->gateway->needs_authentication,
                            .finish = finish_call},
                 .method = method,
                 .origin = etcd_read_origin(binding->gateway, call)},
        .call = call,
        .binding = binding,
        .started_ns = uv_hrtime(),
    };
    if (method->stream != NULL) {
        rpc_call_set_events(call, &opening_events, adapted);
    }
    if (method->streams_requests) {
        rpc_call_pause(call);
    }
    /* A revocation that was answered before this call was sent may still be in the mail. */
    driver_read_frames(driver);
    etcd_gate_start(&adapted->etcd);
    driver_request_turn(driver);
}

static enum rpc_method_kind get_kind(const struct etcd_method *method)
{
    if (method->stream == NULL) {
        return RPC_UNARY;
    }
    return method->streams_requests ? RPC_BIDI_STREAMING : RPC_SERVER_STREAMING;
}

void etcd_grpc_add(struct gateway *gateway)
{
    const struct etcd_method *method = NULL;
    for (size_t i = 0; (method = etcd_get_method(i)) != NULL; i++) {
        bool reads = method->effect == ETCD_READS;
        struct binding *binding = ARENA_NEW(&gateway->arena, struct binding);
        *binding = (struct binding){
            gateway, method, {.path = method->path, .effect = reads ? ROUTE_READS : ROUTE_WRITES}};
        struct rpc_method served = {.path = method->path,
                                    .kind = get_kind(method),
                                    .request_type = method->request_type,
                                    .handler = handle_call,
                                    .context = binding,
                                    .safe_to_repeat = reads};
        rpc_server_add_methods(gateway->server, &served, 1);
        etcd_json_add(gateway, method, &served);
    }
    etcd_probes_add(gateway);
}
