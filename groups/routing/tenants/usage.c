/* One sweep over every group that has a tenant. */
#include "groups/routing/tenants/usage.h"

#include "groups/routing/admin_sweep.h"

/* NULL for a group without a tenant, or with one that came after the start. */
static struct tenant_sum *find_sum(const struct tenant_usage *usage,
                                   const struct directory_group *group)
{
    const struct directory *directory = route_get_directory(usage->call);
    size_t position = tenants_find_group(directory, group);
    /* A merged shard's keys are counted where they went. */
    if (position == TENANT_NONE || group->keeper_group_id != 0) {
        return NULL;
    }
    const StoredTenant *tenant = directory_get_tenants(directory)->tenants[position];
    bool found = false;
    position = catalog_seek_tenant(usage->tenants, tenant->is_prefix, tenant->name, &found);
    return found ? &usage->sums[position] : NULL;
}

static bool has_tenant(void *context, const struct directory_group *group)
{
    return find_sum(context, group) != NULL;
}

static void add(void *context, const struct directory_group *group,
                const Flotilla__Peer__V1__ReplicaStatus *status)
{
    struct tenant_usage *usage = context;
    struct tenant_sum *sum = find_sum(usage, group);
    usage->group_count++;
    if (sum != NULL) {
        sum->bytes += status != NULL ? status->item_bytes : 0;
        sum->is_partial |= status == NULL;
    }
}

static void end(void *context)
{
    struct tenant_usage *usage = context;
    usage->on_end(usage);
}

void tenant_usage_measure(struct route_call *call, void (*on_end)(struct tenant_usage *usage))
{
    static const struct sweep_visitor visitor = {has_tenant, add, end};
    const ProtobufCMessage *now = &directory_get_tenants(route_get_directory(call))->base;
    struct tenant_usage *usage = ARENA_NEW(call->arena, struct tenant_usage);
    usage->call = call;
    usage->tenants = message_unpack(now->descriptor, message_pack(now, call->arena), call->arena);
    usage->sums = ARENA_ARRAY(call->arena, struct tenant_sum, usage->tenants->n_tenants);
    usage->on_end = on_end;
    sweep_start(call, &visitor, usage);
}
