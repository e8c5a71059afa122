/* The least that a gRPC server on nghttp2 can do for `flotilla bench get`: the ceiling that
 * tests/bench/compare holds our reads against. One thread, no deadlines, no limits, no storage.
 *
 * The client checks each value, so a request with a value (KV.Put) leaves the finished reply for
 * its key in a table, and one without (KV.Get) is sent that. Anything unexpected ends the process.
 *
 * Usage: bare_server PORT KEY_COUNT */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 64,
    MAX_MESSAGE_BYTES = 512,
    BUFFER_BYTES = 256 * 1024,
    GRPC_PREFIX_BYTES = 5,
    KEY_PREFIX_BYTES = sizeof "bench/" - 1,
    FIELD_KEY = 2,
    FIELD_VALUE = 3,
};

#define HEADER(name, value)                                                         \
    {                                                                               \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1, \
            NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE            \
    }

struct span {
    const uint8_t *data;
    size_t size;
};

struct message {
    size_t size;
    uint8_t bytes[MAX_MESSAGE_BYTES];
};

struct call {
    struct message request;
    struct span unsent;
};

static struct message *replies;
static size_t key_count;

static void require(bool condition, const char *failure)
{
    if (!condition) {
        errx(2, "%s", failure);
    }
}

static void append(struct message *message, const void *data, size_t size)
{
    require(size <= MAX_MESSAGE_BYTES - message->size, "a message is too long");
    memcpy(message->bytes + message->size, data, size);
    message->size += size;
}

/* ---- The two messages ---- */

static size_t take_varint(const struct message *message, size_t *place)
{
    size_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        require(*place < message->size && shift < 64, "a request is malformed");
        uint8_t byte = message->bytes[(*place)++];
        number |= (size_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return number;
        }
    }
}

/* The requests of the load have only numbers and strings. */
static struct span find_string_field(const struct message *request, size_t field)
{
    for (size_t place = GRPC_PREFIX_BYTES; place < request->size;) {
        size_t tag = take_varint(request, &place);
        size_t size = take_varint(request, &place);
        if ((tag & 7) == 2) {
            require(size <= request->size - place, "a request is cut short");
            if (tag >> 3 == field) {
                return (struct span){request->bytes + place, size};
            }
            place += size;
        }
    }
    return (struct span){0};
}

static void append_string_field(struct message *message, uint8_t field, struct span text)
{
    uint8_t head[] = {field << 3 | 2, text.size | 0x80, text.size >> 7};
    append(message, head, sizeof head);
    append(message, text.data, text.size);
}

/* GetResponse{found: true, item: {key, value}} */
static void make_reply(struct message *reply, struct span key, struct span value)
{
    struct message item = {0};
    append_string_field(&item, 1, key);
    append_string_field(&item, 2, value);
    *reply = (struct message){GRPC_PREFIX_BYTES + 2, {[GRPC_PREFIX_BYTES] = 1 << 3, true}};
    append_string_field(reply, 2, (struct span){item.bytes, item.size});
    uint32_t length = htonl(reply->size - GRPC_PREFIX_BYTES);
    memcpy(reply->bytes + 1, &length, sizeof length);
}

static struct span answer(const struct message *request)
{
    static const uint8_t empty[GRPC_PREFIX_BYTES];
    struct span key = find_string_field(request, FIELD_KEY);
    size_t number = 0;
    for (size_t i = KEY_PREFIX_BYTES; i < key.size; i++) {
        number = number * 10 + (key.data[i] - '0');
    }
    require(number < key_count, "a key is out of range");
    struct message *reply = &replies[number];
    struct span value = find_string_field(request, FIELD_VALUE);
    if (value.data != NULL) {
        make_reply(reply, key, value);
    } else if (reply->size > 0) {
        return (struct span){reply->bytes, reply->size};
    }
    return (struct span){empty, sizeof empty};
}

/* ---- HTTP/2 ---- */

static int open_call(nghttp2_session *session, const nghttp2_frame *frame, void *unused)
{
    (void)unused;
    struct call *call = malloc(sizeof *call);
    require(call != NULL, "out of memory");
    call->request.size = 0;
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, call);
}

static int close_call(nghttp2_session *session, int32_t stream, uint32_t code, void *unused)
{
    (void)code, (void)unused;
    free(nghttp2_session_get_stream_user_data(session, stream));
    return 0;
}

static int take_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                     size_t size, void *unused)
{
    (void)flags, (void)unused;
    struct call *call = nghttp2_session_get_stream_user_data(session, stream);
    append(&call->request, data, size);
    return 0;
}

static ssize_t give_reply(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *unused)
{
    (void)unused;
    static const nghttp2_nv trailer = HEADER("grpc-status", "0");
    struct span *unsent = source->ptr;
    size_t size = unsent->size < room ? unsent->size : room;
    memcpy(buffer, unsent->data, size);
    *unsent = (struct span){unsent->data + size, unsent->size - size};
    if (unsent->size == 0) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        require(nghttp2_submit_trailer(session, stream, &trailer, 1) == 0, "no trailer");
    }
    return (ssize_t)size;
}

static int finish_frame(nghttp2_session *session, const nghttp2_frame *frame, void *unused)
{
    (void)unused;
    static const nghttp2_nv headers[] = {HEADER(":status", "200"),
                                         HEADER("content-type", "application/grpc")};
    if (frame->hd.type != NGHTTP2_DATA || (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) == 0) {
        return 0;
    }
    struct call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    call->unsent = answer(&call->request);
    nghttp2_data_provider body = {.source.ptr = &call->unsent, .read_callback = give_reply};
    return nghttp2_submit_response(session, frame->hd.stream_id, headers, 2, &body);
}

static nghttp2_session *open_session(void)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    require(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0,
            "out of memory");
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, open_call);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, finish_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, close_call);
    nghttp2_option_set_no_closed_streams(option, true);
    nghttp2_option_set_no_http_messaging(option, true);
    nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 65536},
                                         {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, true}};
    nghttp2_session *session = NULL;
    require(nghttp2_session_server_new2(&session, callbacks, NULL, option) == 0 &&
                nghttp2_submit_settings(session, 0, settings, 2) == 0 &&
                nghttp2_session_set_local_window_size(session, 0, 0, INT32_MAX) == 0,
            "could not open a session");
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return session;
}

/* One read, and its replies in few writes. They block, as the client always reads. Returns false
 * when the connection is over. */
static bool serve(int socket, nghttp2_session *session)
{
    static uint8_t buffer[BUFFER_BYTES];
    ssize_t size = read(socket, buffer, sizeof buffer);
    if (size <= 0 || nghttp2_session_mem_recv(session, buffer, size) < 0) {
        return false;
    }
    for (ssize_t filled = 0; size > 0; filled += size) {
        const uint8_t *frame = NULL;
        size = nghttp2_session_mem_send(session, &frame);
        if (size <= 0 || filled + size > BUFFER_BYTES) {
            if (send(socket, buffer, filled, MSG_NOSIGNAL) != filled) {
                return false;
            }
            filled = 0;
        }
        if (size > 0) {
            memcpy(buffer + filled, frame, size);
        }
    }
    return size == 0;
}

static int listen_on_loopback(uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int on = 1;
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, MAX_CONNECTIONS) != 0) {
        err(2, "port %u", port);
    }
    return listener;
}

int main(int argument_count, char **arguments)
{
    require(argument_count == 3, "usage: bare_server PORT KEY_COUNT");
    key_count = strtoul(arguments[2], NULL, 10);
    replies = calloc(key_count, sizeof *replies);
    require(replies != NULL, "out of memory");

    /* The first is the listener. */
    struct pollfd sockets[MAX_CONNECTIONS] = {
        {.fd = listen_on_loopback(strtoul(arguments[1], NULL, 10)), .events = POLLIN}};
    nghttp2_session *sessions[MAX_CONNECTIONS] = {0};
    size_t count = 1;
    while (poll(sockets, count, -1) > 0) {
        for (size_t i = count - 1; i > 0; i--) {
            if (sockets[i].revents != 0 && !serve(sockets[i].fd, sessions[i])) {
                close(sockets[i].fd);
                nghttp2_session_del(sessions[i]);
                sockets[i] = sockets[--count];
                sessions[i] = sessions[count];
            }
        }
        if (sockets[0].revents != 0) {
            int accepted = accept(sockets[0].fd, NULL, NULL);
            require(accepted >= 0 && count < MAX_CONNECTIONS, "could not take a connection");
            sockets[count] = (struct pollfd){.fd = accepted, .events = POLLIN};
            sessions[count++] = open_session();
        }
    }
    err(2, "poll");
}
