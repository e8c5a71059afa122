/* What the files of the client share.
 *
 * A stream waits in its channel until a link has room for it. It is freed once its caller has had
 * the result and nghttp2 has closed it, in either order. */
#pragma once

#include "base/vector.h"
#include "rpc/address.h"
#include "rpc/client.h"
#include "rpc/transport/deadlines.h"
#include "rpc/transport/session.h"
#include "rpc/wire/inbox.h"

TAILQ_HEAD(stream_list, rpc_stream);
typedef VECTOR(nghttp2_nv) header_list;

enum { PATH_HEADER_INDEX = 2 };

struct rpc_channel {
    uv_loop_t *loop;
    struct rpc_channel_options options;
    char *authority;
    struct rpc_address address;
    struct deadlines *deadlines;
    struct arena message_arena; /* For the reply being handled. */
    header_list headers; /* Of the call being submitted. It starts with those that all share. */
    size_t fixed_header_count;
    uv_idle_t turn;
    bool is_destroyed;

    struct dialer *dialer;
    struct link *current; /* Where new calls go; NULL if none. */
    LIST_HEAD(, link) links;
    struct stream_list waiting;
    TAILQ_HEAD(, rpc_stream) due; /* Those with a callback to run on the next turn. */
    size_t due_count;
    uint64_t last_serial;
};

/* One connection of a channel. */
struct link {
    LIST_ENTRY(link) entry;
    struct rpc_channel *channel;
    struct session *session;
    bool is_greeted; /* The server's SETTINGS have come. */
    bool has_carried_calls;
    uint64_t opened_ms;
    struct stream_list streams;
    size_t stream_count;
};

struct rpc_stream {
    TAILQ_ENTRY(rpc_stream) entry; /* In the channel's waiting list, or its link's. */
    TAILQ_ENTRY(rpc_stream) due_entry;
    struct rpc_channel *channel;
    struct link *link; /* NULL unless on the wire. */
    uint64_t serial;   /* Counts the channel's calls. */
    int32_t id;        /* Zero until submitted. */
    struct deadline deadline;
    struct arena arena;

    const ProtobufCMessageDescriptor *reply_type;
    struct rpc_stream_events events;
    void *context;
    bool is_unary;
    bool is_waiting;
    bool is_due;
    bool is_cancelled;
    bool has_ended;

    const char *path; /* Until it is submitted. */
    header_list metadata;
    struct outbox outbox;
    bool is_send_closed;
    bool wants_writable;

    struct inbox inbox;
    uint64_t http_status; /* Zero until the response begins. */
    bool is_grpc;
    bool response_ended;
    bool has_status;
    struct rpc_status status; /* From the trailers. */
    const char *hint;
};

static inline bool rpc_stream_is_cancelled(const struct rpc_stream *stream)
{
    return stream->is_cancelled || stream->channel->is_destroyed;
}

/* ---- channel.c ---- */

/* Sends the stream now if a link has room, or queues it. */
void rpc_channel_start_stream(struct rpc_channel *channel, struct rpc_stream *stream);
void rpc_channel_schedule(struct rpc_channel *channel);
void rpc_channel_fail_waiting(struct rpc_channel *channel, const char *cause);

/* ---- link.c ---- */

/* Owns `fd`. Returns NULL if it cannot be used. */
struct link *rpc_link_open(struct rpc_channel *channel, int fd);
/* Accepts NULL. */
bool rpc_link_has_room(const struct link *link);
void rpc_link_submit(struct link *link, struct rpc_stream *stream);

/* ---- stream.c ---- */

/* Reports the result, unless that was done, and resets the stream if it is still open. The stream
 * may be gone on return, unless it is on the wire. */
void rpc_stream_end(struct rpc_stream *stream, struct rpc_result *result);
void rpc_stream_fail(struct rpc_stream *stream, enum rpc_code code, const char *message);

void rpc_stream_defer_callback(struct rpc_stream *stream);
void rpc_stream_run_deferred_callback(struct rpc_stream *stream);

/* ---- response.c ---- */

void rpc_response_add_header(struct rpc_stream *stream, struct slice name, struct slice value);
void rpc_response_add_data(struct rpc_stream *stream, struct slice bytes);
void rpc_response_finish(struct rpc_stream *stream);
void rpc_response_reset(struct rpc_stream *stream, uint32_t http2_error);
