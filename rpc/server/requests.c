/* The receiving half of a call: flow control, and the way from bytes to its handler.
 *
 * A stream's window is reopened only for bytes that were handed over, or that belong to a message
 * whose whole size is charged to the receiving budget. Anything else stays within one window. */
#include "rpc/server/internal.h"
#include "rpc/wire/fields.h"

static const struct rpc_status truncated = {RPC_INTERNAL, RPC_REASON_INVALID_ARGUMENT,
                                            "the request is truncated: it ends inside a message"};
static const struct rpc_status not_one_message = {RPC_UNIMPLEMENTED, RPC_REASON_INVALID_ARGUMENT,
                                                  "this method takes exactly one message"};
static const struct rpc_status too_much_unread = {
    RPC_RESOURCE_EXHAUSTED, RPC_REASON_OVERLOADED,
    "too many requests are waiting; send less at once and try again"};

static bool is_streamed(const struct rpc_call *call)
{
    return call->method->kind == RPC_BIDI_STREAMING;
}

void rpc_requests_append(struct rpc_call *call, struct slice bytes)
{
    if (!call->is_over && !call->requests_ended && call->refusal.code == RPC_OK) {
        rpc_inbox_append(&call->inbox, bytes);
    }
}

void rpc_requests_discard(struct rpc_call *call)
{
    rpc_inbox_free(&call->inbox);
    call->credited_bytes = 0;
    call->pending_since_ms = 0;
    rpc_budget_set(call, BUDGET_UNREAD, 0);
    rpc_budget_set(call, BUDGET_RECEIVING, 0);
}

void rpc_requests_refuse(struct rpc_call *call, const struct rpc_status *status)
{
    if (call->has_started) {
        call->refusal = *status;
        call->refusal.message = arena_string(&call->arena, status->message);
    } else {
        rpc_replies_end(call, status);
    }
    rpc_requests_discard(call);
}

/* Reopens the window for the first `size` bytes of the inbox. */
static void credit(struct rpc_call *call, size_t size)
{
    if (size > call->credited_bytes && !call->is_half_closed) {
        struct session *session = call->connection->session;
        if (session->http2 != NULL) {
            nghttp2_session_consume_stream(session->http2, call->stream_id,
                                           size - call->credited_bytes);
        }
        rpc_session_schedule(session);
    }
    call->credited_bytes = size;
}

void rpc_requests_drop(struct rpc_call *call, size_t size)
{
    credit(call, size);
    rpc_inbox_drop(&call->inbox, size);
    call->credited_bytes = 0;
    call->plain.scan = (struct rpc_scan){0};
    call->plain.has_found_end = false;
}

static void let_in(struct rpc_call *call, size_t framed_bytes)
{
    if (call->used_bytes[BUDGET_RECEIVING] == 0) {
        if (rpc_budget_is_spent(call->connection, BUDGET_RECEIVING)) {
            rpc_call_wait(call);
            return;
        }
        rpc_budget_set(call, BUDGET_RECEIVING, framed_bytes);
        if (!rpc_call_is_plain(call)) {
            rpc_inbox_reserve(&call->inbox, framed_bytes);
        }
        nghttp2_session *http2 = call->connection->session->http2;
        if (http2 != NULL && !is_streamed(call) &&
            framed_bytes > call->server->options.stream_window_bytes) {
            /* Saves a round trip for each window. A byte beyond the message ends the call. */
            nghttp2_session_set_local_window_size(http2, NGHTTP2_FLAG_NONE, call->stream_id,
                                                  (int32_t)MIN(framed_bytes, INT32_MAX));
        }
    }
    credit(call, inbox_get_size(&call->inbox));
}

struct decoded {
    struct buffer inflated;
    struct slice bytes;
    void *message;
};

/* Refuses the call's requests if this one is bad. */
static bool decode(struct rpc_call *call, const struct inbox_message *framed, struct arena *arena,
                   struct decoded *decoded)
{
    const struct rpc_method *method = call->method;
    *decoded = (struct decoded){.bytes = framed->bytes};
    const struct rpc_status *error = NULL;
    if (framed->is_compressed) {
        error = rpc_inbox_inflate(call->headers.encoding, framed->bytes, call->max_request_bytes,
                                  &decoded->inflated);
        decoded->bytes = buffer_slice(&decoded->inflated);
    }
    struct rpc_status unparsable;
    if (error == NULL && method->request_type != NULL) {
        decoded->message =
            (rpc_call_is_plain(call) ? call->plain.codec->decode : rpc_fields_unpack_checked)(
                method->request_type, decoded->bytes, arena, &unparsable);
        error = decoded->message == NULL ? &unparsable : NULL;
    }
    if (error != NULL) {
        rpc_requests_refuse(call, error);
        buffer_free(&decoded->inflated);
    }
    return error == NULL;
}

static void start_with_request(struct rpc_call *call, const struct inbox_message *framed)
{
    struct decoded decoded;
    if (!decode(call, framed, &call->arena, &decoded)) {
        return;
    }
    call->request = decoded.message;
    if (decoded.message == NULL) {
        struct buffer *owner = framed->is_compressed ? &decoded.inflated : &call->inbox.buffer;
        call->raw_request = decoded.bytes;
        call->raw_storage = *owner;
        *owner = (struct buffer){0};
    }
    buffer_free(&decoded.inflated);
    call->requests_ended = true;
    rpc_requests_discard(call);
    rpc_budget_set(call, BUDGET_RUNNING, call->arena.used_bytes + call->raw_storage.capacity);
    rpc_call_start_handler(call);
}

/* Returns true if the first message is whole. Otherwise awaits the rest, or refuses it. */
static bool find_message(struct rpc_call *call, struct inbox_message *framed)
{
    const struct rpc_status *error =
        rpc_call_is_plain(call) ? rpc_plain_peek(call, framed)
                                : rpc_inbox_peek(&call->inbox, call->max_request_bytes, framed);
    if (error != NULL) {
        rpc_requests_refuse(call, error);
    } else if (!framed->is_whole && call->is_half_closed) {
        rpc_requests_refuse(call, inbox_get_size(&call->inbox) > 0 ? &truncated : &not_one_message);
    } else if (!framed->is_whole && framed->framed_bytes > 0) {
        let_in(call, framed->framed_bytes);
    }
    return framed->is_whole;
}

static bool has_room_for_work(const struct connection *connection)
{
    return !rpc_budget_is_congested(connection) && !rpc_budget_is_spent(connection, BUDGET_RUNNING);
}

static void advance_single(struct rpc_call *call)
{
    struct inbox_message framed;
    if (!find_message(call, &framed)) {
        return;
    }
    if (inbox_get_size(&call->inbox) > framed.framed_bytes) {
        rpc_requests_refuse(call, &not_one_message);
        return;
    }
    if (call->used_bytes[BUDGET_RECEIVING] > 0) {
        credit(call, framed.framed_bytes);
    }
    if (!call->is_half_closed) {
        return;
    }
    if (has_room_for_work(call->connection)) {
        start_with_request(call, &framed);
    } else {
        rpc_call_wait(call);
    }
}

static void deliver_message(struct rpc_call *call, const struct inbox_message *framed)
{
    struct arena *arena = &call->server->message_arena;
    struct decoded decoded;
    if (decode(call, framed, arena, &decoded)) {
        if (call->events->on_message != NULL) {
            call->events->on_message(call->context, decoded.message, decoded.bytes);
        }
        buffer_free(&decoded.inflated);
        rpc_requests_drop(call, framed->framed_bytes);
        call->pending_since_ms = 0;
        rpc_budget_set(call, BUDGET_RECEIVING, 0);
    }
    arena_reset(arena);
}

static void deliver_messages(struct rpc_call *call)
{
    while (!call->is_over && !call->is_paused && inbox_get_size(&call->inbox) > 0) {
        if (rpc_call_is_plain(call) && !rpc_plain_skip_to_message(call)) {
            return;
        }
        if (call->pending_since_ms == 0) {
            call->pending_since_ms = uv_now(call->server->loop);
        }
        struct inbox_message framed;
        if (!find_message(call, &framed)) {
            return;
        }
        if (!has_room_for_work(call->connection)) {
            rpc_call_wait(call);
            return;
        }
        deliver_message(call, &framed);
    }
}

static void report_end_if_reached(struct rpc_call *call)
{
    const struct rpc_status *error = call->refusal.code == RPC_OK ? NULL : &call->refusal;
    bool is_reached = error != NULL || (call->is_half_closed && inbox_get_size(&call->inbox) == 0);
    if (!is_reached || call->is_over || call->is_paused) {
        return;
    }
    call->requests_ended = true;
    if (call->events->on_requests_end != NULL) {
        call->events->on_requests_end(call->context, error);
    } else {
        rpc_call_abort(call, error);
    }
}

/* A client may fill the window of every stream it opens, and only a refusal takes that back. */
static void bound_unread_bytes(struct rpc_call *call)
{
    size_t unread = inbox_get_size(&call->inbox) - call->credited_bytes;
    bool has_grown = unread > call->used_bytes[BUDGET_UNREAD];
    rpc_budget_set(call, BUDGET_UNREAD, unread);
    if (has_grown && !call->is_over && rpc_budget_is_spent(call->connection, BUDGET_UNREAD)) {
        rpc_requests_refuse(call, &too_much_unread);
    }
}

void rpc_requests_advance(struct rpc_call *call)
{
    if (call->requests_ended) {
        return;
    }
    if (!is_streamed(call)) {
        advance_single(call);
        bound_unread_bytes(call);
        return;
    }
    if (!call->has_started) {
        rpc_call_start_handler(call);
    }
    deliver_messages(call);
    bound_unread_bytes(call);
    report_end_if_reached(call);
}

void *rpc_call_get_request(const struct rpc_call *call)
{
    return call->request;
}

struct slice rpc_call_get_request_bytes(const struct rpc_call *call)
{
    return call->raw_request;
}

void rpc_call_pause(struct rpc_call *call)
{
    call->is_paused = true;
    call->pending_since_ms = 0;
}

void rpc_call_resume(struct rpc_call *call)
{
    if (call->is_paused) {
        call->is_paused = false;
        rpc_call_wait(call);
        rpc_connection_wake(call->connection);
    }
}

void rpc_call_set_kept_bytes(struct rpc_call *call, size_t bytes)
{
    rpc_budget_set(call, BUDGET_RUNNING, bytes);
}

void rpc_call_set_max_request_bytes(struct rpc_call *call, size_t bytes)
{
    call->max_request_bytes = bytes;
}
