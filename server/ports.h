/* A node's three listeners, on the main thread's loop. */
#pragma once

#include "server/config/settings.h"

enum port_kind { PORT_CLIENT, PORT_PEER, PORT_HTTP, PORT_KIND_COUNT };

/* Takes over the socket. `number` counts the connections of that port. */
typedef void port_accept_callback(void *context, enum port_kind kind, size_t number, int fd);

struct port {
    struct ports *ports;
    struct rpc_listener *listener; /* NULL unless open. */
    size_t accepted_count;
};

/* The caller fills the first two. */
struct ports {
    port_accept_callback *on_accept;
    void *context;
    struct port by_kind[PORT_KIND_COUNT];
};

/* Opens all, or none. Either way the loop must run afterwards. */
bool ports_open(struct ports *ports, uv_loop_t *loop, const struct settings *settings,
                struct refusal *refusal);

/* Both pass over what is closed already. */
void ports_close(struct ports *ports, enum port_kind kind);
void ports_close_all(struct ports *ports);
