/* Where a development cluster lives: its directory, and the ports of its nodes.
 *
 *   cluster.json   the node count and first port, fixed at the first run
 *   secret
 *   n1/            a node's data directory
 *   n1.log
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "server/refusal.h"

enum {
    DEV_DEFAULT_NODE_COUNT = 3,
    DEV_MAX_NODE_COUNT = 15,
    DEV_DEFAULT_PORT = 7400,
    DEV_PORTS_PER_NODE = 10,
    DEV_ETCD_PORT_STEP = 1000, /* From one node's port for a keyspace to the next one's. */
    DEV_MAX_PORT = UINT16_MAX - DEV_MAX_NODE_COUNT * DEV_PORTS_PER_NODE,
};

#define DEV_HOST "127.0.0.1"

enum dev_port { DEV_PORT_CLIENT, DEV_PORT_PEER, DEV_PORT_HTTP, DEV_PORT_COUNT };

struct dev_layout {
    const char *directory;
    uint64_t node_count;
    uint64_t first_port;
};

/* Makes the directory or takes up an existing one, and locks it until the process ends. A count or
 * port of zero becomes the directory's own, or the default. Checks that all ports are free. */
bool dev_layout_prepare(struct dev_layout *layout, struct refusal *refusal);

uint16_t dev_layout_get_port(const struct dev_layout *layout, size_t node, enum dev_port port);
