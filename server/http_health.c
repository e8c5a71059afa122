/* Answers one request a connection, as soon as its headers are in, and then closes. */
#include "server/http_health.h"

#include <http_parser.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/containers.h"
#include "base/macros.h"

enum {
    MAX_CONNECTIONS = 128, /* One more closes the oldest, so idle ones cannot block a probe. */
    MAX_REQUEST_BYTES = 16 * KIB,
    CONNECTION_TIMEOUT_MS = 5000,
    READ_BYTES = 4 * KIB,
};

struct connection {
    uv_tcp_t socket;
    uv_timer_t timer;
    uv_shutdown_t shutdown;
    int open_handle_count;
    struct http_health *health; /* NULL once closing. */
    TAILQ_ENTRY(connection) link;

    http_parser parser;
    size_t received_bytes;
    struct buffer target;
    bool answered;
};

struct http_health {
    uv_loop_t *loop;
    TAILQ_HEAD(, connection) connections;
    size_t connection_count;
    bool ready;
    char scratch[READ_BYTES];
};

static void release_handle(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->open_handle_count == 0) {
        buffer_free(&connection->target);
        free(connection);
    }
}

static void close_connection(struct connection *connection)
{
    TAILQ_REMOVE(&connection->health->connections, connection, link);
    connection->health->connection_count--;
    connection->health = NULL;
    uv_close((uv_handle_t *)&connection->socket, release_handle);
    uv_close((uv_handle_t *)&connection->timer, release_handle);
}

/* Reading goes on until the client closes: closing on unread input could discard the answer. */
static void answer(struct connection *connection, enum http_status status, const char *body)
{
    struct buffer text = {0};
    buffer_append_format(&text,
                         "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                         "Allow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
                         (int)status, http_status_str(status), strlen(body),
                         connection->parser.method == HTTP_HEAD ? "" : body);
    /* So few bytes always fit the empty buffer of a new socket. */
    uv_buf_t piece = uv_buf_init((char *)text.data, (unsigned)text.size);
    (void)uv_try_write((uv_stream_t *)&connection->socket, &piece, 1);
    (void)uv_shutdown(&connection->shutdown, (uv_stream_t *)&connection->socket, NULL);
    buffer_free(&text);
    connection->answered = true;
}

static bool has_path(const struct connection *connection, const char *path)
{
    const struct buffer *target = &connection->target;
    struct http_parser_url url;
    http_parser_url_init(&url);
    return http_parser_parse_url((const char *)target->data, target->size, 0, &url) == 0 &&
           slice_equal(
               slice_make(target->data + url.field_data[UF_PATH].off, url.field_data[UF_PATH].len),
               slice_from_text(path));
}

static int on_target(http_parser *parser, const char *bytes, size_t size)
{
    struct connection *connection = parser->data;
    buffer_append(&connection->target, slice_make(bytes, size));
    return 0;
}

static int on_headers_complete(http_parser *parser)
{
    struct connection *connection = parser->data;
    bool asks_readiness = has_path(connection, "/readyz");
    if (!asks_readiness && !has_path(connection, "/healthz")) {
        answer(connection, HTTP_STATUS_NOT_FOUND, "this port serves /healthz and /readyz\n");
    } else if (parser->method != HTTP_GET && parser->method != HTTP_HEAD) {
        answer(connection, HTTP_STATUS_METHOD_NOT_ALLOWED, "use GET or HEAD\n");
    } else if (asks_readiness && !connection->health->ready) {
        answer(connection, HTTP_STATUS_SERVICE_UNAVAILABLE, "not ready\n");
    } else {
        answer(connection, HTTP_STATUS_OK, "ok\n");
    }
    return -1; /* Stops the parser. */
}

static void lend_scratch(uv_handle_t *handle, size_t suggested_size, uv_buf_t *piece)
{
    (void)suggested_size;
    struct connection *connection = handle->data;
    *piece = uv_buf_init(connection->health->scratch, READ_BYTES);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *piece)
{
    static const http_parser_settings callbacks = {.on_url = on_target,
                                                   .on_headers_complete = on_headers_complete};
    struct connection *connection = stream->data;
    if (count < 0) {
        close_connection(connection);
        return;
    }
    if (count == 0 || connection->answered) {
        return;
    }
    connection->received_bytes += (size_t)count;
    if (connection->received_bytes > MAX_REQUEST_BYTES) {
        answer(connection, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE, "request too large\n");
        return;
    }
    http_parser_execute(&connection->parser, &callbacks, piece->base, (size_t)count);
    if (!connection->answered && HTTP_PARSER_ERRNO(&connection->parser) != HPE_OK) {
        answer(connection, HTTP_STATUS_BAD_REQUEST, "this port speaks HTTP/1.1\n");
    }
}

static void on_timeout(uv_timer_t *timer)
{
    close_connection(timer->data);
}

void http_health_adopt(struct http_health *health, int fd)
{
    if (health->connection_count == MAX_CONNECTIONS) {
        close_connection(TAILQ_FIRST(&health->connections));
    }
    struct connection *connection = ALLOC(struct connection);
    connection->health = health;
    connection->open_handle_count = 2;
    uv_tcp_init(health->loop, &connection->socket);
    uv_timer_init(health->loop, &connection->timer);
    http_parser_init(&connection->parser, HTTP_REQUEST);
    connection->socket.data = connection->timer.data = connection->parser.data = connection;
    TAILQ_INSERT_TAIL(&health->connections, connection, link);
    health->connection_count++;

    uv_stream_t *stream = (uv_stream_t *)&connection->socket;
    uv_timer_start(&connection->timer, on_timeout, CONNECTION_TIMEOUT_MS, 0);
    if (uv_tcp_open(&connection->socket, fd) != 0) {
        close(fd);
        close_connection(connection);
    } else if (uv_read_start(stream, lend_scratch, on_read) != 0) {
        close_connection(connection);
    }
}

struct http_health *http_health_create(uv_loop_t *loop)
{
    struct http_health *health = ALLOC(struct http_health);
    health->loop = loop;
    TAILQ_INIT(&health->connections);
    return health;
}

void http_health_set_ready(struct http_health *health, bool ready)
{
    health->ready = ready;
}

void http_health_destroy(struct http_health *health)
{
    struct connection *connection = NULL;
    struct connection *next = NULL;
    TAILQ_FOREACH_SAFE (connection, &health->connections, link, next) {
        close_connection(connection);
    }
    free(health);
}
