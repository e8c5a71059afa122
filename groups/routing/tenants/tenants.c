/* A meter is a token bucket in one word: it runs ahead of the clock by what has not been paid. */
#include "groups/routing/tenants/tenants.h"

#include <inttypes.h>

#include "groups/common/limits.h"
#include "groups/routing/router_parts.h"

static const uint64_t ns_per_ms = UINT64_C(1000) * 1000;
static const uint64_t burst_ns = UINT64_C(1000) * 1000 * 1000;

size_t tenants_find_keyspace(const struct directory *directory, const char *name)
{
    bool found = false;
    size_t position = catalog_seek_tenant(directory_get_tenants(directory), false, name, &found);
    return found ? position : TENANT_NONE;
}

static size_t find_longest_prefix(const StoredTenants *all, const char *name)
{
    char prefix[LIMIT_NAME_BYTES + 1] = "";
    strncpy(prefix, name, LIMIT_NAME_BYTES);
    for (;;) {
        bool found = false;
        size_t position = catalog_seek_tenant(all, true, prefix, &found);
        if (found) {
            return position;
        }
        if (position == 0 || !all->tenants[position - 1]->is_prefix) {
            return TENANT_NONE;
        }
        /* Any prefix that fits is also one of the name just before. */
        const char *before = all->tenants[position - 1]->name;
        size_t shared = 0;
        while (before[shared] == prefix[shared]) {
            shared++;
        }
        prefix[shared] = '\0';
    }
}

size_t tenants_find_group(const struct directory *directory, const struct directory_group *group)
{
    const StoredTenants *all = directory_get_tenants(directory);
    if (all->n_tenants == 0 || group == NULL) {
        return TENANT_NONE;
    }
    if (group->kind == FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG) {
        /* The empty prefix would take in what a restore is filling, beside what that replaces. */
        return group->source->staged == NULL ? find_longest_prefix(all, group->name) : TENANT_NONE;
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, group->keyspace_id);
    return keyspace != NULL ? tenants_find_keyspace(directory, keyspace->name) : TENANT_NONE;
}

static const StoredTenant *get_tenant(const struct router *router, size_t position)
{
    return position != TENANT_NONE ? directory_get_tenants(router->directory)->tenants[position]
                                   : NULL;
}

static const char *name_kind(const StoredTenant *tenant)
{
    return tenant->is_prefix ? "the group prefix" : "keyspace";
}

/* A call that is let in may cost more than is left, so that a large batch gets its turn too. */
static bool charge(_Atomic uint64_t *meter, uint64_t now_ns, uint64_t cost_ns)
{
    uint64_t paid_ns = atomic_load(meter);
    while (paid_ns < now_ns + burst_ns) {
        if (atomic_compare_exchange_weak(meter, &paid_ns, MAX(paid_ns, now_ns) + cost_ns)) {
            return true;
        }
    }
    return false;
}

bool tenants_admit(struct route_call *call, size_t position)
{
    const struct router *router = call->router;
    const StoredTenant *tenant = get_tenant(router, position);
    bool is_due = tenant != NULL && tenant->max_rate != 0 && !call->charged;
    call->charged = true;
    if (!is_due || router->meters == NULL ||
        charge(&router->meters->paid_ns[position],
               router->platform->now_ms(router->platform) * ns_per_ms,
               MAX(call->operation_count, 1) * burst_ns / tenant->max_rate)) {
        return true;
    }
    route_refuse(call, REASON_OVERLOADED,
                 "%s '%s' may make %" PRIu64 " requests a second at each node; slow down",
                 name_kind(tenant), tenant->name, tenant->max_rate);
    return false;
}

struct refusal_on_its_way {
    host_reply_handler *on_reply;
    void *context;
    struct status status;
};

static void deliver(void *context, bool closed)
{
    (void)closed;
    struct refusal_on_its_way *refusal = context;
    refusal->on_reply(refusal->context, &(struct host_reply){.status = &refusal->status});
    free(refusal);
}

bool tenants_refuse_write(struct router *router, const struct host_request *request)
{
    const struct directory *directory = router->directory;
    if (!request->adds_data || directory_get_tenants(directory)->n_tenants == 0) {
        return false;
    }
    const StoredTenant *tenant = get_tenant(
        router, tenants_find_group(directory, directory_get_group(directory, request->group_id)));
    if (tenant == NULL || !tenant->full) {
        return false;
    }
    struct refusal_on_its_way *refusal = ALLOC(struct refusal_on_its_way);
    refusal->on_reply = request->on_reply;
    refusal->context = request->context;
    status_fail(&refusal->status, REASON_NO_SPACE,
                "%s '%s' has used up its %" PRIu64 " bytes; delete data, or raise its quota",
                name_kind(tenant), tenant->name, tenant->max_bytes);
    host_call_later(router->host, 0, deliver, refusal);
    return true;
}

void tenants_reset_meters(struct router *router)
{
    size_t count = router->meters != NULL ? directory_get_tenants(router->directory)->n_tenants : 0;
    for (size_t i = 0; i < count; i++) {
        atomic_store(&router->meters->paid_ns[i], 0);
    }
}
