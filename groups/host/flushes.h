/* Flushes the state from time to time, which lets logs be trimmed, and removals and installs end.
 */
#pragma once

#include "groups/host/platform.h"
#include "groups/host/timers.h"
#include "groups/host/trims.h"

struct replica;

typedef VECTOR(struct replica *) replica_list;

struct flushes {
    replica_list waiting; /* Changed since the last seal. */
    replica_list covered; /* By the flush under way. */
    size_t applied_bytes; /* Since the last one began. */
    size_t gathered_bytes;
    bool hurried; /* One of those waiting has more to do afterwards. */
    bool under_way;
    struct timer timer;
    struct job job;
    struct trims trims;
};

void flushes_init(struct host *host);
void flushes_free(struct host *host);

/* The replica's state has changed, or has been purged. */
void flushes_add(struct replica *replica);

/* The same, but the flush comes at once, or as soon as a few more have joined it. */
void flushes_hurry(struct replica *replica);

void flushes_count_applied(struct host *host, size_t bytes);
void flushes_report_gathered(struct host *host, size_t bytes);
void flushes_report_sealed(struct host *host);
