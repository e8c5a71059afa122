/* A call's life on the client, and its sending half. */
#include "base/assert.h"
#include "rpc/client/internal.h"

static nghttp2_nv copy_metadata(const struct rpc_metadata *metadata, struct arena *arena)
{
    struct buffer encoded = {0};
    struct slice value = metadata->value;
    if (rpc_text_is_binary_key(slice_from_text(metadata->key))) {
        rpc_text_append_base64(&encoded, value);
        value = buffer_slice(&encoded);
    }
    nghttp2_nv header =
        rpc_session_make_header(arena_string(arena, metadata->key), arena_copy(arena, value));
    buffer_free(&encoded);
    return header;
}

static void on_deadline(struct deadline *deadline)
{
    rpc_stream_fail(CONTAINER_OF(deadline, struct rpc_stream, deadline), RPC_DEADLINE_EXCEEDED,
                    "no answer came before the deadline");
}

struct rpc_stream *rpc_channel_open_stream(struct rpc_channel *channel,
                                           const struct rpc_call_options *options,
                                           const struct rpc_stream_events *events, void *context)
{
    struct rpc_stream *stream = ALLOC(struct rpc_stream);
    stream->channel = channel;
    stream->reply_type = options->reply_type;
    stream->events = *events;
    stream->context = context;
    stream->path = options->path;
    for (size_t i = 0; i < options->metadata_count; i++) {
        VECTOR_PUSH(&stream->metadata, copy_metadata(&options->metadata[i], &stream->arena));
    }
    if (options->timeout_ms != 0) {
        rpc_deadlines_set(channel->deadlines, &stream->deadline, options->timeout_ms, on_deadline);
    }
    rpc_channel_start_stream(channel, stream);
    stream->path = stream->is_waiting ? arena_string(&stream->arena, options->path) : NULL;
    return stream;
}

static struct rpc_stream *open_unary(struct rpc_channel *channel,
                                     const struct rpc_call_options *options,
                                     rpc_result_callback *on_result, void *context)
{
    struct rpc_stream_events events = {.on_end = on_result};
    struct rpc_stream *stream = rpc_channel_open_stream(channel, options, &events, context);
    stream->is_unary = true;
    stream->is_send_closed = true;
    return stream;
}

struct rpc_stream *rpc_channel_call(struct rpc_channel *channel,
                                    const struct rpc_call_options *options,
                                    const ProtobufCMessage *request, rpc_result_callback *on_result,
                                    void *context)
{
    struct rpc_stream *stream = open_unary(channel, options, on_result, context);
    rpc_outbox_add_message(&stream->outbox, request);
    return stream;
}

struct rpc_stream *rpc_channel_call_bytes(struct rpc_channel *channel,
                                          const struct rpc_call_options *options,
                                          struct slice request, rpc_result_callback *on_result,
                                          void *context)
{
    struct rpc_stream *stream = open_unary(channel, options, on_result, context);
    rpc_outbox_add_bytes(&stream->outbox, request);
    return stream;
}

static void send_queued(struct rpc_stream *stream)
{
    if (!rpc_stream_is_writable(stream)) {
        stream->wants_writable = true;
    }
    if (stream->link != NULL) {
        nghttp2_session_resume_data(stream->link->session->http2, stream->id);
        rpc_session_schedule(stream->link->session);
    }
}

void rpc_stream_send(struct rpc_stream *stream, const ProtobufCMessage *message)
{
    ASSERT(!stream->is_send_closed);
    rpc_outbox_add_message(&stream->outbox, message);
    send_queued(stream);
}

void rpc_stream_send_bytes(struct rpc_stream *stream, struct slice bytes)
{
    ASSERT(!stream->is_send_closed);
    rpc_outbox_add_bytes(&stream->outbox, bytes);
    send_queued(stream);
}

void rpc_stream_close_send(struct rpc_stream *stream)
{
    stream->is_send_closed = true;
    send_queued(stream);
}

size_t rpc_stream_get_queued_bytes(const struct rpc_stream *stream)
{
    return stream->outbox.size;
}

bool rpc_stream_is_writable(const struct rpc_stream *stream)
{
    return stream->outbox.size < OUTBOX_LONG_BYTES;
}

void rpc_stream_cancel(struct rpc_stream *stream)
{
    stream->is_cancelled = true;
    rpc_stream_defer_callback(stream);
}

void rpc_stream_defer_callback(struct rpc_stream *stream)
{
    if (!stream->is_due && !stream->has_ended) {
        stream->is_due = true;
        TAILQ_INSERT_TAIL(&stream->channel->due, stream, due_entry);
        stream->channel->due_count++;
        rpc_channel_schedule(stream->channel);
    }
}

static void clear_due(struct rpc_stream *stream)
{
    if (stream->is_due) {
        stream->is_due = false;
        TAILQ_REMOVE(&stream->channel->due, stream, due_entry);
        stream->channel->due_count--;
    }
}

void rpc_stream_run_deferred_callback(struct rpc_stream *stream)
{
    clear_due(stream);
    if (rpc_stream_is_cancelled(stream)) {
        rpc_stream_fail(stream, RPC_CANCELLED, "");
    } else if (rpc_stream_is_writable(stream)) {
        stream->wants_writable = false;
        if (stream->events.on_writable != NULL) {
            stream->events.on_writable(stream->context);
        }
    }
}

static void free_if_off_wire(struct rpc_stream *stream)
{
    rpc_outbox_free(&stream->outbox);
    rpc_inbox_free(&stream->inbox);
    VECTOR_FREE(&stream->metadata);
    arena_free(&stream->arena);
    if (stream->link == NULL) {
        free(stream);
    }
}

static void reset_if_open(struct rpc_stream *stream)
{
    struct session *session = stream->link->session;
    if (!stream->response_ended ||
        nghttp2_session_get_stream_local_close(session->http2, stream->id) != 1) {
        nghttp2_submit_rst_stream(session->http2, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_CANCEL);
        rpc_session_schedule(session);
    }
}

void rpc_stream_end(struct rpc_stream *stream, struct rpc_result *result)
{
    struct rpc_channel *channel = stream->channel;
    if (!stream->has_ended) {
        stream->has_ended = true;
        clear_due(stream);
        rpc_deadlines_clear(channel->deadlines, &stream->deadline);
        if (stream->is_waiting) {
            TAILQ_REMOVE(&channel->waiting, stream, entry);
        } else if (stream->link != NULL) {
            reset_if_open(stream);
        }
        if (rpc_stream_is_cancelled(stream)) {
            *result = (struct rpc_result){.status = {RPC_CANCELLED, "", "the call was cancelled"}};
        }
        result->hint = stream->hint != NULL ? stream->hint : "";
        result->never_handled |= stream->id == 0;
        stream->events.on_end(stream->context, result);
    }
    free_if_off_wire(stream);
}

void rpc_stream_fail(struct rpc_stream *stream, enum rpc_code code, const char *message)
{
    rpc_stream_end(stream, &(struct rpc_result){.status = {code, "", message}});
}
