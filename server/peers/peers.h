/* One loop's side of the peer transport: it serves the peer port, and while the loop has a host it
 * keeps links to the nodes of the roster. All calls are on the loop's thread. */
#pragma once

#include "groups/routing/router.h"
#include "server/peers/peer_call.h"
#include "server/peers/roster.h"

/* `methods` are served beside the transport's own: see peer_call.h. The table is copied. A request
 * is at most 4 KiB, unless its method says otherwise. */
struct peers *peers_open(uv_loop_t *loop, struct identity *identity,
                         const struct rpc_method *methods, size_t method_count);

/* Serves a connected socket, and closes it. */
void peers_adopt(struct peers *peers, int fd);

/* What it points to lasts until peers_stop(). */
struct peers_host {
    struct roster *roster;
    struct router *router;
    /* The first loop also keeps this node's record in the catalog true, rotates its key, and tells
     * the operator about links: every loop sees much the same. */
    bool is_first_loop;
    /* What the record should say. */
    const char *peer_address;
    const char *client_address;
    const char *zone;
    const Flotilla__Disk__V1__Abilities *abilities;

    /* The host was given an input. */
    void (*request_turn)(void *context);
    /* The most that waits for any other loop of this node. */
    size_t (*get_backlog_bytes)(void *context);
    /* At most once, and on the first loop only: this node is retired or denied, or another process
     * runs as this node. It should stop with the refusal, which is borrowed. */
    void (*on_dismissed)(void *context, const struct refusal *refusal);
    void *context;
};

/* Call it once the router exists. */
void peers_start(struct peers *peers, const struct peers_host *host);

/* See `send` in groups/host/platform.h. Returns false while the peers are not started. */
bool peers_send(struct peers *peers, uint64_t node_id, enum peer_lane lane, struct slice frame);

/* Ends all links. Call it after host_close() and before router_destroy(). */
void peers_stop(struct peers *peers);

/* Drops all connections as the loop runs on. */
void peers_close(struct peers *peers);

/* Once the loop has ended. */
void peers_destroy(struct peers *peers);
