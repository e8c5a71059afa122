/* Blocking calls to a cluster: finds a live endpoint, and tries again where that is safe.
 * A series of writes moves to the node that their replies name as the leader. */
#pragma once

#include "flotilla/v1/common.pb-c.h"
#include "server/cli/leaders.h"

enum call_effect {
    CALL_READS,
    CALL_WRITES_ONCE,      /* Repeated only if it certainly took no effect. */
    CALL_WRITES_REPEATABLY /* It carries a request id, or doing it twice changes nothing. */
};

struct method {
    const char *path;
    const ProtobufCMessageDescriptor *reply_type;
    enum call_effect effect;
    /* The server settles for less when its time runs out, so one attempt gets all of it. */
    bool needs_whole_timeout;
    /* Only for a method that streams one reply for each request. Its calls share one stream, until
     * client_end_stream. Returns the error that a reply holds, or NULL. */
    const Flotilla__V1__Error *(*find_stream_error)(const void *reply);
};

struct client {
    uv_loop_t loop;
    struct endpoints endpoints;
    uint64_t timeout_ms; /* For each call, with all its attempts. */
    bool keeps_to_endpoints;
    struct leaders leaders;
    const struct method *hinted_method; /* Of the last call, if that was a write that succeeded. */
    struct leader_hint hint;
    size_t current;
    bool current_is_live;
    /* The last call had an attempt that may have taken effect unseen. */
    bool was_in_doubt;
    struct rpc_stream *stream;
    struct attempt *attempt;
};

/* Close the client whatever this returns. */
bool client_open(struct client *client, const struct endpoint_list *endpoints, uint64_t timeout_ms,
                 bool keeps_to_endpoints, struct failure *failure);
void client_close(struct client *client);

/* Returns the reply, in `arena`, or NULL. A write that may have taken effect fails only with
 * OUTCOME_UNKNOWN or with the cluster's verdict on it. */
void *client_call(struct client *client, const struct method *method,
                  const ProtobufCMessage *request, struct arena *arena, struct failure *failure);

/* Makes the next call start with the next endpoint. */
void client_move_on(struct client *client);

void client_end_stream(struct client *client);

ProtobufCBinaryData client_draw_request_id(struct arena *arena);
