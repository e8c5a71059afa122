/* Each script starts with node 1 leading the default keyspace. */
#include "tests/sim/scripts/script.h"

#include "groups/common/limits.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/kv_routes.h"
#include "tests/sim/checks/settling.h"

enum { SEED_COUNT = 5, PATIENCE_MS = 3 * SCRIPT_ELECTION_MS };

static VECTOR(struct outcome *) outcomes;
static script_judge *current_judge;

struct sim *script_begin(uint64_t seed, size_t node_count)
{
    struct scenario scenario = scenario_make_calm(node_count);
    struct sim *sim = sim_create(seed, &scenario, getenv("SIM_TRACE") != NULL);
    script_write(sim, 1, "ready", "yes");
    script_transfer(sim, "default:0", 1);
    return sim;
}

void script_end(struct sim *sim)
{
    script_heal(sim);
    script_settle(sim);
    settling_require_equal_state(sim);
    script_discard(sim);
}

void script_discard(struct sim *sim)
{
    sim_destroy(sim);
    VECTOR_FOREACH (outcome, &outcomes) {
        arena_free(&(*outcome)->call.arena);
        free(*outcome);
    }
    VECTOR_FREE(&outcomes);
}

void script_play(void (*play)(struct sim *sim), size_t node_count)
{
    for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
        struct sim *sim = script_begin(seed, node_count);
        play(sim);
        script_end(sim);
    }
}

static void *copy_message(const ProtobufCMessage *message, struct arena *arena)
{
    return message_unpack(message->descriptor, message_pack(message, arena), arena);
}

static void take_answer(struct sim_call *call, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct outcome *outcome = CONTAINER_OF(call, struct outcome, call);
    outcome->answered = true;
    outcome->reason = status->reason;
    outcome->response = response != NULL ? copy_message(response, &call->arena) : NULL;
}

struct outcome *script_call(struct sim *sim, uint64_t node, route_handler *handler,
                            const ProtobufCMessage *request)
{
    struct outcome *outcome = ALLOC(struct outcome);
    VECTOR_PUSH(&outcomes, outcome);
    outcome->call.answer = take_answer;
    outcome->call.timeout_ms = LIMIT_MAX_TIMEOUT_MS;
    call_send(&outcome->call, script_node(sim, node), handler,
              copy_message(request, &outcome->call.arena));
    return outcome;
}

struct outcome *script_put(struct sim *sim, uint64_t node, const char *key, const char *value)
{
    Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
    put.key = slice_to_field(slice_from_text(key));
    put.value = slice_to_field(slice_make(value, strlen(value) + 1));
    return script_call(sim, node, route_kv_put, &put.base);
}

struct outcome *script_get(struct sim *sim, uint64_t node, const char *key)
{
    Flotilla__V1__GetRequest get = FLOTILLA__V1__GET_REQUEST__INIT;
    get.key = slice_to_field(slice_from_text(key));
    return script_call(sim, node, route_kv_get, &get.base);
}

static bool is_answered(struct sim *sim, void *outcome)
{
    (void)sim;
    return ((const struct outcome *)outcome)->answered;
}

enum reason script_await(struct sim *sim, struct outcome *outcome)
{
    assert_true(sim_run_until(sim, is_answered, outcome, 2 * LIMIT_MAX_TIMEOUT_MS));
    return outcome->reason;
}

const void *script_succeed(struct sim *sim, struct outcome *outcome, uint64_t limit_ms)
{
    assert_true(sim_run_until(sim, is_answered, outcome, limit_ms));
    assert_string_equal(reason_get_name(outcome->reason), "OK");
    return outcome->response;
}

const char *script_read_value(struct outcome *get)
{
    const Flotilla__V1__GetResponse *response = get->response;
    return response->found ? (const char *)response->item->value.data : "";
}

/* With a request id, so that it gets through a change of leader. */
void script_write(struct sim *sim, uint64_t node, const char *key, const char *value)
{
    Flotilla__V1__PutRequest put = FLOTILLA__V1__PUT_REQUEST__INIT;
    put.key = slice_to_field(slice_from_text(key));
    put.value = slice_to_field(slice_make(value, strlen(value) + 1));
    put.request_id = slice_to_field(slice_make(&outcomes.count, sizeof outcomes.count));
    script_succeed(sim, script_call(sim, node, route_kv_put, &put.base), PATIENCE_MS);
}

const char *script_read(struct sim *sim, uint64_t node, const char *key)
{
    struct outcome *get = script_get(sim, node, key);
    script_succeed(sim, get, PATIENCE_MS);
    return script_read_value(get);
}

void script_transfer(struct sim *sim, const char *group, uint64_t to_node)
{
    Flotilla__V1__TransferLeadershipRequest transfer =
        FLOTILLA__V1__TRANSFER_LEADERSHIP_REQUEST__INIT;
    transfer.group = (char *)group;
    transfer.node = script_node(sim, to_node)->name;
    script_succeed(sim, script_call(sim, to_node, route_admin_transfer_leadership, &transfer.base),
                   PATIENCE_MS);
}

void script_change(struct sim *sim, uint64_t via_node,
                   Flotilla__V1__ChangeMembersRequest__ChangeCase change, uint64_t node)
{
    Flotilla__V1__ChangeMembersRequest request = FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__INIT;
    request.group = "default:0";
    request.no_wait = true;
    request.change_case = change;
    request.add_learner = script_node(sim, node)->name; /* The others share its place. */
    script_succeed(sim, script_call(sim, via_node, route_admin_change_members, &request.base),
                   PATIENCE_MS);
}

void script_remove_node(struct sim *sim, uint64_t via_node, uint64_t node)
{
    Flotilla__V1__RemoveNodeRequest request = FLOTILLA__V1__REMOVE_NODE_REQUEST__INIT;
    request.name = script_node(sim, node)->name;
    request.no_wait = true;
    script_succeed(sim, script_call(sim, via_node, route_admin_remove_node, &request.base),
                   PATIENCE_MS);
}

static bool is_running(struct sim *sim, void *node)
{
    (void)sim;
    return ((const struct sim_node *)node)->running;
}

void script_join(struct sim *sim, uint64_t node)
{
    node_start(script_node(sim, node));
    assert_true(sim_run_until(sim, is_running, script_node(sim, node), LIMIT_MAX_TIMEOUT_MS));
}

void script_settle(struct sim *sim)
{
    settling_require_rest(sim, LIMIT_MAX_TIMEOUT_MS);
}

static bool has_no_events_left(struct sim *sim, void *count)
{
    (void)sim;
    return (*(uint64_t *)count)-- == 0;
}

void script_run_events(struct sim *sim, uint64_t count)
{
    assert_true(sim_run_until(sim, has_no_events_left, &count, LIMIT_MAX_TIMEOUT_MS));
}

void script_retune(struct sim *sim)
{
    for (struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        for (size_t i = 0; i < node->loop_count && node->running; i++) {
            node->loops[i].host->options.tuning = sim->scenario.tuning;
        }
    }
}

struct raft_status script_get_status(struct sim *sim, uint64_t node, uint64_t group_id)
{
    const struct replica *replica = node_find_replica(script_node(sim, node), group_id);
    return replica != NULL ? raft_get_status(replica->raft) : (struct raft_status){0};
}

uint64_t script_find_leader(struct sim *sim, uint64_t group_id)
{
    struct raft_status best = {0};
    for (uint64_t node = 1; node <= sim->machine_count; node++) {
        struct raft_status status = script_get_status(sim, node, group_id);
        if (status.role == RAFT_LEADER && status.term > best.term) {
            best = status;
        }
    }
    return best.leader_node_id;
}

void script_isolate(struct sim *sim, uint64_t node)
{
    for (uint64_t other = 1; other <= sim->machine_count; other++) {
        if (other != node) {
            network_cut(sim, node, other, false);
            network_cut(sim, other, node, false);
        }
    }
}

void script_heal(struct sim *sim)
{
    sim->network.filter = NULL;
    for (uint64_t from = 1; from <= sim->machine_count; from++) {
        for (uint64_t to = 1; to <= sim->machine_count; to++) {
            while (sim->network.links[from][to].cuts > 0) {
                network_mend(sim, from, to);
            }
        }
    }
}

static bool judge_frame(uint64_t from, uint64_t to, struct slice bytes, uint64_t *delay_us)
{
    struct arena arena = {0};
    const Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &arena);
    uint64_t delay_ms = 0;
    for (size_t i = 0; i < frame->n_envelopes; i++) {
        const Flotilla__Peer__V1__Envelope *envelope = frame->envelopes[i];
        if (envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT &&
            envelope->group_id == DEFAULT_GROUP_ID) {
            struct raft_message message;
            struct raft_entries entries = {0};
            raft_message_decode(slice_from_field(envelope->raft), &arena, &message, &entries);
            uint64_t verdict = current_judge(from, to, &message);
            delay_ms = MAX(delay_ms, verdict);
            raft_entries_free(&entries);
        }
    }
    arena_free(&arena);
    *delay_us = delay_ms * US_PER_MS;
    return delay_ms != SCRIPT_DROP;
}

void script_filter(struct sim *sim, script_judge *judge)
{
    current_judge = judge;
    sim->network.filter = judge_frame;
}

static script_matcher *current_matcher;

static bool pass_unless_matched(uint64_t from, uint64_t to, struct slice bytes, uint64_t *delay_us)
{
    *delay_us = 0;
    struct arena arena = {0};
    const Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &arena);
    bool passes = true;
    for (size_t i = 0; passes && i < frame->n_envelopes; i++) {
        passes = !current_matcher(from, to, frame->envelopes[i]);
    }
    arena_free(&arena);
    return passes;
}

void script_drop(struct sim *sim, script_matcher *matcher)
{
    current_matcher = matcher;
    sim->network.filter = pass_unless_matched;
}

static uint64_t unheard_node;

static bool is_unheard_heartbeat(uint64_t from, uint64_t to, const script_envelope *envelope)
{
    (void)to;
    return from == unheard_node && envelope->body_case == SCRIPT_BODY(HEARTBEAT);
}

void script_drop_heartbeats(struct sim *sim, uint64_t node)
{
    unheard_node = node;
    script_drop(sim, is_unheard_heartbeat);
}
