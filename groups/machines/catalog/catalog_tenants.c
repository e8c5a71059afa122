/* All tenants are one record, since it changes seldom and every loop searches it. */
#include "groups/machines/catalog/catalog_tenants.h"

#include "groups/machines/catalog/catalog_actions.h"

bool catalog_check_tenant(const StoredTenant *tenant, struct status *status)
{
    return ((tenant->is_prefix && tenant->name[0] == '\0') ||
            catalog_check_name(tenant->is_prefix ? "prefix" : "keyspace", tenant->name, status)) &&
           (tenant->max_rate <= CATALOG_MAX_TENANT_RATE ||
            status_fail(status, REASON_INVALID_ARGUMENT,
                        "a rate is at most %d; zero means no bound", CATALOG_MAX_TENANT_RATE));
}

size_t catalog_seek_tenant(const StoredTenants *all, bool is_prefix, const char *name, bool *found)
{
    size_t low = 0;
    size_t high = all->n_tenants;
    *found = false;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const StoredTenant *tenant = all->tenants[middle];
        int order = (tenant->is_prefix != 0) - is_prefix;
        order = order != 0 ? order : strcmp(tenant->name, name);
        *found = *found || order == 0;
        low = order < 0 ? middle + 1 : low;
        high = order < 0 ? high : middle;
    }
    return low;
}

bool catalog_set_tenant(struct catalog_action *action)
{
    const StoredTenant *asked = action->command->set_tenant;
    if (!catalog_check_tenant(asked, action->status)) {
        return false;
    }
    StoredTenants *all = catalog_store_get_tenants(action->store);
    bool found = false;
    size_t at = catalog_seek_tenant(all, asked->is_prefix, asked->name, &found);
    StoredTenant tenant = FLOTILLA__DISK__V1__CATALOG_TENANT__INIT;
    tenant.is_prefix = asked->is_prefix != 0;
    tenant.name = asked->name;
    tenant.max_bytes = asked->max_bytes;
    tenant.max_rate = asked->max_rate;
    /* With more room it takes writes at once, and is measured again soon. */
    tenant.full = found && all->tenants[at]->full && tenant.max_bytes != 0 &&
                  tenant.max_bytes <= all->tenants[at]->max_bytes;

    StoredTenant **tenants = ARENA_ARRAY(action->store->arena, StoredTenant *, all->n_tenants + 1);
    size_t count = 0;
    for (size_t i = 0; i <= all->n_tenants; i++) {
        if (i == at && (tenant.max_bytes != 0 || tenant.max_rate != 0)) {
            tenants[count++] = &tenant;
        }
        if (i < all->n_tenants && !(found && i == at)) {
            tenants[count++] = all->tenants[i];
        }
    }
    if (count > CATALOG_MAX_TENANTS) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "at most %d tenants can have quotas; remove one first",
                           CATALOG_MAX_TENANTS);
    }
    all->tenants = tenants;
    all->n_tenants = count;
    catalog_store_update_tenants(action->store, all);
    return true;
}

bool catalog_mark_tenants(struct catalog_action *action)
{
    const StoredTenants *marks = action->command->mark_tenants;
    StoredTenants *all = catalog_store_get_tenants(action->store);
    for (size_t i = 0; i < marks->n_tenants; i++) {
        const StoredTenant *mark = marks->tenants[i];
        bool found = false;
        size_t at = catalog_seek_tenant(all, mark->is_prefix, mark->name, &found);
        if (found && mark->max_bytes != 0 && all->tenants[at]->max_bytes == mark->max_bytes) {
            all->tenants[at]->full = mark->full != 0;
        }
    }
    catalog_store_update_tenants(action->store, all);
    return true;
}
