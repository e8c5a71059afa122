/* A connected byte stream. All reading and writing of rpc passes through here. */
#pragma once

#include <uv.h>

#include "base/arena.h"
#include "base/buffer.h"

struct socket;

/* None comes after rpc_socket_close(). */
struct socket_events {
    void (*on_bytes)(void *context, struct slice bytes);
    void (*on_unblocked)(void *context);
    /* `error` is libuv's, UV_EOF included. The socket must still be closed. */
    void (*on_error)(void *context, int error);
};

/* Owns `fd`. Returns NULL if it cannot be used. */
struct socket *rpc_socket_open(uv_loop_t *loop, int fd, const struct socket_events *events,
                               void *context);

/* Writes and empties `bytes`. If the kernel takes only a part, the socket keeps the rest and is
 * blocked: no write may follow until on_unblocked. Returns 0 or a libuv error. */
int rpc_socket_write(struct socket *socket, struct buffer *bytes);
bool rpc_socket_is_blocked(const struct socket *socket);

/* While it does not read, it does not see the other end close either. */
void rpc_socket_set_reading(struct socket *socket, bool reads);
/* From on_bytes: the next read waits until the loop has done its other work. */
void rpc_socket_yield(struct socket *socket);

/* Has the kernel ask for a sign of life after this much silence. */
void rpc_socket_keep_alive(struct socket *socket, uint64_t interval_ms);

/* The numeric host of the other end, or "" if it is gone. */
const char *rpc_socket_get_remote_host(const struct socket *socket, struct arena *arena);
uint16_t rpc_socket_get_local_port(const struct socket *socket);

/* Ends our direction after what was written. Reading goes on. */
void rpc_socket_shut_down(struct socket *socket);

void rpc_socket_close(struct socket *socket);
