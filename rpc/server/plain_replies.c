/* Responses of plain HTTP: what they hold in either version, and their frames in HTTP/2. */
#include <http_parser.h>
#include <stdio.h>

#include "base/assert.h"
#include "rpc/server/internal.h"

enum { CLIENT_CLOSED_REQUEST = 499 };

static void encode_as_line(const struct rpc_status *status, bool is_streamed, struct buffer *out)
{
    (void)is_streamed;
    buffer_append_format(out, "%s\n", status->message);
}

const struct rpc_codec rpc_plain_text_codec = {.content_type = "text/plain; charset=utf-8",
                                               .encode_failure = encode_as_line};

int rpc_code_get_http_status(enum rpc_code code)
{
    switch (code) {
    case RPC_OK:
        return HTTP_STATUS_OK;
    case RPC_CANCELLED:
        return CLIENT_CLOSED_REQUEST;
    case RPC_INVALID_ARGUMENT:
    case RPC_FAILED_PRECONDITION:
    case RPC_OUT_OF_RANGE:
        return HTTP_STATUS_BAD_REQUEST;
    case RPC_DEADLINE_EXCEEDED:
        return HTTP_STATUS_GATEWAY_TIMEOUT;
    case RPC_NOT_FOUND:
        return HTTP_STATUS_NOT_FOUND;
    case RPC_ALREADY_EXISTS:
    case RPC_ABORTED:
        return HTTP_STATUS_CONFLICT;
    case RPC_PERMISSION_DENIED:
        return HTTP_STATUS_FORBIDDEN;
    case RPC_RESOURCE_EXHAUSTED:
        return HTTP_STATUS_TOO_MANY_REQUESTS;
    case RPC_UNIMPLEMENTED:
        return HTTP_STATUS_NOT_IMPLEMENTED;
    case RPC_UNAVAILABLE:
        return HTTP_STATUS_SERVICE_UNAVAILABLE;
    case RPC_UNAUTHENTICATED:
        return HTTP_STATUS_UNAUTHORIZED;
    default:
        return HTTP_STATUS_INTERNAL_SERVER_ERROR;
    }
}

static bool streams_replies(const struct rpc_call *call)
{
    const struct rpc_method *method = call->headers.method;
    return method != NULL && method->kind != RPC_UNARY;
}

static ssize_t offer_body(nghttp2_session *http2, int32_t stream_id, uint8_t *unused,
                          size_t max_bytes, uint32_t *flags, nghttp2_data_source *source,
                          void *user_data)
{
    (void)http2;
    (void)stream_id;
    (void)unused;
    (void)user_data;
    const struct rpc_call *call = CONTAINER_OF(source->ptr, struct rpc_call, outbox);
    if (call->outbox.size == 0 && !call->is_over) {
        return NGHTTP2_ERR_DEFERRED;
    }
    size_t size = rpc_session_offer_data(&call->outbox, max_bytes, flags);
    if (call->is_over && size == call->outbox.size) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    }
    return (ssize_t)size;
}

static void submit_head(struct rpc_call *call, const struct plain_head *head)
{
    char status[sizeof "-2147483648"];
    char size[sizeof "18446744073709551615"];
    (void)snprintf(status, sizeof status, "%d", head->status);
    (void)snprintf(size, sizeof size, "%zu", head->body_bytes);
    nghttp2_nv headers[5] = {
        rpc_session_make_header(":status", slice_from_text(status)),
        rpc_session_make_header("content-type", slice_from_text(head->content_type)),
        STATIC_HEADER("x-content-type-options", "nosniff"),
    };
    size_t count = 3;
    if (!head->is_streamed) {
        headers[count++] = rpc_session_make_header("content-length", slice_from_text(size));
    }
    if (head->allowed_method != NULL) {
        headers[count++] = rpc_session_make_header("allow", slice_from_text(head->allowed_method));
    }
    nghttp2_data_provider provider = {{.ptr = &call->outbox}, offer_body};
    rpc_replies_check_submitted(call, nghttp2_submit_response(call->connection->session->http2,
                                                              call->stream_id, headers, count,
                                                              &provider));
}

static void start_response(struct rpc_call *call, struct plain_head head)
{
    const struct rpc_codec *codec = call->plain.codec;
    head.content_type = codec->content_type;
    if (head.status == HTTP_STATUS_METHOD_NOT_ALLOWED) {
        head.allowed_method = codec->is_for_get ? "GET" : "POST";
    }
    call->response_started = true;
    if (call->connection->http1 != NULL) {
        rpc_http1_add_head(call, &head);
    } else {
        submit_head(call, &head);
    }
}

static void send_queued(struct rpc_call *call)
{
    if (call->connection->http1 == NULL) {
        nghttp2_session_resume_data(call->connection->session->http2, call->stream_id);
    }
    rpc_replies_note_queued(call);
}

void rpc_plain_send_page(struct rpc_call *call, int http_status, struct slice body)
{
    start_response(call, (struct plain_head){.status = http_status, .body_bytes = body.size});
    if (call->headers.verb != VERB_HEAD) {
        rpc_outbox_add_unframed(&call->outbox, body);
    }
    send_queued(call);
}

/* No bytes end the stream. */
static void add_to_stream(struct rpc_call *call, struct slice bytes)
{
    if (!call->response_started) {
        start_response(call, (struct plain_head){.status = HTTP_STATUS_OK, .is_streamed = true});
    }
    if (call->connection->http1 != NULL) {
        rpc_http1_add_chunk(call, bytes);
    } else {
        rpc_outbox_add_unframed(&call->outbox, bytes);
    }
    send_queued(call);
}

static void send_text(struct rpc_call *call, struct slice bytes)
{
    static const struct rpc_status no_room = {
        RPC_RESOURCE_EXHAUSTED, RPC_REASON_OVERLOADED,
        "the reply is too large to queue; ask for less at once, or try again"};
    if (streams_replies(call)) {
        if (bytes.size > 0) {
            add_to_stream(call, bytes);
        }
    } else if (call->method->safe_to_repeat && !rpc_call_has_room(call, bytes.size)) {
        /* Its handler could not know how long the text would be. */
        rpc_plain_end(call, 0, &no_room);
    } else {
        rpc_plain_send_page(call, HTTP_STATUS_OK, bytes);
    }
}

void rpc_plain_send(struct rpc_call *call, const ProtobufCMessage *message)
{
    struct buffer text = {0};
    call->plain.codec->encode(message, streams_replies(call), &text);
    send_text(call, buffer_slice(&text));
    buffer_free(&text);
}

void rpc_plain_send_bytes(struct rpc_call *call, struct slice bytes)
{
    if (call->method->reply_type == NULL) {
        send_text(call, bytes);
        return;
    }
    /* Without the bounds of message_unpack(), which are for outside input. */
    ProtobufCMessage *message =
        protobuf_c_message_unpack(call->method->reply_type, NULL, bytes.size, bytes.data);
    ASSERT(message != NULL);
    rpc_plain_send(call, message);
    protobuf_c_message_free_unpacked(message, NULL);
}

void rpc_plain_end(struct rpc_call *call, int http_status, const struct rpc_status *status)
{
    struct buffer text = {0};
    if (status != NULL) {
        struct rpc_status whole = *status;
        DEFAULT_TO(whole.message, "");
        call->plain.codec->encode_failure(&whole, streams_replies(call), &text);
    }
    if (!call->response_started) {
        DEFAULT_TO(http_status, rpc_code_get_http_status(status != NULL ? status->code : RPC_OK));
        rpc_plain_send_page(call, http_status, buffer_slice(&text));
    } else if (streams_replies(call)) {
        if (text.size > 0) {
            add_to_stream(call, buffer_slice(&text));
        }
        add_to_stream(call, SLICE_EMPTY);
    } else {
        send_queued(call);
    }
    buffer_free(&text);
}
