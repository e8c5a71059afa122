/* What the files of the server share.
 *
 * A call has two owners: the wire, until its stream closes, and its handler, until that finishes
 * it. A connection's memory lasts as long as its calls, and the server's as long as its
 * connections, so a handler may finish a call after all else has gone. */
#pragma once

#include "rpc/plain.h"
#include "rpc/server.h"
#include "rpc/server/shares.h"
#include "rpc/transport/deadlines.h"
#include "rpc/transport/session.h"
#include "rpc/wire/error_trailers.h"
#include "rpc/wire/inbox.h"

/* The kinds of memory that are counted for each call, connection and server. */
enum budget {
    BUDGET_UNREAD,    /* Received, with the stream's window not yet reopened. */
    BUDGET_RECEIVING, /* The whole size of each message that was let in. */
    BUDGET_RUNNING,   /* The requests that handlers hold. */
    BUDGET_REPLIES,
    BUDGET_COUNT
};

/* What connections use together. Strangers have one of their own. */
struct pool {
    size_t divisor; /* Of the server's bounds. */
    size_t call_count;
    size_t used_bytes[BUDGET_COUNT];
};

struct method {
    struct rpc_method definition;
    UT_hash_handle hh;
};

struct service {
    char *name;
    UT_hash_handle hh;
};

struct rpc_server {
    uv_loop_t *loop;
    struct rpc_server_options options;
    struct method *methods;
    struct service *services;
    bool serves_plain_http;
    struct health *health;
    struct reflection *reflection;
    struct deadlines *deadlines; /* NULL once destroyed and without open connections. */
    struct arena message_arena;  /* For the streamed message being handled. */

    TAILQ_HEAD(, connection) connections;
    TAILQ_HEAD(, connection) waking_order; /* The open ones. */
    size_t open_connection_count;
    STAILQ_HEAD(, arrival) arrivals; /* Sockets that wait for their turn at a handshake. */
    size_t arrival_count;
    struct deadline next_arrivals;
    struct share *connections_by_host;
    struct share *calls_by_holder;
    struct pool known;
    struct pool strangers;

    bool is_draining;
    bool is_destroyed;
    struct deadline last_goaway;
    struct deadline grace_end;
    void (*on_drained)(void *context);
    void *drain_context;
};

struct connection {
    TAILQ_ENTRY(connection) link;
    TAILQ_ENTRY(connection) waking_link;
    struct rpc_server *server;
    struct session *session; /* NULL once lost. */
    struct http1 *http1;     /* NULL unless the client speaks that. */
    struct arena arena;      /* For the next three. */
    const char *remote_host;
    const struct rpc_tls_peer *tls_peer;
    void *notes;
    uint64_t memo;
    uint16_t local_port;
    struct pool *pool;
    struct share *share;
    uint64_t last_call_ms; /* When one last ended, or the connection opened. */

    TAILQ_HEAD(, rpc_call) calls;
    size_t call_count;
    /* Calls to look at again once woken: they wait for memory, or have an event due. */
    TAILQ_HEAD(, rpc_call) waiting;
    size_t waiting_count;
    bool is_woken;

    size_t used_bytes[BUDGET_COUNT];
    size_t owed_bytes; /* Of replies that the client must take to count as reading. */
    uint64_t owed_since_ms;
    enum { GOAWAY_NONE, GOAWAY_NOTICE, GOAWAY_PINGED, GOAWAY_LAST } goaway;
};

struct metadata {
    STAILQ_ENTRY(metadata) link;
    struct slice key;
    struct slice value;
};

/* What is learnt from the request's headers. */
struct request_headers {
    size_t size;
    unsigned pseudo_seen;
    bool regular_seen;
    bool is_malformed;              /* As HTTP/2. */
    const struct rpc_status *fault; /* As gRPC. */
    const struct rpc_method *method;
    enum { VERB_OTHER, VERB_POST, VERB_GET, VERB_HEAD } verb;
    bool is_grpc;
    bool has_timeout;
    uint64_t timeout_ms;
    enum encoding encoding;
    STAILQ_HEAD(, metadata) metadata;
};

/* What only a call of plain HTTP needs. */
struct plain_call {
    const struct rpc_codec *codec; /* NULL for gRPC. */
    struct slice target;
    struct rpc_scan scan; /* Of the first message in the inbox. */
    bool has_found_end;
};

/* Whatever the version of HTTP. */
struct plain_head {
    int status;
    const char *content_type;
    const char *allowed_method; /* NULL unless the request's is refused. */
    bool is_streamed;
    size_t body_bytes; /* Unless it is streamed. */
};

struct rpc_call {
    TAILQ_ENTRY(rpc_call) link;
    TAILQ_ENTRY(rpc_call) waiting_link;
    struct connection *connection;
    struct rpc_server *server;
    const struct rpc_method *method; /* NULL until the call is accepted. */
    int32_t stream_id;
    struct deadline deadline;
    struct share *share;
    struct arena arena;
    size_t used_bytes[BUDGET_COUNT];

    unsigned pins;    /* Functions on the stack that still use the call. */
    bool is_on_wire;  /* Its stream is open. */
    bool is_held;     /* By its handler. */
    bool has_started; /* Its handler was called. */
    bool is_over;     /* Its outcome is settled: nothing more is received or queued. */
    bool is_waiting;
    bool knows_of_drain;
    const struct rpc_call_events *events;
    void *context;

    struct request_headers headers;
    struct plain_call plain;
    struct inbox inbox;
    size_t max_request_bytes;
    size_t credited_bytes;     /* Of the first message in the inbox. */
    uint64_t pending_since_ms; /* When we began to await a message; else zero. */
    struct rpc_status refusal; /* Why no more requests are taken; else OK. */
    bool is_half_closed;
    bool requests_ended;
    bool is_paused;
    void *request;
    struct buffer raw_storage;
    struct slice raw_request;

    struct outbox outbox;
    struct error_trailers *error;
    struct buffer hint;
    bool response_started;
    bool trailers_due; /* They follow the outbox. */
    bool wants_writable;
};

/* Whether frames may still be submitted for the call. */
static inline bool rpc_call_can_send(const struct rpc_call *call)
{
    return call->is_on_wire && !call->connection->session->is_aborted;
}

/* Whether it is answered in plain HTTP, as one of HTTP/1.1 is even before its head is whole. */
static inline bool rpc_call_is_plain(const struct rpc_call *call)
{
    return call->plain.codec != NULL;
}

/* ---- server.c ---- */

const struct rpc_method *rpc_server_find_method(const struct rpc_server *server, struct slice path);
bool rpc_server_has_service(const struct rpc_server *server, const char *name);
void rpc_server_note_connection_lost(struct rpc_server *server);
void rpc_server_free_if_unused(struct rpc_server *server);

/* ---- connection.c ---- */

void rpc_connection_open(struct rpc_server *server, int fd);

/* Has the waiting calls looked at on the next turn. */
void rpc_connection_wake(struct connection *connection);

/* The three steps of a drain. */
void rpc_connection_announce_drain(struct connection *connection);
void rpc_connection_send_last_goaway(struct connection *connection);
void rpc_connection_end_grace(struct connection *connection);

void rpc_connection_free_if_unused(struct connection *connection);

/* ---- call.c ---- */

struct rpc_call *rpc_call_create(struct connection *connection, int32_t stream_id);

/* Whatever may end a call or run a handler's code pins it first. The last unpin releases what is
 * no longer needed, which may be the call itself. */
void rpc_call_pin(struct rpc_call *call);
void rpc_call_unpin(struct rpc_call *call);

void rpc_call_start_deadline(struct rpc_call *call);
void rpc_call_start_handler(struct rpc_call *call);

/* Does all that the call can do now, and lists it as waiting if there is more. */
void rpc_call_advance(struct rpc_call *call);
void rpc_call_wait(struct rpc_call *call);
void rpc_call_stop_waiting(struct rpc_call *call);

/* These end the call without its handler, which gets on_cancel. */
void rpc_call_abort(struct rpc_call *call, const struct rpc_status *status);
void rpc_call_reset(struct rpc_call *call, uint32_t http2_error);
void rpc_call_leave_wire(struct rpc_call *call);

/* ---- headers.c ---- */

void rpc_headers_add(struct rpc_call *call, struct slice name, struct slice value);

/* Accepts the call, or ends it. */
void rpc_headers_finish(struct rpc_call *call);

/* ---- requests.c ---- */

void rpc_requests_append(struct rpc_call *call, struct slice bytes);

/* Hands over the messages that are whole, as far as memory allows. */
void rpc_requests_advance(struct rpc_call *call);

/* Takes no more requests. A running handler hears of it on the next advance. */
void rpc_requests_refuse(struct rpc_call *call, const struct rpc_status *status);
void rpc_requests_discard(struct rpc_call *call);

/* Takes bytes off the front of the inbox, and reopens the window for them. */
void rpc_requests_drop(struct rpc_call *call, size_t size);

/* ---- replies.c ---- */

/* Ends the call after its queued replies. NULL means OK. */
void rpc_replies_end(struct rpc_call *call, const struct rpc_status *status);
/* Zero is the usual status. */
void rpc_replies_end_with_http_status(struct rpc_call *call, int http_status,
                                      const struct rpc_status *status);
void rpc_replies_discard(struct rpc_call *call);

/* Submitting fails only without memory. Going on would leave the client waiting for ever. */
void rpc_replies_check_submitted(struct rpc_call *call, int result);

/* Counts what was added to the outbox, and has it sent. */
void rpc_replies_note_queued(struct rpc_call *call);

/* ---- plain_requests.c ---- */

/* For a target that is not simply a method's path. */
void rpc_plain_note_target(struct rpc_call *call, struct slice target);

/* Ends a call whose body will be too large. Any other is charged for no more than its size. */
void rpc_plain_heed_content_length(struct rpc_call *call);

/* Drops the white space between the messages of a stream. False if nothing else is there. */
bool rpc_plain_skip_to_message(struct rpc_call *call);

/* As rpc_inbox_peek(). */
const struct rpc_status *rpc_plain_peek(struct rpc_call *call, struct inbox_message *message);

/* ---- plain_replies.c ---- */

/* For a call whose method is not known: its failure is a line of text. */
extern const struct rpc_codec rpc_plain_text_codec;

/* These add to the outbox of a call that takes replies. A page is a whole response. */
void rpc_plain_send(struct rpc_call *call, const ProtobufCMessage *message);
void rpc_plain_send_bytes(struct rpc_call *call, struct slice bytes);
void rpc_plain_send_page(struct rpc_call *call, int http_status, struct slice body);

/* Completes the response. `http_status` is zero for the one that goes with `status`. */
void rpc_plain_end(struct rpc_call *call, int http_status, const struct rpc_status *status);

/* ---- http1.c ---- */

extern const struct session_http1_events rpc_http1_events;

/* Begins the next request if its turn has come, and reads as far as its window allows. */
void rpc_http1_take_turn(struct connection *connection);

void rpc_http1_add_head(struct rpc_call *call, const struct plain_head *head);
/* One message of a stream; or its end, if there are no bytes. */
void rpc_http1_add_chunk(struct rpc_call *call, struct slice bytes);

/* Accepts NULL. */
void rpc_http1_destroy(struct http1 *http1);

/* ---- budget.c ---- */

/* Sets the call's share. Giving some back wakes the calls that wait for it. */
void rpc_budget_set(struct rpc_call *call, enum budget budget, size_t bytes);

/* For the three kinds of request memory. */
bool rpc_budget_is_spent(const struct connection *connection, enum budget budget);

/* The client is behind with its replies, so it is given no more work. */
bool rpc_budget_is_congested(const struct connection *connection);

/* Closes a connection if replies have passed a hard bound. */
void rpc_budget_enforce_reply_bounds(struct connection *connection);

/* ---- health.c and reflection.c: each adds its methods to the server. ---- */

struct health *rpc_health_create(struct rpc_server *server);
void rpc_health_set_serving(struct health *health, bool serving);
void rpc_health_destroy(struct health *health);

struct reflection *rpc_reflection_create(struct rpc_server *server);
void rpc_reflection_destroy(struct reflection *reflection);
