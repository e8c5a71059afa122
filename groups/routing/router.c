/* Starts the catalog, and passes what it announces to the directory and the host. */
#include "groups/routing/router_parts.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "groups/routing/access/guard.h"
#include "groups/routing/access/passwords.h"
#include "groups/routing/route_call.h"
#include "groups/routing/router_tuning.h"
#include "groups/routing/sealer.h"
#include "groups/routing/tenants/tenants.h"

/* A joiner replays the catalog from its start. It must not trust, even meanwhile, a node that its
 * admission shows to be retired: an older one that it leaves out. */
static bool is_outdated(const struct router *router, const Flotilla__Disk__V1__CatalogNode *node)
{
    if (node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED) {
        return false;
    }
    bool older = false;
    VECTOR_FOREACH (id, &router->admitted_node_ids) {
        if (*id == node->id) {
            return false;
        }
        older = older || node->id < *id;
    }
    return older;
}

static void tell_node(struct router *router, const Flotilla__Disk__V1__CatalogNode *node)
{
    if (is_outdated(router, node)) {
        return;
    }
    host_set_node(router->host, node);
    if (node->id == router->node_id) {
        self_record_hear(router, node);
    }
    if (router->observer != NULL) {
        router->observer->hear_node(router->observer, node);
    }
}

static void tell_cluster_version(struct router *router, uint32_t version)
{
    if (version <= router->cluster_version) {
        return;
    }
    router->cluster_version = version;
    if (router->observer != NULL) {
        router->observer->hear_cluster_version(router->observer, version);
    }
    host_set_cluster_version(router->host, version);
}

static void begin_loading(struct router *router)
{
    if (router->next_directory != NULL) {
        directory_destroy(router->next_directory);
    }
    router->next_directory = directory_create();
    accounts_free(&router->next_accounts);
}

/* A snapshot may have skipped the entries that removed groups. */
static void finish_loading(struct router *router, const Flotilla__Disk__V1__CatalogHeader *header)
{
    struct directory *old = router->directory;
    ASSERT(router->next_directory != NULL);
    router->directory = router->next_directory;
    router->next_directory = NULL;
    for (const struct directory_group *group = directory_next_group(old, ""); group != NULL;
         group = directory_next_group(old, group->name)) {
        if (group->id < header->next_group_id &&
            directory_get_group(router->directory, group->id) == NULL) {
            host_remove_group(router->host, group->id);
        }
    }
    directory_destroy(old);
    host_remove_unlisted_groups(router->host, header->next_group_id);
    tell_cluster_version(router, header->cluster_version);
}

/* Before any more is read for a stream whose caller may have lost the right to it. */
static void review_access(struct router *router)
{
    feed_hub_hear_access(router->feed);
    access_watches_hear_change(router);
}

static void follow_accounts(struct router *router, const Flotilla__Disk__V1__CatalogChange *change)
{
    bool is_loading = router->next_directory != NULL;
    switch (change->what_case) {
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_ACCESS:
        accounts_apply(is_loading ? &router->next_accounts : &router->accounts, change->access);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE:
        /* A selector may be gone that an open stream relies on. */
        if (!is_loading && change->keyspace->spec->etcd) {
            access_watches_hear_change(router);
        }
        return;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_HEADER:
        router->accounts.authenticates = change->header->authenticates;
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED:
        accounts_free(&router->accounts);
        router->accounts = router->next_accounts;
        router->accounts.authenticates = change->loaded->authenticates;
        router->next_accounts = (struct accounts){0};
        break;
    default:
        return;
    }
    if (!is_loading && router->accounts.authenticates) {
        review_access(router);
    }
}

static void take_change(struct router *router, const Flotilla__Disk__V1__CatalogChange *change)
{
    directory_apply(router->next_directory != NULL ? router->next_directory : router->directory,
                    change);
    switch (change->what_case) {
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE:
        tell_node(router, change->node);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP:
        host_set_group(router->host, change->group);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID:
        host_remove_group(router->host, change->removed_group_id);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_HEADER:
        tell_cluster_version(router, change->header->cluster_version);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADING:
        begin_loading(router);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED:
        finish_loading(router, change->loaded);
        break;
    default:
        break;
    }
}

static void tell_feed(struct router *router, const Flotilla__Disk__V1__CatalogChange *change)
{
    uint64_t group_id = 0;
    if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED) {
        group_id = change->loaded->next_group_id - 1;
    } else if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP) {
        group_id = change->group->origin->id;
    }
    if (router->next_directory == NULL) {
        router->last_group_id = MAX(router->last_group_id, group_id);
        feed_hub_hear_directory(router->feed);
    }
    if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP &&
        change->group->damage != NULL) {
        feed_hub_hear_damage(router->feed);
    }
}

static bool has_reached_admission(const struct router *router)
{
    const struct directory_group *catalog =
        directory_get_group(router->directory, CATALOG_GROUP_ID);
    return catalog != NULL &&
           catalog->configuration_index >= router->admitted_configuration_index &&
           directory_get_node(router->directory, router->node_id) != NULL;
}

/* Once the whole notice is applied, so that both sides of a split or a merge are in place. */
static void tell_upkeep(struct router *router, const Flotilla__Disk__V1__CatalogChange *change)
{
    uint64_t group_id = 0;
    if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP) {
        group_id = change->group->origin->id;
    } else if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID) {
        group_id = change->removed_group_id;
    }
    if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED) {
        reshaper_hear_directory(router->reshaper);
        balancer_hear_directory(router->balancer);
        warden_hear_tenants(router);
    } else if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_TENANTS) {
        tenants_reset_meters(router);
        warden_hear_tenants(router);
    } else if (group_id != 0 && router->next_directory == NULL) {
        reshaper_hear_group(router->reshaper, group_id);
        balancer_hear_group(router->balancer, group_id);
    }
}

static void answer(struct host_observer *observer, struct slice question, struct buffer *reply,
                   struct status *status)
{
    struct router *router = CONTAINER_OF(observer, struct router, host_observer);
    balancer_answer(router->balancer, question, reply, status);
}

static void hear(struct host_observer *observer, struct slice bytes)
{
    struct router *router = CONTAINER_OF(observer, struct router, host_observer);
    struct arena arena = {0};
    const Flotilla__Disk__V1__CatalogNotice *notice =
        message_unpack(&flotilla__disk__v1__catalog_notice__descriptor, bytes, &arena);
    ASSERT(notice != NULL);
    for (size_t i = 0; i < notice->n_changes; i++) {
        take_change(router, notice->changes[i]);
        follow_accounts(router, notice->changes[i]);
        if (realms_apply(&router->realms, notice->changes[i])) {
            access_watches_hear_change(router);
        }
        tell_feed(router, notice->changes[i]);
    }
    router->ready = router->ready || has_reached_admission(router);
    for (size_t i = 0; i < notice->n_changes; i++) {
        tell_upkeep(router, notice->changes[i]);
        sealer_hear_change(router->sealer, notice->changes[i]);
    }
    arena_free(&arena);
}

static void hear_activity(struct host_observer *observer, const struct host_activity *activity)
{
    struct router *router = CONTAINER_OF(observer, struct router, host_observer);
    reshaper_hear_activity(router->reshaper, activity);
    balancer_hear_activity(router->balancer, activity);
    sealer_hear_activity(router->sealer, activity);
    warden_hear_activity(router, activity);
}

struct router *router_create(const struct host_options *options, const struct router_tuning *tuning,
                             const Flotilla__Disk__V1__Admission *admission,
                             struct router_observer *observer)
{
    ASSERT(admission->node_id == options->node_id);
    struct router *router = ALLOC(struct router);
    router->host_observer.hear = hear;
    router->host_observer.hear_activity = hear_activity;
    router->host_observer.answer = answer;
    router->observer = observer;
    router->platform = options->platform;
    router->directory = directory_create();
    router->cluster_id = admission->catalog->origin->lineage->cluster_id;
    router->node_id = options->node_id;
    router->created_ms = options->platform->now_ms(options->platform);
    router->node_silent_ms = options->tuning.node_silent_ms;
    router->admitted_configuration_index = admission->catalog->committed->index;
    router->reshaper = reshaper_create(router, &tuning->reshaper);
    router->balancer = balancer_create(router, options, &tuning->balancer);
    router->feed = feed_hub_create(router, &tuning->feed);
    watch_hub_init(&router->watches, &tuning->watches);
    router->sealer = sealer_create(router);
    router->meters = tuning->meters;
    router->passwords = passwords_create(router, options->loop_count);
    router->sha256 = sha256_create();

    struct host_options observed = *options;
    observed.observer = &router->host_observer;
    router->host = host_create(&observed);
    tell_cluster_version(router, admission->cluster_version);
    for (size_t i = 0; i < admission->n_nodes; i++) {
        VECTOR_PUSH(&router->admitted_node_ids, admission->nodes[i]->id);
        tell_node(router, admission->nodes[i]);
    }
    host_set_group(router->host, admission->catalog);
    return router;
}

void router_destroy(struct router *router)
{
    host_destroy(router->host);
    reshaper_destroy(router->reshaper);
    balancer_destroy(router->balancer);
    feed_hub_destroy(router->feed);
    sealer_destroy(router->sealer);
    passwords_destroy(router->passwords);
    sha256_destroy(router->sha256);
    accounts_free(&router->accounts);
    accounts_free(&router->next_accounts);
    realms_free(&router->realms);
    directory_destroy(router->directory);
    if (router->next_directory != NULL) {
        directory_destroy(router->next_directory);
    }
    self_record_free(&router->self);
    VECTOR_FREE(&router->admitted_node_ids);
    etcd_counts_free(&router->etcd_counts);
    free(router);
}

struct host *router_get_host(const struct router *router)
{
    return router->host;
}

const struct directory *router_get_directory(const struct router *router)
{
    return router->directory;
}

bool router_has_loaded_catalog(const struct router *router)
{
    return directory_get_group(router->directory, CATALOG_GROUP_ID) != NULL;
}

bool router_is_ready(const struct router *router)
{
    return router->ready;
}

static void take_loading_reply(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    if (call->router->ready) {
        guard_admit(call);
    } else if (reply->status->reason == REASON_CLOSED) {
        route_fail(call, reply->status);
    } else {
        route_refuse(call, REASON_NO_QUORUM,
                     "this node is still loading its catalog; try again, or another node");
    }
}

void router_start_call(struct route_call *call)
{
    if (call->router->ready) {
        guard_admit(call);
        return;
    }
    /* The catalog announces its contents before it answers anything. */
    route_submit(call, (struct host_request){.kind = HOST_STALE_READ,
                                             .group_id = CATALOG_GROUP_ID,
                                             .node_id = call->router->node_id,
                                             .on_reply = take_loading_reply,
                                             .context = call});
}
