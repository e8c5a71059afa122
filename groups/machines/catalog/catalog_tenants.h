/* The quotas of tenants: keyspaces, and log groups that share a prefix. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/common/status.h"

enum { CATALOG_MAX_TENANTS = 4096, CATALOG_MAX_TENANT_RATE = 1000 * 1000 * 1000 };

typedef Flotilla__Disk__V1__CatalogTenant StoredTenant;
typedef Flotilla__Disk__V1__CatalogTenants StoredTenants;

bool catalog_check_tenant(const StoredTenant *tenant, struct status *status);

/* Where that tenant is, or would be: keyspaces come first, and each kind is in order of name. */
size_t catalog_seek_tenant(const StoredTenants *all, bool is_prefix, const char *name, bool *found);
