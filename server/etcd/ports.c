/* A serving loop posts the whole set that is wanted, and the main thread works towards it. */
#include "server/etcd/ports.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/containers.h"
#include "base/logging.h"
#include "base/vector.h"

enum { RETRY_INTERVAL_MS = 1000 };

struct tenant_port {
    uint64_t number; /* As the catalog has it. */
    char *keyspace;
    struct rpc_listener *listener; /* NULL unless open. */
    int logged_error;
    UT_hash_handle hh;
};

struct etcd_ports {
    const struct settings *settings;
    rpc_accept_callback *on_accept;
    void *context;
    struct tenant_port *present;
    uv_timer_t retry;
    bool is_closed;

    uint64_t heard_digest; /* The serving loop's. */

    /* Shared with it. */
    pthread_mutex_t lock;
    uv_async_t doorbell;
    struct tenant_port *wanted;
    bool has_news;
};

static void free_ports(struct tenant_port *table)
{
    struct tenant_port *port = table;
    HASH_CLEAR(hh, table);
    while (port != NULL) {
        struct tenant_port *next = port->hh.next;
        if (port->listener != NULL) {
            LOG_INFO("no longer serving etcd clients on port %u",
                     rpc_listener_get_port(port->listener));
            rpc_listener_close(port->listener);
        }
        free(port->keyspace);
        free(port);
        port = next;
    }
}

static void open_port(struct etcd_ports *ports, struct tenant_port *port)
{
    uint64_t number = port->number + ports->settings->etcd_port_offset;
    struct rpc_address address = ports->settings->client_address;
    address.port = (uint16_t)number;
    struct arena arena = {0};
    const char *text = address_format(&address, &arena);
    int error = number > UINT16_MAX ? UV_ERANGE
                                    : rpc_listener_open(ports->retry.loop, text, ports->on_accept,
                                                        ports->context, &port->listener);
    if (error == 0) {
        LOG_INFO("serving the etcd clients of keyspace '%s' on %s", port->keyspace, text);
    } else if (error != port->logged_error) {
        LOG_ERROR("cannot serve keyspace '%s' on port %" PRIu64 ": %s; free the port, give the "
                  "keyspace another, or change this node's --etcd-port-offset",
                  port->keyspace, number,
                  error == UV_ERANGE ? "there is no such port" : uv_strerror(error));
    }
    port->logged_error = error;
    arena_free(&arena);
}

static void open_missing(uv_timer_t *retry)
{
    struct etcd_ports *ports = retry->data;
    for (struct tenant_port *port = ports->present; port != NULL; port = port->hh.next) {
        if (port->listener == NULL) {
            open_port(ports, port);
        }
        if (port->listener == NULL) {
            uv_timer_start(retry, open_missing, RETRY_INTERVAL_MS, 0);
        }
    }
}

static void take_news(uv_async_t *doorbell)
{
    struct etcd_ports *ports = doorbell->data;
    pthread_mutex_lock(&ports->lock);
    struct tenant_port *wanted = ports->wanted;
    bool has_news = ports->has_news;
    ports->wanted = NULL;
    ports->has_news = false;
    pthread_mutex_unlock(&ports->lock);
    if (!has_news || ports->is_closed) {
        free_ports(wanted);
        return;
    }
    for (struct tenant_port *port = wanted; port != NULL; port = port->hh.next) {
        struct tenant_port *old = NULL;
        HASH_FIND_U64(ports->present, &port->number, old);
        if (old != NULL) {
            port->listener = old->listener;
            port->logged_error = old->logged_error;
            old->listener = NULL;
        }
    }
    free_ports(ports->present);
    ports->present = wanted;
    open_missing(&ports->retry);
}

void etcd_ports_hear_directory(struct etcd_ports *ports, const struct directory *directory)
{
    if (ports->heard_digest == directory_get_selector_digest(directory)) {
        return;
    }
    ports->heard_digest = directory_get_selector_digest(directory);
    struct tenant_port *wanted = NULL;
    for (const struct directory_keyspace *keyspace = directory_next_keyspace(directory, "");
         keyspace != NULL; keyspace = directory_next_keyspace(directory, keyspace->name)) {
        if (keyspace->selectors != NULL && keyspace->selectors->port != 0) {
            struct tenant_port *port = ALLOC(struct tenant_port);
            port->number = keyspace->selectors->port;
            port->keyspace = alloc_string(keyspace->name);
            HASH_ADD_U64(wanted, number, port);
        }
    }
    pthread_mutex_lock(&ports->lock);
    struct tenant_port *unread = ports->wanted;
    ports->wanted = wanted;
    ports->has_news = true;
    pthread_mutex_unlock(&ports->lock);
    uv_async_send(&ports->doorbell);
    free_ports(unread);
}

struct etcd_ports *etcd_ports_create(uv_loop_t *loop, const struct settings *settings,
                                     rpc_accept_callback *on_accept, void *context)
{
    struct etcd_ports *ports = ALLOC(struct etcd_ports);
    *ports = (struct etcd_ports){.settings = settings, .on_accept = on_accept, .context = context};
    pthread_mutex_init(&ports->lock, NULL);
    uv_timer_init(loop, &ports->retry);
    uv_async_init(loop, &ports->doorbell, take_news);
    ports->retry.data = ports->doorbell.data = ports;
    return ports;
}

void etcd_ports_close(struct etcd_ports *ports)
{
    ports->is_closed = true;
    free_ports(ports->present);
    ports->present = NULL;
}

static void free_after_close(uv_handle_t *doorbell)
{
    struct etcd_ports *ports = doorbell->data;
    free_ports(ports->wanted);
    pthread_mutex_destroy(&ports->lock);
    free(ports);
}

static void close_doorbell(uv_handle_t *retry)
{
    struct etcd_ports *ports = retry->data;
    uv_close((uv_handle_t *)&ports->doorbell, free_after_close);
}

void etcd_ports_destroy(struct etcd_ports *ports)
{
    etcd_ports_close(ports);
    uv_close((uv_handle_t *)&ports->retry, close_doorbell);
}

uint16_t etcd_ports_identify(const struct settings *settings, uint16_t local_port)
{
    return local_port == settings->client_address.port
               ? 0
               : (uint16_t)(local_port - settings->etcd_port_offset);
}
