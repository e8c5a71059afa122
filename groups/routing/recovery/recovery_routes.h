/* The methods of flotilla.v1.Admin that recover from a lost quorum. docs/architecture.md has the
 * protocol. They keep nothing between calls: all that is decided is in the replicas and the
 * catalog. */
#pragma once

#include "flotilla/v1/recovery.pb-c.h"
#include "groups/routing/router.h"

route_handler route_admin_plan_recovery;
route_handler route_admin_recover_groups;
route_handler route_admin_settle_keyspace;
