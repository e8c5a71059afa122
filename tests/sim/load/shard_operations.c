/* Splits shards and lets their boundaries go, and steers the balancer. */
#include <inttypes.h>

#include "groups/routing/admin_routes.h"
#include "tests/sim/load/operations.h"

enum { MAX_REPLICAS = 5 };

/* ---- Boundaries ---- */

static ProtobufCBinaryData draw_boundary(struct client *client)
{
    const struct load *load = client->load;
    const char *key = load->keys[client->target % LOAD_KEY_COUNT].object.name;
    if (load->mortals.count > 0 && client_draw(client, 30)) {
        key = load->mortals.items[load->mortals.count - 1].key;
    }
    return slice_to_field(arena_copy(&client->call.arena, slice_from_text(key)));
}

static void start_split(struct client *client)
{
    Flotilla__V1__SplitShardRequest *split = CLIENT_NEW(client, split_shard_request);
    split->keyspace = client_draw(client, 90) ? SHARDED_KEYSPACE : PASSING_NAME;
    split->no_wait = client_draw(client, 50);
    split->place_case = FLOTILLA__V1__SPLIT_SHARD_REQUEST__PLACE_KEY;
    split->key = draw_boundary(client);
    if (client_get_group(client)->shard != NULL && client_draw(client, 40)) {
        split->keyspace = "";
        split->place_case = FLOTILLA__V1__SPLIT_SHARD_REQUEST__PLACE_GROUP;
        split->group = client_get_group(client)->name;
    }
    client->has_request_id = false;
    client_send(client, route_admin_split_shard, &split->base);
}

static void check_split(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__SplitShardResponse *split = response;
    client->sim->situations[SITUATION_SPLIT_ON_COMMAND] += split->changed && split->reached;
}

const struct operation shard_split = {"split",     5,           ON_CLUSTER,
                                      start_split, check_split, client_allow_senseless};

static void start_unsplit(struct client *client)
{
    Flotilla__V1__UnsplitShardRequest *unsplit = CLIENT_NEW(client, unsplit_shard_request);
    unsplit->place_case = FLOTILLA__V1__UNSPLIT_SHARD_REQUEST__PLACE_GROUP;
    unsplit->group = client_get_group(client)->name;
    client->has_request_id = false;
    client_send(client, route_admin_unsplit_shard, &unsplit->base);
}

const struct operation shard_unsplit = {"unsplit",     15,   ON_CLUSTER,
                                        start_unsplit, NULL, client_allow_senseless};

/* ---- The balancer ---- */

static void start_set_placement(struct client *client)
{
    Flotilla__V1__SetPlacementRequest *set = CLIENT_NEW(client, set_placement_request);
    set->target_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__TARGET_GROUP;
    set->group = client_get_group(client)->name;
    if (client_draw(client, 20)) {
        set->target_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__TARGET_KEYSPACE;
        set->keyspace = SHARDED_KEYSPACE;
    }
    set->replicas = rng_between(&client->sim->rng, 1, MAX_REPLICAS);
    set->zone_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__ZONE_LEADER_ZONE;
    set->leader_zone = client_draw(client, 40) ? client_draw_node(client)->zone : "";
    set->control_case = FLOTILLA__V1__SET_PLACEMENT_REQUEST__CONTROL_MANUAL;
    set->no_wait = client_draw(client, 50);
    client->has_request_id = false;
    client_send(client, route_admin_set_placement, &set->base);
}

static void check_placement(struct client *client, const void *request, const void *response)
{
    (void)request;
    client->sim->situations[SITUATION_REPLICA_COUNT_REACHED] +=
        ((const Flotilla__V1__SetPlacementResponse *)response)->reached;
}

const struct operation balance_set_placement = {
    "set placement", 3, ON_CLUSTER, start_set_placement, check_placement, client_allow_senseless,
};

static void start_drain(struct client *client)
{
    Flotilla__V1__DrainNodeRequest *drain = CLIENT_NEW(client, drain_node_request);
    drain->name = client_draw_node(client)->name;
    drain->undo = client_draw(client, 60);
    client->has_request_id = false;
    client_send(client, route_admin_drain_node, &drain->base);
}

const struct operation balance_drain = {"drain",     2,    ON_CLUSTER,
                                        start_drain, NULL, client_allow_refusal};

static void start_pause(struct client *client)
{
    Flotilla__V1__SetBalancingRequest *set = CLIENT_NEW(client, set_balancing_request);
    set->paused = client->load->running && client_draw(client, 30);
    client->has_request_id = false;
    client_send(client, route_admin_set_balancing, &set->base);
}

const struct operation balance_pause = {"pause or resume", 1, ON_CLUSTER, start_pause, NULL, NULL};

static void start_preview(struct client *client)
{
    client_send(client, route_admin_preview_balance, CLIENT_NEW(client, preview_balance_request));
}

static void check_preview(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__PreviewBalanceResponse *preview = response;
    client->load->is_balanced = preview->n_steps == 0 && preview->move_count == 0;
    SIM_TRACE(client->sim, "the balancer has %" PRIu32 " moves under way", preview->move_count);
    for (size_t i = 0; i < preview->n_steps; i++) {
        SIM_TRACE(client->sim, "it would go on with %s: %s", preview->steps[i]->group,
                  preview->steps[i]->reason);
    }
}

const struct operation balance_preview = {"preview",     1,   ON_CLUSTER, start_preview,
                                          check_preview, NULL};
