/* Takes calls from the main thread to a serving loop, and their outcomes back. So the loops spend
 * no time on JSON or on the HTTP port's TLS. All functions are for the main thread. */
#pragma once

#include "server/access/authenticator.h"
#include "server/serving_loop.h"

enum { RELAY_MAX_CALLS = 128 };

struct relayed_call {
    /* The caller sets its handler, request, arena and deadline. The handler runs on the loop. */
    struct route_call routed;
    struct presentation presented;
    const struct route *route; /* Unless NULL, the call is counted and logged as one of that. */
    void (*on_return)(struct relayed_call *call);

    struct gateway *gateway; /* The loop's, for the handler. */
    struct status status;
    const ProtobufCMessage *response; /* In the arena. NULL unless the status is success. */

    /* The relay's own. */
    struct loop_task task;
    struct relay *relay;
    uint64_t started_ns;
    const ProtobufCMessageDescriptor *response_type;
    struct slice packed_response;
};

struct relay *relay_create(uv_loop_t *uv);

/* Once the loops have ended. Returns the last calls; `uv` must run again. */
void relay_destroy(struct relay *relay);

/* Leave the call and its arena alone until `on_return`, which may run at once, with OVERLOADED. */
void relay_start_call(struct relay *relay, struct serving_loop *loop, struct relayed_call *call);
