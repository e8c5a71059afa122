/* Turns a connection's bytes into requests. Safe on any input. */
#pragma once

#include <http_parser.h>

#include "base/buffer.h"
#include "rpc/http.h"

struct http_exchange {
    struct rpc_http_request request;
    struct http_connection *connection; /* NULL once that has closed. */
    struct slice target;                /* As it was sent. */
    bool wants_no_body;
    bool knows_chunks;
    bool keeps_alive;
};

/* Hears of a request while it arrives. Its body is then neither gathered nor bounded. */
struct http_listener {
    void (*on_head)(void *context, const struct http_exchange *exchange);
    void (*on_body)(void *context, struct slice bytes);
};

struct http_reading {
    http_parser parser;
    const struct http_listener *listener; /* The caller may set these two. */
    void *context;
    struct http_exchange *exchange; /* The one being read. */
    struct buffer name;             /* Of a header; before the first, the request's target. */
    struct buffer value;            /* Of that header; after the last, the body. */
    enum { IN_TARGET, IN_NAME, IN_VALUE, IN_BODY } place;
    size_t head_bytes;
    bool awaits_continue; /* The client holds its body back. The caller clears this. */
    /* Once set, nothing more can be read. */
    enum http_status refusal;
    const char *cause;
};

void http_reading_init(struct http_reading *reading);
void http_reading_free(struct http_reading *reading);

/* Takes bytes off `input` up to the end of one request, which the caller then owns. NULL if more
 * are needed, or there is a refusal. */
struct http_exchange *http_reading_take(struct http_reading *reading, struct buffer *input);

void http_exchange_destroy(struct http_exchange *exchange);
