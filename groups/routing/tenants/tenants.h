/* Holds tenants to their quotas, by this loop's copy of the catalog. A tenant is a keyspace, or the
 * log groups for which its prefix is the longest. */
#pragma once

#include <stdatomic.h>

#include "groups/machines/catalog/catalog_tenants.h"
#include "groups/routing/route_call.h"

#define TENANT_NONE SIZE_MAX

/* One node's, shared by its loops. For each tenant, when its calls so far will be paid for. */
struct tenant_meters {
    _Atomic uint64_t paid_ns[CATALOG_MAX_TENANTS];
};

/* Both give a position in directory_get_tenants(), or TENANT_NONE. */
size_t tenants_find_keyspace(const struct directory *directory, const char *name);
size_t tenants_find_group(const struct directory *directory, const struct directory_group *group);

/* Charges a call once, however often its handler runs. False if that refused it: OVERLOADED. */
bool tenants_admit(struct route_call *call, size_t position);

/* If the request adds data to a tenant that is full, answers it as the host would: NO_SPACE. */
bool tenants_refuse_write(struct router *router, const struct host_request *request);

/* The tenants, and so their positions, have changed. */
void tenants_reset_meters(struct router *router);
