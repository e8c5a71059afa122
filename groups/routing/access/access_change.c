/* Also EnableAuthentication, which is no more than that. */
#include "groups/routing/access/access_change.h"

#include "groups/routing/access/access_routes.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"

struct change {
    struct route_call *call;
    ProtobufCMessage *response;
};

static void answer(const struct survey *survey)
{
    const struct change *change = survey->context;
    struct route_call *call = change->call;
    char **names = ARENA_ARRAY(call->arena, char *, survey->count);
    size_t count = 0;
    for (size_t i = 0; i < survey->count; i++) {
        if (!survey->answers[i].ok) {
            names[count++] =
                (char *)directory_get_node(route_get_directory(call), survey->answers[i].node_id)
                    ->name;
        }
    }
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
        change->response->descriptor, "unconfirmed_nodes");
    memcpy((uint8_t *)change->response + field->offset, &names, sizeof names);
    memcpy((uint8_t *)change->response + field->quantifier_offset, &count, sizeof count);
    route_succeed(call, change->response);
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    struct change *change = context;
    survey_await_catalog(change->call, position, answer, change);
}

void access_change_spread(struct route_call *call, Flotilla__Disk__V1__CatalogCommand *command,
                          void *response)
{
    struct change *change = ARENA_NEW(call->arena, struct change);
    *change = (struct change){call, response};
    catalog_call_submit(call, command, take_commit, change);
}

void access_change_submit(struct route_call *call, Flotilla__Disk__V1__AccessCommand *command,
                          void *response)
{
    Flotilla__Disk__V1__CatalogCommand whole = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    whole.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_ACCESS;
    whole.access = command;
    access_change_spread(call, &whole, response);
}

void route_access_enable_authentication(struct route_call *call)
{
    Flotilla__Disk__V1__AccessCommand command = FLOTILLA__DISK__V1__ACCESS_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_ENABLE_AUTHENTICATION;
    command.enable_authentication = true;
    access_change_submit(call, &command, ACCESS_RESPONSE(call, enable_authentication));
}
