/* Writing happens only in a turn, which is a libuv idle handle that is started on demand. A started
 * idle handle keeps the loop from sleeping, so output is flushed whichever phase produced it. */
#include "rpc/transport/session.h"

#include "base/assert.h"
#include "rpc/transport/deadlines.h"

enum {
    FRAME_HEADER_BYTES = 9,
    MAX_WRITE_BYTES = 256 * KIB,
    CONNECTION_WINDOW_BYTES = 1024 * MIB,
    /* Were all that waits read at once, a connection's calls would pass each stage as one crowd,
     * and only one of the stages would work at a time. */
    FRAMES_PER_TURN = 128,
    MAX_UNANSWERED_PINGS = 512,
    /* Above all the pings that one read can hold, so that our own limit is the one that acts. */
    MAX_QUEUED_ACKS = 8192,
    /* Cancelling is normal for gRPC, and cancelled calls count against the server's limits. */
    RESET_BURST = 100000,
    RESETS_PER_SECOND = 20000,
    /* No method of HTTP/1.1 begins as the preface of HTTP/2 does, for this long. */
    TELLING_PREFACE_BYTES = 3,
    MAX_TICK_MS = 1000,
    LINGER_MS = 500,
    LINGER_TICK_MS = 50,
};

static void on_handle_closed(uv_handle_t *handle)
{
    struct session *session = handle->data;
    if (--session->open_handles == 0) {
        free(session);
    }
}

static void tear_down(struct session *session)
{
    session->options.events->on_lost(session->options.owner, session->end_cause);
    nghttp2_session_del(session->http2);
    buffer_free(&session->gathered);
    free(session->refusal);
    if (session->cipher != NULL) {
        rpc_cipher_destroy(session->cipher);
    }
    rpc_socket_close(session->socket);
    uv_close((uv_handle_t *)&session->turn, on_handle_closed);
    uv_close((uv_handle_t *)&session->tick, on_handle_closed);
}

static int gather_data(nghttp2_session *http2, nghttp2_frame *frame, const uint8_t *header,
                       size_t size, nghttp2_data_source *source, void *user_data)
{
    (void)http2;
    (void)frame;
    struct session *session = user_data;
    buffer_append(&session->gathered, slice_make(header, FRAME_HEADER_BYTES));
    rpc_outbox_take(source->ptr, size, &session->gathered);
    return session->gathered.size >= MAX_WRITE_BYTES ? NGHTTP2_ERR_PAUSE : 0;
}

size_t rpc_session_offer_data(const struct outbox *outbox, size_t max_bytes, uint32_t *flags)
{
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    return MIN(outbox->size, max_bytes);
}

/* Returns true if nghttp2 has nothing more to send for now. */
static bool gather_frames(struct session *session)
{
    while (session->gathered.size < MAX_WRITE_BYTES) {
        const uint8_t *bytes = NULL;
        ssize_t size = nghttp2_session_mem_send(session->http2, &bytes);
        if (size < 0) {
            rpc_session_abort(session, nghttp2_strerror((int)size));
            return false;
        }
        if (size == 0) {
            return session->gathered.size < MAX_WRITE_BYTES;
        }
        buffer_append(&session->gathered, slice_make(bytes, (size_t)size));
    }
    return false;
}

static bool is_in_handshake(const struct session *session)
{
    return session->handshake_deadline_ms != 0;
}

static bool gather(struct session *session)
{
    if (session->protocol == SESSION_HTTP1) {
        return session->options.http1_events->gather(session->options.owner, &session->gathered,
                                                     MAX_WRITE_BYTES);
    }
    return session->protocol == SESSION_UNDECIDED || is_in_handshake(session) ||
           gather_frames(session);
}

static void flush(struct session *session)
{
    bool is_all = gather(session);
    session->unanswered_pings = 0;
    struct buffer *output = &session->gathered;
    if (session->cipher != NULL) {
        output = rpc_cipher_encrypt(session->cipher, output, is_all && session->end_cause != NULL);
    }
    int error = output->size > 0 ? rpc_socket_write(session->socket, output) : 0;
    if (error != 0) {
        rpc_session_abort(session, uv_strerror(error));
    } else if (!is_all) {
        rpc_session_schedule(session);
    } else if (session->end_cause != NULL) {
        /* Closing with input unread would reset the connection and could lose our last bytes. */
        session->is_shut_down = true;
        rpc_socket_shut_down(session->socket);
    } else if (session->http2 != NULL && !nghttp2_session_want_read(session->http2) &&
               !nghttp2_session_want_write(session->http2)) {
        rpc_session_close(session, "the connection ended with GOAWAY");
    }
}

static void take_turn(uv_idle_t *turn)
{
    struct session *session = turn->data;
    if (session->is_aborted) {
        tear_down(session);
        return;
    }
    session->frames_since_turn = 0;
    bool wants_another = session->options.events->on_turn(session->options.owner);
    if (session->is_aborted) {
        return;
    }
    if (!wants_another) {
        uv_idle_stop(turn);
    }
    if (session->is_shut_down) {
        return;
    }
    if (!rpc_socket_is_blocked(session->socket)) {
        flush(session);
    } else if (session->http2 != NULL && nghttp2_session_get_outbound_queue_size(session->http2) >
                                             session->options.max_queued_frames) {
        rpc_session_abort(session, "the peer sends but does not read");
    }
}

void rpc_session_schedule(struct session *session)
{
    uv_idle_start(&session->turn, take_turn);
}

static void check_keepalive(struct session *session, uint64_t now_ms)
{
    if (!session->wants_keepalive) {
        session->pinged_ms = 0;
    } else if (session->pinged_ms != 0) {
        if (now_ms - session->pinged_ms >= session->options.keepalive_timeout_ms) {
            rpc_session_abort(session, "the peer does not answer pings");
        }
    } else if (now_ms - session->heard_ms >= session->options.keepalive_interval_ms) {
        session->pinged_ms = now_ms;
        nghttp2_submit_ping(session->http2, NGHTTP2_FLAG_NONE, NULL);
        rpc_session_schedule(session);
    }
}

/* Closes rather than aborts, so that the other end gets the alert that says why. */
static void refuse_handshake(struct session *session, const char *cause)
{
    session->refusal = alloc_string(cause);
    rpc_session_close(session, session->refusal);
}

static void on_tick(uv_timer_t *tick)
{
    struct session *session = tick->data;
    uint64_t now_ms = uv_now(tick->loop);
    if (session->end_cause != NULL) {
        if (now_ms >= session->linger_until_ms) {
            rpc_session_abort(session, session->end_cause);
        }
    } else if (is_in_handshake(session)) {
        if (now_ms >= session->handshake_deadline_ms) {
            refuse_handshake(session, "the TLS handshake took too long");
        }
    } else {
        buffer_free(&session->gathered);
        if (session->cipher != NULL) {
            rpc_cipher_release_memory(session->cipher);
        }
        check_keepalive(session, now_ms);
        session->options.events->on_tick(session->options.owner, now_ms);
    }
}

void rpc_session_close(struct session *session, const char *cause)
{
    if (session->end_cause == NULL) {
        session->end_cause = cause;
        rpc_socket_set_reading(session->socket, true);
        session->linger_until_ms = uv_now(session->tick.loop) + LINGER_MS;
        uv_timer_start(&session->tick, on_tick, LINGER_TICK_MS, LINGER_TICK_MS);
        rpc_session_schedule(session);
    }
}

void rpc_session_abort(struct session *session, const char *cause)
{
    if (session->end_cause == NULL) {
        session->end_cause = cause;
    }
    session->is_aborted = true;
    rpc_session_schedule(session);
}

static int count_frame(nghttp2_session *http2, const nghttp2_frame_hd *header, void *user_data)
{
    struct session *session = user_data;
    if (++session->frames_since_turn >= FRAMES_PER_TURN) {
        rpc_socket_yield(session->socket);
    }
    if (header->type == NGHTTP2_PING && ++session->unanswered_pings == MAX_UNANSWERED_PINGS) {
        struct slice why = TEXT("too_many_pings");
        nghttp2_submit_goaway(http2, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(http2),
                              NGHTTP2_ENHANCE_YOUR_CALM, why.data, why.size);
        rpc_session_close(session, "the peer sent too many pings");
    }
    return 0;
}

static void receive_frames(struct session *session, struct slice bytes)
{
    ssize_t result = nghttp2_session_mem_recv(session->http2, bytes.data, bytes.size);
    if (result < 0) {
        rpc_session_abort(session, nghttp2_strerror((int)result));
    }
}

static void turn_to_http1(struct session *session)
{
    session->protocol = SESSION_HTTP1;
    nghttp2_session_del(session->http2);
    session->http2 = NULL;
    session->wants_keepalive = false;
    rpc_socket_keep_alive(session->socket, session->options.keepalive_interval_ms);
}

static void pass_on(struct session *session, struct slice bytes)
{
    if (session->protocol == SESSION_HTTP2) {
        receive_frames(session, bytes);
    } else {
        session->options.http1_events->on_bytes(session->options.owner, bytes);
    }
}

static void receive(struct session *session, struct slice bytes)
{
    if (session->protocol == SESSION_UNDECIDED) {
        size_t held = session->preface_bytes;
        size_t size = MIN(bytes.size, TELLING_PREFACE_BYTES - held);
        if (!slice_starts_with(bytes, slice_make(&NGHTTP2_CLIENT_MAGIC[held], size))) {
            turn_to_http1(session);
        } else if (held + size == TELLING_PREFACE_BYTES) {
            session->protocol = SESSION_HTTP2;
        } else {
            session->preface_bytes += size;
            return;
        }
        pass_on(session, slice_make(NGHTTP2_CLIENT_MAGIC, held));
    }
    pass_on(session, bytes);
}

static void advance_handshake(struct session *session)
{
    const char *refusal = NULL;
    if (rpc_cipher_shake_hands(session->cipher)) {
        refusal = session->options.events->on_secured(session->options.owner, session->cipher);
        if (refusal == NULL) {
            session->handshake_deadline_ms = 0;
        }
    } else {
        refusal = rpc_cipher_get_failure(session->cipher);
    }
    if (refusal != NULL) {
        refuse_handshake(session, refusal);
    }
}

static void receive_records(struct session *session, struct slice bytes)
{
    rpc_cipher_feed(session->cipher, bytes);
    if (is_in_handshake(session)) {
        advance_handshake(session);
    }
    struct slice plain;
    while (session->end_cause == NULL && !is_in_handshake(session) &&
           rpc_cipher_decrypt(session->cipher, &plain)) {
        receive(session, plain);
    }
    rpc_cipher_feed(session->cipher, SLICE_EMPTY);
    if (session->end_cause == NULL && rpc_cipher_get_failure(session->cipher) != NULL) {
        rpc_session_abort(session, rpc_cipher_get_failure(session->cipher));
    }
}

static void on_bytes(void *context, struct slice bytes)
{
    struct session *session = context;
    if (session->end_cause != NULL) {
        return;
    }
    session->heard_ms = uv_now(session->tick.loop);
    session->pinged_ms = 0;
    if (session->cipher != NULL) {
        receive_records(session, bytes);
    } else {
        receive(session, bytes);
    }
    rpc_session_schedule(session);
}

static void on_unblocked(void *context)
{
    rpc_session_schedule(context);
}

static void on_socket_error(void *context, int error)
{
    rpc_session_abort(context,
                      error == UV_EOF ? "the peer closed the connection" : uv_strerror(error));
}

static void create_http2(struct session *session)
{
    nghttp2_session_callbacks *callbacks = NULL;
    ASSERT(nghttp2_session_callbacks_new(&callbacks) == 0);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, gather_data);
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, count_frame);
    session->options.set_callbacks(callbacks);

    nghttp2_option *option = NULL;
    ASSERT(nghttp2_option_new(&option) == 0);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_max_outbound_ack(option, MAX_QUEUED_ACKS);
#ifdef HAVE_RESET_RATE_LIMIT
    nghttp2_option_set_stream_reset_rate_limit(option, RESET_BURST, RESETS_PER_SECOND);
#endif
    if (session->options.is_server) {
        /* nghttp2's checks refuse the :authority of some clients, so the server makes its own. */
        nghttp2_option_set_no_http_messaging(option, 1);
        nghttp2_option_set_no_auto_window_update(option, 1);
        ASSERT(nghttp2_session_server_new2(&session->http2, callbacks, session, option) == 0);
    } else {
        ASSERT(nghttp2_session_client_new2(&session->http2, callbacks, session, option) == 0);
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
}

struct session *rpc_session_open(uv_loop_t *loop, int fd, const struct session_options *options)
{
    static const struct socket_events events = {on_bytes, on_unblocked, on_socket_error};
    struct session *session = ALLOC(struct session);
    session->socket = rpc_socket_open(loop, fd, &events, session);
    if (session->socket == NULL) {
        free(session);
        return NULL;
    }
    session->options = *options;
    session->protocol = options->http1_events != NULL ? SESSION_UNDECIDED : SESSION_HTTP2;
    session->wants_keepalive = true;
    session->heard_ms = uv_now(loop);
    if (options->tls != NULL) {
        session->cipher = rpc_cipher_create(options->tls, options->host_name);
        session->handshake_deadline_ms = uv_now(loop) + options->handshake_timeout_ms;
    }
    create_http2(session);
    ASSERT(nghttp2_submit_settings(session->http2, NGHTTP2_FLAG_NONE, options->settings,
                                   options->setting_count) == 0);
    /* Memory is bounded by stream, so that one stalled stream never holds up the others. */
    ASSERT(nghttp2_session_set_local_window_size(session->http2, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW_BYTES) == 0);

    uv_idle_init(loop, &session->turn);
    uv_timer_init(loop, &session->tick);
    session->turn.data = session->tick.data = session;
    session->open_handles = 2;
    uint64_t shortest_ms = MIN(options->shortest_timeout_ms,
                               MIN(options->keepalive_interval_ms, options->keepalive_timeout_ms));
    uint64_t tick_ms = MIN(shortest_ms / 4 + 1, MAX_TICK_MS);
    uv_timer_start(&session->tick, on_tick, tick_ms, tick_ms);
    rpc_session_schedule(session);
    return session;
}
