/* Puts many questions to groups and replicas, a window of them at a time. It lives in its call's
 * arena, as the answers do. */
#pragma once

#include "groups/routing/route_call.h"

struct question {
    enum host_request_kind kind;
    uint64_t group_id;
    uint64_t node_id;                /* As in host_request. */
    const ProtobufCMessage *message; /* NULL for no payload. It lasts until the inquiry ends. */
    uint64_t max_wait_ms;            /* Zero for as long as the call has. */
    /* Both may be NULL. `*answer` is left alone if none comes. */
    const ProtobufCMessageDescriptor *answer_type;
    void *answer;
    bool *answered; /* May be NULL. */
};

typedef void inquiry_handler(void *context);

struct inquiry *inquiry_begin(struct route_call *call);
void inquiry_add(struct inquiry *inquiry, struct question question);

/* `on_end` runs once every question is settled, perhaps before this returns. */
void inquiry_run(struct inquiry *inquiry, inquiry_handler *on_end, void *context);
