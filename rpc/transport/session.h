/* One HTTP/2 connection, of a server or a client: joins nghttp2 to a socket, gathers its writes
 * and pings a silent peer. nghttp2's callbacks get the session as their user data. A server may let
 * its client speak HTTP/1.1 instead, whose bytes the session only passes on. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "rpc/transport/cipher.h"
#include "rpc/transport/socket.h"
#include "rpc/wire/outbox.h"
#include "rpc/wire/text.h"

/* For the options of servers and channels, where zero asks for the default. */
#define DEFAULT_TO(option, value) ((option) = (option) ? (option) : (value))

/* A header of two literals, which nghttp2 need not copy. */
#define STATIC_HEADER(name, value)                                                  \
    {                                                                               \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1, \
            NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE            \
    }

static inline nghttp2_nv rpc_session_make_header(const char *name, struct slice value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value.data, strlen(name), value.size,
                        NGHTTP2_NV_FLAG_NONE};
}

struct session_events {
    /* Before each write. Returns true to get another turn. */
    bool (*on_turn)(void *owner);
    /* About once a second, or more often if the timeouts are short. */
    void (*on_tick)(void *owner, uint64_t now_ms);
    /* The last event. The session is gone on return, and no stream gets a close callback. */
    void (*on_lost)(void *owner, const char *cause);
    /* With TLS, once the handshake is done: see rpc_tls_check. */
    const char *(*on_secured)(void *owner, const struct cipher *cipher);
};

struct session_http1_events {
    void (*on_bytes)(void *owner, struct slice bytes);
    /* Once all that was gathered before has been written. True if that is all for now. */
    bool (*gather)(void *owner, struct buffer *out, size_t max_bytes);
};

struct session_options {
    bool is_server;
    const struct session_events *events;
    /* If set, nothing is sent until the client's first bytes have shown its protocol. */
    const struct session_http1_events *http1_events;
    void *owner;
    /* Sets the owner's callbacks for frames and streams. */
    void (*set_callbacks)(nghttp2_session_callbacks *callbacks);
    const nghttp2_settings_entry *settings; /* Read only by rpc_session_open(). */
    size_t setting_count;
    uint64_t keepalive_interval_ms;
    uint64_t keepalive_timeout_ms;
    uint64_t shortest_timeout_ms; /* That the owner checks in on_tick. */
    size_t max_queued_frames;     /* For a peer that does not read. */

    struct rpc_tls *tls;   /* NULL for a plain connection. */
    const char *host_name; /* That a client dialled. */
    uint64_t handshake_timeout_ms;
};

struct session {
    nghttp2_session *http2; /* NULL with HTTP/1.1. */
    enum { SESSION_HTTP2, SESSION_HTTP1, SESSION_UNDECIDED } protocol;
    size_t preface_bytes; /* That have come while it is undecided. */
    struct session_options options;
    bool wants_keepalive; /* The owner may change it. Starts as true. */

    struct socket *socket;
    struct cipher *cipher;          /* NULL for a plain connection. */
    uint64_t handshake_deadline_ms; /* Zero once HTTP/2 may flow. */
    char *refusal;                  /* Why TLS or on_secured ended it before then, or NULL. */
    uv_idle_t turn;
    uv_timer_t tick;
    int open_handles;
    struct buffer gathered;
    size_t unanswered_pings;
    size_t frames_since_turn;
    uint64_t heard_ms;
    uint64_t pinged_ms;    /* Zero unless we wait for a sign of life. */
    const char *end_cause; /* Once set, input is ignored and the session is on its way out. */
    bool is_aborted;
    bool is_shut_down;
    uint64_t linger_until_ms;
};

/* Owns `fd`. Returns NULL if it cannot be used. */
struct session *rpc_session_open(uv_loop_t *loop, int fd, const struct session_options *options);

static inline void *rpc_session_get_owner(void *user_data)
{
    return ((struct session *)user_data)->options.owner;
}

/* Asks for a turn before the loop sleeps. Call it after submitting anything. */
void rpc_session_schedule(struct session *session);

/* For a data source's read callback: offers bytes of `outbox`, which must be the source's pointer.
 * They leave it before nghttp2 reports the frame as sent. */
size_t rpc_session_offer_data(const struct outbox *outbox, size_t max_bytes, uint32_t *flags);

/* Sends what is ready, gives the peer a moment to read it, and closes. */
void rpc_session_close(struct session *session, const char *cause);

/* Closes on the next turn, sending nothing more. */
void rpc_session_abort(struct session *session, const char *cause);
