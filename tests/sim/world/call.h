/* A call of the public API on a simulated node, as a gRPC client would see it. */
#pragma once

#include "tests/sim/sim.h"

struct sim_call {
    /* Set by the caller. `response` is NULL unless the status is success; both are borrowed. */
    void (*answer)(struct sim_call *call, const struct status *status,
                   const ProtobufCMessage *response);
    uint64_t timeout_ms;
    struct arena arena; /* For the request too. The caller resets and frees it. */

    struct sim_loop *loop;
    struct input input;
    struct route_call route;
};

/* Answers exactly once; at once, with CLOSED, if the node is down. If the node crashes while it
 * has the call, the answer is OUTCOME_UNKNOWN. */
void call_send(struct sim_call *call, struct sim_node *node, route_handler *handler,
               const ProtobufCMessage *request);

/* Whether the reason promises that nothing was appended. */
bool reason_is_certain(enum reason reason);
