/* Measures, proposes what has changed, and pauses. */
#include "groups/routing/tenants/warden.h"

#include "base/logging.h"
#include "groups/common/limits.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/tenants/usage.h"

static uint64_t get_now_ms(const struct router *router)
{
    return router->platform->now_ms(router->platform);
}

static bool has_work(const struct router *router)
{
    const StoredTenants *all = directory_get_tenants(router->directory);
    for (size_t i = 0; router->warden.leading && i < all->n_tenants; i++) {
        if (all->tenants[i]->max_bytes != 0) {
            return true;
        }
    }
    return false;
}

/* It stays full down to nine tenths, so that the mark does not change with every write. */
static bool is_full(const StoredTenant *tenant, struct tenant_sum sum)
{
    uint64_t max_bytes = tenant->max_bytes;
    return max_bytes != 0 &&
           (sum.bytes >= max_bytes ||
            (tenant->full && (sum.is_partial || sum.bytes >= max_bytes - max_bytes / 10)));
}

static void take_result(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    route_succeed(context, NULL);
}

static void judge(struct tenant_usage *usage)
{
    struct route_call *call = usage->call;
    call->router->warden.pause_ms += usage->group_count / WARDEN_GROUPS_PER_PAUSE_MS;
    StoredTenants marks = FLOTILLA__DISK__V1__CATALOG_TENANTS__INIT;
    marks.tenants = ARENA_ARRAY(call->arena, StoredTenant *, usage->tenants->n_tenants);
    for (size_t i = 0; i < usage->tenants->n_tenants; i++) {
        StoredTenant *tenant = usage->tenants->tenants[i];
        if (is_full(tenant, usage->sums[i]) != (tenant->full != 0)) {
            tenant->full = !tenant->full;
            marks.tenants[marks.n_tenants++] = tenant;
            LOG_FEW_INFO("%s '%s' %s", tenant->is_prefix ? "group prefix" : "keyspace",
                         tenant->name, tenant->full ? "has used up its quota" : "has room again");
        }
    }
    if (marks.n_tenants == 0) {
        route_succeed(call, NULL);
        return;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_MARK_TENANTS;
    command.mark_tenants = &marks;
    catalog_call_submit(call, &command, take_result, call);
}

static void measure(struct route_call *call)
{
    tenant_usage_measure(call, judge);
}

static void start_round(void *context, bool closed);

/* Whatever its outcome, the next round measures afresh. */
static void end_round(struct route_call *call, const struct status *status,
                      const ProtobufCMessage *response)
{
    (void)status;
    (void)response;
    struct router *router = call->router;
    host_call_later(router->host, get_now_ms(router) + router->warden.pause_ms, start_round,
                    router);
}

static void start_round(void *context, bool closed)
{
    struct router *router = context;
    struct warden *warden = &router->warden;
    arena_free(&warden->arena);
    warden->working = !closed && has_work(router);
    if (warden->working) {
        warden->pause_ms = WARDEN_MIN_PAUSE_MS;
        warden->call = (struct route_call){.router = router,
                                           .handler = measure,
                                           .arena = &warden->arena,
                                           .deadline_ms = get_now_ms(router) + LIMIT_MAX_TIMEOUT_MS,
                                           .finish = end_round};
        measure(&warden->call);
    }
}

void warden_hear_tenants(struct router *router)
{
    if (!router->warden.working && has_work(router)) {
        router->warden.working = true;
        host_call_later(router->host, 0, start_round, router);
    }
}

void warden_hear_activity(struct router *router, const struct host_activity *activity)
{
    if (activity->group_id == CATALOG_GROUP_ID) {
        router->warden.leading = activity->leading;
        warden_hear_tenants(router);
    }
}
