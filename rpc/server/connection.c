/* One client's connection: turns HTTP/2 frames into the steps of its calls. */
#include "base/logging.h"
#include "rpc/server/internal.h"

enum {
    /* A client that takes less of its queued replies in a stall timeout is not reading. */
    MIN_PROGRESS_BYTES = 64 * KIB,
    QUEUED_FRAMES_PER_STREAM = 4,
    QUEUED_CONTROL_FRAMES = 1024,
};

static const uint8_t drain_ping[8] = {'d', 'r', 'a', 'i', 'n'};

static const struct rpc_status stalled = {
    RPC_RESOURCE_EXHAUSTED, RPC_REASON_OVERLOADED,
    "the request took too long to arrive or to get its turn; send less at once and try again"};
static const struct rpc_status closed = {RPC_UNAVAILABLE, RPC_REASON_CLOSED,
                                         "the server shut down; try another"};
static const struct rpc_status outcome_unknown = {
    RPC_UNKNOWN, RPC_REASON_OUTCOME_UNKNOWN,
    "the server shut down during the call, which may or may not take effect"};

/* A handler may finish other calls, so the next one is looked up while this one is pinned. */
static void visit_calls(struct connection *connection, void (*visit)(struct rpc_call *call))
{
    struct rpc_call *call = TAILQ_FIRST(&connection->calls);
    while (call != NULL) {
        rpc_call_pin(call);
        visit(call);
        struct rpc_call *next = TAILQ_NEXT(call, link);
        rpc_call_unpin(call);
        call = next;
    }
}

static int on_begin_headers(nghttp2_session *http2, const nghttp2_frame *frame, void *user_data)
{
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        int32_t id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(http2, id,
                                             rpc_call_create(rpc_session_get_owner(user_data), id));
    }
    return 0;
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user_data)
{
    (void)flags;
    (void)user_data;
    struct rpc_call *call = nghttp2_session_get_stream_user_data(http2, frame->hd.stream_id);
    if (call != NULL && !call->is_over && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        rpc_headers_add(call, slice_make(name, name_size), slice_make(value, value_size));
    }
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t size, void *user_data)
{
    (void)flags;
    (void)user_data;
    nghttp2_session_consume_connection(http2, size);
    struct rpc_call *call = nghttp2_session_get_stream_user_data(http2, stream_id);
    if (call != NULL) {
        rpc_requests_append(call, slice_make(data, size));
    }
    return 0;
}

static void receive_request_frame(struct rpc_call *call, const nghttp2_frame *frame)
{
    rpc_call_pin(call);
    call->is_half_closed = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST &&
        !call->is_over) {
        rpc_headers_finish(call);
    }
    rpc_call_advance(call);
    rpc_call_unpin(call);
}

static int on_frame_received(nghttp2_session *http2, const nghttp2_frame *frame, void *user_data)
{
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) {
        struct rpc_call *call = nghttp2_session_get_stream_user_data(http2, frame->hd.stream_id);
        if (call != NULL) {
            receive_request_frame(call, frame);
        }
    } else if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0) {
        struct connection *connection = rpc_session_get_owner(user_data);
        if (connection->goaway == GOAWAY_PINGED &&
            memcmp(frame->ping.opaque_data, drain_ping, sizeof drain_ping) == 0) {
            rpc_connection_send_last_goaway(connection);
        }
    }
    return 0;
}

/* Submitted any earlier, the reset would discard the response. */
static void stop_request_if_answered(nghttp2_session *http2, const nghttp2_frame *sent)
{
    if ((sent->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0 &&
        nghttp2_session_get_stream_remote_close(http2, sent->hd.stream_id) == 0) {
        nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, sent->hd.stream_id, NGHTTP2_NO_ERROR);
    }
}

static int on_frame_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *user_data)
{
    struct connection *connection = rpc_session_get_owner(user_data);
    int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_DATA) {
        connection->owed_bytes -= MIN(connection->owed_bytes, frame->hd.length);
        struct rpc_call *call = nghttp2_session_get_stream_user_data(http2, id);
        if (call != NULL) {
            rpc_budget_set(call, BUDGET_REPLIES, call->outbox.size);
        }
        stop_request_if_answered(http2, frame);
    } else if (frame->hd.type == NGHTTP2_HEADERS) {
        stop_request_if_answered(http2, frame);
    } else if (frame->hd.type == NGHTTP2_GOAWAY && connection->goaway == GOAWAY_NOTICE) {
        /* Submitted any earlier, the ping would overtake the notice. */
        connection->goaway = GOAWAY_PINGED;
        nghttp2_submit_ping(http2, NGHTTP2_FLAG_NONE, drain_ping);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *http2, int32_t stream_id, uint32_t error,
                            void *user_data)
{
    (void)error;
    (void)user_data;
    struct rpc_call *call = nghttp2_session_get_stream_user_data(http2, stream_id);
    if (call != NULL) {
        rpc_call_pin(call);
        rpc_call_leave_wire(call);
        rpc_call_unpin(call);
    }
    return 0;
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}

void rpc_connection_wake(struct connection *connection)
{
    if (connection->waiting_count > 0 && connection->session != NULL) {
        connection->is_woken = true;
        rpc_session_schedule(connection->session);
    }
}

static bool on_turn(void *owner)
{
    struct connection *connection = owner;
    size_t count = connection->is_woken ? connection->waiting_count : 0;
    connection->is_woken = false;
    for (; count > 0 && connection->waiting_count > 0; count--) {
        struct rpc_call *call = TAILQ_FIRST(&connection->waiting);
        rpc_call_pin(call);
        rpc_call_stop_waiting(call);
        rpc_call_advance(call);
        rpc_call_unpin(call);
    }
    if (connection->http1 != NULL) {
        rpc_http1_take_turn(connection);
    }
    return connection->is_woken;
}

static void refuse_if_stalled(struct rpc_call *call)
{
    const struct rpc_server *server = call->server;
    if (call->pending_since_ms != 0 && !call->is_over &&
        uv_now(server->loop) - call->pending_since_ms >= server->options.stall_timeout_ms) {
        rpc_requests_refuse(call, &stalled);
        rpc_call_advance(call);
    }
}

static void on_tick(void *owner, uint64_t now_ms)
{
    struct connection *connection = owner;
    if (connection->call_count == 0 && connection->goaway == GOAWAY_NONE &&
        now_ms - connection->last_call_ms >= connection->server->options.idle_timeout_ms) {
        /* A call that crosses the GOAWAY is refused unseen, so its client sends it again. */
        rpc_connection_send_last_goaway(connection);
        rpc_session_close(connection->session, "it was idle");
        return;
    }
    size_t queued = connection->used_bytes[BUDGET_REPLIES];
    /* No ping finds out a client of HTTP/1.1 that leaves the end of a response unread. */
    queued += connection->http1 != NULL && rpc_socket_is_blocked(connection->session->socket);
    if (connection->owed_bytes == 0 || queued < connection->owed_bytes) {
        connection->owed_bytes = MIN(queued, MIN_PROGRESS_BYTES);
        connection->owed_since_ms = now_ms;
    } else if (now_ms - connection->owed_since_ms >= connection->server->options.stall_timeout_ms) {
        LOG_WARN("closing a connection whose client does not read its replies");
        rpc_session_abort(connection->session, "the client does not read its replies");
        return;
    }
    visit_calls(connection, refuse_if_stalled);
}

static void on_lost(void *owner, const char *cause)
{
    struct connection *connection = owner;
    const struct rpc_server *server = connection->server;
    LOG_DEBUG("a connection closed: %s", cause);
    if (connection->session->refusal != NULL && server->options.on_refused != NULL &&
        !server->is_destroyed) {
        server->options.on_refused(server->options.context, connection->remote_host, cause);
    }
    visit_calls(connection, rpc_call_leave_wire);
    connection->session = NULL;
    rpc_http1_destroy(connection->http1);
    connection->http1 = NULL;
    rpc_shares_give_back(&connection->server->connections_by_host, connection->share);
    TAILQ_REMOVE(&connection->server->waking_order, connection, waking_link);
    rpc_server_note_connection_lost(connection->server);
    rpc_connection_free_if_unused(connection);
}

static const char *on_secured(void *owner, const struct cipher *cipher)
{
    struct connection *connection = owner;
    const struct rpc_server_options *options = &connection->server->options;
    connection->tls_peer = rpc_cipher_describe_peer(cipher, &connection->arena);
    return options->check_peer == NULL
               ? NULL
               : options->check_peer(options->context, connection->tls_peer);
}

void rpc_connection_open(struct rpc_server *server, int fd)
{
    static const struct session_events events = {on_turn, on_tick, on_lost, on_secured};
    const struct rpc_server_options *limits = &server->options;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)limits->max_streams},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, (uint32_t)limits->stream_window_bytes},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)limits->max_header_bytes},
    };
    struct connection *connection = ALLOC(struct connection);
    struct session_options options = {
        .is_server = true,
        .events = &events,
        .http1_events = server->serves_plain_http ? &rpc_http1_events : NULL,
        .owner = connection,
        .set_callbacks = set_callbacks,
        .settings = settings,
        .setting_count = COUNT_OF(settings),
        .keepalive_interval_ms = limits->keepalive_interval_ms,
        .keepalive_timeout_ms = limits->keepalive_timeout_ms,
        .shortest_timeout_ms = MIN(MIN(limits->stall_timeout_ms, limits->handshake_timeout_ms),
                                   limits->idle_timeout_ms),
        .max_queued_frames = QUEUED_FRAMES_PER_STREAM * limits->max_streams + QUEUED_CONTROL_FRAMES,
        .tls = limits->tls,
        .handshake_timeout_ms = limits->handshake_timeout_ms,
    };
    connection->session = rpc_session_open(server->loop, fd, &options);
    if (connection->session == NULL) {
        free(connection);
        return;
    }
    connection->server = server;
    connection->remote_host =
        rpc_socket_get_remote_host(connection->session->socket, &connection->arena);
    connection->local_port = rpc_socket_get_local_port(connection->session->socket);
    TAILQ_INIT(&connection->calls);
    TAILQ_INIT(&connection->waiting);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    TAILQ_INSERT_TAIL(&server->waking_order, connection, waking_link);
    server->open_connection_count++;
    connection->pool = limits->separates_strangers ? &server->strangers : &server->known;
    connection->last_call_ms = uv_now(server->loop);
    connection->share =
        rpc_shares_take(&server->connections_by_host, slice_from_text(connection->remote_host),
                        limits->max_host_connections);
    if (connection->share == NULL) {
        LOG_FEW_WARN("refused a connection from %s, which has too many", connection->remote_host);
        rpc_session_abort(connection->session, "its host has too many connections");
    }
}

void rpc_connection_free_if_unused(struct connection *connection)
{
    struct rpc_server *server = connection->server;
    if (connection->session == NULL && connection->call_count == 0) {
        TAILQ_REMOVE(&server->connections, connection, link);
        arena_free(&connection->arena);
        free(connection);
        rpc_server_free_if_unused(server);
    }
}

void rpc_connection_announce_drain(struct connection *connection)
{
    if (connection->goaway == GOAWAY_LAST) {
        return;
    }
    connection->goaway = GOAWAY_NOTICE;
    if (connection->session->http2 != NULL) {
        nghttp2_submit_shutdown_notice(connection->session->http2);
    }
    rpc_session_schedule(connection->session);
    visit_calls(connection, rpc_call_wait);
    rpc_connection_wake(connection);
}

void rpc_connection_send_last_goaway(struct connection *connection)
{
    if (connection->goaway == GOAWAY_LAST) {
        return;
    }
    connection->goaway = GOAWAY_LAST;
    struct session *session = connection->session;
    if (session->protocol == SESSION_HTTP2) {
        nghttp2_submit_goaway(session->http2, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(session->http2),
                              NGHTTP2_NO_ERROR, NULL, 0);
    } else if (session->protocol == SESSION_UNDECIDED) {
        rpc_session_close(session, "it never carried a call");
    }
    rpc_session_schedule(session);
}

static void cut_off(struct rpc_call *call)
{
    bool may_take_effect = call->has_started && !call->method->safe_to_repeat;
    rpc_call_abort(call, may_take_effect ? &outcome_unknown : &closed);
}

void rpc_connection_end_grace(struct connection *connection)
{
    rpc_connection_send_last_goaway(connection);
    visit_calls(connection, cut_off);
    rpc_session_close(connection->session, "the server shut down");
}
