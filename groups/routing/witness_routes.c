/* A change is answered once every live node has it, since any of them may be the one to survive. */
#include "groups/routing/witness_routes.h"

#include "base/message.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"

Flotilla__V1__Witness **witness_view_all(struct route_call *call, size_t *count)
{
    const Flotilla__Disk__V1__CatalogWitnesses *all =
        directory_get_witnesses(route_get_directory(call));
    *count = all->n_witnesses;
    Flotilla__V1__Witness **views =
        ARENA_ARRAY(call->arena, Flotilla__V1__Witness *, all->n_witnesses);
    for (size_t i = 0; i < all->n_witnesses; i++) {
        views[i] = message_create(&flotilla__v1__witness__descriptor, call->arena);
        views[i]->name = all->witnesses[i]->name;
        views[i]->public_key = all->witnesses[i]->public_key;
    }
    return views;
}

void route_witnesses_list(struct route_call *call)
{
    if (!survey_prefer_current_catalog(call)) {
        return;
    }
    Flotilla__V1__ListWitnessesResponse response = FLOTILLA__V1__LIST_WITNESSES_RESPONSE__INIT;
    response.witnesses = witness_view_all(call, &response.n_witnesses);
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

static void answer(const struct survey *applied)
{
    route_succeed(applied->call, applied->context);
}

static void await_addition(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                           struct position position)
{
    struct route_call *call = context;
    Flotilla__V1__AddWitnessResponse *response =
        message_create(&flotilla__v1__add_witness_response__descriptor, call->arena);
    response->already_existed = result->already_existed;
    survey_await_catalog(call, position, answer, response);
}

static void await_removal(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                          struct position position)
{
    struct route_call *call = context;
    Flotilla__V1__RemoveWitnessResponse *response =
        message_create(&flotilla__v1__remove_witness_response__descriptor, call->arena);
    response->removed = result->already_existed;
    survey_await_catalog(call, position, answer, response);
}

void route_witnesses_add(struct route_call *call)
{
    const Flotilla__V1__AddWitnessRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__CatalogWitness witness = FLOTILLA__DISK__V1__CATALOG_WITNESS__INIT;
    if (request->witness != NULL) {
        witness.name = request->witness->name;
        witness.public_key = request->witness->public_key;
    }
    struct status status;
    if (!catalog_check_witness(&witness, &status)) {
        route_fail(call, &status);
    } else if (admin_check_cluster(call, request->expected_cluster_id)) {
        Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
        command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_ADD_WITNESS;
        command.add_witness = &witness;
        catalog_call_submit(call, &command, await_addition, call);
    }
}

void route_witnesses_remove(struct route_call *call)
{
    const Flotilla__V1__RemoveWitnessRequest *request = (const void *)call->request;
    struct status status;
    if (!catalog_check_name("witness", request->name, &status)) {
        route_fail(call, &status);
    } else if (admin_check_cluster(call, request->expected_cluster_id)) {
        Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
        command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_REMOVE_WITNESS;
        command.remove_witness = request->name;
        catalog_call_submit(call, &command, await_removal, call);
    }
}
