/* Runs one host on one libuv loop, and is its platform.
 *
 * Whoever gives the host an input asks for a turn. The turn runs from an idle handle, which libuv
 * serves after the sockets and timers and before it prepares to sleep: all the inputs of one
 * iteration share a turn, and all its output shares the write that rpc makes before the sleep.
 *
 * All calls are on the loop's thread, or before that has started, or after it has ended. */
#pragma once

#include <uv.h>

#include "server/peers/links.h"
#include "server/runtime/disk_gauge.h"
#include "server/runtime/log_writer.h"

/* What the hosts of a node share. It outlives them and does not change. */
struct host_setup {
    struct membership membership;
    struct host_tuning tuning;
    struct log_store *log_store;
    struct engine *state_engine;
    struct log_writer *log_writer;
    const struct disk_gauge *disk_gauge;
    struct link_census *census;
    struct mailbox *const *mailboxes; /* One a loop. */
    size_t loop_count;
};

struct driver *driver_create(uv_loop_t *loop, size_t index, void (*after_turn)(void *context),
                             void *context);

/* Creates the router and its host, and dials the peers. Blocks while the replicas load. */
void driver_start(struct driver *driver, const struct host_setup *setup);

/* Destroys the host, if there is one. It is closed and settled. */
void driver_stop(struct driver *driver);

/* Lets the loop end. Every driver has stopped, and the log writer too, so nothing more is posted.
 */
void driver_close(struct driver *driver);

/* Once the loop has ended. */
void driver_destroy(struct driver *driver);

struct mailbox *driver_get_mailbox(const struct driver *driver);
struct platform *driver_get_platform(struct driver *driver);

/* Both are NULL before the start and after the stop. */
struct router *driver_get_router(const struct driver *driver);
const struct membership *driver_get_membership(const struct driver *driver);

void driver_request_turn(struct driver *driver);

/* The most that waits for any other loop of this node. */
size_t driver_get_backlog_bytes(const struct driver *driver);

/* Whether every loop of this node has a link up to the other node. */
bool driver_can_answer(const struct driver *driver, uint64_t node_id);

/* Whether every job has finished and every log batch is synced. */
bool driver_is_settled(const struct driver *driver);
