/* A connection of HTTP/1.1. It carries one call at a time, which leaves the wire when the last of
 * its response is gathered. To stop reading the socket is its flow control. */
#include <ctype.h>

#include "rpc/http/reading.h"
#include "rpc/server/internal.h"

/* What a client may send ahead of its turn. With more, its present request is its last. */
enum { WINDOWS_AHEAD = 2 };

struct http1 {
    struct connection *connection;
    struct http_reading reading;
    struct buffer input;   /* What was sent ahead of its turn. */
    struct rpc_call *call; /* The one on the wire, or NULL. */
    bool has_new_head;
    bool knows_chunks;
    bool is_last; /* No request after this one is read. */
};

static struct rpc_call *need_call(struct http1 *http1)
{
    if (http1->call == NULL) {
        http1->call = rpc_call_create(http1->connection, 0);
        http1->call->plain.codec = &rpc_plain_text_codec;
    }
    return http1->call;
}

static void add_header(struct rpc_call *call, const struct rpc_http_pair *header)
{
    struct buffer name = {0};
    for (const char *letter = header->name; *letter != '\0'; letter++) {
        buffer_append_u8(&name, (uint8_t)tolower((unsigned char)*letter));
    }
    struct slice value = header->value;
    while (value.size > 0 && isblank(value.data[value.size - 1])) {
        value.size--;
    }
    rpc_headers_add(call, buffer_slice(&name), value);
    buffer_free(&name);
}

static void on_head(void *context, const struct http_exchange *exchange)
{
    struct http1 *http1 = context;
    struct rpc_call *call = need_call(http1);
    http1->knows_chunks = exchange->knows_chunks;
    http1->is_last |= !exchange->keeps_alive;
    rpc_headers_add(call, TEXT(":method"),
                    slice_from_text(exchange->wants_no_body ? "HEAD" : exchange->request.method));
    rpc_headers_add(call, TEXT(":scheme"), TEXT("http"));
    rpc_headers_add(call, TEXT(":path"), exchange->target);
    VECTOR_FOREACH (header, &exchange->request.headers) {
        add_header(call, header);
    }
    http1->has_new_head = true;
}

static void on_body(void *context, struct slice bytes)
{
    const struct http1 *http1 = context;
    rpc_requests_append(http1->call, bytes);
}

static void refuse_input(struct http1 *http1)
{
    struct rpc_call *call = http1->call;
    struct rpc_status status = {RPC_INVALID_ARGUMENT, RPC_REASON_INVALID_ARGUMENT,
                                http1->reading.cause};
    if (call->has_started) {
        rpc_call_abort(call, &status);
    } else {
        rpc_replies_end_with_http_status(call, (int)http1->reading.refusal, &status);
    }
}

static bool takes_input(const struct http1 *http1)
{
    const struct rpc_call *call = http1->call;
    return http1->connection->session->end_cause == NULL &&
           (call == NULL ? !http1->is_last : !call->is_half_closed && !call->is_over);
}

static void read_input(struct http1 *http1)
{
    struct http_reading *reading = &http1->reading;
    struct http_exchange *whole = http_reading_take(reading, &http1->input);
    if (http1->input.size == 0) {
        buffer_free(&http1->input);
    }
    if (whole == NULL && reading->exchange == NULL && reading->refusal == 0) {
        return;
    }
    /* From its first byte on, so that a head that never ends is a call that stalls. */
    struct rpc_call *call = need_call(http1);
    rpc_call_pin(call);
    if (whole != NULL) {
        call->is_half_closed = true;
        http_exchange_destroy(whole);
    }
    if (reading->refusal != 0) {
        refuse_input(http1);
    } else if (http1->has_new_head) {
        http1->has_new_head = false;
        rpc_headers_finish(call);
    }
    if (reading->awaits_continue && !call->is_over && http1->knows_chunks) {
        rpc_outbox_add_unframed(&call->outbox, TEXT("HTTP/1.1 100 Continue\r\n\r\n"));
        rpc_replies_note_queued(call);
    }
    reading->awaits_continue = false;
    rpc_call_advance(call);
    rpc_call_unpin(call);
}

void rpc_http1_take_turn(struct connection *connection)
{
    struct http1 *http1 = connection->http1;
    if (http1->input.size > 0 && takes_input(http1)) {
        read_input(http1);
    }
    size_t window_bytes = connection->server->options.stream_window_bytes;
    /* Not to read would hide that the client has left, and its call may be a stream without end. */
    if (http1->input.size > WINDOWS_AHEAD * window_bytes) {
        buffer_free(&http1->input);
        http1->is_last = true;
    }
    const struct rpc_call *call = http1->call;
    rpc_socket_set_reading(connection->session->socket,
                           call == NULL || !takes_input(http1) ||
                               call->used_bytes[BUDGET_UNREAD] < window_bytes);
}

static void on_bytes(void *owner, struct slice bytes)
{
    static const struct http_listener listener = {on_head, on_body};
    struct connection *connection = owner;
    if (connection->http1 == NULL) {
        struct http1 *http1 = connection->http1 = ALLOC(struct http1);
        http1->connection = connection;
        http_reading_init(&http1->reading);
        http1->reading.listener = &listener;
        http1->reading.context = http1;
    }
    buffer_append(&connection->http1->input, bytes);
    rpc_http1_take_turn(connection);
}

static void end_call(struct http1 *http1)
{
    struct rpc_call *call = http1->call;
    http1->call = NULL;
    http1->is_last |= !call->is_half_closed;
    rpc_call_pin(call);
    rpc_call_leave_wire(call);
    rpc_call_unpin(call);
}

static bool gather(void *owner, struct buffer *out, size_t max_bytes)
{
    struct connection *connection = owner;
    struct http1 *http1 = connection->http1;
    struct rpc_call *call = http1->call;
    bool is_ending = http1->is_last || connection->goaway == GOAWAY_LAST;
    if (call == NULL) {
        /* Only now, with all written, since a closing session does not wait for long. */
        if (is_ending) {
            rpc_session_close(connection->session, "its last response was sent");
        }
        return true;
    }
    size_t size = MIN(call->outbox.size, max_bytes);
    rpc_outbox_take(&call->outbox, size, out);
    connection->owed_bytes -= MIN(connection->owed_bytes, size);
    rpc_budget_set(call, BUDGET_REPLIES, call->outbox.size);
    if (call->outbox.size > 0 || !call->is_over) {
        return call->outbox.size == 0;
    }
    end_call(http1);
    return !is_ending && !http1->is_last && http1->input.size == 0;
}

const struct session_http1_events rpc_http1_events = {on_bytes, gather};

void rpc_http1_add_head(struct rpc_call *call, const struct plain_head *head)
{
    struct http1 *http1 = call->connection->http1;
    /* The rest of a refused request is not worth reading. */
    http1->is_last |=
        call->connection->goaway != GOAWAY_NONE || (!head->is_streamed && !call->is_half_closed);
    struct buffer text = {0};
    buffer_append_format(
        &text, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nX-Content-Type-Options: nosniff\r\n",
        head->status, http_status_str((enum http_status)head->status), head->content_type);
    if (!head->is_streamed) {
        buffer_append_format(&text, "Content-Length: %zu\r\n", head->body_bytes);
    } else if (http1->knows_chunks) {
        buffer_append(&text, TEXT("Transfer-Encoding: chunked\r\n"));
    }
    if (head->allowed_method != NULL) {
        buffer_append_format(&text, "Allow: %s\r\n", head->allowed_method);
    }
    buffer_append(&text, http1->is_last ? TEXT("Connection: close\r\n\r\n") : TEXT("\r\n"));
    rpc_outbox_add_unframed(&call->outbox, buffer_slice(&text));
    buffer_free(&text);
}

/* Some clients take each chunk for one message. */
void rpc_http1_add_chunk(struct rpc_call *call, struct slice bytes)
{
    if (!call->connection->http1->knows_chunks) {
        rpc_outbox_add_unframed(&call->outbox, bytes);
        return;
    }
    struct buffer chunk = {0};
    buffer_append_format(&chunk, "%zx\r\n", bytes.size);
    buffer_reserve(&chunk, bytes.size + 2);
    buffer_append(&chunk, bytes);
    buffer_append(&chunk, TEXT("\r\n"));
    rpc_outbox_add_unframed(&call->outbox, buffer_slice(&chunk));
    buffer_free(&chunk);
}

void rpc_http1_destroy(struct http1 *http1)
{
    if (http1 != NULL) {
        http_reading_free(&http1->reading);
        buffer_free(&http1->input);
        free(http1);
    }
}
