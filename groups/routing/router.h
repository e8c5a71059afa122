/* One loop's way in: takes calls of the public API to the groups that own their names and keys.
 * It owns the loop's host and its copy of the catalog, and like them is single-threaded. */
#pragma once

#include "base/message.h"
#include "groups/host/host.h"

struct founder {
    const char *name;
    const char *peer_address;
    const char *client_address;
    const char *zone;
    uint64_t incarnation;
};

/* What the founders agreed on, the same on every node and at every start. Founder i has node id
 * i + 1. The catalog group, and the keyspace `default` in it, follow from this alone. */
struct founding {
    uint64_t cluster_id;
    const struct founder *founders;
    size_t founder_count;
};

/* Creates the host from `options`, with the router as its observer. Blocks: see host_create(). */
struct router *router_create(const struct host_options *options, const struct founding *founding);

/* Call host_close() first, and let every job finish. */
void router_destroy(struct router *router);

struct host *router_get_host(const struct router *router);

/* Whether this loop's copy of the catalog is loaded. */
bool router_is_ready(const struct router *router);

struct route_call;

/* Checks the request, carries it out, and finishes the call exactly once, perhaps before it
 * returns. kv_routes.h, log_routes.h and admin_routes.h declare one for each method. */
typedef void route_handler(struct route_call *call);

/* The caller fills the first part, and keeps the call, its request and its arena until `finish`. */
struct route_call {
    struct router *router;
    route_handler *handler;
    const ProtobufCMessage *request;
    struct arena *arena;
    uint64_t deadline_ms; /* On the platform's clock. */
    /* `response` is NULL unless the status is success. Both are borrowed. */
    void (*finish)(struct route_call *call, const struct status *status,
                   const ProtobufCMessage *response);

    /* The router's own; they start as zero. */
    bool catalog_refreshed;
    bool catalog_stale; /* A refresh was tried, and the handler goes on without it. */
    unsigned stale_route_count;
};

/* Runs the handler, once the catalog is loaded. */
void router_start_call(struct route_call *call);
