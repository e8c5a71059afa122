/* The methods of flotilla.v1.Admin. Each takes its Request and finishes with its Response.
 * WatchLeadership is in leadership_watch.h. */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/router.h"

route_handler route_admin_get_status;
route_handler route_admin_raise_version;

route_handler route_admin_list_nodes;
route_handler route_admin_check_safe_to_stop;
route_handler route_admin_remove_node;
route_handler route_admin_drain_node;
route_handler route_admin_deny_node;
route_handler route_admin_reopen_node;
route_handler route_admin_list_applicants;
route_handler route_admin_approve_applicant;
route_handler route_admin_reject_applicant;

route_handler route_admin_create_group;
route_handler route_admin_delete_group;
route_handler route_admin_list_groups;
route_handler route_admin_get_group;
route_handler route_admin_change_members;
route_handler route_admin_transfer_leadership;
route_handler route_admin_start_election;

route_handler route_admin_create_keyspace;
route_handler route_admin_delete_keyspace;
route_handler route_admin_list_keyspaces;
route_handler route_admin_get_keyspace;
route_handler route_admin_split_shard;
route_handler route_admin_unsplit_shard;

route_handler route_admin_label_source;
route_handler route_admin_seal_source;

route_handler route_admin_set_placement;
route_handler route_admin_set_balancing;
route_handler route_admin_preview_balance;

route_handler route_admin_set_timing;
route_handler route_admin_set_quota;
route_handler route_admin_list_alarms;
route_handler route_admin_clear_alarm;

route_handler route_admin_safety_report;
