/* Prepares a development cluster's directory. */
#include "server/dev/layout.h"

#include <jansson.h>
#include <unistd.h>

#include "base/alloc.h"
#include "server/config/address.h"
#include "server/directory_lock.h"
#include "server/peers/secret.h"
#include "server/runtime/system.h"

enum { LAYOUT_VERSION = 1 };

#define LAYOUT_FORMAT "{s:i, s:i, s:i}"

uint16_t dev_layout_get_port(const struct dev_layout *layout, size_t node, enum dev_port port)
{
    return (uint16_t)(layout->first_port + DEV_PORTS_PER_NODE * node + port);
}

static bool adopt_recorded(struct dev_layout *layout, const char *path, struct refusal *refusal)
{
    int version = 0;
    int nodes = 0;
    int port = 0;
    json_t *record = json_load_file(path, 0, NULL);
    json_unpack(record, LAYOUT_FORMAT, "version", &version, "nodes", &nodes, "port", &port);
    json_decref(record);
    if (version != LAYOUT_VERSION || nodes < 1 || nodes > DEV_MAX_NODE_COUNT || port < 1 ||
        port > DEV_MAX_PORT) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s was not written by this version of flotilla dev; choose another --dir",
                      path);
    }
    if ((layout->node_count != 0 && layout->node_count != (uint64_t)nodes) ||
        (layout->first_port != 0 && layout->first_port != (uint64_t)port)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s holds a cluster made with --nodes %d --port %d; use those, choose "
                      "another --dir, or delete the directory to start over",
                      layout->directory, nodes, port);
    }
    layout->node_count = (uint64_t)nodes;
    layout->first_port = (uint64_t)port;
    return true;
}

static bool record_layout(const struct dev_layout *layout, const char *path,
                          struct refusal *refusal)
{
    json_t *record = json_pack(LAYOUT_FORMAT, "version", LAYOUT_VERSION, "nodes",
                               (int)layout->node_count, "port", (int)layout->first_port);
    bool written = json_dump_file(record, path, 0) == 0 ||
                   refuse(refusal, EXIT_CODE_STORAGE, "cannot write %s: %m", path);
    json_decref(record);
    return written;
}

static bool check_ports(const struct dev_layout *layout, struct refusal *refusal)
{
    uv_loop_t loop;
    system_init_loop(&loop);
    bool all_free = true;
    for (size_t node = 0; node < layout->node_count; node++) {
        for (enum dev_port port = 0; all_free && port < DEV_PORT_COUNT; port++) {
            struct rpc_address address = {DEV_HOST, dev_layout_get_port(layout, node, port)};
            struct rpc_listener *listener =
                address_listen(&loop, &address, "--port", NULL, NULL, refusal);
            all_free = listener != NULL;
            if (all_free) {
                rpc_listener_close(listener);
            }
        }
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return all_free;
}

bool dev_layout_prepare(struct dev_layout *layout, struct refusal *refusal)
{
    if (directory_lock_take(layout->directory, refusal) < 0) {
        return false;
    }
    char *record_path = alloc_format("%s/cluster.json", layout->directory);
    char *secret_path = alloc_format("%s/secret", layout->directory);
    bool prepared = false;
    if (access(record_path, F_OK) == 0) {
        prepared = adopt_recorded(layout, record_path, refusal) && check_ports(layout, refusal);
    } else {
        layout->node_count = layout->node_count != 0 ? layout->node_count : DEV_DEFAULT_NODE_COUNT;
        layout->first_port = layout->first_port != 0 ? layout->first_port : DEV_DEFAULT_PORT;
        prepared = check_ports(layout, refusal) && record_layout(layout, record_path, refusal);
    }
    prepared = prepared && secret_create_file(secret_path, refusal);
    free(record_path);
    free(secret_path);
    return prepared;
}
