/* Opens streaming calls. Each first passes the check as a routed call that does nothing, and none
 * of its messages is read meanwhile. */
#include <inttypes.h>

#include "flotilla/v1/access.pb-c.h"
#include "groups/common/limits.h"
#include "groups/routing/access/access.h"
#include "groups/routing/route_call.h"
#include "server/runtime/system.h"
#include "server/services/call_status.h"
#include "server/services/gateway.h"

struct binding {
    struct gateway *gateway;
    const struct stream_route *route;
};

/* In the call's arena. */
struct opening {
    struct route_call routed;
    struct rpc_call *call;
    const struct binding *binding;
    struct presentation presented;
    bool is_draining;
};

static void pass(struct route_call *routed)
{
    const struct opening *opening = CONTAINER_OF(routed, struct opening, routed);
    uint64_t max_count = opening->binding->gateway->settings->max_user_streams;
    const char *holder = routed->caller.kind == CALLER_ANONYMOUS
                             ? opening->presented.remote_host
                             : access_name_caller(routed->router, routed->caller);
    rpc_call_vouch(opening->call);
    if (rpc_call_take_share(opening->call, slice_from_text(holder), max_count)) {
        route_succeed(routed, NULL);
    } else {
        route_refuse(routed, REASON_OVERLOADED,
                     "%s has %" PRIu64 " streams open here; close some, or call another node",
                     holder, max_count);
    }
}

static void open_stream(struct route_call *routed, const struct status *status,
                        const ProtobufCMessage *response)
{
    (void)response;
    const struct opening *opening = CONTAINER_OF(routed, struct opening, routed);
    const struct stream_route *route = opening->binding->route;
    if (!status_is_ok(status)) {
        call_fail(opening->call, status);
    } else if (opening->is_draining || rpc_call_is_cancelled(opening->call)) {
        struct status closed;
        status_fail(&closed, REASON_CLOSED, "this node is stopping; call another");
        call_fail(opening->call, &closed);
    } else {
        if (route->kind == RPC_BIDI_STREAMING) {
            rpc_call_resume(opening->call);
        }
        route->open(opening->call, opening->binding->gateway->driver, routed->caller);
    }
}

static void on_drain(void *context)
{
    struct opening *opening = context;
    opening->is_draining = true;
}

static void handle_call(struct rpc_call *call, void *context)
{
    static const struct rpc_call_events events = {.on_drain = on_drain};
    /* What any user may ask. */
    static const Flotilla__V1__GetCallerRequest who = FLOTILLA__V1__GET_CALLER_REQUEST__INIT;
    const struct binding *binding = context;
    struct router *router = gateway_find_router(binding->gateway, call);
    if (router == NULL) {
        return;
    }
    struct opening *opening = ARENA_NEW(rpc_call_get_arena(call), struct opening);
    *opening = (struct opening){
        .routed = {.router = router,
                   .handler = pass,
                   .request = binding->route->checks_rights ? &who.base : NULL,
                   .arena = rpc_call_get_arena(call),
                   .deadline_ms = system_now_ms() + LIMIT_DEFAULT_TIMEOUT_MS,
                   .finish = open_stream},
        .call = call,
        .binding = binding,
        .presented = gateway_read_presentation(call),
    };
    rpc_call_set_events(call, &events, opening);
    if (binding->route->kind == RPC_BIDI_STREAMING) {
        rpc_call_pause(call);
    }
    authenticator_start_call(binding->gateway->authenticator, &opening->presented,
                             &opening->routed);
}

void gateway_add_streams(struct gateway *gateway, const struct stream_route *routes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct binding *binding = ARENA_NEW(&gateway->arena, struct binding);
        *binding = (struct binding){gateway, &routes[i]};
        struct rpc_method method = {.path = routes[i].path,
                                    .kind = routes[i].kind,
                                    .request_type = routes[i].request_type,
                                    .handler = handle_call,
                                    .context = binding,
                                    .safe_to_repeat = routes[i].effect == ROUTE_READS};
        rpc_server_add_methods(gateway->server, &method, 1);
    }
}
