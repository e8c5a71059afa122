/* Flushes the state from time to time, and trims logs behind it.
 *
 * The state store has no write-ahead log but the Raft log, so an entry may go only once a flush has
 * covered it, and once every member holds it. */
#pragma once

#include "groups/host/platform.h"
#include "groups/host/timers.h"
#include "groups/raft/raft.h"

struct replica;

typedef VECTOR(struct replica *) replica_list;

struct flushes {
    replica_list waiting; /* Changed since the last write-down for a flush. */
    replica_list covered; /* By the flush under way. */
    size_t applied_bytes; /* Since the last one began. */
    bool under_way;
    struct timer timer;
    struct job job;
};

void flushes_init(struct host *host);
void flushes_free(struct host *host);

/* The replica's state has changed, or has been purged. */
void flushes_add(struct replica *replica);

void flushes_count_applied(struct host *host, size_t bytes);
void flushes_report_written_down(struct host *host);

/* Trims the log to the flushed state, if that is allowed and worth a range delete. */
void flushes_trim_log(struct replica *replica, const struct raft_status *status);
