/* A call's life: from its first header, through its handler, to the release of its memory. */
#include "base/assert.h"
#include "rpc/server/internal.h"

static const struct rpc_call_events no_events;

struct rpc_call *rpc_call_create(struct connection *connection, int32_t stream_id)
{
    struct rpc_call *call = ALLOC(struct rpc_call);
    call->connection = connection;
    call->server = connection->server;
    call->stream_id = stream_id;
    call->is_on_wire = true;
    call->events = &no_events;
    call->pending_since_ms = uv_now(call->server->loop);
    STAILQ_INIT(&call->headers.metadata);
    TAILQ_INSERT_TAIL(&connection->calls, call, link);
    connection->call_count++;
    connection->pool->call_count++;
    return call;
}

static void free_call(struct rpc_call *call)
{
    struct connection *connection = call->connection;
    TAILQ_REMOVE(&connection->calls, call, link);
    connection->call_count--;
    connection->last_call_ms = uv_now(call->server->loop);
    connection->pool->call_count--;
    rpc_shares_give_back(&call->server->calls_by_holder, call->share);
    rpc_error_trailers_destroy(call->error);
    buffer_free(&call->hint);
    free(call);
    rpc_connection_free_if_unused(connection);
}

bool rpc_call_take_share(struct rpc_call *call, struct slice holder, size_t max_count)
{
    call->share = rpc_shares_take(&call->server->calls_by_holder, holder, max_count);
    return call->share != NULL;
}

void rpc_call_pin(struct rpc_call *call)
{
    call->pins++;
}

void rpc_call_unpin(struct rpc_call *call)
{
    if (--call->pins > 0 || !call->is_over) {
        return;
    }
    rpc_call_stop_waiting(call);
    rpc_requests_discard(call);
    if (call->is_held) {
        return;
    }
    arena_free(&call->arena);
    buffer_free(&call->raw_storage);
    rpc_budget_set(call, BUDGET_RUNNING, 0);
    if (!call->is_on_wire) {
        free_call(call);
    }
}

void rpc_call_wait(struct rpc_call *call)
{
    if (!call->is_waiting && !call->is_over) {
        call->is_waiting = true;
        TAILQ_INSERT_TAIL(&call->connection->waiting, call, waiting_link);
        call->connection->waiting_count++;
    }
}

void rpc_call_stop_waiting(struct rpc_call *call)
{
    if (call->is_waiting) {
        call->is_waiting = false;
        TAILQ_REMOVE(&call->connection->waiting, call, waiting_link);
        call->connection->waiting_count--;
    }
}

void rpc_call_start_handler(struct rpc_call *call)
{
    call->has_started = true;
    call->is_held = true;
    call->pending_since_ms = 0;
    call->method->handler(call, call->method->context);
}

void rpc_call_advance(struct rpc_call *call)
{
    if (call->is_over || call->method == NULL || call->connection->session->end_cause != NULL) {
        return;
    }
    rpc_requests_advance(call);
    if (!call->is_over && call->wants_writable && rpc_call_is_writable(call)) {
        call->wants_writable = false;
        if (call->events->on_writable != NULL) {
            call->events->on_writable(call->context);
        }
    }
    if (!call->is_over && call->has_started && call->server->is_draining && !call->knows_of_drain) {
        call->knows_of_drain = true;
        if (call->events->on_drain != NULL) {
            call->events->on_drain(call->context);
        }
    }
}

static void cancel(struct rpc_call *call)
{
    call->is_over = true;
    const struct rpc_call_events *events = call->events;
    call->events = &no_events;
    if (events->on_cancel != NULL) {
        events->on_cancel(call->context);
    }
}

void rpc_call_abort(struct rpc_call *call, const struct rpc_status *status)
{
    rpc_replies_end(call, status);
    cancel(call);
}

void rpc_call_reset(struct rpc_call *call, uint32_t http2_error)
{
    struct session *session = call->connection->session;
    nghttp2_submit_rst_stream(session->http2, NGHTTP2_FLAG_NONE, call->stream_id, http2_error);
    rpc_session_schedule(session);
    rpc_replies_discard(call);
    cancel(call);
}

void rpc_call_leave_wire(struct rpc_call *call)
{
    if (call->is_on_wire) {
        call->is_on_wire = false;
        rpc_deadlines_clear(call->server->deadlines, &call->deadline);
        rpc_replies_discard(call);
        cancel(call);
    }
}

static void on_deadline(struct deadline *deadline)
{
    static const struct rpc_status too_late = {RPC_DEADLINE_EXCEEDED, NULL,
                                               "context deadline exceeded"};
    struct rpc_call *call = CONTAINER_OF(deadline, struct rpc_call, deadline);
    rpc_call_pin(call);
    if (!rpc_call_is_plain(call)) {
        rpc_call_reset(call, NGHTTP2_CANCEL);
    } else if (!call->is_over) {
        rpc_call_abort(call, &too_late);
    }
    rpc_call_unpin(call);
}

void rpc_call_start_deadline(struct rpc_call *call)
{
    rpc_deadlines_set(call->server->deadlines, &call->deadline, call->headers.timeout_ms,
                      on_deadline);
}

static void leave_handler(struct rpc_call *call, const struct rpc_status *status)
{
    ASSERT(call->is_held);
    rpc_call_pin(call);
    rpc_replies_end(call, status);
    call->is_held = false;
    call->events = &no_events;
    rpc_call_unpin(call);
}

void rpc_call_finish(struct rpc_call *call)
{
    leave_handler(call, NULL);
}

void rpc_call_fail(struct rpc_call *call, const struct rpc_status *status)
{
    ASSERT(status->code != RPC_OK);
    leave_handler(call, status);
}

void rpc_call_reply(struct rpc_call *call, const ProtobufCMessage *message)
{
    rpc_call_send(call, message);
    rpc_call_finish(call);
}

void rpc_call_reply_bytes(struct rpc_call *call, struct slice bytes)
{
    rpc_call_send_bytes(call, bytes);
    rpc_call_finish(call);
}

void rpc_call_set_events(struct rpc_call *call, const struct rpc_call_events *events, void *context)
{
    call->events = events;
    call->context = context;
}

struct arena *rpc_call_get_arena(struct rpc_call *call)
{
    return &call->arena;
}

const char *rpc_call_get_path(const struct rpc_call *call)
{
    return call->method->path;
}

const struct rpc_tls_peer *rpc_call_get_tls_peer(const struct rpc_call *call)
{
    return call->connection->tls_peer;
}

const char *rpc_call_get_remote_host(const struct rpc_call *call)
{
    return call->connection->remote_host;
}

uint16_t rpc_call_get_local_port(const struct rpc_call *call)
{
    return call->connection->local_port;
}

void *rpc_call_get_connection_notes(const struct rpc_call *call, size_t size)
{
    struct connection *connection = call->connection;
    if (connection->notes == NULL) {
        connection->notes = arena_zeroed(&connection->arena, 1, size);
    }
    return connection->notes;
}

uint64_t *rpc_call_get_connection_memo(const struct rpc_call *call)
{
    return &call->connection->memo;
}

void rpc_call_close_connection(struct rpc_call *call)
{
    if (call->connection->session != NULL) {
        rpc_session_abort(call->connection->session, "a handler closed it");
    }
}

uint64_t rpc_call_get_remaining_ms(const struct rpc_call *call)
{
    return call->headers.has_timeout ? rpc_deadline_get_remaining_ms(&call->deadline)
                                     : RPC_NO_DEADLINE;
}

bool rpc_call_is_cancelled(const struct rpc_call *call)
{
    return call->is_over;
}
