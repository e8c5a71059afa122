/* What the files of one loop's transport share. */
#pragma once

#include "base/containers.h"
#include "server/peers/peers.h"
#include "server/peers/transport.h"

struct peers {
    uv_loop_t *loop;
    struct identity *identity;
    struct rpc_server *server;
    uv_async_t roster_news;
    uv_timer_t tick;
    uv_timer_t resume_timer;

    bool is_started; /* The rest counts only while it is. */
    struct peers_host host;
    struct roster_watcher watcher;
    struct neighbour *neighbours;
    LIST_HEAD(, inbound) inbounds;
    struct own_record *own_record; /* On the first loop. */
    bool has_ever_linked;
    bool is_dismissed;
};

static inline struct host *peers_get_host(const struct peers *peers)
{
    return router_get_host(peers->host.router);
}

/* ---- peers.c ---- */

Flotilla__Peer__V1__Sender peers_describe_self(const struct peers *peers);

/* ---- inbound.c: the lanes that others have opened ---- */

void inbound_handle_carry(struct rpc_call *call, void *context);
void inbound_close_invalid(struct peers *peers);
void inbound_close_all(struct peers *peers);

/* Asks for new connections in place of those with older credentials, and returns the oldest. */
uint64_t inbound_renew(struct peers *peers, uint64_t generation);

/* ---- introductions.c ---- */

void introductions_handle(struct rpc_call *call, void *context);

/* A read that succeeds only once this node's own copy of the catalog is up to date. */
void introductions_probe_catalog(struct peers *peers, host_reply_handler *on_reply, void *context);
