/* Proposes UpdateNode whenever the record differs from the wish. Each attempt names the revision
 * that it replaces, so a late one cannot undo a newer wish. */
#include "groups/routing/self_record.h"

#include "base/logging.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/router_parts.h"

enum {
    ATTEMPT_MS = 2000,
    PAUSE_MS = 100,
    /* A refusal costs an entry, and a second try seldom fares better. */
    PAUSE_AFTER_REFUSAL_MS = 5000,
};

static void review(struct router *router);

static void keep(struct self_record_copy *copy, const Flotilla__Disk__V1__CatalogNode *node)
{
    arena_reset(&copy->arena);
    copy->node = message_create(&flotilla__disk__v1__catalog_node__descriptor, &copy->arena);
    copy->node->revision = node->revision;
    catalog_copy_node_details(copy->node, node, &copy->arena);
}

static void end_pause(void *context, bool closed)
{
    struct router *router = context;
    if (!closed) {
        router->self.busy = false;
        review(router);
    }
}

static void take_reply(void *context, const struct host_reply *reply)
{
    struct router *router = context;
    enum reason reason = reply->status->reason;
    bool refused = reason == REASON_INVALID_ARGUMENT || reason == REASON_PERMISSION_DENIED ||
                   reason == REASON_VERSION_UNSUPPORTED || reason == REASON_NOT_FOUND;
    if (refused && !router->self.warned) {
        router->self.warned = true;
        LOG_WARN("the catalog refuses this node's addresses, zone, abilities or keys: %s",
                 reply->status->message);
    }
    uint64_t now_ms = router->platform->now_ms(router->platform);
    host_call_later(router->host, now_ms + (refused ? PAUSE_AFTER_REFUSAL_MS : PAUSE_MS), end_pause,
                    router);
}

static void propose(struct router *router)
{
    Flotilla__Disk__V1__CatalogNode node = *router->self.wanted.node;
    node.id = router->node_id;
    node.revision = router->self.known.node->revision;
    Flotilla__Disk__V1__CatalogCommand__UpdateNode update =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__UPDATE_NODE__INIT;
    update.node = &node;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_UPDATE_NODE;
    command.update_node = &update;

    struct arena arena = {0};
    host_submit(router->host,
                &(struct host_request){.kind = HOST_WRITE,
                                       .group_id = CATALOG_GROUP_ID,
                                       .payload = message_pack(&command.base, &arena),
                                       .repeatable = true,
                                       .deadline_ms =
                                           router->platform->now_ms(router->platform) + ATTEMPT_MS,
                                       .on_reply = take_reply,
                                       .context = router});
    arena_free(&arena);
}

static void review(struct router *router)
{
    struct self_record *self = &router->self;
    const Flotilla__Disk__V1__CatalogNode *wanted = self->wanted.node;
    const Flotilla__Disk__V1__CatalogNode *known = self->known.node;
    if (wanted == NULL || known == NULL || self->busy || self->barred ||
        (wanted->revision != 0 && wanted->revision != known->revision) ||
        catalog_are_node_details_equal(wanted, known)) {
        return;
    }
    self->busy = true;
    propose(router);
}

void router_announce_self(struct router *router, const Flotilla__Disk__V1__CatalogNode *wanted)
{
    keep(&router->self.wanted, wanted);
    router->self.warned = false;
    review(router);
}

void self_record_hear(struct router *router, const Flotilla__Disk__V1__CatalogNode *node)
{
    struct self_record *self = &router->self;
    if (self->known.node != NULL && node->revision <= self->known.node->revision) {
        return;
    }
    keep(&self->known, node);
    self->barred =
        node->denied || node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
    review(router);
}

void self_record_free(struct self_record *self)
{
    arena_free(&self->known.arena);
    arena_free(&self->wanted.arena);
}
