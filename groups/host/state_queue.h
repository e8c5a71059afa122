/* The way from a loop to its state worker and back.
 *
 * Steps run in the order in which they were added, so a query sees every entry added before it.
 * One job is out at a time; what arrives meanwhile is the next.
 *
 * Under the replicated policy an entry may be applied before it is synced. The state must never be
 * stored ahead of the log, so a step that may write it down, a call included, waits until the log
 * holds all that has been applied. */
#pragma once

#include "groups/host/applier.h"
#include "groups/host/platform.h"

struct host;

/* Work of another part's that needs its place among the steps. */
struct state_call {
    void (*run)(struct state_call *call, struct state_worker *worker);
    /* Back on the loop, and may free the call. A host that is destroyed calls it without `run`. */
    void (*finish)(struct state_call *call);
};

struct step {
    enum {
        STEP_OPEN,
        STEP_APPLY,
        STEP_QUERY,
        STEP_SEAL,
        STEP_SETTLE,
        STEP_EXPOSE,
        STEP_PURGE,
        STEP_CALL
    } kind;
    bool ends_run; /* The last entry of one drain: the loop wants a summary. */
    struct replica *replica;
    struct raft_entry *entry; /* A reference of its own. */
    struct task *task;        /* May be NULL for an entry. */
    struct state_call *call;
    uint64_t durable_index; /* Of the replica, when the entry was handed over. */
    uint64_t log_batch;     /* Unless zero, the entry is synced only once this batch is. */

    /* Filled in by the worker. */
    struct machine_summary summary;
    struct engine_cursor *cut; /* After a hash entry: the state to be hashed. */
};

typedef VECTOR(struct step) step_list;

struct state_queue {
    step_list waiting;
    size_t entry_bytes; /* In steps that have not finished. */
    bool job_is_out;
    size_t seen_done_count; /* What done_count was at progress_ms. */
    uint64_t progress_ms;

    /* The worker's while the job is out. */
    struct job job;
    step_list running;
    atomic_size_t done_count; /* The loop watches it for progress. */
    size_t foreseen_count;    /* The steps whose rows have been read ahead. */
    struct state_worker worker;
    struct buffer held_notices; /* Until the catalog has been replayed up to the next. */
    uint64_t replay_end_index;
    bool has_replayed;
    uint64_t durable_batch; /* As of when the job went out. */
    uint64_t applied_batch; /* The latest that an applied entry is in. */
    uint64_t awaited_batch; /* By the next step. */

    size_t finished_count; /* Of the running steps, on the loop. */
};

void state_queue_init(struct host *host);

/* No job is out. Drops the steps that have not run. */
void state_queue_free_steps(struct host *host);

/* No job is out. If the log lacks what was applied, it is left to the next start. */
void state_queue_write_down_last(struct host *host);

void state_queue_add(struct host *host, struct step step);
void state_queue_call(struct host *host, struct state_call *call);

/* Soon the engine will hold all that any loop's replica of the group has been handed so far. */
void state_queue_expose(struct host *host, uint64_t group_id);

void state_queue_dispatch(struct host *host);

/* Whether the worker has been on one step for too long. Call it every heartbeat. */
bool state_queue_is_stuck(struct host *host);
