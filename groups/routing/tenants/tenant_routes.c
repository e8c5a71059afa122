/* All tenants fit one answer. */
#include "groups/routing/tenants/tenant_routes.h"

#include "groups/routing/access/access.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/tenants/usage.h"

static void answer_change(const struct survey *applied)
{
    Flotilla__V1__SetTenantQuotaResponse response = FLOTILLA__V1__SET_TENANT_QUOTA_RESPONSE__INIT;
    route_succeed(applied->call, &response.base);
}

static void await_change(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                         struct position position)
{
    (void)result;
    survey_await_catalog(context, position, answer_change, NULL);
}

void route_admin_set_tenant_quota(struct route_call *call)
{
    const Flotilla__V1__SetTenantQuotaRequest *request = (const void *)call->request;
    if (request->tenant_case == FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__TENANT__NOT_SET) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "name a keyspace or a group prefix");
        return;
    }
    StoredTenant tenant = FLOTILLA__DISK__V1__CATALOG_TENANT__INIT;
    tenant.is_prefix =
        request->tenant_case == FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__TENANT_GROUP_PREFIX;
    tenant.name = tenant.is_prefix ? request->group_prefix : request->keyspace;
    tenant.max_bytes = request->max_bytes;
    tenant.max_rate = request->max_request_rate;
    struct status status;
    if (!catalog_check_tenant(&tenant, &status)) {
        route_fail(call, &status);
        return;
    }
    /* A slip in the name must not pass for a quota that holds. */
    bool needs_keyspace = !tenant.is_prefix && (tenant.max_bytes != 0 || tenant.max_rate != 0);
    if (admin_check_cluster(call, request->expected_cluster_id) &&
        (!needs_keyspace || route_find_keyspace(call, tenant.name) != NULL)) {
        Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
        command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SET_TENANT;
        command.set_tenant = &tenant;
        catalog_call_submit(call, &command, await_change, call);
    }
}

static bool may_see(const struct route_call *call, const StoredTenant *tenant)
{
    struct resource resource = {tenant->is_prefix ? RESOURCE_LOG : RESOURCE_KEYSPACE,
                                .name = slice_from_text(tenant->name)};
    return access_may(call->router, call->caller, RIGHT_MONITOR, resource);
}

Flotilla__V1__Tenant *tenant_view_quotas(const StoredTenant *tenant, struct arena *arena)
{
    Flotilla__V1__Tenant *view = message_create(&flotilla__v1__tenant__descriptor, arena);
    if (tenant->is_prefix) {
        view->tenant_case = FLOTILLA__V1__TENANT__TENANT_GROUP_PREFIX;
        /* protobuf-c leaves its own empty string out, even from a oneof. */
        view->group_prefix = arena_string(arena, tenant->name);
    } else {
        view->tenant_case = FLOTILLA__V1__TENANT__TENANT_KEYSPACE;
        view->keyspace = tenant->name;
    }
    view->max_bytes = tenant->max_bytes;
    view->max_request_rate = tenant->max_rate;
    return view;
}

static Flotilla__V1__Tenant *view_tenant(struct route_call *call, const StoredTenant *tenant,
                                         struct tenant_sum sum)
{
    Flotilla__V1__Tenant *view = tenant_view_quotas(tenant, call->arena);
    view->full = tenant->full;
    view->used_bytes = sum.bytes;
    view->partial = sum.is_partial;
    return view;
}

static void answer_list(struct tenant_usage *usage)
{
    struct route_call *call = usage->call;
    Flotilla__V1__ListTenantsResponse response = FLOTILLA__V1__LIST_TENANTS_RESPONSE__INIT;
    response.tenants = ARENA_ARRAY(call->arena, Flotilla__V1__Tenant *, usage->tenants->n_tenants);
    for (size_t i = 0; i < usage->tenants->n_tenants; i++) {
        if (may_see(call, usage->tenants->tenants[i])) {
            response.tenants[response.n_tenants++] =
                view_tenant(call, usage->tenants->tenants[i], usage->sums[i]);
        }
    }
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

void route_admin_list_tenants(struct route_call *call)
{
    if (survey_prefer_current_catalog(call)) {
        tenant_usage_measure(call, answer_list);
    }
}
