/* The state worker's side of a replica: its machine, and how far that is applied.
 * All of this runs off the loop, and touches nothing of the loop's. */
#pragma once

#include "base/containers.h"
#include "groups/machines/machine.h"
#include "groups/raft/raft.h"

/* What one loop's appliers share. */
struct state_worker {
    struct state_store *store;
    struct log_store *log_store;
    struct arena scratch;
    struct buffer unwanted_body;
    TAILQ_HEAD(, applier) unsaved; /* Changed since the last write-down. */
    struct buffer notices;         /* Announced since the loop last took them; each is sized. */
    struct applier *announcer;     /* The catalog's, from its first notice until it closes. */
};

struct applier {
    struct machine_context context;
    struct state_worker *worker; /* NULL unless open. */
    const struct machine_type *type;
    struct machine *machine;
    struct buffer settings;
    struct raft_base applied;
    uint32_t payload_version; /* The latest among the applied entries. */
    bool unsaved;
    TAILQ_ENTRY(applier) unsaved_link;
};

/* Takes the state store over. */
void state_worker_init(struct state_worker *worker, struct state_store *store,
                       struct log_store *log_store);
void state_worker_free(struct state_worker *worker);

/* These three send changes on their way to the engine, together with their applied positions. The
 * log must hold all that was applied: see state_queue.h. */
void state_worker_seal(struct state_worker *worker);
void state_worker_write_down(struct state_worker *worker);
/* Only this group's, if it is open. */
void applier_write_down(struct applier *applier);

/* Writes it down, and returns a cursor over all its rows. */
struct engine_cursor *applier_cut(struct applier *applier);

/* On the loop, before any of the rest. */
void applier_init(struct applier *applier, const struct machine_type *type, struct log_id log);

void applier_open(struct applier *applier, struct state_worker *worker);

/* Drops what was not written down. Works also if it was never opened. */
void applier_close(struct applier *applier);

/* Call before applying `entry`, when the stored log is known to reach `durable_index`. */
void applier_keep_unsynced(struct applier *applier, struct raft_entry *entry,
                           uint64_t durable_index);

/* The build can follow the entry's version. `result` is NULL if nobody waits. */
void applier_apply(struct applier *applier, const struct raft_entry *entry,
                   struct machine_result *result);

/* See machine_type.foresee. */
void applier_foresee(struct applier *applier, struct slice command);

/* Unless `after` is zero, it must be among the applied entries. */
void applier_query(struct applier *applier, struct slice query, struct position after,
                   uint64_t clock_ms, struct machine_result *result);
