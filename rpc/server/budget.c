/* Counts the server's memory, and decides who must wait for it.
 *
 * Work is admitted while a budget is not yet spent, whatever its size. A budget is thus passed by
 * one message at most, and small requests cannot starve a large one. No wait is circular: a message
 * that was let in needs only its client to arrive, and a running call only its handler to end. */
#include "base/logging.h"
#include "rpc/server/internal.h"

enum {
    CONGESTION_DIVISOR = 8,
    HARD_BOUND_FACTOR = 2,
    /* What any connection may have unread or queued, however much the others have taken. */
    CONNECTION_ALLOWANCE_BYTES = 64 * KIB,
};

static size_t get_server_bound(const struct rpc_server *server, enum budget budget)
{
    return budget == BUDGET_REPLIES ? server->options.server_reply_bytes
                                    : server->options.server_request_bytes;
}

static bool is_spent_for_all(const struct rpc_server *server, enum budget budget)
{
    return server->used_bytes[budget] >= get_server_bound(server, budget);
}

/* libuv gives the first turn to the connection woken last, so each time another starts. */
static void wake_connections(struct rpc_server *server)
{
    struct connection *connection = NULL;
    struct connection *served_first = NULL;
    TAILQ_FOREACH (connection, &server->waking_order, waking_link) {
        if (connection->waiting_count > 0) {
            rpc_connection_wake(connection);
            served_first = connection;
        }
    }
    if (served_first != NULL) {
        TAILQ_REMOVE(&server->waking_order, served_first, waking_link);
        TAILQ_INSERT_HEAD(&server->waking_order, served_first, waking_link);
    }
}

void rpc_budget_set(struct rpc_call *call, enum budget budget, size_t bytes)
{
    size_t before = call->used_bytes[budget];
    if (bytes == before) {
        return;
    }
    bool was_spent = is_spent_for_all(call->server, budget);
    call->used_bytes[budget] = bytes;
    call->connection->used_bytes[budget] += bytes - before;
    call->server->used_bytes[budget] += bytes - before;
    if (bytes > before || budget == BUDGET_UNREAD) {
        return;
    }
    if (was_spent && !is_spent_for_all(call->server, budget)) {
        wake_connections(call->server);
    } else {
        rpc_connection_wake(call->connection);
    }
}

bool rpc_budget_is_spent(const struct connection *connection, enum budget budget)
{
    size_t used = connection->used_bytes[budget];
    if (budget == BUDGET_UNREAD && used <= CONNECTION_ALLOWANCE_BYTES) {
        return false;
    }
    return used >= connection->server->options.connection_request_bytes ||
           is_spent_for_all(connection->server, budget);
}

bool rpc_budget_is_congested(const struct connection *connection)
{
    size_t queued = connection->used_bytes[BUDGET_REPLIES];
    return queued > connection->server->options.connection_reply_bytes / CONGESTION_DIVISOR ||
           (queued > CONNECTION_ALLOWANCE_BYTES &&
            is_spent_for_all(connection->server, BUDGET_REPLIES));
}

bool rpc_call_has_room(const struct rpc_call *call, size_t reply_bytes)
{
    const struct rpc_server *server = call->server;
    size_t queued = call->connection->used_bytes[BUDGET_REPLIES] + reply_bytes;
    return queued <= CONNECTION_ALLOWANCE_BYTES ||
           (queued <= server->options.connection_reply_bytes &&
            server->used_bytes[BUDGET_REPLIES] + reply_bytes <= server->options.server_reply_bytes);
}

static struct connection *find_longest_queue(struct connection *longest)
{
    struct connection *other = NULL;
    TAILQ_FOREACH (other, &longest->server->connections, link) {
        if (other->used_bytes[BUDGET_REPLIES] > longest->used_bytes[BUDGET_REPLIES]) {
            longest = other;
        }
    }
    return longest;
}

void rpc_budget_enforce_reply_bounds(struct connection *connection)
{
    const struct rpc_server *server = connection->server;
    const struct rpc_server_options *options = &server->options;
    if (connection->used_bytes[BUDGET_REPLIES] <=
        HARD_BOUND_FACTOR * options->connection_reply_bytes) {
        if (server->used_bytes[BUDGET_REPLIES] <= HARD_BOUND_FACTOR * options->server_reply_bytes) {
            return;
        }
        connection = find_longest_queue(connection);
    }
    LOG_WARN("closing a connection with %zu bytes of replies unread",
             connection->used_bytes[BUDGET_REPLIES]);
    rpc_session_abort(connection->session, "too many replies are unread");
    struct rpc_call *call = NULL;
    TAILQ_FOREACH (call, &connection->calls, link) {
        rpc_replies_discard(call);
    }
}
