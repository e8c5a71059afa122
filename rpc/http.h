/* An HTTP/1.1 server. A connection carries one request at a time, and stays open for the next.
 * All calls are on the loop's thread. */
#pragma once

#include <uv.h>

#include "base/vector.h"
#include "rpc/tls.h"

enum {
    /* One more closes the one that has been idle longest, so idle ones cannot shut a probe out. */
    RPC_HTTP_MAX_CONNECTIONS = 256,
    RPC_HTTP_MAX_HEAD_BYTES = 16 * 1024,
    RPC_HTTP_MAX_BODY_BYTES = 512 * 1024,
    /* To read one answer and send the whole of the next request. */
    RPC_HTTP_TIMEOUT_MS = 30 * 1000,
};

struct rpc_http_pair {
    const char *name;
    struct slice value; /* A NUL follows it. */
};

typedef VECTOR(struct rpc_http_pair) rpc_http_pairs;

/* It lasts until it is answered, even if its connection has gone. */
struct rpc_http_request {
    const char *method;        /* A HEAD comes as "GET", and its answer loses its body. */
    const char *path;          /* Percent-decoded. */
    rpc_http_pairs parameters; /* The query's, decoded. */
    rpc_http_pairs headers;
    struct slice body;
    const struct rpc_tls_peer *peer; /* NULL without TLS. */
    const char *remote_host;         /* Numeric. */
    uint64_t memo; /* Zero at first, and then as the connection's last request left it. */
    struct arena arena;
};

struct rpc_http_response {
    int status;
    const char *content_type;
    const char *headers; /* NULL, or more lines, each with its CRLF. Never a client's text. */
    struct slice body;
};

struct rpc_http_options {
    /* If set, a client may begin with a TLS handshake. The handler judges those that do not. */
    struct rpc_tls *tls;
    void (*handle)(void *context, struct rpc_http_request *request);
    void *context;
};

struct rpc_http_server *rpc_http_create(uv_loop_t *loop, const struct rpc_http_options *options);

/* Closes its connections, for which the loop must run again. Requests must still be answered. */
void rpc_http_destroy(struct rpc_http_server *server);

/* Serves a connected socket, and closes it. */
void rpc_http_adopt(struct rpc_http_server *server, int fd);

/* The first header of that name, in any case, or NULL. */
const char *rpc_http_find_header(const struct rpc_http_request *request, const char *name);

/* Exactly once for each request, which it frees. The response is borrowed. */
void rpc_http_respond(struct rpc_http_request *request, const struct rpc_http_response *response);
