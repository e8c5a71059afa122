/* The sending half of a call: response headers, messages and trailers. */
#include <stdio.h>

#include "base/assert.h"
#include "rpc/server/internal.h"
#include "rpc/wire/text.h"

enum { MAX_STATUS_HEADERS = 5 };

static const nghttp2_nv response_headers[] = {
    STATIC_HEADER(":status", "200"),
    STATIC_HEADER("content-type", "application/grpc"),
    STATIC_HEADER("grpc-accept-encoding", "identity,deflate,gzip"),
};

/* Returns how many it wrote. */
static size_t write_status(const struct rpc_call *call, nghttp2_nv out[MAX_STATUS_HEADERS])
{
    const struct error_trailers *error = call->error;
    size_t count = 0;
    if (call->hint.size > 0) {
        out[count++] =
            rpc_session_make_header(call->server->options.hint_trailer, buffer_slice(&call->hint));
    }
    if (error == NULL) {
        out[count++] = (nghttp2_nv)STATIC_HEADER("grpc-status", "0");
        return count;
    }
    out[count++] = rpc_session_make_header("grpc-status", slice_from_text(error->code));
    if (error->message.size > 0) {
        out[count++] = rpc_session_make_header("grpc-message", buffer_slice(&error->message));
    }
    if (error->reason[0] != '\0') {
        out[count++] =
            rpc_session_make_header("grpc-status-details-bin", buffer_slice(&error->details));
        const char *name = call->server->options.reason_trailer;
        if (name != NULL) {
            out[count++] = rpc_session_make_header(name, slice_from_text(error->reason));
        }
    }
    return count;
}

void rpc_replies_check_submitted(struct rpc_call *call, int result)
{
    if (result != 0) {
        rpc_session_abort(call->connection->session, nghttp2_strerror(result));
    }
}

static void submit_trailers(struct rpc_call *call)
{
    nghttp2_nv trailers[MAX_STATUS_HEADERS];
    size_t count = write_status(call, trailers);
    call->trailers_due = false;
    rpc_replies_check_submitted(call, nghttp2_submit_trailer(call->connection->session->http2,
                                                             call->stream_id, trailers, count));
}

static void submit_trailers_only(struct rpc_call *call, int http_status)
{
    char digits[sizeof "-2147483648"];
    nghttp2_nv headers[COUNT_OF(response_headers) + MAX_STATUS_HEADERS];
    memcpy(headers, response_headers, sizeof response_headers);
    if (http_status != 0) {
        (void)snprintf(digits, sizeof digits, "%d", http_status);
        headers[0] = rpc_session_make_header(":status", slice_from_text(digits));
    }
    size_t count = COUNT_OF(response_headers);
    count += write_status(call, headers + count);
    rpc_replies_check_submitted(call,
                                nghttp2_submit_response(call->connection->session->http2,
                                                        call->stream_id, headers, count, NULL));
}

static ssize_t offer_replies(nghttp2_session *http2, int32_t stream_id, uint8_t *unused,
                             size_t max_bytes, uint32_t *flags, nghttp2_data_source *source,
                             void *user_data)
{
    (void)http2;
    (void)stream_id;
    (void)unused;
    (void)user_data;
    struct rpc_call *call = CONTAINER_OF(source->ptr, struct rpc_call, outbox);
    if (call->outbox.size == 0) {
        return NGHTTP2_ERR_DEFERRED;
    }
    size_t size = rpc_session_offer_data(&call->outbox, max_bytes, flags);
    if (call->trailers_due && size == call->outbox.size) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        submit_trailers(call);
    }
    return (ssize_t)size;
}

static bool takes_replies(const struct rpc_call *call)
{
    ASSERT(call->is_held);
    return !call->is_over && rpc_call_can_send(call);
}

void rpc_replies_note_queued(struct rpc_call *call)
{
    rpc_session_schedule(call->connection->session);
    rpc_budget_set(call, BUDGET_REPLIES, call->outbox.size);
    rpc_budget_enforce_reply_bounds(call->connection);
}

static void send_queued(struct rpc_call *call)
{
    struct session *session = call->connection->session;
    if (call->response_started) {
        nghttp2_session_resume_data(session->http2, call->stream_id);
    } else {
        call->response_started = true;
        nghttp2_data_provider provider = {{.ptr = &call->outbox}, offer_replies};
        rpc_replies_check_submitted(
            call, nghttp2_submit_response(session->http2, call->stream_id, response_headers,
                                          COUNT_OF(response_headers), &provider));
    }
    rpc_replies_note_queued(call);
}

void rpc_call_send(struct rpc_call *call, const ProtobufCMessage *message)
{
    if (!takes_replies(call)) {
        return;
    }
    if (rpc_call_is_plain(call)) {
        rpc_plain_send(call, message);
    } else {
        rpc_outbox_add_message(&call->outbox, message);
        send_queued(call);
    }
    rpc_call_is_writable(call);
}

void rpc_call_send_bytes(struct rpc_call *call, struct slice bytes)
{
    if (!takes_replies(call)) {
        return;
    }
    if (rpc_call_is_plain(call)) {
        rpc_plain_send_bytes(call, bytes);
    } else {
        rpc_outbox_add_bytes(&call->outbox, bytes);
        send_queued(call);
    }
    rpc_call_is_writable(call);
}

void rpc_call_reply_page(struct rpc_call *call, int http_status, struct slice body)
{
    ASSERT(rpc_call_is_plain(call) && call->method->kind == RPC_UNARY);
    if (takes_replies(call)) {
        rpc_plain_send_page(call, http_status, body);
    }
    rpc_call_finish(call);
}

void rpc_call_set_hint(struct rpc_call *call, const char *text)
{
    if (takes_replies(call) && call->server->options.hint_trailer != NULL) {
        buffer_clear(&call->hint);
        rpc_text_append_percent_encoded(&call->hint,
                                        slice_make(text, strnlen(text, RPC_MAX_HINT_BYTES)));
    }
}

bool rpc_call_is_writable(struct rpc_call *call)
{
    if (takes_replies(call) && call->outbox.size < OUTBOX_LONG_BYTES &&
        !rpc_budget_is_congested(call->connection)) {
        return true;
    }
    call->wants_writable = true;
    rpc_call_wait(call);
    return false;
}

void rpc_replies_end_with_http_status(struct rpc_call *call, int http_status,
                                      const struct rpc_status *status)
{
    bool was_over = call->is_over;
    call->is_over = true;
    if (was_over || !rpc_call_can_send(call)) {
        return;
    }
    if (rpc_call_is_plain(call)) {
        rpc_plain_end(call, http_status, status);
        return;
    }
    if (status != NULL) {
        call->error = rpc_error_trailers_create(status, call->server->options.error_domain);
    }
    if (!call->response_started) {
        submit_trailers_only(call, http_status);
    } else if (call->outbox.size == 0) {
        submit_trailers(call);
    } else {
        call->trailers_due = true;
    }
    rpc_session_schedule(call->connection->session);
}

void rpc_replies_end(struct rpc_call *call, const struct rpc_status *status)
{
    rpc_replies_end_with_http_status(call, 0, status);
}

void rpc_replies_discard(struct rpc_call *call)
{
    rpc_outbox_free(&call->outbox);
    rpc_budget_set(call, BUDGET_REPLIES, 0);
}
