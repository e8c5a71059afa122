/* Connects with the plain system calls, so that dialled and accepted sockets start alike. */
#include "rpc/transport/dialer.h"

#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"

struct dialer {
    uv_timer_t timer;
    uv_getaddrinfo_t lookup;
    bool is_resolving; /* The lookup may outlast the timer's handle. */
    bool is_timer_closed;
    struct addrinfo *addresses;
    const struct addrinfo *next_address;
    uv_poll_t *attempt; /* NULL, or watching `fd`. */
    int fd;
    int last_error;
    uint64_t timeout_ms;
    dialer_callback *on_done; /* NULL once done or cancelled. */
    void *context;
};

static void free_if_unused(struct dialer *dialer)
{
    if (dialer->is_timer_closed && !dialer->is_resolving) {
        uv_freeaddrinfo(dialer->addresses);
        free(dialer);
    }
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct dialer *dialer = timer->data;
    dialer->is_timer_closed = true;
    free_if_unused(dialer);
}

static void on_attempt_closed(uv_handle_t *attempt)
{
    free(attempt);
}

/* Returns the descriptor, no longer watched. */
static int end_attempt(struct dialer *dialer)
{
    uv_close((uv_handle_t *)dialer->attempt, on_attempt_closed);
    dialer->attempt = NULL;
    return dialer->fd;
}

void rpc_dialer_cancel(struct dialer *dialer)
{
    dialer->on_done = NULL;
    if (dialer->attempt != NULL) {
        close(end_attempt(dialer));
    }
    if (dialer->is_resolving) {
        uv_cancel((uv_req_t *)&dialer->lookup);
    }
    uv_close((uv_handle_t *)&dialer->timer, on_timer_closed);
}

static void finish(struct dialer *dialer, int result)
{
    dialer_callback *on_done = dialer->on_done;
    rpc_dialer_cancel(dialer);
    on_done(dialer->context, result);
}

static void try_next_address(uv_timer_t *timer);

static void on_connected(uv_poll_t *attempt, int status, int events)
{
    (void)events;
    struct dialer *dialer = attempt->data;
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(dialer->fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0) {
        error = errno;
    }
    if (error == 0 && status == 0) {
        finish(dialer, end_attempt(dialer));
    } else {
        dialer->last_error = error != 0 ? -error : status;
        try_next_address(&dialer->timer);
    }
}

static int start_attempt(struct dialer *dialer, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -errno;
    }
    uv_poll_t *attempt = ALLOC(uv_poll_t);
    bool started = connect(fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS;
    int error = started ? uv_poll_init(dialer->timer.loop, attempt, fd) : -errno;
    if (error != 0) {
        close(fd);
        free(attempt);
        return error;
    }
    attempt->data = dialer;
    dialer->attempt = attempt;
    dialer->fd = fd;
    uv_poll_start(attempt, UV_WRITABLE, on_connected);
    return 0;
}

static void try_next_address(uv_timer_t *timer)
{
    struct dialer *dialer = timer->data;
    if (dialer->attempt != NULL) {
        close(end_attempt(dialer));
    }
    while (dialer->next_address != NULL) {
        const struct addrinfo *address = dialer->next_address;
        dialer->next_address = address->ai_next;
        dialer->last_error = start_attempt(dialer, address);
        if (dialer->last_error == 0) {
            dialer->last_error = UV_ETIMEDOUT;
            uv_timer_start(timer, try_next_address, dialer->timeout_ms, 0);
            return;
        }
    }
    finish(dialer, dialer->last_error);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses)
{
    struct dialer *dialer = lookup->data;
    dialer->is_resolving = false;
    dialer->next_address = dialer->addresses = addresses;
    if (dialer->on_done == NULL) {
        free_if_unused(dialer);
        return;
    }
    dialer->last_error = status != 0 ? status : UV_EAI_NODATA;
    try_next_address(&dialer->timer);
}

struct dialer *rpc_dialer_start(uv_loop_t *loop, const struct rpc_address *address,
                                uint64_t timeout_ms, dialer_callback *on_done, void *context)
{
    struct dialer *dialer = ALLOC(struct dialer);
    uv_update_time(loop);
    uv_timer_init(loop, &dialer->timer);
    dialer->timer.data = dialer->lookup.data = dialer;
    dialer->timeout_ms = timeout_ms;
    dialer->on_done = on_done;
    dialer->context = context;

    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo numeric = hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    /* A numeric address does not queue behind slow lookups in libuv's thread pool. */
    if (getaddrinfo(address->host, port, &numeric, &dialer->addresses) == 0) {
        dialer->next_address = dialer->addresses;
    } else {
        int error = uv_getaddrinfo(loop, &dialer->lookup, on_resolved, address->host, port, &hints);
        dialer->is_resolving = error == 0;
        dialer->last_error = error == 0 ? UV_ETIMEDOUT : error;
    }
    uv_timer_start(&dialer->timer, try_next_address, dialer->is_resolving ? timeout_ms : 0, 0);
    return dialer;
}
