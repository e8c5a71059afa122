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

static size_t get_pool_bound(const struct connection *connection, enum budget budget)
{
    const struct rpc_server_options *options = &connection->server->options;
    return (budget == BUDGET_REPLIES ? options->server_reply_bytes
                                     : options->server_request_bytes) /
           connection->pool->divisor;
}

static bool is_spent_for_all(const struct connection *connection, enum budget budget)
{
    return connection->pool->used_bytes[budget] >= get_pool_bound(connection, budget);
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
    bool was_spent = is_spent_for_all(call->connection, budget);
    call->used_bytes[budget] = bytes;
    call->connection->used_bytes[budget] += bytes - before;
    call->connection->pool->used_bytes[budget] += bytes - before;
    if (bytes > before || budget == BUDGET_UNREAD) {
        return;
    }
    if (was_spent && !is_spent_for_all(call->connection, budget)) {
        wake_connections(call->server);
    } else {
        rpc_connection_wake(call->connection);
    }
}

void rpc_call_vouch(struct rpc_call *call)
{
    struct connection *connection = call->connection;
    struct pool *from = connection->pool;
    struct pool *to = &call->server->known;
    if (from == to) {
        return;
    }
    bool was_spent = false;
    for (enum budget budget = 0; budget < BUDGET_COUNT; budget++) {
        was_spent |= is_spent_for_all(connection, budget);
        from->used_bytes[budget] -= connection->used_bytes[budget];
        to->used_bytes[budget] += connection->used_bytes[budget];
    }
    from->call_count -= connection->call_count;
    to->call_count += connection->call_count;
    connection->pool = to;
    if (was_spent) {
        wake_connections(call->server);
    }
}

bool rpc_budget_is_spent(const struct connection *connection, enum budget budget)
{
    size_t used = connection->used_bytes[budget];
    if (budget == BUDGET_UNREAD && used <= CONNECTION_ALLOWANCE_BYTES) {
        return false;
    }
    return used >= connection->server->options.connection_request_bytes ||
           is_spent_for_all(connection, budget);
}

bool rpc_budget_is_congested(const struct connection *connection)
{
    size_t queued = connection->used_bytes[BUDGET_REPLIES];
    return queued > connection->server->options.connection_reply_bytes / CONGESTION_DIVISOR ||
           (queued > CONNECTION_ALLOWANCE_BYTES && is_spent_for_all(connection, BUDGET_REPLIES));
}

bool rpc_call_has_room(const struct rpc_call *call, size_t reply_bytes)
{
    const struct connection *connection = call->connection;
    size_t queued = connection->used_bytes[BUDGET_REPLIES] + reply_bytes;
    return queued <= CONNECTION_ALLOWANCE_BYTES ||
           (queued <= call->server->options.connection_reply_bytes &&
            connection->pool->used_bytes[BUDGET_REPLIES] + reply_bytes <=
                get_pool_bound(connection, BUDGET_REPLIES));
}

static struct connection *find_longest_queue(struct connection *longest)
{
    struct connection *other = NULL;
    TAILQ_FOREACH (other, &longest->server->connections, link) {
        if (other->pool == longest->pool &&
            other->used_bytes[BUDGET_REPLIES] > longest->used_bytes[BUDGET_REPLIES]) {
            longest = other;
        }
    }
    return longest;
}

void rpc_budget_enforce_reply_bounds(struct connection *connection)
{
    const struct rpc_server_options *options = &connection->server->options;
    if (connection->used_bytes[BUDGET_REPLIES] <=
        HARD_BOUND_FACTOR * options->connection_reply_bytes) {
        if (connection->pool->used_bytes[BUDGET_REPLIES] <=
            HARD_BOUND_FACTOR * get_pool_bound(connection, BUDGET_REPLIES)) {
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
