/* One of a node's threads: a libuv loop with a host, a public server and a peer server.
 * The main thread makes every call here, and leads all loops through the same stages. */
#pragma once

#include "server/access/authenticator.h"
#include "server/config/settings.h"
#include "server/founding/bulletin.h"
#include "server/ports.h"
#include "server/runtime/driver.h"

/* In order, each with what it means to have completed it. */
enum stage {
    STAGE_WAITING,      /* There is no host yet. */
    STAGE_SERVING,      /* The host is loaded, and its router is ready. */
    STAGE_HANDING_OVER, /* No leadership is left to give away. */
    STAGE_DRAINING,     /* Every client is gone. Peers are still served. */
    STAGE_CLOSING,      /* The host has answered every request, and its jobs and writes are done. */
    STAGE_STOPPING,     /* The host is destroyed, so the loop posts to no other. */
    STAGE_EXITING,
};

/* What it points to outlives the loop. */
struct serving_loop_options {
    size_t index;
    const struct settings *settings;
    struct identity *identity;
    struct rpc_tls *client_tls; /* NULL for none. */
    struct authenticator_options access;
    struct bulletin *bulletin;
    struct etcd_ports *etcd_ports; /* Unless NULL, the loop tells them of its catalog. */
    uv_async_t *progress; /* Sent whenever the loop completes a stage, or has other news. */
};

struct serving_loop *serving_loop_start(const struct serving_loop_options *options);

/* Enters the last stage, waits for the thread, and frees the loop. */
void serving_loop_join(struct serving_loop *loop);

struct mailbox *serving_loop_get_mailbox(const struct serving_loop *loop);

/* Gives the loop a connected socket of the client port or the peer port. */
void serving_loop_adopt(struct serving_loop *loop, enum port_kind port, int fd);

struct gateway;

/* Work for a loop's thread. `gateway` is NULL if the loop takes no more calls. */
struct loop_task {
    void (*run)(struct loop_task *task, struct gateway *gateway);
};

void serving_loop_post(struct serving_loop *loop, struct loop_task *task);

/* Orders STAGE_SERVING. A loop that never gets this passes the later stages without a host. */
void serving_loop_serve(struct serving_loop *loop, const struct host_setup *setup);

/* Orders a later stage. From STAGE_CLOSING on, every loop must have completed the one before. */
void serving_loop_order(struct serving_loop *loop, enum stage stage);

bool serving_loop_has_completed(const struct serving_loop *loop, enum stage stage);

/* As of when it completed STAGE_SERVING. */
bool serving_loop_authenticates(const struct serving_loop *loop);

/* Only the first loop finds this out: see catch_up.h. */
bool serving_loop_has_caught_up(const struct serving_loop *loop);

/* Why this node must stop, if the cluster no longer has a place for it; else NULL. */
const struct refusal *serving_loop_find_dismissal(const struct serving_loop *loop);
