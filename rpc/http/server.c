/* The connections of an HTTP server: TLS, taking turns, and timeouts. */
#include <unistd.h>

#include "base/macros.h"
#include "rpc/http/reading.h"
#include "rpc/transport/cipher.h"
#include "rpc/transport/deadlines.h"
#include "rpc/transport/socket.h"

enum {
    TLS_HANDSHAKE_BYTE = 0x16,
    /* What a client may send ahead of its turn. */
    MAX_INPUT_BYTES = 128 * KIB,
};

struct http_connection {
    struct rpc_http_server *server;
    TAILQ_ENTRY(http_connection) link;
    struct socket *socket;
    struct cipher *cipher;
    struct deadline timeout;
    struct deadline turn;
    struct http_reading reading;
    struct http_exchange *handled; /* With the handler. */
    struct buffer input;
    struct buffer output;
    uint64_t memo;
    bool has_spoken;
    bool secured;
    bool input_ended;
    /* Our last answer is queued. Reading goes on, as a close on unread input could discard it. */
    bool ending;
    bool shut_down;
};

struct rpc_http_server {
    uv_loop_t *loop;
    struct rpc_http_options options;
    struct deadlines *deadlines;
    TAILQ_HEAD(, http_connection) connections; /* The least recently answered first. */
    size_t connection_count;
};

static void close_connection(struct http_connection *connection)
{
    struct rpc_http_server *server = connection->server;
    TAILQ_REMOVE(&server->connections, connection, link);
    server->connection_count--;
    rpc_deadlines_clear(server->deadlines, &connection->timeout);
    rpc_deadlines_clear(server->deadlines, &connection->turn);
    if (connection->handled != NULL) {
        connection->handled->connection = NULL;
    }
    if (connection->cipher != NULL) {
        rpc_cipher_destroy(connection->cipher);
    }
    rpc_socket_close(connection->socket);
    http_reading_free(&connection->reading);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    free(connection);
}

static void on_timeout(struct deadline *deadline)
{
    close_connection(CONTAINER_OF(deadline, struct http_connection, timeout));
}

static void start_timeout(struct http_connection *connection)
{
    struct rpc_http_server *server = connection->server;
    rpc_deadlines_set(server->deadlines, &connection->timeout, RPC_HTTP_TIMEOUT_MS, on_timeout);
    TAILQ_REMOVE(&server->connections, connection, link);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
}

/* False if that closed the connection. */
static bool flush(struct http_connection *connection)
{
    if (rpc_socket_is_blocked(connection->socket) || connection->shut_down) {
        return true;
    }
    struct buffer *bytes = &connection->output;
    if (connection->cipher != NULL) {
        bytes = rpc_cipher_encrypt(connection->cipher, bytes, connection->ending);
    }
    if (bytes->size > 0 && rpc_socket_write(connection->socket, bytes) != 0) {
        close_connection(connection);
        return false;
    }
    buffer_free(bytes);
    buffer_free(&connection->output);
    if (connection->ending) {
        rpc_socket_shut_down(connection->socket);
        connection->shut_down = true;
    }
    return true;
}

static void queue_response(struct http_connection *connection,
                           const struct rpc_http_response *response, bool with_body)
{
    buffer_append_format(&connection->output,
                         "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                         "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n%s%s\r\n",
                         response->status, http_status_str((enum http_status)response->status),
                         response->content_type, response->body.size,
                         connection->ending ? "Connection: close\r\n" : "",
                         response->headers != NULL ? response->headers : "");
    buffer_append(&connection->output, with_body ? response->body : SLICE_EMPTY);
    start_timeout(connection);
}

static struct http_exchange *read_request(struct http_connection *connection)
{
    struct http_reading *reading = &connection->reading;
    struct http_exchange *exchange = http_reading_take(reading, &connection->input);
    if (reading->refusal != 0) {
        connection->ending = true;
        queue_response(connection,
                       &(struct rpc_http_response){.status = (int)reading->refusal,
                                                   .content_type = "text/plain",
                                                   .body = slice_from_text(reading->cause)},
                       true);
    } else if (reading->awaits_continue) {
        reading->awaits_continue = false;
        buffer_append_format(&connection->output, "HTTP/1.1 100 Continue\r\n\r\n");
    }
    return exchange;
}

static bool is_its_turn(const struct http_connection *connection)
{
    return connection->handled == NULL && !rpc_socket_is_blocked(connection->socket);
}

/* May close the connection. */
static void advance(struct http_connection *connection)
{
    if (!flush(connection) || !is_its_turn(connection)) {
        return;
    }
    struct rpc_http_server *server = connection->server;
    struct http_exchange *exchange = connection->ending ? NULL : read_request(connection);
    if (exchange == NULL) {
        if (flush(connection) && connection->input_ended && is_its_turn(connection)) {
            close_connection(connection);
        }
        return;
    }
    exchange->connection = connection;
    connection->handled = exchange;
    rpc_deadlines_clear(server->deadlines, &connection->timeout);
    struct rpc_http_request *request = &exchange->request;
    request->memo = connection->memo;
    request->remote_host = rpc_socket_get_remote_host(connection->socket, &request->arena);
    if (connection->secured) {
        request->peer = rpc_cipher_describe_peer(connection->cipher, &request->arena);
    }
    server->options.handle(server->options.context, request);
}

static void on_turn(struct deadline *deadline)
{
    advance(CONTAINER_OF(deadline, struct http_connection, turn));
}

void rpc_http_respond(struct rpc_http_request *request, const struct rpc_http_response *response)
{
    struct http_exchange *exchange = CONTAINER_OF(request, struct http_exchange, request);
    struct http_connection *connection = exchange->connection;
    if (connection != NULL) {
        connection->handled = NULL;
        connection->memo = request->memo;
        connection->ending |= !exchange->keeps_alive;
        queue_response(connection, response, !exchange->wants_no_body);
        /* From the loop, so that requests that were sent ahead do not deepen the stack. */
        rpc_deadlines_set(connection->server->deadlines, &connection->turn, 0, on_turn);
        flush(connection);
    }
    http_exchange_destroy(exchange);
}

static void decrypt(struct http_connection *connection, struct slice bytes)
{
    struct cipher *cipher = connection->cipher;
    rpc_cipher_feed(cipher, bytes);
    connection->secured = connection->secured || rpc_cipher_shake_hands(cipher);
    struct slice plain;
    while (connection->secured && rpc_cipher_decrypt(cipher, &plain)) {
        buffer_append(&connection->input, plain);
    }
    rpc_cipher_feed(cipher, SLICE_EMPTY);
    connection->ending = rpc_cipher_get_failure(cipher) != NULL;
}

static void on_bytes(void *context, struct slice bytes)
{
    struct http_connection *connection = context;
    struct rpc_tls *tls = connection->server->options.tls;
    if (connection->ending) {
        return;
    }
    if (connection->input.size > MAX_INPUT_BYTES) {
        close_connection(connection);
        return;
    }
    if (!connection->has_spoken && tls != NULL && bytes.data[0] == TLS_HANDSHAKE_BYTE) {
        connection->cipher = rpc_cipher_create(tls, NULL);
    }
    connection->has_spoken = true;
    if (connection->cipher != NULL) {
        decrypt(connection, bytes);
    } else {
        buffer_append(&connection->input, bytes);
    }
    advance(connection);
}

static void on_unblocked(void *context)
{
    advance(context);
}

static void on_error(void *context, int error)
{
    struct http_connection *connection = context;
    if (error == UV_EOF) {
        connection->input_ended = true;
        advance(connection);
    } else {
        close_connection(connection);
    }
}

/* False if every connection waits for the handler. */
static bool make_room(struct rpc_http_server *server)
{
    struct http_connection *connection = NULL;
    TAILQ_FOREACH (connection, &server->connections, link) {
        if (connection->handled == NULL) {
            close_connection(connection);
            return true;
        }
    }
    return false;
}

void rpc_http_adopt(struct rpc_http_server *server, int fd)
{
    static const struct socket_events events = {on_bytes, on_unblocked, on_error};
    if (server->connection_count == RPC_HTTP_MAX_CONNECTIONS && !make_room(server)) {
        close(fd);
        return;
    }
    struct http_connection *connection = ALLOC(struct http_connection);
    connection->socket = rpc_socket_open(server->loop, fd, &events, connection);
    if (connection->socket == NULL) {
        free(connection);
        return;
    }
    connection->server = server;
    http_reading_init(&connection->reading);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->connection_count++;
    start_timeout(connection);
}

struct rpc_http_server *rpc_http_create(uv_loop_t *loop, const struct rpc_http_options *options)
{
    struct rpc_http_server *server = ALLOC(struct rpc_http_server);
    server->loop = loop;
    server->options = *options;
    server->deadlines = rpc_deadlines_create(loop);
    TAILQ_INIT(&server->connections);
    return server;
}

void rpc_http_destroy(struct rpc_http_server *server)
{
    struct http_connection *connection = NULL;
    struct http_connection *next = NULL;
    TAILQ_FOREACH_SAFE (connection, &server->connections, link, next) {
        close_connection(connection);
    }
    rpc_deadlines_destroy(server->deadlines);
    free(server);
}
