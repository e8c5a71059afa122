/* Changes the members, timing and quotas of groups, and clears alarms. */
#include <inttypes.h>

#include "groups/routing/admin_routes.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/load/operations.h"

/* ---- Members ---- */

static char *draw_planned_name(struct client *client, const Flotilla__Disk__V1__GroupPlan *plan)
{
    struct sim *sim = client->sim;
    uint64_t node_id = plan->members[rng_below(&sim->rng, plan->n_members)]->node_id;
    return census_find_node(&sim->census, node_id)->name;
}

static void start_change(struct client *client)
{
    const Flotilla__Disk__V1__CatalogGroup *group = client_get_group(client);
    Flotilla__V1__ChangeMembersRequest *change = CLIENT_NEW(client, change_members_request);
    change->group = group->name;
    change->no_wait = client_draw(client, 50);
    change->expected_generation = client_draw(client, 50) ? group->plan->generation : 0;
    change->change_case =
        rng_between(&client->sim->rng, FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_ADD_LEARNER,
                    FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_MOVE);
    if (change->change_case == FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_MOVE) {
        change->move = CLIENT_NEW(client, replica_move);
        change->move->from_node = draw_planned_name(client, group->plan);
        change->move->to_node = client_draw_node(client)->name;
    } else if (change->change_case == FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_ADD_LEARNER) {
        change->add_learner = client_draw_node(client)->name;
    } else {
        change->promote = draw_planned_name(client, group->plan);
    }
    client->has_request_id = false;
    client_send(client, route_admin_change_members, &change->base);
}

static void win_generation(struct client *client, uint64_t generation)
{
    struct won_generation won = {client_get_group(client)->origin->id, generation};
    VECTOR_FOREACH (earlier, &client->load->won_generations) {
        SIM_REQUIRE(earlier->group_id != won.group_id || earlier->generation != generation,
                    "g%" PRIu64 ": two changes both found generation %" PRIu64, won.group_id,
                    generation);
    }
    VECTOR_PUSH(&client->load->won_generations, won);
}

static void check_change(struct client *client, const void *request, const void *response)
{
    uint64_t expected = ((const Flotilla__V1__ChangeMembersRequest *)request)->expected_generation;
    const Flotilla__V1__ChangeMembersResponse *answer = response;
    if (expected == 0 || !answer->changed) {
        return;
    }
    win_generation(client, expected);
    const Flotilla__Disk__V1__CatalogGroup *group = client_get_group(client);
    if (answer->reached && group->plan->generation == expected + 1) {
        SIM_REQUIRE(census_has_members(group->plan, raft_check_get_config(client->sim->raft_check,
                                                                          group->origin->id)),
                    "%s is said to have reached members that it has not committed", group->name);
        SIM_REACH(client->sim, CHANGE_REACHED);
    }
}

const struct operation plan_change_members = {
    "change members", 30, ON_CLUSTER, start_change, check_change, client_allow_senseless,
};

/* ---- Timing: never slower than the scenario's, by which the bounds on recovery are set ---- */

static void start_set_timing(struct client *client)
{
    struct sim *sim = client->sim;
    const struct raft_timing *slowest = &sim->scenario.tuning.timing;
    Flotilla__V1__SetTimingRequest *set = CLIENT_NEW(client, set_timing_request);
    set->target_case = FLOTILLA__V1__SET_TIMING_REQUEST__TARGET_GROUP;
    set->group = client_get_group(client)->name;
    if (client_draw(client, 20)) {
        set->target_case = FLOTILLA__V1__SET_TIMING_REQUEST__TARGET_CLUSTER;
        set->cluster = true;
    }
    uint64_t haste = rng_between(&sim->rng, 1, sim->scenario.sync_us > 5000 ? 1 : 3);
    set->heartbeat_ms = slowest->heartbeat_ms / haste;
    set->election_min_ms = slowest->election_min_ms / haste;
    set->election_max_ms = slowest->election_max_ms / haste;
    set->drift_case = FLOTILLA__V1__SET_TIMING_REQUEST__DRIFT_MAX_DRIFT_PPM;
    if (client_draw(client, 75)) {
        set->max_drift_ppm = sim->scenario.max_drift_ppm + rng_between(&sim->rng, 1, 1000);
    }
    set->no_wait = client_draw(client, 50);
    client->has_request_id = false;
    client_send(client, route_admin_set_timing, &set->base);
}

const struct operation plan_set_timing = {"set timing",     8,    ON_CLUSTER,
                                          start_set_timing, NULL, NULL};

/* ---- Quotas and alarms ---- */

static void send_quota(struct client *client, uint64_t quota_bytes)
{
    Flotilla__V1__SetQuotaRequest *set = CLIENT_NEW(client, set_quota_request);
    set->target_case = FLOTILLA__V1__SET_QUOTA_REQUEST__TARGET_GROUP;
    set->group = client_get_group(client)->name;
    set->quota_bytes = quota_bytes;
    set->no_wait = true;
    client->has_request_id = false;
    client_send(client, route_admin_set_quota, &set->base);
}

static void start_set_quota(struct client *client)
{
    send_quota(client, client_draw(client, 50) ? 0 : 16 * rng_between(&client->sim->rng, 1, 100));
}

static void start_lift_quota(struct client *client)
{
    send_quota(client, 0);
}

const struct operation plan_set_quota = {"set quota",     6,    ON_CLUSTER,
                                         start_set_quota, NULL, client_allow_senseless};
const struct operation plan_lift_quota = {"lift quota",     0,    ON_CLUSTER,
                                          start_lift_quota, NULL, NULL};

static void start_clear_alarm(struct client *client)
{
    const Flotilla__Disk__V1__CatalogGroup *group = client_get_group(client);
    const struct sim_node *node = client_draw_node(client);
    Flotilla__V1__ClearAlarmRequest *clear = CLIENT_NEW(client, clear_alarm_request);
    clear->id = group->committed->alarm_id;
    clear->subject_case = FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_GROUP;
    clear->group = group->name;
    if (clear->id == 0 && node->running) {
        clear->id = host_get_node_report(node->loops[0].host, node->id).alarm_id;
        clear->subject_case = FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_NODE;
        clear->node = (char *)node->name;
    }
    if (clear->id == 0) {
        client_continue(client, &plan_list_alarms);
        return;
    }
    client->has_request_id = false;
    client_send(client, route_admin_clear_alarm, &clear->base);
}

static void check_cleared(struct client *client, const void *request, const void *response)
{
    const Flotilla__V1__ClearAlarmRequest *clear = request;
    if (((const Flotilla__V1__ClearAlarmResponse *)response)->cleared) {
        uint64_t group_id = client_get_group(client)->origin->id;
        SIM_REQUIRE(clear->subject_case != FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_GROUP ||
                        raft_check_get_config(client->sim->raft_check, group_id)->alarm_id !=
                            clear->id,
                    "%s still has the alarm that is said to be cleared", clear->group);
        SIM_REACH(client->sim, ALARM_CLEARED);
    }
}

const struct operation plan_clear_alarm = {
    "clear alarm", 4, ON_CLUSTER, start_clear_alarm, check_cleared, client_allow_refusal,
};

static void start_list_alarms(struct client *client)
{
    client_send(client, route_admin_list_alarms, CLIENT_NEW(client, list_alarms_request));
}

static void check_alarms(struct client *client, const void *request, const void *response)
{
    (void)request;
    const Flotilla__V1__ListAlarmsResponse *list = response;
    /* Settling holds the alarms of oversized shards against their sizes. */
    for (size_t i = 0; i < list->n_alarms && client->load->at_rest; i++) {
        SIM_REQUIRE(list->alarms[i]->kind == FLOTILLA__V1__ALARM_KIND__ALARM_KIND_OVERSIZED ||
                        (list->alarms[i]->repair == FLOTILLA__V1__REPAIR__REPAIR_MENDED &&
                         sim_get_current()->rot.replicas.count > 0),
                    "an alarm has outlasted its cause");
    }
}

const struct operation plan_list_alarms = {"list alarms", 0,   ON_CLUSTER, start_list_alarms,
                                           check_alarms,  NULL};
