/* The receiving half of a call on the client: headers, messages, and what they mean at the end. */
#include "rpc/client/internal.h"
#include "rpc/wire/fields.h"

enum { HTTP_OK = 200 };

/* Only the first is kept, so that repeating a header cannot fill the arena. */
static void keep_text(struct rpc_stream *stream, const char **kept, struct slice encoded,
                      size_t max_bytes)
{
    if (*kept != NULL) {
        return;
    }
    struct buffer decoded = {0};
    struct buffer text = {0};
    rpc_text_append_percent_decoded(&decoded, encoded);
    rpc_text_append_repaired(&text, buffer_slice(&decoded), max_bytes);
    buffer_append_u8(&text, '\0');
    *kept = arena_string(&stream->arena, (const char *)text.data);
    buffer_free(&text);
    buffer_free(&decoded);
}

void rpc_response_add_header(struct rpc_stream *stream, struct slice name, struct slice value)
{
    const char *reason_trailer = stream->channel->options.reason_trailer;
    const char *hint_trailer = stream->channel->options.hint_trailer;
    if (slice_equal(name, TEXT(":status"))) {
        rpc_text_parse_number(value, &stream->http_status);
    } else if (slice_equal(name, TEXT("content-type"))) {
        stream->is_grpc = rpc_text_is_grpc_content_type(value);
    } else if (slice_equal(name, TEXT("grpc-status"))) {
        uint64_t code = 0;
        bool is_known = rpc_text_parse_number(value, &code) && code < RPC_CODE_COUNT;
        stream->status.code = is_known ? (enum rpc_code)code : RPC_UNKNOWN;
        stream->has_status = true;
    } else if (slice_equal(name, TEXT("grpc-message")) && value.size > 0) {
        keep_text(stream, &stream->status.message, value, RPC_MAX_STATUS_MESSAGE_BYTES);
    } else if (reason_trailer != NULL && slice_equal(name, slice_from_text(reason_trailer))) {
        keep_text(stream, &stream->status.reason, value, RPC_MAX_REASON_BYTES);
    } else if (hint_trailer != NULL && slice_equal(name, slice_from_text(hint_trailer))) {
        keep_text(stream, &stream->hint, value, RPC_MAX_HINT_BYTES);
    }
}

/* Returns true if the first message is whole. Ends the stream if it is unacceptable. The failure
 * carries no reason: those are the server's, and some promise that nothing was done. */
static bool find_message(struct rpc_stream *stream, struct inbox_message *framed)
{
    const struct rpc_status *error =
        rpc_inbox_peek(&stream->inbox, stream->channel->options.max_message_bytes, framed);
    if (error != NULL) {
        rpc_stream_fail(stream, error->code, "the reply is malformed or over the size limit");
        return false;
    }
    if (framed->is_compressed) {
        rpc_stream_fail(stream, RPC_INTERNAL, "the reply is compressed, which was not asked for");
        return false;
    }
    if (!framed->is_whole) {
        rpc_inbox_reserve(&stream->inbox, framed->framed_bytes);
    }
    return framed->is_whole;
}

/* Ends the stream if the message cannot be parsed. */
static bool unpack(struct rpc_stream *stream, struct slice bytes, void **message)
{
    *message = NULL;
    if (stream->reply_type == NULL) {
        return true;
    }
    struct arena *arena = &stream->channel->message_arena;
    arena_reset(arena);
    struct rpc_status error;
    *message = rpc_fields_unpack_checked(stream->reply_type, bytes, arena, &error);
    if (*message == NULL) {
        rpc_stream_fail(stream, error.code, error.message);
    }
    return *message != NULL;
}

void rpc_response_add_data(struct rpc_stream *stream, struct slice bytes)
{
    if (stream->http_status != HTTP_OK || !stream->is_grpc) {
        return;
    }
    rpc_inbox_append(&stream->inbox, bytes);
    struct inbox_message framed;
    if (stream->is_unary) {
        if (find_message(stream, &framed) && inbox_get_size(&stream->inbox) > framed.framed_bytes) {
            rpc_stream_fail(stream, RPC_INTERNAL, "the server sent more than one reply");
        }
        return;
    }
    void *message = NULL;
    while (!rpc_stream_is_cancelled(stream) && find_message(stream, &framed) &&
           unpack(stream, framed.bytes, &message)) {
        if (stream->events.on_message != NULL) {
            stream->events.on_message(stream->context, message, framed.bytes);
        }
        rpc_inbox_drop(&stream->inbox, framed.framed_bytes);
    }
}

static enum rpc_code convert_http_status(uint64_t http_status)
{
    switch (http_status) {
    case 400:
        return RPC_INTERNAL;
    case 401:
        return RPC_UNAUTHENTICATED;
    case 403:
        return RPC_PERMISSION_DENIED;
    case 404:
        return RPC_UNIMPLEMENTED;
    case 429:
    case 502:
    case 503:
    case 504:
        return RPC_UNAVAILABLE;
    default:
        return RPC_UNKNOWN;
    }
}

void rpc_response_finish(struct rpc_stream *stream)
{
    stream->response_ended = true;
    if (!stream->has_status) {
        rpc_stream_fail(stream, convert_http_status(stream->http_status),
                        "the answer has no gRPC status; is this a gRPC server?");
        return;
    }
    struct rpc_result result = {.status = stream->status};
    DEFAULT_TO(result.status.reason, "");
    DEFAULT_TO(result.status.message, "");
    if (result.status.code == RPC_OK) {
        struct inbox_message framed;
        rpc_inbox_peek(&stream->inbox, SIZE_MAX, &framed);
        if (stream->is_unary ? !framed.is_whole : inbox_get_size(&stream->inbox) > 0) {
            rpc_stream_fail(stream, RPC_INTERNAL, "the reply is missing or truncated");
            return;
        }
        result.bytes = framed.bytes;
        if (stream->is_unary && !unpack(stream, framed.bytes, &result.message)) {
            return;
        }
    }
    rpc_stream_end(stream, &result);
}

void rpc_response_reset(struct rpc_stream *stream, uint32_t http2_error)
{
    struct rpc_result result = {.status = {RPC_INTERNAL, "", "the server reset the stream"}};
    if (http2_error == NGHTTP2_REFUSED_STREAM) {
        result.status = (struct rpc_status){RPC_UNAVAILABLE, "", "the server refused the call"};
        result.never_handled = stream->http_status == 0;
    } else if (http2_error == NGHTTP2_CANCEL) {
        bool is_late = rpc_deadline_is_set(&stream->deadline) &&
                       rpc_deadline_get_remaining_ms(&stream->deadline) == 0;
        result.status.code = is_late ? RPC_DEADLINE_EXCEEDED : RPC_CANCELLED;
    } else if (http2_error == NGHTTP2_ENHANCE_YOUR_CALM) {
        result.status.code = RPC_RESOURCE_EXHAUSTED;
    }
    rpc_stream_end(stream, &result);
}
