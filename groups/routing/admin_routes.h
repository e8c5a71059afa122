/* The methods of flotilla.v1.Admin. Each takes its Request and finishes with its Response. */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/router.h"

route_handler route_admin_get_status;
route_handler route_admin_list_nodes;

route_handler route_admin_create_group;
route_handler route_admin_delete_group;
route_handler route_admin_list_groups;
route_handler route_admin_get_group;
route_handler route_admin_transfer_leadership;
route_handler route_admin_start_election;

route_handler route_admin_create_keyspace;
route_handler route_admin_delete_keyspace;
route_handler route_admin_list_keyspaces;
route_handler route_admin_get_keyspace;

route_handler route_admin_safety_report;
