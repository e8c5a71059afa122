/* Accepts TCP connections on one loop and hands their descriptors to a callback, which may pass
 * them to the servers of other loops. When the process is out of descriptors, clients wait in the
 * kernel's backlog and accepting is tried again shortly. */
#pragma once

#include <uv.h>

struct rpc_listener;

/* Owns `fd`: it must reach rpc_server_adopt() or close(). */
typedef void rpc_accept_callback(void *context, int fd);

/* Listens on HOST:PORT; port 0 picks a free one. Blocks while a name is resolved, and takes its
 * first address that this machine has. Returns 0, or a libuv error for uv_strerror(): UV_EINVAL
 * for a malformed address, UV_EADDRINUSE for a port in use. */
int rpc_listener_open(uv_loop_t *loop, const char *address, rpc_accept_callback *on_accept,
                      void *context, struct rpc_listener **opened);

uint16_t rpc_listener_get_port(const struct rpc_listener *listener);

/* Frees the port at once, and the memory when the loop next runs. */
void rpc_listener_close(struct rpc_listener *listener);
