/* Gives each unary call a deadline, hands it to the router, and sends back what comes of it. */
#include "server/services/gateway.h"

#include <inttypes.h>
#include <stdio.h>

#include "groups/common/limits.h"
#include "groups/routing/route_call.h"
#include "server/etcd/grpc.h"
#include "server/etcd/origin.h"
#include "server/etcd/ports.h"
#include "server/runtime/system.h"
#include "server/services/call_status.h"

enum { MAX_CALLS = 32 * 1024, MAX_DEADLINE_MARGIN_MS = 250 };

/* See flotilla_embed() in server/CMakeLists.txt. */
extern const uint8_t api_descriptor_set[];
extern const size_t api_descriptor_set_size;

struct binding {
    struct gateway *gateway;
    const struct route *route;
};

struct adapted_call {
    struct route_call routed;
    struct rpc_call *call;
    const struct binding *binding;
    uint64_t started_ns;
    struct presentation presented;
};

/* A little less than the client allows, so that it learns our reason, which says whether a write
 * may have happened, and not just DEADLINE_EXCEEDED. */
uint64_t gateway_choose_timeout_ms(const struct rpc_call *call)
{
    uint64_t remaining_ms = rpc_call_get_remaining_ms(call);
    if (remaining_ms == RPC_NO_DEADLINE) {
        return LIMIT_DEFAULT_TIMEOUT_MS;
    }
    uint64_t timeout_ms = remaining_ms - MIN(remaining_ms / 5, MAX_DEADLINE_MARGIN_MS);
    return MIN(timeout_ms, LIMIT_MAX_TIMEOUT_MS);
}

static void name_leader(const struct route_call *routed, struct rpc_call *call)
{
    const struct directory_node *leader =
        directory_get_node(route_get_directory(routed), routed->leader_node_id);
    if (leader != NULL) {
        char hint[RPC_MAX_HINT_BYTES];
        (void)snprintf(hint, sizeof hint, "%s %s %016" PRIx64, leader->name, leader->client_address,
                       route_get_cluster_id(routed));
        rpc_call_set_hint(call, hint);
    }
}

static void finish_call(struct route_call *routed, const struct status *status,
                        const ProtobufCMessage *response)
{
    const struct adapted_call *adapted = CONTAINER_OF(routed, struct adapted_call, routed);
    struct rpc_call *call = adapted->call;
    const struct binding *binding = adapted->binding;
    recorder_note(&binding->gateway->recorder,
                  &(struct finished_call){routed, binding->route, status,
                                          adapted->presented.remote_host, adapted->started_ns});
    name_leader(routed, call);
    if (!status_is_ok(status)) {
        call_fail(call, status);
    } else if (binding->route->effect == ROUTE_READS &&
               !rpc_call_has_room(call, protobuf_c_message_get_packed_size(response))) {
        struct status no_room;
        status_fail(&no_room, REASON_OVERLOADED,
                    "too many replies wait to be read; read them, and then try again");
        call_fail(call, &no_room);
    } else {
        rpc_call_reply(call, response);
    }
}

struct router *gateway_find_router(struct gateway *gateway, struct rpc_call *call)
{
    struct status status;
    /* Whoever is let through to one tenant's port gets no further than that tenant. */
    if (etcd_ports_identify(gateway->settings, rpc_call_get_local_port(call)) != 0) {
        status_fail(&status, REASON_PERMISSION_DENIED,
                    "this port serves only etcd's API; use the node's --listen");
        call_fail(call, &status);
        return NULL;
    }
    struct router *router = driver_get_router(gateway->driver);
    if (router == NULL) {
        bulletin_explain_wait(gateway->bulletin, &status);
        call_fail(call, &status);
    }
    return router;
}

struct presentation gateway_read_presentation(const struct rpc_call *call)
{
    struct presentation presented = {.tls_peer = rpc_call_get_tls_peer(call),
                                     .remote_host = rpc_call_get_remote_host(call),
                                     .memo = rpc_call_get_connection_memo(call)};
    (void)rpc_call_find_metadata(call, "authorization", 0, &presented.authorization);
    return presented;
}

static void handle_admitted(struct route_call *routed)
{
    const struct adapted_call *adapted = CONTAINER_OF(routed, struct adapted_call, routed);
    rpc_call_vouch(adapted->call);
    adapted->binding->route->handler(routed);
}

static void handle_call(struct rpc_call *call, void *context)
{
    const struct binding *binding = context;
    struct router *router = gateway_find_router(binding->gateway, call);
    if (router == NULL) {
        return;
    }
    struct arena *arena = rpc_call_get_arena(call);
    struct adapted_call *adapted = ARENA_NEW(arena, struct adapted_call);
    adapted->call = call;
    adapted->binding = binding;
    adapted->started_ns = uv_hrtime();
    adapted->routed = (struct route_call){
        .router = router,
        .handler = handle_admitted,
        .request = rpc_call_get_request(call),
        .arena = arena,
        .deadline_ms = system_now_ms() + gateway_choose_timeout_ms(call),
        .finish = finish_call,
    };
    adapted->presented = gateway_read_presentation(call);
    authenticator_start_call(binding->gateway->authenticator, &adapted->presented,
                             &adapted->routed);
}

void gateway_add_routes(struct gateway *gateway, const struct route *routes, size_t count)
{
    struct binding *bindings = ARENA_ARRAY(&gateway->arena, struct binding, count);
    struct rpc_method *methods = ARENA_ARRAY(&gateway->arena, struct rpc_method, count);
    for (size_t i = 0; i < count; i++) {
        bindings[i] = (struct binding){gateway, &routes[i]};
        methods[i] = (struct rpc_method){
            .path = routes[i].path,
            .kind = RPC_UNARY,
            .request_type = routes[i].request_type,
            .handler = handle_call,
            .context = &bindings[i],
            .safe_to_repeat = routes[i].effect == ROUTE_READS,
        };
    }
    rpc_server_add_methods(gateway->server, methods, count);
}

struct gateway *gateway_create(uv_loop_t *loop, const struct settings *settings,
                               struct driver *driver, struct bulletin *bulletin,
                               struct rpc_tls *tls, const struct authenticator_options *access)
{
    struct gateway *gateway = ALLOC(struct gateway);
    struct rpc_server_options options = {
        .reason_trailer = CALL_REASON_TRAILER,
        .hint_trailer = "flotilla-leader",
        .error_domain = CALL_ERROR_DOMAIN,
        .descriptor_set = slice_make(api_descriptor_set, api_descriptor_set_size),
        /* Connections are dealt to the loops in turn. */
        .max_connections = howmany(settings->max_connections, settings->loops),
        .max_host_connections = howmany(settings->max_host_connections, settings->loops),
        .max_streams = settings->max_connection_streams,
        .max_calls = MAX_CALLS,
        .separates_strangers = true,
        .idle_timeout_ms = settings->idle_timeout_ms,
        .max_message_bytes = LIMIT_REQUEST_BYTES,
        .tls = tls,
        .check_peer = etcd_check_client,
        .context = gateway,
    };
    gateway->server = rpc_server_create(loop, &options);
    gateway->settings = settings;
    gateway->recorder.slow_call_ms = settings->slow_call_ms;
    gateway->needs_authentication = access->needs_authentication;
    gateway->driver = driver;
    gateway->bulletin = bulletin;
    gateway->authenticator = authenticator_create(driver, access);
    rpc_server_set_serving(gateway->server, false);
    kv_service_add(gateway);
    log_service_add(gateway);
    feed_service_add(gateway);
    admin_service_add(gateway);
    users_service_add(gateway);
    mirror_service_add(gateway);
    backup_service_add(gateway);
    witnesses_service_add(gateway);
    etcd_grpc_add(gateway);
    return gateway;
}

void gateway_destroy(struct gateway *gateway)
{
    authenticator_destroy(gateway->authenticator);
    etcd_issuers_free(&gateway->etcd_issuers);
    recorder_free(&gateway->recorder);
    arena_free(&gateway->arena);
    free(gateway);
}
