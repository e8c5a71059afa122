/* Plain TCP on libuv. */
#include "rpc/transport/socket.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/macros.h"

enum { READ_BYTES = 32 * KIB };

struct socket {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
    };
    uv_write_t write;
    uv_shutdown_t shutdown;
    struct buffer writing; /* Not empty while blocked. */
    bool yields;
    const struct socket_events *events;
    void *context;
};

/* Each read is used up before the next, so the sockets of a thread share one buffer. */
static void lend_read_buffer(uv_handle_t *handle, size_t suggested_size, uv_buf_t *buffer)
{
    (void)suggested_size;
    struct socket *socket = handle->data;
    static _Thread_local char bytes[READ_BYTES];
    /* Given no room, libuv reports UV_ENOBUFS and goes on to other work. */
    *buffer = uv_buf_init(bytes, socket->yields ? 0 : sizeof bytes);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct socket *socket = stream->data;
    socket->yields = false;
    if (size > 0) {
        socket->events->on_bytes(socket->context, slice_make(buffer->base, (size_t)size));
        /* After a short read libuv stops anyway. */
        socket->yields = socket->yields && size == READ_BYTES;
    } else if (size < 0 && size != UV_ENOBUFS) {
        socket->events->on_error(socket->context, (int)size);
    }
}

struct socket *rpc_socket_open(uv_loop_t *loop, int fd, const struct socket_events *events,
                               void *context)
{
    struct socket *socket = ALLOC(struct socket);
    ASSERT(uv_tcp_init(loop, &socket->tcp) == 0);
    socket->handle.data = socket;
    socket->events = events;
    socket->context = context;
    if (uv_tcp_open(&socket->tcp, fd) != 0) {
        close(fd);
    } else if (uv_read_start(&socket->stream, lend_read_buffer, on_read) == 0) {
        uv_tcp_nodelay(&socket->tcp, 1);
        return socket;
    }
    rpc_socket_close(socket);
    return NULL;
}

static void on_written(uv_write_t *write, int status)
{
    struct socket *socket = write->handle->data;
    buffer_free(&socket->writing);
    if (uv_is_closing(&socket->handle)) {
        return;
    }
    if (status == 0) {
        socket->events->on_unblocked(socket->context);
    } else {
        socket->events->on_error(socket->context, status);
    }
}

int rpc_socket_write(struct socket *socket, struct buffer *bytes)
{
    ASSERT(!rpc_socket_is_blocked(socket));
    uv_buf_t rest = {.base = (char *)bytes->data, .len = bytes->size};
    int written = uv_try_write(&socket->stream, &rest, 1);
    if (written < 0 && written != UV_EAGAIN) {
        return written;
    }
    if (written > 0) {
        rest.base += written;
        rest.len -= (size_t)written;
    }
    if (rest.len == 0) {
        buffer_clear(bytes);
        return 0;
    }
    socket->writing = *bytes;
    *bytes = (struct buffer){0};
    return uv_write(&socket->write, &socket->stream, &rest, 1, on_written);
}

bool rpc_socket_is_blocked(const struct socket *socket)
{
    return socket->writing.size > 0;
}

void rpc_socket_yield(struct socket *socket)
{
    socket->yields = true;
}

void rpc_socket_set_reading(struct socket *socket, bool reads)
{
    /* Each fails only if there is nothing to change, or nothing more to read. */
    (void)(reads ? uv_read_start(&socket->stream, lend_read_buffer, on_read)
                 : uv_read_stop(&socket->stream));
}

void rpc_socket_keep_alive(struct socket *socket, uint64_t interval_ms)
{
    (void)uv_tcp_keepalive(&socket->tcp, 1, (unsigned)howmany(interval_ms, 1000));
}

const char *rpc_socket_get_remote_host(const struct socket *socket, struct arena *arena)
{
    struct sockaddr_storage address;
    int size = sizeof address;
    char host[INET6_ADDRSTRLEN];
    bool is_known = uv_tcp_getpeername(&socket->tcp, (struct sockaddr *)&address, &size) == 0 &&
                    uv_ip_name((struct sockaddr *)&address, host, sizeof host) == 0;
    return is_known ? arena_string(arena, host) : "";
}

uint16_t rpc_socket_get_local_port(const struct socket *socket)
{
    union {
        struct sockaddr_in6 v6;
        struct sockaddr_in v4;
        struct sockaddr any;
    } name = {0};
    int size = sizeof name;
    (void)uv_tcp_getsockname(&socket->tcp, &name.any, &size);
    return ntohs(name.any.sa_family == AF_INET6 ? name.v6.sin6_port : name.v4.sin_port);
}

void rpc_socket_shut_down(struct socket *socket)
{
    /* A failure shows again as a read error. */
    (void)uv_shutdown(&socket->shutdown, &socket->stream, NULL);
}

static void on_closed(uv_handle_t *handle)
{
    struct socket *socket = handle->data;
    buffer_free(&socket->writing);
    free(socket);
}

void rpc_socket_close(struct socket *socket)
{
    uv_close(&socket->handle, on_closed);
}
