/* Keeps a connection for the calls that need one. */
#include <signal.h>

#include "base/assert.h"
#include "rpc/client/internal.h"
#include "rpc/transport/dialer.h"

/* The values outlive the channel's connections, so nghttp2 need not copy them for each call. */
static void add_fixed_header(struct rpc_channel *channel, const char *name, const char *value)
{
    nghttp2_nv header = rpc_session_make_header(name, slice_from_text(value));
    header.flags = NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE;
    VECTOR_PUSH(&channel->headers, header);
    channel->fixed_header_count++;
}

static void add_fixed_headers(struct rpc_channel *channel)
{
    add_fixed_header(channel, ":method", "POST");
    add_fixed_header(channel, ":scheme", channel->options.tls != NULL ? "https" : "http");
    ASSERT(channel->headers.count == PATH_HEADER_INDEX);
    add_fixed_header(channel, ":path", "");
    add_fixed_header(channel, ":authority", channel->authority);
    add_fixed_header(channel, "content-type", "application/grpc");
    add_fixed_header(channel, "te", "trailers");
    if (channel->options.authorization != NULL) {
        add_fixed_header(channel, "authorization", channel->options.authorization);
    }
}

struct rpc_channel *rpc_channel_create(uv_loop_t *loop, const char *address,
                                       const struct rpc_channel_options *options)
{
    struct rpc_address parsed;
    if (!rpc_address_parse(address, &parsed)) {
        return NULL;
    }
    signal(SIGPIPE, SIG_IGN);
    struct rpc_channel *channel = ALLOC(struct rpc_channel);
    channel->loop = loop;
    channel->options = *options;
    DEFAULT_TO(channel->options.max_message_bytes, 16 * MIB);
    DEFAULT_TO(channel->options.connect_timeout_ms, 3000);
    DEFAULT_TO(channel->options.keepalive_interval_ms, 10000);
    DEFAULT_TO(channel->options.keepalive_timeout_ms, 10000);
    channel->authority = alloc_string(address);
    channel->address = parsed;
    add_fixed_headers(channel);
    channel->deadlines = rpc_deadlines_create(loop);
    uv_idle_init(loop, &channel->turn);
    channel->turn.data = channel;
    TAILQ_INIT(&channel->waiting);
    TAILQ_INIT(&channel->due);
    return channel;
}

void rpc_channel_fail_waiting(struct rpc_channel *channel, const char *cause)
{
    /* Calls that the callbacks start get a new attempt. */
    uint64_t last_serial = channel->last_serial;
    char *message = alloc_format("cannot connect: %s", cause);
    struct rpc_stream *stream = NULL;
    while ((stream = TAILQ_FIRST(&channel->waiting)) != NULL && stream->serial <= last_serial) {
        rpc_stream_fail(stream, RPC_UNAVAILABLE, message);
    }
    free(message);
}

static void on_dialled(void *context, int result)
{
    struct rpc_channel *channel = context;
    channel->dialer = NULL;
    channel->current = result >= 0 ? rpc_link_open(channel, result) : NULL;
    if (channel->current == NULL) {
        rpc_channel_fail_waiting(channel, uv_strerror(result < 0 ? result : UV_ENOTCONN));
    }
}

static void send_waiting(struct rpc_channel *channel)
{
    struct rpc_stream *stream = NULL;
    while ((stream = TAILQ_FIRST(&channel->waiting)) != NULL &&
           rpc_link_has_room(channel->current) && !stream->is_cancelled) {
        TAILQ_REMOVE(&channel->waiting, stream, entry);
        stream->is_waiting = false;
        rpc_link_submit(channel->current, stream);
    }
    if (stream != NULL && channel->current == NULL && channel->dialer == NULL) {
        channel->dialer =
            rpc_dialer_start(channel->loop, &channel->address, channel->options.connect_timeout_ms,
                             on_dialled, channel);
    }
}

static void on_turn_closed(uv_handle_t *turn)
{
    struct rpc_channel *channel = turn->data;
    arena_free(&channel->message_arena);
    VECTOR_FREE(&channel->headers);
    free(channel->authority);
    free(channel);
}

/* Each link asks for another turn as it goes. */
static void wind_up(struct rpc_channel *channel)
{
    rpc_channel_fail_waiting(channel, "the channel is closed");
    if (LIST_EMPTY(&channel->links)) {
        rpc_deadlines_destroy(channel->deadlines);
        uv_close((uv_handle_t *)&channel->turn, on_turn_closed);
    }
}

static void take_turn(uv_idle_t *turn)
{
    struct rpc_channel *channel = turn->data;
    uv_idle_stop(turn);
    for (size_t count = channel->due_count; count > 0 && channel->due_count > 0; count--) {
        rpc_stream_run_deferred_callback(TAILQ_FIRST(&channel->due));
    }
    if (channel->is_destroyed) {
        wind_up(channel);
    } else {
        send_waiting(channel);
    }
}

void rpc_channel_schedule(struct rpc_channel *channel)
{
    uv_idle_start(&channel->turn, take_turn);
}

void rpc_channel_start_stream(struct rpc_channel *channel, struct rpc_stream *stream)
{
    ASSERT(!channel->is_destroyed);
    stream->serial = ++channel->last_serial;
    if (TAILQ_EMPTY(&channel->waiting) && rpc_link_has_room(channel->current)) {
        rpc_link_submit(channel->current, stream);
    } else {
        stream->is_waiting = true;
        TAILQ_INSERT_TAIL(&channel->waiting, stream, entry);
        rpc_channel_schedule(channel);
    }
}

void rpc_channel_destroy(struct rpc_channel *channel)
{
    channel->is_destroyed = true;
    if (channel->dialer != NULL) {
        rpc_dialer_cancel(channel->dialer);
    }
    struct link *link = NULL;
    LIST_FOREACH (link, &channel->links, entry) {
        rpc_session_abort(link->session, "the channel is closed");
    }
    rpc_channel_schedule(channel);
}
