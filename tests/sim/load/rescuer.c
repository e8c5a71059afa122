/* Makes one call at a time, through any survivor. */
#include "tests/sim/load/rescuer.h"

#include <inttypes.h>

#include "groups/routing/admin_routes.h"
#include "groups/routing/recovery/recovery_routes.h"

#define ACTION(name) FLOTILLA__V1__RECOVERY_ACTION__RECOVERY_ACTION_##name

enum { CALL_TIMEOUTS = 8, MAX_LISTED = 1024 };

struct rescue_call {
    struct sim_call call;
    bool answered;
    const void *response;
};

void rescuer_free(struct rescuer *rescuer)
{
    VECTOR_FOREACH (call, &rescuer->calls) {
        arena_free(&(*call)->call.arena);
    }
    VECTOR_FREE(&rescuer->calls);
    arena_free(&rescuer->arena);
}

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct rescue_call *own = CONTAINER_OF(call, struct rescue_call, call);
    own->answered = true;
    if (response != NULL) {
        own->response = message_unpack(response->descriptor, message_pack(response, &call->arena),
                                       &call->arena);
    } else {
        SIM_TRACE(sim_get_current(), "the rescuer gets: %s", status->message);
    }
}

static struct rescue_call *start_call(struct rescuer *rescuer, route_handler *handler,
                                      const ProtobufCMessage *request)
{
    struct sim *sim = rescuer->sim;
    struct sim_node *node = NULL;
    while (node == NULL || (rescuer->survivors & 1U << node->number) == 0) {
        node = &sim->nodes[rng_below(&sim->rng, sim->machine_count)];
    }
    SIM_TRACE(sim, "the rescuer sends n%" PRIu64 " a %s", node->id,
              request->descriptor->short_name);
    struct rescue_call *own = ARENA_NEW(&rescuer->arena, struct rescue_call);
    VECTOR_PUSH(&rescuer->calls, own);
    own->call.answer = take_answer;
    own->call.timeout_ms = CALL_TIMEOUTS * sim->scenario.tuning.timing.election_max_ms;
    call_send(&own->call, node, handler,
              message_unpack(request->descriptor, message_pack(request, &own->call.arena),
                             &own->call.arena));
    return own;
}

static bool is_answered(struct sim *sim, void *call)
{
    (void)sim;
    return ((const struct rescue_call *)call)->answered;
}

const void *rescuer_call(struct rescuer *rescuer, route_handler *handler,
                         const ProtobufCMessage *request)
{
    struct sim *sim = rescuer->sim;
    struct rescue_call *own = start_call(rescuer, handler, request);
    if (rng_chance(&sim->rng, rescuer->rival_percent)) {
        sim_run_for(sim, rng_below(&sim->rng, 3));
        start_call(rescuer, handler, request);
    }
    if (rescuer->disturb != NULL) {
        rescuer->disturb(rescuer);
    }
    SIM_REQUIRE(sim_run_until(sim, is_answered, own, 2 * own->call.timeout_ms), "no answer to a %s",
                request->descriptor->short_name);
    return own->response;
}

const Flotilla__V1__PlanRecoveryResponse *rescuer_plan(struct rescuer *rescuer)
{
    Flotilla__V1__PlanRecoveryResponse *plan =
        message_create(&flotilla__v1__plan_recovery_response__descriptor, &rescuer->arena);
    plan->groups = ARENA_ARRAY(&rescuer->arena, Flotilla__V1__GroupRecovery *, MAX_LISTED);
    plan->keyspaces = ARENA_ARRAY(&rescuer->arena, Flotilla__V1__KeyspaceRecovery *, MAX_LISTED);
    Flotilla__V1__PlanRecoveryRequest request = FLOTILLA__V1__PLAN_RECOVERY_REQUEST__INIT;
    request.page_size = rng_chance(&rescuer->sim->rng, 25) ? 3 : 0;
    rescuer->gap_count = 0;
    do {
        const Flotilla__V1__PlanRecoveryResponse *page =
            rescuer_call(rescuer, route_admin_plan_recovery, &request.base);
        if (page == NULL) {
            return NULL;
        }
        SIM_REQUIRE(plan->n_groups + page->n_groups <= MAX_LISTED, "the plan has no end");
        for (size_t i = 0; i < page->n_groups; i++) {
            plan->groups[plan->n_groups++] = page->groups[i];
        }
        for (size_t i = 0; i < page->n_keyspaces; i++) {
            plan->keyspaces[plan->n_keyspaces++] = page->keyspaces[i];
            rescuer->gap_count += page->keyspaces[i]->n_gaps;
        }
        request.page_token = page->next_page_token;
    } while (request.page_token[0] != '\0');
    return plan;
}

Flotilla__V1__Succession *rescuer_accept(struct rescuer *rescuer,
                                         const Flotilla__V1__GroupRecovery *group)
{
    struct arena *arena = &rescuer->arena;
    Flotilla__V1__Succession *succession =
        message_create(&flotilla__v1__succession__descriptor, arena);
    succession->group_id = group->group_id;
    succession->epoch = group->epoch;
    succession->new_epoch = group->new_epoch;
    succession->n_attestations = group->n_lost_voters;
    succession->attestations =
        ARENA_ARRAY(arena, Flotilla__V1__Attestation *, group->n_lost_voters);
    for (size_t i = 0; i < group->n_lost_voters; i++) {
        succession->attestations[i] = message_create(&flotilla__v1__attestation__descriptor, arena);
        succession->attestations[i]->node_id = group->lost_voters[i]->node_id;
        succession->attestations[i]->operator_word = true;
    }
    return succession;
}

/* A survivor that is restarting looks lost too. */
static bool are_lost_voters_fenced(const struct rescuer *rescuer,
                                   const Flotilla__V1__GroupRecovery *group)
{
    for (size_t i = 0; i < group->n_lost_voters; i++) {
        const struct sim_node *node = sim_find_node(rescuer->sim, group->lost_voters[i]->node_id);
        if (node != NULL && (rescuer->fenced & 1U << node->number) == 0) {
            return false;
        }
    }
    return true;
}

static void delete_given_up_logs(struct rescuer *rescuer,
                                 const Flotilla__V1__PlanRecoveryResponse *plan)
{
    for (size_t i = 0; i < plan->n_groups; i++) {
        const Flotilla__V1__GroupRecovery *group = plan->groups[i];
        if (group->action == ACTION(GIVE_UP) && group->keyspace[0] == '\0') {
            Flotilla__V1__DeleteGroupRequest request = FLOTILLA__V1__DELETE_GROUP_REQUEST__INIT;
            request.name = group->group;
            request.confirm = true;
            rescuer_call(rescuer, route_admin_delete_group, &request.base);
        }
    }
}

/* Empties the request, and returns whether all went well. */
static bool submit_successions(struct rescuer *rescuer, Flotilla__V1__RecoverGroupsRequest *request)
{
    const Flotilla__V1__RecoverGroupsResponse *response =
        request->n_successions > 0
            ? rescuer_call(rescuer, route_admin_recover_groups, &request->base)
            : NULL;
    bool succeeded = response != NULL || request->n_successions == 0;
    for (size_t i = 0; response != NULL && i < response->n_outcomes; i++) {
        const Flotilla__V1__SuccessionOutcome *outcome = response->outcomes[i];
        SIM_TRACE(rescuer->sim, "the rescuer hears of g%" PRIu64 ": %s", outcome->group_id,
                  outcome->error != NULL ? outcome->error->message : "done");
        succeeded = succeeded && outcome->error == NULL;
    }
    request->n_successions = 0;
    return succeeded;
}

/* Counts the groups that need something. False if one of them cannot be helped yet. */
static bool recover_groups(struct rescuer *rescuer, const Flotilla__V1__PlanRecoveryResponse *plan,
                           size_t *count)
{
    Flotilla__V1__RecoverGroupsRequest request = FLOTILLA__V1__RECOVER_GROUPS_REQUEST__INIT;
    request.successions = ARENA_ARRAY(&rescuer->arena, Flotilla__V1__Succession *, plan->n_groups);
    for (size_t i = 0; i < plan->n_groups; i++) {
        const Flotilla__V1__GroupRecovery *group = plan->groups[i];
        if (group->action == ACTION(GIVE_UP) && !rescuer->fills_gaps) {
            continue;
        }
        ++*count;
        rescuer->sim->situations[SITUATION_RECOVERY_RESUMED] +=
            group->n_survivors > 0 && group->survivors[0]->frozen;
        if (!are_lost_voters_fenced(rescuer, group)) {
            return false;
        }
        request.successions[request.n_successions++] = rescuer_accept(rescuer, group);
        if (group->group_id == CATALOG_GROUP_ID && !submit_successions(rescuer, &request)) {
            return false;
        }
    }
    return submit_successions(rescuer, &request);
}

static bool takes_replicas(const struct sim_node *node)
{
    const struct directory_node *own =
        directory_get_node(router_get_directory(node->loops[0].router), node->id);
    return own == NULL ||
           (own->record->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE &&
            !own->record->draining);
}

/* A gap needs a node, and the catalog may have adopted the last one's removal or drain. */
static void provide_node(struct sim *sim)
{
    struct sim_node *spare = NULL;
    uint32_t payload_version = 0;
    for (struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        if (node->joiner != NULL || (node->running && takes_replicas(node))) {
            return;
        }
        spare = node->id == 0 ? node : spare;
        payload_version = MAX(payload_version, node->payload_version);
    }
    if (spare != NULL) {
        spare->payload_version = payload_version;
        node_start(spare);
    }
}

/* A recovered catalog may be older than a survivor's admission. Asking that one only costs time. */
static void forget_strangers(struct rescuer *rescuer)
{
    struct sim *sim = rescuer->sim;
    const struct sim_node *end = sim->nodes + sim->machine_count;
    for (const struct sim_node *node = sim->nodes; node < end; node++) {
        if ((rescuer->survivors & 1U << node->number) == 0 || !node->running) {
            continue;
        }
        const struct directory *directory = router_get_directory(node->loops[0].router);
        const struct directory_group *catalog = directory_get_group(directory, CATALOG_GROUP_ID);
        bool is_recovered = catalog != NULL && catalog->recovery_count > 0; /* NULL as it starts. */
        for (const struct sim_node *other = sim->nodes; is_recovered && other < end; other++) {
            if (directory_get_node(directory, other->id) == NULL) {
                rescuer->survivors &= ~(1U << other->number);
            }
        }
    }
}

/* Returns whether it found nothing to do. */
static bool try_once(struct rescuer *rescuer)
{
    forget_strangers(rescuer);
    const Flotilla__V1__PlanRecoveryResponse *plan = rescuer_plan(rescuer);
    size_t count = 0;
    if (plan == NULL || !recover_groups(rescuer, plan, &count)) {
        return false;
    }
    bool is_done = count == 0;
    if (rescuer->fills_gaps) {
        delete_given_up_logs(rescuer, plan);
    }
    for (size_t i = 0; i < plan->n_keyspaces; i++) {
        Flotilla__V1__SettleKeyspaceRequest request = FLOTILLA__V1__SETTLE_KEYSPACE_REQUEST__INIT;
        request.keyspace = plan->keyspaces[i]->keyspace;
        request.fill_gaps = rescuer->fills_gaps;
        const Flotilla__V1__SettleKeyspaceResponse *settled =
            rescuer_call(rescuer, route_admin_settle_keyspace, &request.base);
        if (settled == NULL) {
            provide_node(rescuer->sim);
        }
        is_done = is_done && settled != NULL && !rescuer->fills_gaps;
        rescuer->sim->situations[SITUATION_GAP_FILLED] += settled ? settled->n_filled_gaps : 0;
    }
    return is_done;
}

void rescuer_finish(struct rescuer *rescuer, uint64_t limit_ms)
{
    struct sim *sim = rescuer->sim;
    uint64_t end_us = sim->now_us + limit_ms * US_PER_MS;
    while (!try_once(rescuer)) {
        SIM_REQUIRE(sim->now_us < end_us, "the recovery does not finish");
        sim_run_for(sim, sim->scenario.tuning.timing.heartbeat_ms);
    }
}
