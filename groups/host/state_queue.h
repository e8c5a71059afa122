/* The way from a loop to its state worker and back.
 *
 * Steps run in the order in which they were added, so a query sees every entry added before it.
 * One job is out at a time; what arrives meanwhile is the next. */
#pragma once

#include "groups/host/applier.h"
#include "groups/host/platform.h"

struct host;

struct step {
    enum { STEP_OPEN, STEP_APPLY, STEP_QUERY, STEP_WRITE_DOWN, STEP_PURGE } kind;
    bool ends_run; /* The last entry of one drain: the loop wants a summary. */
    struct replica *replica;
    struct raft_entry *entry; /* A reference of its own. */
    struct task *task;        /* May be NULL for an entry. */

    /* Filled in by the worker. */
    struct machine_summary summary;
    struct engine_cursor *cut; /* After a hash entry: the state to be hashed. */
};

typedef VECTOR(struct step) step_list;

struct state_queue {
    step_list waiting;
    bool job_is_out;

    /* The worker's while the job is out. */
    struct job job;
    step_list running;
    size_t done_count;
    struct state_worker worker;

    size_t finished_count; /* Of the running steps, on the loop. */
};

void state_queue_init(struct host *host);

/* No job is out. Drops the steps that have not run. */
void state_queue_free_steps(struct host *host);

void state_queue_add(struct host *host, struct step step);

void state_queue_dispatch(struct host *host);
