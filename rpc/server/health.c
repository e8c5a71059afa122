/* grpc.health.v1.Health. The server and all its services share one state. */
#include <grpc/health/v1/health.pb-c.h>

#include "rpc/server/internal.h"

#define SERVING_STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

/* Watches last, so large ones could use up the memory for running calls. */
enum { MAX_REQUEST_BYTES = 1024 };

struct watch {
    LIST_ENTRY(watch) link;
    struct rpc_call *call;
    bool is_known;
};

struct health {
    struct rpc_server *server;
    bool is_serving;
    LIST_HEAD(, watch) watches;
};

static bool asks_for_known_service(const struct health *health, const struct rpc_call *call)
{
    const Grpc__Health__V1__HealthCheckRequest *request = rpc_call_get_request(call);
    return request->service[0] == '\0' || rpc_server_has_service(health->server, request->service);
}

static void send_state(const struct health *health, struct rpc_call *call, bool is_known)
{
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = SERVING_STATUS(SERVICE_UNKNOWN);
    if (is_known) {
        response.status =
            health->is_serving ? SERVING_STATUS(SERVING) : SERVING_STATUS(NOT_SERVING);
    }
    rpc_call_send(call, &response.base);
}

static void handle_check(struct rpc_call *call, void *context)
{
    static const struct rpc_status unknown = {RPC_NOT_FOUND, RPC_REASON_NOT_FOUND,
                                              "this server has no such service"};
    if (asks_for_known_service(context, call)) {
        send_state(context, call, true);
        rpc_call_finish(call);
    } else {
        rpc_call_fail(call, &unknown);
    }
}

static void end_watch(void *context)
{
    static const struct rpc_status closed = {RPC_UNAVAILABLE, RPC_REASON_CLOSED,
                                             "the server is shutting down"};
    struct watch *watch = context;
    LIST_REMOVE(watch, link);
    rpc_call_fail(watch->call, &closed);
}

static void handle_watch(struct rpc_call *call, void *context)
{
    static const struct rpc_call_events events = {.on_drain = end_watch, .on_cancel = end_watch};
    struct health *health = context;
    struct watch *watch = ARENA_NEW(rpc_call_get_arena(call), struct watch);
    watch->call = call;
    watch->is_known = asks_for_known_service(health, call);
    LIST_INSERT_HEAD(&health->watches, watch, link);
    rpc_call_set_events(call, &events, watch);
    send_state(health, call, watch->is_known);
}

struct health *rpc_health_create(struct rpc_server *server)
{
    struct health *health = ALLOC(struct health);
    health->server = server;
    health->is_serving = true;
    const ProtobufCMessageDescriptor *type = &grpc__health__v1__health_check_request__descriptor;
    const struct rpc_method methods[] = {
        {"/grpc.health.v1.Health/Check", RPC_UNARY, type, handle_check, health,
         .safe_to_repeat = true, .max_request_bytes = MAX_REQUEST_BYTES},
        {"/grpc.health.v1.Health/Watch", RPC_SERVER_STREAMING, type, handle_watch, health,
         .safe_to_repeat = true, .max_request_bytes = MAX_REQUEST_BYTES},
    };
    rpc_server_add_methods(server, methods, COUNT_OF(methods));
    return health;
}

void rpc_health_set_serving(struct health *health, bool serving)
{
    if (health->is_serving == serving) {
        return;
    }
    health->is_serving = serving;
    struct watch *watch = NULL;
    LIST_FOREACH (watch, &health->watches, link) {
        if (watch->is_known) {
            send_state(health, watch->call, true);
        }
    }
}

void rpc_health_destroy(struct health *health)
{
    free(health);
}
