/* The listeners on tenants' own ports, which follow the catalog. They are on the main thread's
 * loop, at the host of --listen. A port that cannot be had is logged, and tried again. */
#pragma once

#include "groups/routing/directory.h"
#include "server/config/settings.h"

struct etcd_ports *etcd_ports_create(uv_loop_t *loop, const struct settings *settings,
                                     rpc_accept_callback *on_accept, void *context);

/* From one serving loop's thread. It costs nothing unless a selector has changed. */
void etcd_ports_hear_directory(struct etcd_ports *ports, const struct directory *directory);

/* Closes them all, and opens no more. */
void etcd_ports_close(struct etcd_ports *ports);

/* Once that serving loop has ended. The loop must run afterwards. */
void etcd_ports_destroy(struct etcd_ports *ports);

/* The port, as the catalog has it, that a connection to this node came to. Zero for --listen. */
uint16_t etcd_ports_identify(const struct settings *settings, uint16_t local_port);
