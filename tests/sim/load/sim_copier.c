/* Does for the copier what the command does, but lets frames arrive during its calls too. */
#include "tests/sim/load/sim_copier.h"

#include <inttypes.h>

#include "groups/routing/backup/backup_routes.h"
#include "groups/routing/log_routes.h"
#include "groups/routing/mirror/mirror_routes.h"

enum { INTERVAL_MS = 100, MAX_NODE_DRAWS = 20 };

struct sim_node *sim_copier_draw_node(struct sim *sim)
{
    struct sim_node *node = sim_draw_member(sim);
    for (int i = 0; i < MAX_NODE_DRAWS && census_is_shut_out(&sim->census, node->id); i++) {
        node = sim_draw_member(sim);
    }
    return node;
}

static uint64_t get_election_ms(const struct sim *sim)
{
    return sim->scenario.tuning.timing.election_max_ms;
}

static void take_turn_soon(struct sim_copier *copier)
{
    sim_schedule(copier->sim, &copier->turn,
                 sim_draw_delay(copier->sim, copier->sim->scenario.network_us));
}

/* ---- The feed ---- */

static void disconnect(struct sim_copier *copier)
{
    if (copier->feed != NULL) {
        feed_call_close(copier->feed);
        copier->feed = NULL;
    }
}

static const Flotilla__V1__SubscribeRequest *build_request(struct feed_caller *caller,
                                                           struct arena *arena)
{
    const struct sim_copier *copier = CONTAINER_OF(caller, struct sim_copier, caller);
    return feed_subscriber_build_request(copier_get_subscriber(copier->core), arena);
}

static bool take_response(struct feed_caller *caller, struct slice response)
{
    struct sim_copier *copier = CONTAINER_OF(caller, struct sim_copier, caller);
    struct feed_subscriber *subscriber = copier_get_subscriber(copier->core);
    struct feed_fault fault;
    if (!feed_subscriber_take(subscriber, response, &fault)) {
        SIM_REQUIRE(fault.kind == FEED_FAULT_UNAVAILABLE, "a copier's feed is wrong: %s",
                    fault.message);
        disconnect(copier);
    } else if (feed_subscriber_count(subscriber).stalled == 0) {
        copier->heard_us = copier->sim->now_us;
    }
    take_turn_soon(copier);
    return true;
}

static void take_end(struct feed_caller *caller, const struct status *status)
{
    (void)status;
    CONTAINER_OF(caller, struct sim_copier, caller)->feed = NULL;
}

static void tend_feed(struct sim_copier *copier)
{
    struct sim *sim = copier->sim;
    if (sim->now_us - copier->heard_us > (2 * INTERVAL_MS + get_election_ms(sim)) * US_PER_MS) {
        disconnect(copier);
    }
    if (copier->feed != NULL) {
        feed_call_send(copier->feed);
        return;
    }
    struct sim_node *node = sim_copier_draw_node(sim);
    if (node->running) {
        feed_subscriber_restart(copier_get_subscriber(copier->core));
        copier->heard_us = sim->now_us;
        copier->feed = feed_call_open(node, &copier->caller);
    }
}

/* ---- Calls ---- */

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    static const struct status lost = {REASON_OUTCOME_UNKNOWN, "the reply was lost"};
    struct sim_copier *copier = CONTAINER_OF(call, struct sim_copier, call);
    copier->is_calling = false;
    if (copier->core != NULL) {
        bool is_lost = copier->sim->next_fault != NULL && rng_chance(&copier->sim->rng, 2);
        copier_finish_call(copier->core, is_lost ? &lost : status, is_lost ? NULL : response);
        take_turn_soon(copier);
    }
}

static void send_call(struct sim_copier *copier, const struct copier_call *call)
{
    static route_handler *const handlers[] = {
        [COPIER_LIST_SOURCES] = route_mirror_list_sources,
        [COPIER_READ_CHECKPOINT] = route_log_read_checkpoint,
        [COPIER_READ_BACKUP] = route_backup_read,
        [COPIER_OPEN_MIRROR] = route_mirror_open,
        [COPIER_UPDATE_MIRROR] = route_mirror_update,
        [COPIER_COPY_RECORDS] = route_mirror_copy_records,
        [COPIER_COPY_CHANGES] = route_mirror_copy_changes,
    };
    struct sim *sim = copier->sim;
    struct arena *arena = &copier->call.arena;
    struct sim_node *node = sim_copier_draw_node(sim);
    SIM_TRACE(sim, "a copier asks n%" PRIu64 ": %s", node->id,
              call->request->descriptor->short_name);
    arena_reset(arena);
    copier->is_calling = true;
    bool is_impatient = sim->next_fault != NULL && rng_chance(&sim->rng, 70);
    copier->call.timeout_ms = is_impatient ? get_election_ms(sim) / 4 : 2 * get_election_ms(sim);
    call_send(&copier->call, node, handlers[call->method],
              message_unpack(call->request->descriptor, message_pack(call->request, arena), arena));
}

static void take_turn(struct sim *sim, struct event *event)
{
    struct sim_copier *copier = CONTAINER_OF(event, struct sim_copier, turn);
    struct copier_call call;
    uint64_t due_ms = UINT64_MAX;
    bool calls = !copier->is_calling && copier_next_call(copier->core, &call, &due_ms);
    tend_feed(copier);
    sim_schedule(sim, event, MIN(due_ms - sim->now_us / US_PER_MS, INTERVAL_MS) * US_PER_MS + 1);
    if (calls) {
        send_call(copier, &call);
    }
}

/* ---- Its life ---- */

static uint64_t read_clock_ms(void *context)
{
    return ((const struct sim_copier *)context)->sim->now_us / US_PER_MS;
}

static void hear(void *context, enum copier_news news, const char *name,
                 const struct status *status)
{
    struct sim_copier *copier = context;
    SIM_TRACE(copier->sim, "the copier of %s has news %d: %s %s", name, (int)news,
              reason_get_name(status->reason), status->message);
    if (news == COPIER_RECOPIES) {
        SIM_REACH(copier->sim, MIRROR_RECOPIED);
    } else if (news == COPIER_STOPS) {
        SIM_REQUIRE(status->reason == REASON_PRECONDITION_FAILED ||
                        status->reason == REASON_ALREADY_EXISTS,
                    "the copier of %s gave up: %s", name, status->message);
        SIM_REACH(copier->sim, COPIER_FENCED);
        copier->was_fenced = true;
    }
}

struct sim_copier *sim_copier_start(struct sim *sim, struct copier_options wanted)
{
    struct sim_copier *copier = ALLOC(struct sim_copier);
    *copier = (struct sim_copier){.sim = sim,
                                  .turn.happen = take_turn,
                                  .call.answer = take_answer,
                                  .caller = {build_request, take_response, take_end}};
    wanted.id = rng_between(&sim->rng, 1, UINT32_MAX);
    wanted.interval_ms = INTERVAL_MS;
    wanted.survey_interval_ms = get_election_ms(sim) / 2;
    /* The smallest cuts every transaction and proposal into pieces. */
    wanted.max_copy_bytes = rng_chance(&sim->rng, 50) ? rng_between(&sim->rng, 1, 500) : 0;
    wanted.context = copier;
    wanted.now_ms = wanted.wall_ms = read_clock_ms;
    wanted.tell = hear;
    copier->core = copier_create(&wanted);
    take_turn_soon(copier);
    return copier;
}

void sim_copier_kill(struct sim_copier *copier)
{
    if (copier->core != NULL) {
        disconnect(copier);
        sim_cancel(copier->sim, &copier->turn);
        copier_destroy(copier->core);
        copier->core = NULL;
    }
}

void sim_copier_free(struct sim_copier *copier)
{
    arena_free(&copier->call.arena);
    free(copier);
}
