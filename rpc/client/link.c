/* One connection of a channel: puts streams on the wire and routes frames back to them. */
#include "base/assert.h"
#include "rpc/client/internal.h"

enum {
    STREAM_WINDOW_BYTES = 4 * MIB,
    MAX_STREAMS = 16384,
    MAX_QUEUED_FRAMES = 4 * MAX_STREAMS,
};

/* New calls will take another connection. */
static void retire(struct link *link)
{
    if (link->channel->current == link) {
        link->channel->current = NULL;
    }
    rpc_channel_schedule(link->channel);
}

static void leave_wire(struct link *link, struct rpc_stream *stream)
{
    TAILQ_REMOVE(&link->streams, stream, entry);
    link->stream_count--;
    link->session->wants_keepalive = link->stream_count > 0;
    stream->link = NULL;
    if (!TAILQ_EMPTY(&link->channel->waiting)) {
        rpc_channel_schedule(link->channel);
    }
}

static struct rpc_stream *find_live_stream(nghttp2_session *http2, int32_t id)
{
    struct rpc_stream *stream = nghttp2_session_get_stream_user_data(http2, id);
    return stream == NULL || stream->has_ended ? NULL : stream;
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user_data)
{
    (void)flags;
    (void)user_data;
    struct rpc_stream *stream = find_live_stream(http2, frame->hd.stream_id);
    if (stream != NULL) {
        rpc_response_add_header(stream, slice_make(name, name_size), slice_make(value, value_size));
    }
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t size, void *user_data)
{
    (void)flags;
    (void)user_data;
    struct rpc_stream *stream = find_live_stream(http2, stream_id);
    if (stream != NULL) {
        rpc_response_add_data(stream, slice_make(data, size));
    }
    return 0;
}

static int on_frame_received(nghttp2_session *http2, const nghttp2_frame *frame, void *user_data)
{
    struct link *link = rpc_session_get_owner(user_data);
    if (frame->hd.type == NGHTTP2_SETTINGS) {
        link->is_greeted = true;
        rpc_channel_schedule(link->channel);
    } else if (frame->hd.type == NGHTTP2_GOAWAY) {
        /* A server that only ever says GOAWAY must not keep calls redialling for ever. */
        if (link->has_carried_calls) {
            retire(link);
        } else {
            rpc_session_abort(link->session, "the server is going away");
        }
    } else if ((frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
               (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) {
        struct rpc_stream *stream = find_live_stream(http2, frame->hd.stream_id);
        if (stream != NULL) {
            rpc_response_finish(stream);
        }
    }
    return 0;
}

static int on_frame_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *user_data)
{
    (void)user_data;
    struct rpc_stream *stream =
        frame->hd.type == NGHTTP2_DATA ? find_live_stream(http2, frame->hd.stream_id) : NULL;
    if (stream != NULL && stream->wants_writable && rpc_stream_is_writable(stream)) {
        rpc_stream_defer_callback(stream);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *http2, int32_t stream_id, uint32_t error,
                            void *user_data)
{
    struct rpc_stream *stream = nghttp2_session_get_stream_user_data(http2, stream_id);
    if (stream != NULL) {
        leave_wire(rpc_session_get_owner(user_data), stream);
        rpc_response_reset(stream, error);
    }
    return 0;
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}

static bool on_turn(void *owner)
{
    struct link *link = owner;
    if (link->channel->current != link && link->stream_count == 0) {
        rpc_session_close(link->session, "the connection is no longer used");
    }
    return false;
}

static void on_tick(void *owner, uint64_t now_ms)
{
    struct link *link = owner;
    if (!link->is_greeted &&
        now_ms - link->opened_ms >= link->channel->options.connect_timeout_ms) {
        rpc_session_abort(link->session, "the server sent no HTTP/2 greeting in time");
    }
}

static void on_lost(void *owner, const char *cause)
{
    struct link *link = owner;
    struct rpc_channel *channel = link->channel;
    bool failed_to_connect = channel->current == link && !link->has_carried_calls;
    retire(link);
    if (failed_to_connect) {
        rpc_channel_fail_waiting(channel, cause);
    }
    char *message = alloc_format("the connection was lost: %s", cause);
    while (link->stream_count > 0) {
        struct rpc_stream *stream = TAILQ_FIRST(&link->streams);
        leave_wire(link, stream);
        rpc_stream_fail(stream, RPC_UNAVAILABLE, message);
    }
    free(message);
    LIST_REMOVE(link, entry);
    free(link);
}

static const char *on_secured(void *owner, const struct cipher *cipher)
{
    const struct link *link = owner;
    const struct rpc_channel_options *options = &link->channel->options;
    if (options->check_peer == NULL) {
        return NULL;
    }
    struct arena arena = {0};
    const char *refusal =
        options->check_peer(options->context, rpc_cipher_describe_peer(cipher, &arena));
    arena_free(&arena);
    return refusal;
}

struct link *rpc_link_open(struct rpc_channel *channel, int fd)
{
    static const struct session_events events = {on_turn, on_tick, on_lost, on_secured};
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES},
    };
    struct link *link = ALLOC(struct link);
    struct session_options options = {
        .events = &events,
        .owner = link,
        .set_callbacks = set_callbacks,
        .settings = settings,
        .setting_count = COUNT_OF(settings),
        .keepalive_interval_ms = channel->options.keepalive_interval_ms,
        .keepalive_timeout_ms = channel->options.keepalive_timeout_ms,
        .shortest_timeout_ms = channel->options.connect_timeout_ms,
        .max_queued_frames = MAX_QUEUED_FRAMES,
        .tls = channel->options.tls,
        .host_name = channel->address.host,
        .handshake_timeout_ms = channel->options.connect_timeout_ms,
    };
    link->session = rpc_session_open(channel->loop, fd, &options);
    if (link->session == NULL) {
        free(link);
        return NULL;
    }
    /* grpc-go disconnects a client that pings with no call open. */
    link->session->wants_keepalive = false;
    link->channel = channel;
    link->opened_ms = uv_now(channel->loop);
    TAILQ_INIT(&link->streams);
    LIST_INSERT_HEAD(&channel->links, link, entry);
    return link;
}

bool rpc_link_has_room(const struct link *link)
{
    if (link == NULL || !link->is_greeted || link->session->end_cause != NULL) {
        return false;
    }
    size_t allowed = nghttp2_session_get_remote_settings(link->session->http2,
                                                         NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return link->stream_count < MIN(allowed, MAX_STREAMS);
}

static ssize_t offer_requests(nghttp2_session *http2, int32_t stream_id, uint8_t *unused,
                              size_t max_bytes, uint32_t *flags, nghttp2_data_source *source,
                              void *user_data)
{
    (void)http2;
    (void)stream_id;
    (void)unused;
    (void)user_data;
    struct rpc_stream *stream = CONTAINER_OF(source->ptr, struct rpc_stream, outbox);
    if (stream->has_ended || stream->is_cancelled ||
        (stream->outbox.size == 0 && !stream->is_send_closed)) {
        return NGHTTP2_ERR_DEFERRED;
    }
    size_t size = rpc_session_offer_data(&stream->outbox, max_bytes, flags);
    if (stream->is_send_closed && size == stream->outbox.size) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    }
    return (ssize_t)size;
}

void rpc_link_submit(struct link *link, struct rpc_stream *stream)
{
    header_list *headers = &link->channel->headers;
    headers->count = link->channel->fixed_header_count;
    headers->items[PATH_HEADER_INDEX] =
        rpc_session_make_header(":path", slice_from_text(stream->path));
    VECTOR_FOREACH (header, &stream->metadata) {
        VECTOR_PUSH(headers, *header);
    }
    char timeout[TEXT_TIMEOUT_BYTES];
    if (rpc_deadline_is_set(&stream->deadline)) {
        uint64_t remaining_ms = rpc_deadline_get_remaining_ms(&stream->deadline) + 1;
        VECTOR_PUSH(headers, rpc_session_make_header(
                                 "grpc-timeout", rpc_text_format_timeout(remaining_ms, timeout)));
    }
    nghttp2_session *http2 = link->session->http2;
    nghttp2_data_provider provider = {{.ptr = &stream->outbox}, offer_requests};
    stream->id =
        nghttp2_submit_request(http2, NULL, headers->items, headers->count, &provider, stream);
    ASSERT(stream->id > 0);
    stream->link = link;
    TAILQ_INSERT_TAIL(&link->streams, stream, entry);
    link->stream_count++;
    link->has_carried_calls = true;
    link->session->wants_keepalive = true;
    rpc_session_schedule(link->session);
    if (nghttp2_session_get_next_stream_id(http2) > INT32_MAX) {
        retire(link);
    }
}
