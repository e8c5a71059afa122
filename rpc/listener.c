/* Accepts with the plain system calls, since a libuv stream cannot move to another loop. */
#include "rpc/listener.h"

#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/logging.h"
#include "rpc/address.h"

enum { BACKLOG = 4096, MAX_ACCEPTS_PER_TURN = 64, RETRY_DELAY_MS = 100 };

struct rpc_listener {
    uv_poll_t poll;
    uv_timer_t retry;
    int open_handles;
    int fd;
    uint16_t port;
    bool failing; /* So that a run of failures is logged once. */
    rpc_accept_callback *on_accept;
    void *context;
};

static void accept_connections(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *retry)
{
    struct rpc_listener *listener = retry->data;
    uv_poll_start(&listener->poll, UV_READABLE, accept_connections);
}

/* The socket stays readable, so polling on would spin. */
static void pause_accepting(struct rpc_listener *listener, int error)
{
    if (!listener->failing) {
        LOG_WARN("cannot accept connections on port %u for now: %s", listener->port,
                 uv_strerror(error));
    }
    listener->failing = true;
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->retry, resume_accepting, RETRY_DELAY_MS, 0);
}

static void accept_connections(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct rpc_listener *listener = poll->data;
    if (status < 0) {
        pause_accepting(listener, status);
        return;
    }
    for (int i = 0; i < MAX_ACCEPTS_PER_TURN && listener->fd >= 0; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            listener->failing = false;
            listener->on_accept(listener->context, fd);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != EINTR && errno != ECONNABORTED) {
            pause_accepting(listener, -errno);
            return;
        }
    }
}

/* Returns a descriptor, or a negative error. */
static int listen_on(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -errno;
    }
    int on = 1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, BACKLOG) != 0) {
        int error = -errno;
        close(fd);
        return error;
    }
    return fd;
}

static int resolve_and_listen(uv_loop_t *loop, const struct rpc_address *address)
{
    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    uv_getaddrinfo_t lookup;
    int result = uv_getaddrinfo(loop, &lookup, NULL, address->host, port, &hints);
    if (result != 0) {
        return result;
    }
    result = UV_EADDRNOTAVAIL;
    for (const struct addrinfo *next = lookup.addrinfo;
         next != NULL && (result == UV_EADDRNOTAVAIL || result == UV_EAFNOSUPPORT);
         next = next->ai_next) {
        result = listen_on(next);
    }
    uv_freeaddrinfo(lookup.addrinfo);
    return result;
}

static uint16_t find_bound_port(int fd)
{
    union {
        struct sockaddr_in6 v6;
        struct sockaddr_in v4;
        struct sockaddr any;
    } name = {0};
    socklen_t size = sizeof name;
    ASSERT(getsockname(fd, &name.any, &size) == 0);
    return ntohs(name.any.sa_family == AF_INET6 ? name.v6.sin6_port : name.v4.sin_port);
}

int rpc_listener_open(uv_loop_t *loop, const char *address, rpc_accept_callback *on_accept,
                      void *context, struct rpc_listener **opened)
{
    struct rpc_address parsed;
    if (!rpc_address_parse(address, &parsed)) {
        return UV_EINVAL;
    }
    int fd = resolve_and_listen(loop, &parsed);
    if (fd < 0) {
        return fd;
    }
    struct rpc_listener *listener = ALLOC(struct rpc_listener);
    int error = uv_poll_init(loop, &listener->poll, fd);
    if (error != 0) {
        close(fd);
        free(listener);
        return error;
    }
    uv_timer_init(loop, &listener->retry);
    listener->poll.data = listener->retry.data = listener;
    listener->open_handles = 2;
    listener->fd = fd;
    listener->port = find_bound_port(fd);
    listener->on_accept = on_accept;
    listener->context = context;
    resume_accepting(&listener->retry);
    *opened = listener;
    return 0;
}

uint16_t rpc_listener_get_port(const struct rpc_listener *listener)
{
    return listener->port;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct rpc_listener *listener = handle->data;
    if (--listener->open_handles == 0) {
        free(listener);
    }
}

void rpc_listener_close(struct rpc_listener *listener)
{
    uv_close((uv_handle_t *)&listener->poll, on_handle_closed);
    uv_close((uv_handle_t *)&listener->retry, on_handle_closed);
    close(listener->fd);
    listener->fd = -1;
}
