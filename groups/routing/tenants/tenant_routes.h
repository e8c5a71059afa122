/* The Admin methods on tenants. */
#pragma once

#include "flotilla/v1/tenant.pb-c.h"
#include "groups/machines/catalog/catalog_tenants.h"
#include "groups/routing/router.h"

route_handler route_admin_set_tenant_quota;
route_handler route_admin_list_tenants;

/* Without what it holds. It may borrow the name. */
Flotilla__V1__Tenant *tenant_view_quotas(const StoredTenant *tenant, struct arena *arena);
