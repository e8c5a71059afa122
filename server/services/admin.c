/* The methods of flotilla.v1.Admin. */
#include "groups/routing/admin_routes.h"
#include "server/services/gateway.h"

static const struct route routes[] = {
    {"/flotilla.v1.Admin/GetStatus", &flotilla__v1__get_status_request__descriptor,
     route_admin_get_status, ROUTE_READS},
    {"/flotilla.v1.Admin/ListNodes", &flotilla__v1__list_nodes_request__descriptor,
     route_admin_list_nodes, ROUTE_READS},
    {"/flotilla.v1.Admin/CreateGroup", &flotilla__v1__create_group_request__descriptor,
     route_admin_create_group, ROUTE_WRITES},
    {"/flotilla.v1.Admin/DeleteGroup", &flotilla__v1__delete_group_request__descriptor,
     route_admin_delete_group, ROUTE_WRITES},
    {"/flotilla.v1.Admin/ListGroups", &flotilla__v1__list_groups_request__descriptor,
     route_admin_list_groups, ROUTE_READS},
    {"/flotilla.v1.Admin/GetGroup", &flotilla__v1__get_group_request__descriptor,
     route_admin_get_group, ROUTE_READS},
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
    {"/flotilla.v1.Admin/SafetyReport", &flotilla__v1__safety_report_request__descriptor,
     route_admin_safety_report, ROUTE_READS},
};

void admin_service_add(struct gateway *gateway)
{
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}
