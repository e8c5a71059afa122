/* A gRPC server on one libuv loop, with health and reflection built in.
 *
 * Thread:    a server and its calls belong to the thread of their loop.
 * Callbacks: they come from the loop, never from inside a function of this header.
 * Writes:    all that a connection is given in one turn of the loop leaves in one write, before
 *            the loop sleeps. Creating a server makes the process ignore SIGPIPE. */
#pragma once

#include <uv.h>

#include "base/message.h"
#include "rpc/status.h"
#include "rpc/tls.h"

struct rpc_server;
struct rpc_call;
struct rpc_codec;

/* ---- Methods ---- */

enum rpc_method_kind {
    RPC_UNARY,
    RPC_SERVER_STREAMING,
    RPC_BIDI_STREAMING, /* The handler starts at once; requests come through rpc_call_events. */
};

/* Takes over the call, which stays valid until rpc_call_reply(), rpc_call_finish() or
 * rpc_call_fail(). Exactly one of them must follow, now or later, even if the call is cancelled. */
typedef void rpc_handler(struct rpc_call *call, void *context);

struct rpc_method {
    const char *path; /* "/package.Service/Method" */
    enum rpc_method_kind kind;
    const ProtobufCMessageDescriptor *request_type; /* NULL for raw bytes. */
    rpc_handler *handler;
    void *context;
    /* A call cut off by the end of a drain gets CLOSED, not OUTCOME_UNKNOWN. */
    bool safe_to_repeat;
    size_t max_request_bytes; /* Zero means the server's max_message_bytes. */
    /* Set, it is a method of plain HTTP at any path, and not of gRPC: see rpc/plain.h. A server
     * that has one speaks HTTP/1.1 too. */
    const struct rpc_codec *codec;
    /* With a codec: the type of a reply that is sent as bytes. Without it they go as they are. */
    const ProtobufCMessageDescriptor *reply_type;
};

/* ---- The server ---- */

/* Zero takes the default, given in brackets. The texts and bytes must outlive the server. */
struct rpc_server_options {
    const char *reason_trailer;  /* The trailer that carries an error's reason [none]. */
    const char *hint_trailer;    /* The one for rpc_call_set_hint() [none]. */
    const char *error_domain;    /* For google.rpc.ErrorInfo [""]. */
    struct slice descriptor_set; /* A FileDescriptorSet with imports, for reflection. */

    size_t max_connections;      /* More are closed at once [1,024]. */
    size_t max_host_connections; /* Likewise, from one address [all]. */
    size_t max_streams;          /* Calls of a connection, cancelled ones included [1,024]. */
    size_t max_calls;            /* Calls of the server; more get OVERLOADED [16,384]. */
    size_t max_header_bytes;     /* Of a call, as HTTP/2 counts them [8 KiB]. */
    size_t max_message_bytes;    /* Of a request, compressed or not [4 MiB]. */
    size_t stream_window_bytes;  /* What a client may send a call that is not reading [64 KiB]. */

    /* Bounds each of three amounts: messages being received and requests of running calls, beyond
     * which calls wait; and bytes sent to waiting calls, beyond which they get OVERLOADED. */
    size_t connection_request_bytes; /* [32 MiB] */
    size_t server_request_bytes;     /* [128 MiB] */

    /* Bounds queued replies, for rpc_call_has_room(). At an eighth of its bound a connection's
     * calls wait to start. At twice either bound the connection with the most is closed. */
    size_t connection_reply_bytes; /* [64 MiB] */
    size_t server_reply_bytes;     /* [128 MiB] */

    /* Until rpc_call_vouch(), connections share bounds of their own: a quarter of `max_calls` and
     * of the server's bytes. So they take nothing from the others. */
    bool separates_strangers;

    /* How long a request may take to arrive and start, before OVERLOADED; and how long a client
     * may leave its replies unread, before it is disconnected [30 s]. */
    uint64_t stall_timeout_ms;
    uint64_t idle_timeout_ms; /* A connection without a call for this long is ended [never]. */
    uint64_t keepalive_interval_ms; /* A client silent for this long is pinged [60 s], */
    uint64_t keepalive_timeout_ms;  /* and disconnected after this much more [20 s]. */

    struct rpc_tls *tls;           /* [none: plain connections] */
    uint64_t handshake_timeout_ms; /* [5 s] */
    rpc_tls_check *check_peer;     /* [any that passes the handshake] */
    /* A handshake failed or took too long, or check_peer refused the client [not reported]. */
    void (*on_refused)(void *context, const char *remote_host, const char *cause);
    void *context; /* For those two. */
};

struct rpc_server *rpc_server_create(uv_loop_t *loop, const struct rpc_server_options *options);

/* Copies the table, though not the paths. Its services become known to health and reflection. */
void rpc_server_add_methods(struct rpc_server *server, const struct rpc_method *methods,
                            size_t count);

/* Serves a connected socket, or closes it if the server is full or draining. With TLS, sockets that
 * come together take turns, and the handshake's timeout starts at a socket's turn. */
void rpc_server_adopt(struct rpc_server *server, int fd);

/* What health reports for the server and each of its services. It starts as true. */
void rpc_server_set_serving(struct rpc_server *server, bool serving);

/* Reports NOT_SERVING and sends GOAWAY; calls already on their way are served. Those open after
 * `grace_ms` are cancelled: with OUTCOME_UNKNOWN if a handler that is not safe to repeat has
 * started, otherwise with CLOSED. `on_drained` runs once every connection is closed, at most a
 * second after that; handlers may still hold calls. A second drain is ignored. */
void rpc_server_drain(struct rpc_server *server, uint64_t grace_ms,
                      void (*on_drained)(void *context), void *context);

/* Drops all connections and cancels their calls when the loop next runs, which it must.
 * Handlers still finish the calls that they hold, at any later time. */
void rpc_server_destroy(struct rpc_server *server);

struct rpc_server_usage {
    size_t connections;
    size_t calls;
    size_t request_bytes;
    size_t reply_bytes;
};

struct rpc_server_usage rpc_server_get_usage(const struct rpc_server *server);

/* ---- A call: what came in ---- */

/* The one request of a unary or server-streaming call: unpacked, or as bytes for a raw method.
 * Its strings are UTF-8 without NUL. It lives, like the arena, until the call is finished. */
void *rpc_call_get_request(const struct rpc_call *call);
struct slice rpc_call_get_request_bytes(const struct rpc_call *call);
struct arena *rpc_call_get_arena(struct rpc_call *call);
const char *rpc_call_get_path(const struct rpc_call *call);

/* Finds value number `index`, from 0, of a lower-case key. Values of "-bin" keys are decoded.
 * A NUL follows the value. */
bool rpc_call_find_metadata(const struct rpc_call *call, const char *key, size_t index,
                            struct slice *value);

/* Both live until the call is finished. The peer is NULL without TLS. The host is numeric. */
const struct rpc_tls_peer *rpc_call_get_tls_peer(const struct rpc_call *call);
const char *rpc_call_get_remote_host(const struct rpc_call *call);
uint16_t rpc_call_get_local_port(const struct rpc_call *call);

/* A word that the handlers of one connection share, zero at first. It lives as long as those. */
uint64_t *rpc_call_get_connection_memo(const struct rpc_call *call);
/* Likewise a struct, of the same size each time, which only connections that ask for it have. */
void *rpc_call_get_connection_notes(const struct rpc_call *call, size_t size);

/* Its client is no stranger: see `separates_strangers`. */
void rpc_call_vouch(struct rpc_call *call);

/* Counts the call as one of a holder's until it is over, unless that has `max_count` already. */
bool rpc_call_take_share(struct rpc_call *call, struct slice holder, size_t max_count);

#define RPC_NO_DEADLINE UINT64_MAX
uint64_t rpc_call_get_remaining_ms(const struct rpc_call *call);

/* True once nothing more can reach the client. Replies are then dropped. */
bool rpc_call_is_cancelled(const struct rpc_call *call);

/* Any may be NULL, and any may finish the call. None comes after the call is finished, and none
 * after on_cancel. */
struct rpc_call_events {
    /* Bidirectional only. `message` is NULL for a raw method; both are valid until the return. */
    void (*on_message)(void *context, void *message, struct slice bytes);
    /* Bidirectional only: no more messages will come. `error` is NULL if the client ended its
     * side. Otherwise the next message was refused: answer the earlier ones, then fail the call
     * with a copy of `error`. Without this callback the call ends at once, with OK or the error,
     * and on_cancel follows. */
    void (*on_requests_end)(void *context, const struct rpc_status *error);
    /* The call was not writable, when asked or after a send, and now is. */
    void (*on_writable)(void *context);
    /* The server began to drain: a stream with no end of its own should finish. */
    void (*on_drain)(void *context);
    /* The client left, the deadline passed or the server stopped. The call must still be
     * finished. */
    void (*on_cancel)(void *context);
};

/* Call it from the handler, before returning; a later call replaces the events. `events` must
 * outlive the call. */
void rpc_call_set_events(struct rpc_call *call, const struct rpc_call_events *events,
                         void *context);

/* Holds back on_message and on_requests_end; flow control then stops the client. */
void rpc_call_pause(struct rpc_call *call);
void rpc_call_resume(struct rpc_call *call);

/* Bidirectional only: how much the handler keeps of the messages that it was given. That counts as
 * the requests of running calls do, so that many streams cannot add up to more than the bounds. */
void rpc_call_set_kept_bytes(struct rpc_call *call, size_t bytes);

/* Bidirectional only: replaces the method's max_request_bytes, from the next message on. */
void rpc_call_set_max_request_bytes(struct rpc_call *call, size_t bytes);

/* ---- A call: what goes out. Messages and statuses are copied before the return. ---- */

/* Queues one message of a stream. */
void rpc_call_send(struct rpc_call *call, const ProtobufCMessage *message);
void rpc_call_send_bytes(struct rpc_call *call, struct slice bytes);

/* False while the call's queue, or its connection's, is long. A producer then waits for
 * on_writable. */
bool rpc_call_is_writable(struct rpc_call *call);

/* Whether a reply of this size fits the bounds on queued replies. If not, a read should answer
 * OVERLOADED. */
bool rpc_call_has_room(const struct rpc_call *call, size_t reply_bytes);

/* Drops the call's connection, sending nothing more, and so cancels every call on it. */
void rpc_call_close_connection(struct rpc_call *call);

/* Sends a text along with the call's status, whichever that will be. It is percent-encoded. */
void rpc_call_set_hint(struct rpc_call *call, const char *text);

/* Each of these finishes the call: it, its request and its arena are gone on return. */
void rpc_call_reply(struct rpc_call *call, const ProtobufCMessage *message);
void rpc_call_reply_bytes(struct rpc_call *call, struct slice bytes);
void rpc_call_finish(struct rpc_call *call);
void rpc_call_fail(struct rpc_call *call, const struct rpc_status *status);
