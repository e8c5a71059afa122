/* One loop's way in: takes calls of the public API to the groups that own their names and keys.
 * It owns the loop's host and its copy of the catalog, and like them is single-threaded. */
#pragma once

#include "base/message.h"
#include "groups/host/host.h"
#include "groups/routing/access/caller.h"

/* Called on the router's loop, first from inside router_create(). Records are borrowed. */
struct router_observer {
    /* Retired nodes too. A record may come again, or after one with a higher revision. */
    void (*hear_node)(struct router_observer *observer,
                      const Flotilla__Disk__V1__CatalogNode *node);
    /* Each time that it rises, and before the host hears of it. */
    void (*hear_cluster_version)(struct router_observer *observer, uint32_t version);
};

struct router_tuning;

/* Creates the host from `options`, with the router as its observer. Blocks: see host_create().
 * `tuning` and `admission` are borrowed for the call; a founder's admission comes from
 * catalog_make_admission(). `observer` may be NULL, and outlives the router. */
struct router *router_create(const struct host_options *options, const struct router_tuning *tuning,
                             const Flotilla__Disk__V1__Admission *admission,
                             struct router_observer *observer);

/* Call host_close() first, and let every job finish. */
void router_destroy(struct router *router);

struct host *router_get_host(const struct router *router);
/* This loop's copy of the catalog, until the next announcement. */
const struct directory *router_get_directory(const struct router *router);

/* Whether it has passed on all that this node's stored catalog holds. Once true, it stays so. */
bool router_has_loaded_catalog(const struct router *router);

/* Whether this loop's copy of the catalog is loaded, has this node, and is at least as new as its
 * admission. Once true, it stays so. */
bool router_is_ready(const struct router *router);

/* Keeps the zone, addresses, abilities and pins in the catalog's record of this node equal to those
 * of `wanted`, which it copies, for as long as the router lives. A later call replaces the wish.
 * If `wanted` has a revision, the wish is only for the record of that revision, and lapses with it.
 * Call it on one loop only, and run a turn after it. The observer hears when the record changes. */
void router_announce_self(struct router *router, const Flotilla__Disk__V1__CatalogNode *wanted);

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
    struct caller caller;
    const struct login *login; /* Unless NULL, the caller is found from it. */
    bool needs_authentication; /* It is refused with CLOSED while the cluster has none. */
    bool judges_itself;        /* Its handler checks the caller: see access/guard.h. */
    /* `response` is NULL unless the status is success. Both are borrowed. */
    void (*finish)(struct route_call *call, const struct status *status,
                   const ProtobufCMessage *response);

    /* The router's own; they start as zero. */
    bool catalog_refreshed;
    bool catalog_stale; /* A refresh was tried, and the handler goes on without it. */
    bool heartbeats_awaited;
    unsigned stale_route_count;
    uint64_t leader_node_id; /* Of the last group that answered, as it knows; or zero. */
    const char *user_name;   /* For the log, if a login named one. In the arena. */
    size_t operation_count;  /* What it costs its tenant, if more than one. */
    bool charged;
    uint64_t keyspace_id; /* Of a KV call, once it is found. */
};

/* Runs the handler, once the router is ready, if the caller has the rights that the request needs:
 * see access/rules.h. Otherwise the call gets UNAUTHENTICATED or PERMISSION_DENIED. */
void router_start_call(struct route_call *call);
