/* Labels and seals. Only the groups that come and go are sealed; the chronicle holds them to it. */
#include "flotilla/v1/admin.pb-c.h"
#include "groups/routing/admin_routes.h"
#include "tests/sim/load/operations.h"

static void start_label(struct client *client)
{
    Flotilla__V1__LabelSourceRequest *label = CLIENT_NEW(client, label_source_request);
    label->target_case = FLOTILLA__V1__LABEL_SOURCE_REQUEST__TARGET_GROUP;
    label->group = client->load->logs[0].object.name;
    if (client_draw(client, 50)) {
        label->target_case = FLOTILLA__V1__LABEL_SOURCE_REQUEST__TARGET_KEYSPACE;
        label->keyspace = SHARDED_KEYSPACE;
    }
    uint64_t id = ++client->load->last_request_id;
    label->metadata_change_case = FLOTILLA__V1__LABEL_SOURCE_REQUEST__METADATA_CHANGE_METADATA;
    label->metadata = slice_to_field(history_make_value(id, &client->call.arena));
    label->n_labels = 1;
    label->labels = ARENA_NEW(&client->call.arena, Flotilla__V1__Label *);
    label->labels[0] = CLIENT_NEW(client, label);
    label->labels[0]->name = id % 2 == 0 ? "even" : "odd";
    label->labels[0]->value = client_draw_node(client)->name;
    client->has_request_id = false;
    client_send(client, route_admin_label_source, &label->base);
}

static void check_label(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__LabelSourceRequest *label = request;
    const struct known_source *source = sources_find(
        &client->sim->sources,
        label->target_case == FLOTILLA__V1__LABEL_SOURCE_REQUEST__TARGET_KEYSPACE, label->group,
        slice_from_field(((const Flotilla__V1__LabelSourceResponse *)response)->source->identity));
    SIM_REQUIRE(source != NULL, "labelling %s gave another identity", label->group);
    size_t count = 0;
    VECTOR_FOREACH (state, &source->states) {
        count += *state != NULL && slice_equal(slice_from_field((*state)->metadata),
                                               slice_from_field(label->metadata));
    }
    SIM_REQUIRE(count > 0, "the metadata of %s was acknowledged, but never stored", label->group);
}

const struct operation admin_label = {"label", 2, ON_CLUSTER, start_label, check_label, NULL};

/* The passing log group, or a shard of the passing keyspace. NULL if neither exists. */
static const Flotilla__Disk__V1__CatalogGroup *draw_passing_group(struct client *client)
{
    const Flotilla__Disk__V1__CatalogGroup *drawn = NULL;
    VECTOR_FOREACH (group, &client->sim->census.groups) {
        if (group->record != NULL && !group->removed &&
            strstr(group->record->name, PASSING_NAME) == group->record->name &&
            (drawn == NULL || client_draw(client, 50))) {
            drawn = group->record;
        }
    }
    return drawn;
}

static void start_seal(struct client *client)
{
    const Flotilla__Disk__V1__CatalogGroup *group = draw_passing_group(client);
    if (group == NULL) {
        client_continue(client, &passing_group_create);
        return;
    }
    Flotilla__V1__SealSourceRequest *seal = CLIENT_NEW(client, seal_source_request);
    seal->target_case = FLOTILLA__V1__SEAL_SOURCE_REQUEST__TARGET_GROUP;
    seal->group = PASSING_NAME;
    seal->expected_id = group->origin->id;
    if (group->keyspace_id != 0) {
        seal->target_case = FLOTILLA__V1__SEAL_SOURCE_REQUEST__TARGET_KEYSPACE;
        seal->expected_id = group->keyspace_id;
    }
    client->has_request_id = false;
    client_send(client, route_admin_seal_source, &seal->base);
}

static void check_seal(struct client *client, const void *request, const void *response)
{
    (void)response;
    const Flotilla__V1__SealSourceRequest *seal = request;
    if (seal->target_case == FLOTILLA__V1__SEAL_SOURCE_REQUEST__TARGET_KEYSPACE) {
        chronicle_get_keyspace(client->sim, seal->expected_id)->is_sealed = true;
        SIM_REACH(client->sim, KEYSPACE_SEALED);
    } else {
        SIM_REQUIRE(chronicle_get_log(client->sim, seal->expected_id)->is_sealed,
                    "a log is said to be sealed, but has applied no seal");
    }
}

const struct operation admin_seal = {"seal",     2,          ON_CLUSTER,
                                     start_seal, check_seal, client_allow_refusal};
