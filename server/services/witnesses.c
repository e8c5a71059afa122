/* The methods of flotilla.v1.Witnesses. */
#include "groups/routing/witness_routes.h"
#include "server/services/gateway.h"

static const struct route routes[] = {
    {"/flotilla.v1.Witnesses/ListWitnesses", &flotilla__v1__list_witnesses_request__descriptor,
     route_witnesses_list, ROUTE_READS},
    {"/flotilla.v1.Witnesses/AddWitness", &flotilla__v1__add_witness_request__descriptor,
     route_witnesses_add, ROUTE_WRITES},
    {"/flotilla.v1.Witnesses/RemoveWitness", &flotilla__v1__remove_witness_request__descriptor,
     route_witnesses_remove, ROUTE_WRITES},
};

void witnesses_service_add(struct gateway *gateway)
{
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}
