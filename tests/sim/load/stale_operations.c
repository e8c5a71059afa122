/* Calls whose preconditions do not hold. None may succeed, and each asks for something that would
 * show if it took effect: the census looks for the values, and the load would miss a group. */
#include "groups/routing/admin_routes.h"
#include "tests/sim/load/operations.h"

/* Ids count up from 1. */
enum { UNUSED_ID = 1000000 };

static void expect_stale(struct client *client, Flotilla__V1__Lineage **lineage,
                         uint64_t *generation)
{
    const Flotilla__Disk__V1__CatalogGroup *group = client_get_group(client);
    if (group->plan->generation > 1 && client_draw(client, 70)) {
        *generation = group->plan->generation - 1;
        return;
    }
    *lineage = CLIENT_NEW(client, lineage);
    (*lineage)->cluster_id = group->origin->lineage->cluster_id;
    (*lineage)->epoch = group->origin->lineage->epoch + 1;
}

static void set_timing(struct client *client)
{
    Flotilla__V1__SetTimingRequest *set = CLIENT_NEW(client, set_timing_request);
    set->target_case = FLOTILLA__V1__SET_TIMING_REQUEST__TARGET_GROUP;
    set->group = client_get_group(client)->name;
    set->heartbeat_ms = CENSUS_STALE_HEARTBEAT_MS;
    set->election_min_ms = client->sim->scenario.tuning.timing.election_min_ms;
    set->election_max_ms = client->sim->scenario.tuning.timing.election_max_ms;
    expect_stale(client, &set->expected_lineage, &set->expected_generation);
    client_send(client, route_admin_set_timing, &set->base);
}

static void set_quota(struct client *client)
{
    Flotilla__V1__SetQuotaRequest *set = CLIENT_NEW(client, set_quota_request);
    set->target_case = FLOTILLA__V1__SET_QUOTA_REQUEST__TARGET_GROUP;
    set->group = client_get_group(client)->name;
    set->quota_bytes = CENSUS_STALE_QUOTA_BYTES;
    expect_stale(client, &set->expected_lineage, &set->expected_generation);
    client_send(client, route_admin_set_quota, &set->base);
}

static void demote_member(struct client *client)
{
    Flotilla__V1__ChangeMembersRequest *change = CLIENT_NEW(client, change_members_request);
    change->group = client_get_group(client)->name;
    change->change_case = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_DEMOTE;
    change->demote = client_draw_node(client)->name;
    expect_stale(client, &change->expected_lineage, &change->expected_generation);
    client_send(client, route_admin_change_members, &change->base);
}

static void delete_group(struct client *client)
{
    Flotilla__V1__DeleteGroupRequest *delete = CLIENT_NEW(client, delete_group_request);
    delete->name = client_get_group(client)->name;
    delete->confirm = true;
    expect_stale(client, &delete->expected_lineage, &delete->expected_generation);
    client_send(client, route_admin_delete_group, &delete->base);
}

static void clear_alarm(struct client *client)
{
    const Flotilla__Disk__V1__CatalogGroup *group = client_get_group(client);
    Flotilla__V1__ClearAlarmRequest *clear = CLIENT_NEW(client, clear_alarm_request);
    clear->subject_case = FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_GROUP;
    clear->group = group->name;
    clear->id = group->committed->alarm_id + UNUSED_ID;
    client_send(client, route_admin_clear_alarm, &clear->base);
}

static void deny_node(struct client *client)
{
    Flotilla__V1__DenyNodeRequest *deny = CLIENT_NEW(client, deny_node_request);
    deny->name = client_draw_node(client)->name;
    deny->expected_id = UNUSED_ID;
    client_send(client, route_admin_deny_node, &deny->base);
}

static void start_stale(struct client *client)
{
    static void (*const calls[])(struct client * client) = {
        set_timing, set_quota, demote_member, delete_group, clear_alarm, deny_node,
    };
    client->has_request_id = false;
    calls[rng_below(&client->sim->rng, COUNT_OF(calls))](client);
}

static void fail_for_success(struct client *client, const void *request, const void *response)
{
    (void)client;
    (void)response;
    sim_fail("a %s succeeded with a stale precondition",
             ((const ProtobufCMessage *)request)->descriptor->short_name);
}

/* Not every group takes every call. */
static void check_refusal(struct client *client, const void *request, const struct status *status)
{
    client_allow_senseless(client, request, status);
    client->sim->situations[SITUATION_STALE_CALL_REFUSED] +=
        status->reason == REASON_PRECONDITION_FAILED;
}

const struct operation stale_call = {"stale call", 3, ON_CLUSTER, start_stale, fail_for_success,
                                     check_refusal};
