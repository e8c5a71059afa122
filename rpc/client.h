/* A gRPC client: a channel to one address, on one libuv loop.
 *
 * A channel connects when a call needs it, resolving the name and trying each address. If that
 * fails, so do the calls that were waiting, and the next call tries again: pauses and retries are
 * the caller's. After GOAWAY, open calls go on and new ones take a new connection.
 *
 * Thread:    a channel and its calls belong to the thread of their loop. It keeps the loop alive
 *            from its first call until it is destroyed.
 * Callbacks: they come from the loop, never from inside a function of this header, and may call
 *            any of them. Creating a channel makes the process ignore SIGPIPE. */
#pragma once

#include <uv.h>

#include "base/message.h"
#include "rpc/status.h"
#include "rpc/tls.h"

struct rpc_channel;
struct rpc_stream;

/* Zero takes the default, given in brackets. */
struct rpc_channel_options {
    const char *reason_trailer;     /* The trailer with an error's reason; not copied [none]. */
    const char *hint_trailer;       /* Likewise, the one for a result's hint. */
    const char *authorization;      /* Goes with every call; not copied [none]. */
    size_t max_message_bytes;       /* Of a reply [16 MiB]. */
    uint64_t connect_timeout_ms;    /* For the name, each address, and the greeting [3 s]. */
    uint64_t keepalive_interval_ms; /* With calls open, a server this silent is pinged [10 s], */
    uint64_t keepalive_timeout_ms;  /* and given up after this much more [10 s]. */

    struct rpc_tls *tls;       /* The handshake counts towards the greeting [none: plain]. */
    rpc_tls_check *check_peer; /* For each connection [any that passes the handshake]. */
    void *context;
};

/* Returns NULL if `address` is not HOST:PORT. */
struct rpc_channel *rpc_channel_create(uv_loop_t *loop, const char *address,
                                       const struct rpc_channel_options *options);

/* Open calls end with CANCELLED when the loop next runs, which it must. Their callbacks must not
 * start calls on this channel. */
void rpc_channel_destroy(struct rpc_channel *channel);

struct rpc_metadata {
    const char *key; /* Lower case. The value of a "-bin" key is encoded for the wire. */
    struct slice value;
};

/* Borrowed only while the call is being started. */
struct rpc_call_options {
    const char *path;                             /* "/package.Service/Method" */
    const ProtobufCMessageDescriptor *reply_type; /* NULL for raw bytes. */
    uint64_t timeout_ms;                          /* Zero for no deadline. */
    const struct rpc_metadata *metadata;
    size_t metadata_count;
};

/* Valid until the callback returns. */
struct rpc_result {
    struct rpc_status status; /* The reason is "" unless the server gave one. */
    const char *hint;         /* "" unless the server gave one. */
    /* The call certainly reached no handler: it was never sent, or the server refused its stream
     * or left it beyond GOAWAY. */
    bool never_handled;
    /* The reply of a successful unary call. */
    void *message;
    struct slice bytes;
};

typedef void rpc_result_callback(void *context, const struct rpc_result *result);

/* Unary calls. The request is copied, and `on_result` runs exactly once. Calls beyond the server's
 * limit on streams wait in the channel, so the caller bounds how many it starts. The stream that
 * is returned serves only to cancel the call. */
struct rpc_stream *rpc_channel_call(struct rpc_channel *channel,
                                    const struct rpc_call_options *options,
                                    const ProtobufCMessage *request, rpc_result_callback *on_result,
                                    void *context);
struct rpc_stream *rpc_channel_call_bytes(struct rpc_channel *channel,
                                          const struct rpc_call_options *options,
                                          struct slice request, rpc_result_callback *on_result,
                                          void *context);

struct rpc_stream_events {
    /* Optional. `message` is NULL for raw bytes; both are valid until the return. */
    void (*on_message)(void *context, void *message, struct slice bytes);
    /* Optional. The stream was not writable after a send, and now is. */
    void (*on_writable)(void *context);
    /* Runs exactly once, last. The stream is gone on return. */
    rpc_result_callback *on_end;
};

/* A streaming call of any kind. `events` is copied. */
struct rpc_stream *rpc_channel_open_stream(struct rpc_channel *channel,
                                           const struct rpc_call_options *options,
                                           const struct rpc_stream_events *events, void *context);

/* Copies one message into the queue, connected or not. The caller bounds the queue. */
void rpc_stream_send(struct rpc_stream *stream, const ProtobufCMessage *message);
void rpc_stream_send_bytes(struct rpc_stream *stream, struct slice bytes);

size_t rpc_stream_get_queued_bytes(const struct rpc_stream *stream);

/* False while 256 KiB or more are queued. */
bool rpc_stream_is_writable(const struct rpc_stream *stream);

/* Ends our side, after what is queued. Replies go on. */
void rpc_stream_close_send(struct rpc_stream *stream);

/* Only the last callback is still to come: with CANCELLED, unless the call had already ended. */
void rpc_stream_cancel(struct rpc_stream *stream);
