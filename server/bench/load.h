/* Keeps a number of unary calls in flight on one loop, and measures them. It knows no API. */
#pragma once

#include "server/bench/histogram.h"
#include "server/cli/guide.h"

/* What to call. Calls are numbered from zero, and the number alone decides the request. */
struct load_source {
    const char *path;
    const ProtobufCMessageDescriptor *reply_type; /* NULL if a successful reply needs no check. */
    /* The request need only last until the next call. Returns NULL when there are no more. */
    const ProtobufCMessage *(*build)(void *context, uint64_t number);
    /* The call's first key, which lasts as long as a request. */
    struct slice (*get_key)(void *context, uint64_t number);
    /* Returns NULL, or the reason to count this reply as an error. */
    const char *(*check)(void *context, uint64_t number, const void *reply);
    void *context;
};

struct load_plan {
    struct load_source source;
    struct rpc_channel **channels;
    size_t channel_count;
    struct guide *guide; /* Unless NULL, it may choose another channel. */
    size_t in_flight;
    uint64_t timeout_ms;
    uint64_t warmup_ms;   /* Calls that end this early are not counted. */
    uint64_t duration_ms; /* After the warm-up. Zero runs until the source has no more. */
    bool stops_at_error;
    const char *progress_label; /* NULL for no progress line. */
};

struct load_error {
    char reason[RPC_MAX_REASON_BYTES + 1];
    uint64_t count;
};

enum { LOAD_MAX_REASONS = 32 }; /* Any further ones are counted with the last, as OTHER. */

struct load_result {
    struct histogram latency_us; /* Of the calls that succeeded. */
    uint64_t elapsed_us;         /* From the end of the warm-up to the end of the last call. */
    uint64_t direct_count;       /* Calls that the guide sent straight to their leader. */
    uint64_t moved_count;        /* Times that a node was stopping or down, and took no call. */
    uint64_t error_count;
    struct load_error errors[LOAD_MAX_REASONS];
    size_t reason_count;
};

/* Runs the loop until every call has ended. SIGINT cuts a duration short. `result` starts as zero.
 */
void load_run(uv_loop_t *loop, const struct load_plan *plan, struct load_result *result);
