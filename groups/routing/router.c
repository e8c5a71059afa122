/* Starts the catalog, and passes what it announces to the directory and the host. */
#include "groups/routing/router_parts.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/route_call.h"

static void tell_host(struct router *router, const Flotilla__Disk__V1__CatalogChange *change)
{
    switch (change->what_case) {
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE:
        host_set_node(router->host, change->node);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP:
        host_set_group(router->host, change->group);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID:
        host_remove_group(router->host, change->removed_group_id);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED:
        if (!router->loaded) {
            router->loaded = true;
            host_remove_unlisted_groups(router->host, change->loaded->next_group_id);
        }
        break;
    default:
        break;
    }
}

static void hear(struct host_observer *observer, struct slice bytes)
{
    struct router *router = CONTAINER_OF(observer, struct router, observer);
    struct arena arena = {0};
    const Flotilla__Disk__V1__CatalogNotice *notice =
        message_unpack(&flotilla__disk__v1__catalog_notice__descriptor, bytes, &arena);
    ASSERT(notice != NULL);
    for (size_t i = 0; i < notice->n_changes; i++) {
        directory_apply(router->directory, notice->changes[i]);
        tell_host(router, notice->changes[i]);
    }
    arena_free(&arena);
}

static char *copy_text(struct arena *arena, const char *text)
{
    return arena_string(arena, text != NULL ? text : "");
}

static void start_catalog(struct router *router, const struct founding *founding)
{
    struct arena arena = {0};
    Flotilla__Disk__V1__CatalogSettings settings = FLOTILLA__DISK__V1__CATALOG_SETTINGS__INIT;
    settings.cluster_id = founding->cluster_id;
    settings.n_founders = founding->founder_count;
    settings.founders = ARENA_ARRAY(&arena, Flotilla__Disk__V1__CatalogNode *, settings.n_founders);
    for (size_t i = 0; i < founding->founder_count; i++) {
        const struct founder *founder = &founding->founders[i];
        Flotilla__Disk__V1__CatalogNode *node =
            message_create(&flotilla__disk__v1__catalog_node__descriptor, &arena);
        node->id = i + 1;
        node->name = copy_text(&arena, founder->name);
        node->zone = copy_text(&arena, founder->zone);
        node->peer_address = copy_text(&arena, founder->peer_address);
        node->client_address = copy_text(&arena, founder->client_address);
        node->incarnation = founder->incarnation;
        settings.founders[i] = node;
        host_set_node(router->host, node);
    }
    settings.timing = raft_timing_to_message(&RAFT_DEFAULT_TIMING, &arena);
    Flotilla__Disk__V1__CatalogGroup catalog = FLOTILLA__DISK__V1__CATALOG_GROUP__INIT;
    catalog.origin = catalog_make_origin(&settings, &arena);
    host_set_group(router->host, &catalog);
    arena_free(&arena);
}

struct router *router_create(const struct host_options *options, const struct founding *founding)
{
    struct router *router = ALLOC(struct router);
    router->observer.hear = hear;
    router->platform = options->platform;
    router->directory = directory_create();
    router->cluster_id = founding->cluster_id;
    router->node_id = options->node_id;

    struct host_options observed = *options;
    observed.observer = &router->observer;
    router->host = host_create(&observed);
    start_catalog(router, founding);
    return router;
}

void router_destroy(struct router *router)
{
    host_destroy(router->host);
    directory_destroy(router->directory);
    free(router);
}

struct host *router_get_host(const struct router *router)
{
    return router->host;
}

bool router_is_ready(const struct router *router)
{
    return router->loaded;
}

static void take_loading_reply(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    if (call->router->loaded) {
        call->handler(call);
    } else if (reply->status->reason == REASON_CLOSED) {
        route_fail(call, reply->status);
    } else {
        route_refuse(call, REASON_NO_QUORUM,
                     "this node is still loading its catalog; try again, or another node");
    }
}

void router_start_call(struct route_call *call)
{
    if (call->router->loaded) {
        call->handler(call);
        return;
    }
    /* The catalog announces its contents before it answers anything. */
    route_submit(call, (struct host_request){.kind = HOST_STALE_READ,
                                             .group_id = CATALOG_GROUP_ID,
                                             .node_id = call->router->node_id,
                                             .on_reply = take_loading_reply,
                                             .context = call});
}
