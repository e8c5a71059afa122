/* The admission route is the shipped one; the connection and its proof are taken as given. */
#include "tests/sim/world/joiner.h"

#include <inttypes.h>

#include "groups/routing/admission.h"
#include "tests/sim/world/call.h"

enum { RETRY_US = 200000 };

struct joiner {
    struct sim_node *node; /* NULL once it has stopped, while its last call is still out. */
    struct event next;
    struct sim_call call;
    enum reason refusal;
};

static void free_joiner(struct joiner *joiner)
{
    arena_free(&joiner->call.arena);
    free(joiner);
}

static void start_admitted(struct sim *sim, struct event *event)
{
    struct sim_node *node = CONTAINER_OF(event, struct joiner, next)->node;
    free_joiner(node->joiner);
    node->joiner = NULL;
    SIM_REACH(sim, NODE_JOINED);
    VECTOR_FOREACH (earlier, &sim->census.nodes) {
        if (*earlier != NULL && (*earlier)->id < node->volume->admission->node_id &&
            strcmp((*earlier)->name, node->name) == 0) {
            SIM_REQUIRE(census_is_retired(&sim->census, (*earlier)->id),
                        "%s was admitted again while its earlier id is not retired", node->name);
            SIM_REACH(sim, WIPED_NODE_REJOINED);
        }
    }
    node_start(node);
}

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct joiner *joiner = CONTAINER_OF(call, struct joiner, call);
    struct sim_node *node = joiner->node;
    struct sim *sim = sim_get_current();
    if (node == NULL) {
        free_joiner(joiner);
        return;
    }
    SIM_TRACE(sim, "joiner %s gets %s %s", node->name, reason_get_name(status->reason),
              response == NULL ? status->message : "");
    joiner->refusal = status->reason == REASON_CLOSED ? joiner->refusal : status->reason;
    if (response != NULL) {
        SIM_REQUIRE(node->volume->may_be_approved || !sim->scenario.joiners_need_approval,
                    "%s was admitted without approval", node->name);
        sim->situations[SITUATION_JOINER_APPROVED] += sim->scenario.joiners_need_approval;
        volume_stamp(node->volume, (const Flotilla__Disk__V1__Admission *)response);
        joiner->next.happen = start_admitted;
    } else if (status->reason == REASON_VERSION_UNSUPPORTED) {
        SIM_REQUIRE(node->payload_version < sim->census.cluster_version,
                    "%s was refused for a version that it has", node->name);
        SIM_REACH(sim, OLD_BUILD_REFUSED);
        node->payload_version = sim->census.cluster_version;
    }
    sim_schedule(sim, &joiner->next, sim_draw_delay(sim, response ? US_PER_MS : RETRY_US));
}

static void ask(struct sim *sim, struct event *event)
{
    struct joiner *joiner = CONTAINER_OF(event, struct joiner, next);
    struct arena *arena = &joiner->call.arena;
    Flotilla__Disk__V1__CatalogCommand__AdmitNode admit =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__ADMIT_NODE__INIT;
    admit.node = joiner->node->volume->applicant;
    admit.node->abilities->payload_version = joiner->node->payload_version;
    admit.needs_approval = sim->scenario.joiners_need_approval;
    arena_reset(arena);
    call_send(&joiner->call, sim_draw_member(sim), route_admit_node,
              message_unpack(admit.base.descriptor, message_pack(&admit.base, arena), arena));
}

void joiner_start(struct sim_node *node)
{
    SIM_TRACE(node->sim, "machine %s asks to join", node->name);
    node->joiner = ALLOC(struct joiner);
    *node->joiner = (struct joiner){
        .node = node,
        .next.happen = ask,
        .call = {.answer = take_answer, .timeout_ms = ADMISSION_TIMEOUT_MS},
    };
    sim_schedule(node->sim, &node->joiner->next, 0);
}

void joiner_stop(struct sim_node *node)
{
    struct joiner *joiner = node->joiner;
    node->joiner = NULL;
    if (joiner != NULL && event_is_scheduled(&joiner->next)) {
        sim_cancel(node->sim, &joiner->next);
        free_joiner(joiner);
    } else if (joiner != NULL) {
        joiner->node = NULL;
    }
}

enum reason joiner_get_refusal(const struct sim_node *node)
{
    return node->joiner->refusal;
}
