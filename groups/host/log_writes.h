/* Gathers a turn's writes from all replicas into one numbered batch, and acts when it is durable.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/containers.h"
#include "base/macros.h"
#include "groups/raft/raft.h"
#include "storage/log_store.h"

/* Reading one entry back decodes its whole run. */
enum { LOG_FULL_RUN_BYTES = 128 * KIB, LOG_FULL_RUN_ENTRIES = 1024 };

struct host;
struct replica;

struct log_writes {
    struct log_batch *batch;     /* This turn's, or NULL. */
    struct unsynced_batch *open; /* What waits for it. */
    STAILQ_HEAD(, unsynced_batch) submitted;
    uint64_t last_number;
    uint64_t durable_number;
    size_t unsynced_bytes;
};

void log_writes_init(struct host *host);
void log_writes_free(struct host *host);

/* This turn's batch, which the caller must add to. */
struct log_batch *log_writes_get_batch(struct host *host);

void log_writes_put_record(struct replica *replica, enum log_record_kind kind,
                           const ProtobufCMessage *record);
void log_writes_put_hard_state(struct replica *replica, const struct raft_hard_state *state);
void log_writes_put_raft_write(struct replica *replica, const struct raft_write *write);

/* Calls `handler` once this turn's batch, which is not empty, is synced. */
typedef void durable_handler(struct replica *replica, uint64_t argument);
void log_writes_when_durable(struct replica *replica, durable_handler *handler, uint64_t argument);

/* Of the batch with the latest write so far, submitted or not. */
uint64_t log_writes_get_latest_number(const struct host *host);

void log_writes_submit(struct host *host);

bool log_writes_are_stuck(const struct host *host);
