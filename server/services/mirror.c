/* The methods of flotilla.v1.Mirror. */
#include "groups/routing/mirror/mirror_routes.h"
#include "server/services/gateway.h"

static const struct route routes[] = {
    {"/flotilla.v1.Mirror/ListSources", &flotilla__v1__list_sources_request__descriptor,
     route_mirror_list_sources, ROUTE_READS},
    {"/flotilla.v1.Mirror/OpenMirror", &flotilla__v1__open_mirror_request__descriptor,
     route_mirror_open, ROUTE_WRITES},
    {"/flotilla.v1.Mirror/UpdateMirror", &flotilla__v1__update_mirror_request__descriptor,
     route_mirror_update, ROUTE_WRITES},
    {"/flotilla.v1.Mirror/CopyRecords", &flotilla__v1__copy_records_request__descriptor,
     route_mirror_copy_records, ROUTE_WRITES},
    {"/flotilla.v1.Mirror/CopyChanges", &flotilla__v1__copy_changes_request__descriptor,
     route_mirror_copy_changes, ROUTE_WRITES},
    {"/flotilla.v1.Mirror/PromoteMirror", &flotilla__v1__promote_mirror_request__descriptor,
     route_mirror_promote, ROUTE_WRITES},
};

void mirror_service_add(struct gateway *gateway)
{
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}
