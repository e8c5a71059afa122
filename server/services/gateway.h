/* One loop's public gRPC server, and the adapter from its calls to the router's. */
#pragma once

#include "rpc/server.h"
#include "server/access/authenticator.h"
#include "server/config/settings.h"
#include "server/etcd/issuers.h"
#include "server/founding/bulletin.h"
#include "server/metrics/recorder.h"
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

/* Takes over a streaming call, as an rpc_handler does. The driver has its router. */
typedef void stream_opener(struct rpc_call *call, struct driver *driver, struct caller caller);

struct stream_route {
    const char *path;
    enum rpc_method_kind kind;
    const ProtobufCMessageDescriptor *request_type;
    stream_opener *open;
    enum route_effect effect;
    /* Any user may open it, since it checks all that it does. Otherwise only an administrator may.
     */
    bool checks_rights;
};

struct gateway {
    const struct settings *settings;
    struct rpc_server *server; /* Reports NOT_SERVING at first. */
    struct driver *driver;
    struct bulletin *bulletin;
    struct authenticator *authenticator;
    bool needs_authentication; /* As in the authenticator's options. */
    struct etcd_issuers etcd_issuers;
    struct recorder recorder;
    struct arena arena;
};

/* Serves KV, Log, Feed, Admin, etcd's API, health and reflection. `tls` may be NULL. */
struct gateway *gateway_create(uv_loop_t *loop, const struct settings *settings,
                               struct driver *driver, struct bulletin *bulletin,
                               struct rpc_tls *tls, const struct authenticator_options *access);

/* Once its server is destroyed and the loop has ended. */
void gateway_destroy(struct gateway *gateway);

/* ---- For the services ---- */

/* `routes` must outlive the gateway. There is no other way to add a method of ours, so that none
 * can miss the check of its caller. */
void gateway_add_routes(struct gateway *gateway, const struct route *routes, size_t count);
void gateway_add_streams(struct gateway *gateway, const struct stream_route *routes, size_t count);

/* The router for a new call. NULL means that the node or the port does not serve it, and the call
 * was failed. */
struct router *gateway_find_router(struct gateway *gateway, struct rpc_call *call);
uint64_t gateway_choose_timeout_ms(const struct rpc_call *call);
struct presentation gateway_read_presentation(const struct rpc_call *call);

void kv_service_add(struct gateway *gateway);
void log_service_add(struct gateway *gateway);
void feed_service_add(struct gateway *gateway);
void admin_service_add(struct gateway *gateway);
void users_service_add(struct gateway *gateway);
void mirror_service_add(struct gateway *gateway);
void backup_service_add(struct gateway *gateway);

/* The unary method of Admin with that name, such as "GetStatus". Any thread may call. */
const struct route *admin_service_get_route(const char *name);
void witnesses_service_add(struct gateway *gateway);
