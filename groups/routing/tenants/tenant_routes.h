/* The Admin methods on tenants. */
#pragma once

#include "flotilla/v1/tenant.pb-c.h"
#include "groups/routing/router.h"

route_handler route_admin_set_tenant_quota;
route_handler route_admin_list_tenants;
