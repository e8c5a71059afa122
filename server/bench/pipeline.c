/* A lane is one stream, and the queue of calls that wait for its replies. */
#include "server/bench/pipeline.h"

struct lane {
    LIST_ENTRY(lane) entry;
    struct rpc_channel *channel;
    struct rpc_stream *stream;
    STAILQ_HEAD(, pipeline_call) calls;
    bool is_overdue;
};

static void answer_first(struct lane *lane, const struct rpc_result *result)
{
    struct pipeline_call *call = STAILQ_FIRST(&lane->calls);
    STAILQ_REMOVE_HEAD(&lane->calls, entry);
    call->on_result(call->context, result);
}

static void take_reply(void *context, void *message, struct slice bytes)
{
    struct lane *lane = context;
    if (STAILQ_EMPTY(&lane->calls)) {
        rpc_stream_cancel(lane->stream);
        return;
    }
    answer_first(lane,
                 &(struct rpc_result){
                     .status = {RPC_OK, "", ""}, .hint = "", .message = message, .bytes = bytes});
}

static void end_lane(void *context, const struct rpc_result *end)
{
    struct lane *lane = context;
    struct rpc_result result = *end;
    if (lane->is_overdue) {
        result.status.code = RPC_DEADLINE_EXCEEDED;
    } else if (result.status.code == RPC_OK) {
        result.status.code = RPC_UNKNOWN;
    }
    /* First, so that what the callbacks send takes a new stream. */
    LIST_REMOVE(lane, entry);
    while (!STAILQ_EMPTY(&lane->calls)) {
        answer_first(lane, &result);
    }
    free(lane);
}

static struct lane *find_or_open(struct pipeline *pipeline, struct rpc_channel *channel)
{
    struct lane *lane = NULL;
    LIST_FOREACH (lane, &pipeline->lanes, entry) {
        if (lane->channel == channel) {
            return lane;
        }
    }
    static const struct rpc_stream_events events = {.on_message = take_reply, .on_end = end_lane};
    struct rpc_call_options options = {.path = pipeline->path, .reply_type = pipeline->reply_type};
    lane = ALLOC(struct lane);
    lane->channel = channel;
    lane->stream = rpc_channel_open_stream(channel, &options, &events, lane);
    STAILQ_INIT(&lane->calls);
    LIST_INSERT_HEAD(&pipeline->lanes, lane, entry);
    return lane;
}

void pipeline_send(struct pipeline *pipeline, struct rpc_channel *channel,
                   const ProtobufCMessage *request, struct pipeline_call *call)
{
    struct lane *lane = find_or_open(pipeline, channel);
    STAILQ_INSERT_TAIL(&lane->calls, call, entry);
    rpc_stream_send(lane->stream, request);
}

void pipeline_expire(struct pipeline *pipeline, uint64_t now_us)
{
    struct lane *lane = NULL;
    LIST_FOREACH (lane, &pipeline->lanes, entry) {
        if (!STAILQ_EMPTY(&lane->calls) && STAILQ_FIRST(&lane->calls)->deadline_us <= now_us) {
            lane->is_overdue = true;
            rpc_stream_cancel(lane->stream);
        }
    }
}

void pipeline_close(struct pipeline *pipeline, uv_loop_t *loop)
{
    struct lane *lane = NULL;
    LIST_FOREACH (lane, &pipeline->lanes, entry) {
        rpc_stream_cancel(lane->stream);
    }
    while (!LIST_EMPTY(&pipeline->lanes)) {
        uv_run(loop, UV_RUN_NOWAIT);
    }
}
