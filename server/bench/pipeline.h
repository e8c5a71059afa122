/* Calls of a streaming method that answers each request with one reply, in order. All calls on one
 * channel share a stream, and if that ends, those without a reply end with it. */
#pragma once

#include "base/containers.h"
#include "rpc/client.h"

/* The caller's, and in use until `on_result` runs. */
struct pipeline_call {
    STAILQ_ENTRY(pipeline_call) entry;
    rpc_result_callback *on_result;
    void *context;
    uint64_t deadline_us;
};

/* Zero but for the first two is empty. */
struct pipeline {
    const char *path;
    const ProtobufCMessageDescriptor *reply_type;
    LIST_HEAD(, lane) lanes;
};

/* The request is copied. */
void pipeline_send(struct pipeline *pipeline, struct rpc_channel *channel,
                   const ProtobufCMessage *request, struct pipeline_call *call);

/* Gives up each stream whose oldest call is past its deadline. */
void pipeline_expire(struct pipeline *pipeline, uint64_t now_us);

/* No call may be open. Runs the loop until the streams have ended. */
void pipeline_close(struct pipeline *pipeline, uv_loop_t *loop);
