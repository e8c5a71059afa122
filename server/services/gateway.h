/* One loop's public gRPC server, and the adapter from its calls to the router's. */
#pragma once

#include "rpc/server.h"
#include "server/access/authenticator.h"
#include "server/founding/bulletin.h"
#include "server/runtime/driver.h"

enum route_effect {
    ROUTE_READS,  /* Changes nothing, so its reply may give way to an error. */
    ROUTE_WRITES, /* Its outcome reaches the client as it is. */
};

/* A unary method. */
struct route {
    const char *path;
    const ProtobufCMessageDescriptor *request_type;
    route_handler *handler;
    enum route_effect effect;
};

struct gateway {
    struct rpc_server *server; /* Reports NOT_SERVING at first. */
    struct driver *driver;
    struct bulletin *bulletin;
    struct authenticator *authenticator;
    struct arena arena;
};

/* Serves KV, Log, Feed, Admin, health and reflection. `tls` may be NULL. */
struct gateway *gateway_create(uv_loop_t *loop, struct driver *driver, struct bulletin *bulletin,
                               struct rpc_tls *tls);

/* Once its server is destroyed and the loop has ended. */
void gateway_destroy(struct gateway *gateway);

/* ---- For the services ---- */

/* `routes` must outlive the gateway. */
void gateway_add_routes(struct gateway *gateway, const struct route *routes, size_t count);

/* The router for a new call. NULL means that the node does not serve, and the call was failed. */
struct router *gateway_admit(struct gateway *gateway, struct rpc_call *call);

void kv_service_add(struct gateway *gateway);
void log_service_add(struct gateway *gateway);
void feed_service_add(struct gateway *gateway);
void admin_service_add(struct gateway *gateway);
void mirror_service_add(struct gateway *gateway);

/* The unary method of Admin with that name, such as "GetStatus". Any thread may call. */
const struct route *admin_service_get_route(const char *name);
void witnesses_service_add(struct gateway *gateway);
