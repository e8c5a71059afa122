/* Opens and closes the listeners, and says which one a connection came to. */
#include "server/ports.h"

static void pass_on(void *context, int fd)
{
    struct port *port = context;
    struct ports *ports = port->ports;
    ports->on_accept(ports->context, (enum port_kind)(port - ports->by_kind),
                     port->accepted_count++, fd);
}

bool ports_open(struct ports *ports, uv_loop_t *loop, const struct settings *settings,
                struct refusal *refusal)
{
    const struct {
        const struct rpc_address *address;
        const char *flag;
    } wanted[PORT_KIND_COUNT] = {
        [PORT_CLIENT] = {&settings->client_address, "--listen"},
        [PORT_PEER] = {&settings->peer_address, "--peer-listen"},
        [PORT_HTTP] = {&settings->http_address, "--http-listen"},
    };
    for (enum port_kind kind = 0; kind < PORT_KIND_COUNT; kind++) {
        struct port *port = &ports->by_kind[kind];
        port->ports = ports;
        port->listener =
            address_listen(loop, wanted[kind].address, wanted[kind].flag, pass_on, port, refusal);
        if (port->listener == NULL) {
            ports_close_all(ports);
            return false;
        }
    }
    return true;
}

void ports_close(struct ports *ports, enum port_kind kind)
{
    struct port *port = &ports->by_kind[kind];
    if (port->listener != NULL) {
        rpc_listener_close(port->listener);
        port->listener = NULL;
    }
}

void ports_close_all(struct ports *ports)
{
    for (enum port_kind kind = 0; kind < PORT_KIND_COUNT; kind++) {
        ports_close(ports, kind);
    }
}
