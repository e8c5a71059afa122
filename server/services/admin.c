/* The methods of flotilla.v1.Admin. */
#include "base/assert.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/recovery/recovery_routes.h"
#include "groups/routing/tenants/selector_routes.h"
#include "groups/routing/tenants/tenant_routes.h"
#include "server/services/gateway.h"
#include "server/services/watch_leadership.h"

static const struct route routes[] = {
    {"/flotilla.v1.Admin/GetStatus", &flotilla__v1__get_status_request__descriptor,
     route_admin_get_status, ROUTE_READS},
    {"/flotilla.v1.Admin/RaiseVersion", &flotilla__v1__raise_version_request__descriptor,
     route_admin_raise_version, ROUTE_WRITES},
    {"/flotilla.v1.Admin/ListNodes", &flotilla__v1__list_nodes_request__descriptor,
     route_admin_list_nodes, ROUTE_READS},
    {"/flotilla.v1.Admin/CheckSafeToStop", &flotilla__v1__check_safe_to_stop_request__descriptor,
     route_admin_check_safe_to_stop, ROUTE_READS},
    {"/flotilla.v1.Admin/RemoveNode", &flotilla__v1__remove_node_request__descriptor,
     route_admin_remove_node, ROUTE_WRITES},
    {"/flotilla.v1.Admin/DrainNode", &flotilla__v1__drain_node_request__descriptor,
     route_admin_drain_node, ROUTE_WRITES},
    {"/flotilla.v1.Admin/DenyNode", &flotilla__v1__deny_node_request__descriptor,
     route_admin_deny_node, ROUTE_WRITES},
    {"/flotilla.v1.Admin/ReopenNode", &flotilla__v1__reopen_node_request__descriptor,
     route_admin_reopen_node, ROUTE_WRITES},
    {"/flotilla.v1.Admin/ListApplicants", &flotilla__v1__list_applicants_request__descriptor,
     route_admin_list_applicants, ROUTE_READS},
    {"/flotilla.v1.Admin/ApproveApplicant", &flotilla__v1__approve_applicant_request__descriptor,
     route_admin_approve_applicant, ROUTE_WRITES},
    {"/flotilla.v1.Admin/RejectApplicant", &flotilla__v1__reject_applicant_request__descriptor,
     route_admin_reject_applicant, ROUTE_WRITES},
    {"/flotilla.v1.Admin/CreateGroup", &flotilla__v1__create_group_request__descriptor,
     route_admin_create_group, ROUTE_WRITES},
    {"/flotilla.v1.Admin/DeleteGroup", &flotilla__v1__delete_group_request__descriptor,
     route_admin_delete_group, ROUTE_WRITES},
    {"/flotilla.v1.Admin/ListGroups", &flotilla__v1__list_groups_request__descriptor,
     route_admin_list_groups, ROUTE_READS},
    {"/flotilla.v1.Admin/MapGroups", &flotilla__v1__map_groups_request__descriptor,
     route_admin_map_groups, ROUTE_READS},
    {"/flotilla.v1.Admin/ListEntries", &flotilla__v1__list_entries_request__descriptor,
     route_admin_list_entries, ROUTE_READS},
    {"/flotilla.v1.Admin/ListEvents", &flotilla__v1__list_events_request__descriptor,
     route_admin_list_events, ROUTE_READS},
    {"/flotilla.v1.Admin/SnapshotGroup", &flotilla__v1__snapshot_group_request__descriptor,
     route_admin_snapshot_group, ROUTE_WRITES},
    {"/flotilla.v1.Admin/CompactGroup", &flotilla__v1__compact_group_request__descriptor,
     route_admin_compact_group, ROUTE_WRITES},
    {"/flotilla.v1.Admin/GetGroup", &flotilla__v1__get_group_request__descriptor,
     route_admin_get_group, ROUTE_READS},
    {"/flotilla.v1.Admin/ChangeMembers", &flotilla__v1__change_members_request__descriptor,
     route_admin_change_members, ROUTE_WRITES},
    {"/flotilla.v1.Admin/TransferLeadership",
     &flotilla__v1__transfer_leadership_request__descriptor, route_admin_transfer_leadership,
     ROUTE_WRITES},
    {"/flotilla.v1.Admin/StartElection", &flotilla__v1__start_election_request__descriptor,
     route_admin_start_election, ROUTE_WRITES},
    {"/flotilla.v1.Admin/CreateKeyspace", &flotilla__v1__create_keyspace_request__descriptor,
     route_admin_create_keyspace, ROUTE_WRITES},
    {"/flotilla.v1.Admin/DeleteKeyspace", &flotilla__v1__delete_keyspace_request__descriptor,
     route_admin_delete_keyspace, ROUTE_WRITES},
    {"/flotilla.v1.Admin/ListKeyspaces", &flotilla__v1__list_keyspaces_request__descriptor,
     route_admin_list_keyspaces, ROUTE_READS},
    {"/flotilla.v1.Admin/GetKeyspace", &flotilla__v1__get_keyspace_request__descriptor,
     route_admin_get_keyspace, ROUTE_READS},
    {"/flotilla.v1.Admin/ChangeSelectors", &flotilla__v1__change_selectors_request__descriptor,
     route_admin_change_selectors, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SplitShard", &flotilla__v1__split_shard_request__descriptor,
     route_admin_split_shard, ROUTE_WRITES},
    {"/flotilla.v1.Admin/UnsplitShard", &flotilla__v1__unsplit_shard_request__descriptor,
     route_admin_unsplit_shard, ROUTE_WRITES},
    {"/flotilla.v1.Admin/LabelSource", &flotilla__v1__label_source_request__descriptor,
     route_admin_label_source, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SealSource", &flotilla__v1__seal_source_request__descriptor,
     route_admin_seal_source, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SetPlacement", &flotilla__v1__set_placement_request__descriptor,
     route_admin_set_placement, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SetBalancing", &flotilla__v1__set_balancing_request__descriptor,
     route_admin_set_balancing, ROUTE_WRITES},
    {"/flotilla.v1.Admin/PreviewBalance", &flotilla__v1__preview_balance_request__descriptor,
     route_admin_preview_balance, ROUTE_READS},
    {"/flotilla.v1.Admin/SetTiming", &flotilla__v1__set_timing_request__descriptor,
     route_admin_set_timing, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SetQuota", &flotilla__v1__set_quota_request__descriptor,
     route_admin_set_quota, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SetTenantQuota", &flotilla__v1__set_tenant_quota_request__descriptor,
     route_admin_set_tenant_quota, ROUTE_WRITES},
    {"/flotilla.v1.Admin/ListTenants", &flotilla__v1__list_tenants_request__descriptor,
     route_admin_list_tenants, ROUTE_READS},
    {"/flotilla.v1.Admin/ListAlarms", &flotilla__v1__list_alarms_request__descriptor,
     route_admin_list_alarms, ROUTE_READS},
    {"/flotilla.v1.Admin/ClearAlarm", &flotilla__v1__clear_alarm_request__descriptor,
     route_admin_clear_alarm, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SafetyReport", &flotilla__v1__safety_report_request__descriptor,
     route_admin_safety_report, ROUTE_READS},
    {"/flotilla.v1.Admin/PlanRecovery", &flotilla__v1__plan_recovery_request__descriptor,
     route_admin_plan_recovery, ROUTE_READS},
    {"/flotilla.v1.Admin/RecoverGroups", &flotilla__v1__recover_groups_request__descriptor,
     route_admin_recover_groups, ROUTE_WRITES},
    {"/flotilla.v1.Admin/SettleKeyspace", &flotilla__v1__settle_keyspace_request__descriptor,
     route_admin_settle_keyspace, ROUTE_WRITES},
};

const struct route *admin_service_get_route(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (strcmp(strrchr(routes[i].path, '/') + 1, name) == 0) {
            return &routes[i];
        }
    }
    UNREACHABLE();
}

void admin_service_add(struct gateway *gateway)
{
    static const struct stream_route streams[] = {
        {"/flotilla.v1.Admin/WatchLeadership", RPC_SERVER_STREAMING,
         &flotilla__v1__watch_leadership_request__descriptor, watch_leadership_open_call,
         ROUTE_READS, .checks_rights = true},
    };
    gateway_add_streams(gateway, streams, COUNT_OF(streams));
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}
