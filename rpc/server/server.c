/* The server's life: its methods, its connections and its drain. */
#include <signal.h>
#include <unistd.h>

#include "base/assert.h"
#include "rpc/server/internal.h"

/* How long a drain waits for a client to confirm that it saw the first GOAWAY. */
enum { GOAWAY_ROUND_TRIP_MS = 500 };

enum { STRANGERS_DIVISOR = 4 };

/* Thousands of clients come back together after a restart. Begun all at once, their handshakes
 * would hold the loop up for seconds, and most would time out half done. */
enum { HANDSHAKES_PER_TURN = 32 };

struct arrival {
    int fd;
    STAILQ_ENTRY(arrival) link;
};

static void fill_defaults(struct rpc_server_options *options)
{
    DEFAULT_TO(options->error_domain, "");
    DEFAULT_TO(options->max_connections, 1024);
    DEFAULT_TO(options->max_host_connections, SIZE_MAX);
    DEFAULT_TO(options->idle_timeout_ms, UINT64_MAX);
    DEFAULT_TO(options->max_streams, 1024);
    DEFAULT_TO(options->max_calls, 16384);
    DEFAULT_TO(options->max_header_bytes, 8 * KIB);
    DEFAULT_TO(options->max_message_bytes, 4 * MIB);
    DEFAULT_TO(options->stream_window_bytes, 64 * KIB);
    DEFAULT_TO(options->connection_request_bytes, 32 * MIB);
    DEFAULT_TO(options->server_request_bytes, 128 * MIB);
    DEFAULT_TO(options->connection_reply_bytes, 64 * MIB);
    DEFAULT_TO(options->server_reply_bytes, 128 * MIB);
    DEFAULT_TO(options->stall_timeout_ms, 30000);
    DEFAULT_TO(options->keepalive_interval_ms, 60000);
    DEFAULT_TO(options->keepalive_timeout_ms, 20000);
    DEFAULT_TO(options->handshake_timeout_ms, 5000);
}

struct rpc_server *rpc_server_create(uv_loop_t *loop, const struct rpc_server_options *options)
{
    signal(SIGPIPE, SIG_IGN);
    struct rpc_server *server = ALLOC(struct rpc_server);
    server->loop = loop;
    server->options = *options;
    fill_defaults(&server->options);
    server->known.divisor = 1;
    server->strangers.divisor = STRANGERS_DIVISOR;
    TAILQ_INIT(&server->connections);
    TAILQ_INIT(&server->waking_order);
    STAILQ_INIT(&server->arrivals);
    server->deadlines = rpc_deadlines_create(loop);
    server->health = rpc_health_create(server);
    server->reflection = rpc_reflection_create(server);
    return server;
}

const struct rpc_method *rpc_server_find_method(const struct rpc_server *server, struct slice path)
{
    struct method *method = NULL;
    HASH_FIND(hh, server->methods, path.data, (unsigned)path.size, method);
    return method == NULL ? NULL : &method->definition;
}

bool rpc_server_has_service(const struct rpc_server *server, const char *name)
{
    struct service *service = NULL;
    HASH_FIND(hh, server->services, name, (unsigned)strlen(name), service);
    return service != NULL;
}

static void add_service_of(struct rpc_server *server, const char *path)
{
    ASSERT(path[0] == '/');
    size_t size = strcspn(path + 1, "/");
    char *name = alloc_format("%.*s", (int)size, path + 1);
    if (rpc_server_has_service(server, name)) {
        free(name);
        return;
    }
    struct service *service = ALLOC(struct service);
    service->name = name;
    HASH_ADD_KEYPTR(hh, server->services, name, (unsigned)size, service);
}

void rpc_server_add_methods(struct rpc_server *server, const struct rpc_method *methods,
                            size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct slice path = slice_from_text(methods[i].path);
        ASSERT(rpc_server_find_method(server, path) == NULL);
        struct method *method = ALLOC(struct method);
        method->definition = methods[i];
        DEFAULT_TO(method->definition.max_request_bytes, server->options.max_message_bytes);
        HASH_ADD_KEYPTR(hh, server->methods, path.data, (unsigned)path.size, method);
        if (methods[i].codec != NULL) {
            server->serves_plain_http = true;
        } else {
            add_service_of(server, methods[i].path);
        }
    }
}

static int take_arrival(struct rpc_server *server)
{
    struct arrival *arrival = STAILQ_FIRST(&server->arrivals);
    int fd = arrival->fd;
    STAILQ_REMOVE_HEAD(&server->arrivals, link);
    server->arrival_count--;
    free(arrival);
    return fd;
}

static void open_arrivals(struct deadline *deadline)
{
    struct rpc_server *server = CONTAINER_OF(deadline, struct rpc_server, next_arrivals);
    if (server->arrival_count > 0) {
        rpc_deadlines_set(server->deadlines, deadline, 0, open_arrivals);
    }
    for (size_t i = 0; i < HANDSHAKES_PER_TURN && server->arrival_count > 0; i++) {
        rpc_connection_open(server, take_arrival(server));
    }
}

static void close_arrivals(struct rpc_server *server)
{
    rpc_deadlines_clear(server->deadlines, &server->next_arrivals);
    while (server->arrival_count > 0) {
        close(take_arrival(server));
    }
}

void rpc_server_adopt(struct rpc_server *server, int fd)
{
    if (server->is_draining ||
        server->open_connection_count + server->arrival_count >= server->options.max_connections) {
        close(fd);
    } else if (server->options.tls == NULL) {
        rpc_connection_open(server, fd);
    } else {
        struct arrival *arrival = ALLOC(struct arrival);
        arrival->fd = fd;
        STAILQ_INSERT_TAIL(&server->arrivals, arrival, link);
        server->arrival_count++;
        if (!rpc_deadline_is_set(&server->next_arrivals)) {
            open_arrivals(&server->next_arrivals);
        }
    }
}

void rpc_server_set_serving(struct rpc_server *server, bool serving)
{
    rpc_health_set_serving(server->health, serving && !server->is_draining);
}

struct rpc_server_usage rpc_server_get_usage(const struct rpc_server *server)
{
    struct rpc_server_usage usage = {.connections = server->open_connection_count};
    const struct pool *pools[] = {&server->known, &server->strangers};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        const size_t *used = pools[i]->used_bytes;
        usage.calls += pools[i]->call_count;
        usage.request_bytes += used[BUDGET_UNREAD] + used[BUDGET_RECEIVING] + used[BUDGET_RUNNING];
        usage.reply_bytes += used[BUDGET_REPLIES];
    }
    return usage;
}

/* An open connection is lost only in its own turn, so it stays listed through the visit. */
static void visit_open_connections(struct rpc_server *server,
                                   void (*visit)(struct connection *connection))
{
    struct connection *connection = NULL;
    TAILQ_FOREACH (connection, &server->connections, link) {
        if (connection->session != NULL) {
            visit(connection);
        }
    }
}

static void send_last_goaways(struct deadline *deadline)
{
    visit_open_connections(CONTAINER_OF(deadline, struct rpc_server, last_goaway),
                           rpc_connection_send_last_goaway);
}

static void end_grace(struct deadline *deadline)
{
    visit_open_connections(CONTAINER_OF(deadline, struct rpc_server, grace_end),
                           rpc_connection_end_grace);
}

static void report_drained(struct deadline *deadline)
{
    struct rpc_server *server = CONTAINER_OF(deadline, struct rpc_server, grace_end);
    rpc_deadlines_clear(server->deadlines, &server->last_goaway);
    if (server->on_drained != NULL) {
        server->on_drained(server->drain_context);
    }
}

static void finish_if_unconnected(struct rpc_server *server)
{
    if (server->open_connection_count > 0) {
        return;
    }
    if (server->is_destroyed) {
        rpc_deadlines_destroy(server->deadlines);
        server->deadlines = NULL;
    } else if (server->is_draining) {
        rpc_deadlines_set(server->deadlines, &server->grace_end, 0, report_drained);
    }
}

void rpc_server_note_connection_lost(struct rpc_server *server)
{
    server->open_connection_count--;
    finish_if_unconnected(server);
}

void rpc_server_drain(struct rpc_server *server, uint64_t grace_ms,
                      void (*on_drained)(void *context), void *context)
{
    if (server->is_draining) {
        return;
    }
    server->is_draining = true;
    server->on_drained = on_drained;
    server->drain_context = context;
    close_arrivals(server);
    rpc_health_set_serving(server->health, false);
    visit_open_connections(server, rpc_connection_announce_drain);
    rpc_deadlines_set(server->deadlines, &server->last_goaway, GOAWAY_ROUND_TRIP_MS,
                      send_last_goaways);
    rpc_deadlines_set(server->deadlines, &server->grace_end, grace_ms, end_grace);
    finish_if_unconnected(server);
}

static void drop_connection(struct connection *connection)
{
    rpc_session_abort(connection->session, "the server stopped");
}

void rpc_server_destroy(struct rpc_server *server)
{
    server->is_destroyed = true;
    close_arrivals(server);
    rpc_deadlines_clear(server->deadlines, &server->last_goaway);
    rpc_deadlines_clear(server->deadlines, &server->grace_end);
    visit_open_connections(server, drop_connection);
    finish_if_unconnected(server);
    rpc_server_free_if_unused(server);
}

static void free_tables(struct rpc_server *server)
{
    struct method *method = server->methods;
    HASH_CLEAR(hh, server->methods);
    while (method != NULL) {
        struct method *next = method->hh.next;
        free(method);
        method = next;
    }
    struct service *service = server->services;
    HASH_CLEAR(hh, server->services);
    while (service != NULL) {
        struct service *next = service->hh.next;
        free(service->name);
        free(service);
        service = next;
    }
}

void rpc_server_free_if_unused(struct rpc_server *server)
{
    if (server->is_destroyed && TAILQ_EMPTY(&server->connections)) {
        free_tables(server);
        rpc_health_destroy(server->health);
        rpc_reflection_destroy(server->reflection);
        arena_free(&server->message_arena);
        free(server);
    }
}
