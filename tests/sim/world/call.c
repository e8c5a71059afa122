/* Hands a call to one of the node's loops. */
#include "tests/sim/world/call.h"

#include "tests/sim/checks/keepsakes.h"

bool reason_is_certain(enum reason reason)
{
    return reason != REASON_OUTCOME_UNKNOWN && reason != REASON_STORAGE_FAILED;
}

static void fail(struct sim_call *call, enum reason reason)
{
    struct status status;
    status_fail(&status, reason, "the connection broke");
    call->answer(call, &status, NULL);
}

static void finish(struct route_call *route, const struct status *status,
                   const ProtobufCMessage *response)
{
    struct sim_call *call = CONTAINER_OF(route, struct sim_call, route);
    struct sim_node *node = call->loop->node;
    sim_absorb(node->sim, slice_make(&status->reason, sizeof status->reason));
    if (node->crashing) {
        fail(call, REASON_OUTCOME_UNKNOWN);
        return;
    }
    if (response != NULL) {
        sim_absorb(node->sim, message_pack(response, &call->arena));
        keepsakes_note(node->sim, route->request, response);
    }
    call->answer(call, status, response);
}

static void deliver(struct sim_loop *loop, struct input *input, bool alive)
{
    struct sim_call *call = CONTAINER_OF(input, struct sim_call, input);
    if (!alive) {
        fail(call, REASON_CLOSED);
        return;
    }
    call->route.router = loop->router;
    call->route.deadline_ms = node_read_clock_ms(loop->node) + call->timeout_ms;
    router_start_call(&call->route);
}

void call_send(struct sim_call *call, struct sim_node *node, route_handler *handler,
               const ProtobufCMessage *request)
{
    if (!node->running) {
        fail(call, REASON_CLOSED);
        return;
    }
    call->loop = &node->loops[rng_below(&node->sim->rng, node->loop_count)];
    call->input.deliver = deliver;
    call->route = (struct route_call){
        .handler = handler,
        .request = request,
        .arena = &call->arena,
        .finish = finish,
    };
    loop_post(call->loop, &call->input);
}
