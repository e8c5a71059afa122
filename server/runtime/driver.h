/* Runs one host on one libuv loop, and is its platform.
 *
 * Whoever gives the host an input asks for a turn. The turn runs from an idle handle, which libuv
 * serves after the sockets and timers and before it prepares to sleep: all the inputs of one
 * iteration share a turn, and all its output shares the write that rpc makes before the sleep.
 *
 * All calls are on the loop's thread, or before that has started, or after it has ended. */
#pragma once

#include <uv.h>

#include "server/peers/peers.h"
#include "server/runtime/host_setup.h"

struct driver_events {
    void (*after_turn)(void *context);
    void (*on_dismissed)(void *context, const struct refusal *refusal); /* See peers_host. */
    void *context;
};

struct driver *driver_create(uv_loop_t *loop, size_t index, const struct driver_events *events);

/* Creates the router and its host, and blocks while the replicas load. Peers are dialled and heard
 * once the catalog has loaded. */
void driver_start(struct driver *driver, const struct host_setup *setup, struct peers *peers);

/* Destroys the host, if there is one. It is closed and settled. */
void driver_stop(struct driver *driver);

/* Lets the loop end. Every driver has stopped, and the log writer too, so nothing more is posted.
 */
void driver_close(struct driver *driver);

/* Once the loop has ended. */
void driver_destroy(struct driver *driver);

struct mailbox *driver_get_mailbox(const struct driver *driver);
struct platform *driver_get_platform(struct driver *driver);

/* NULL before the start and after the stop. */
struct router *driver_get_router(const struct driver *driver);

void driver_request_turn(struct driver *driver);

/* Hands the host any frames from other loops now, and not in the next turn. Ask for one after it.
 */
void driver_read_frames(struct driver *driver);

/* Whether every job has finished and every log batch is synced. */
bool driver_is_settled(const struct driver *driver);
