/* Runs steps on the state worker, and acts on their results on the loop. */
#include "groups/host/state_queue.h"

#include "base/assert.h"
#include "base/message.h"
#include "base/reader.h"
#include "groups/host/inspection.h"
#include "groups/host/parts.h"
#include "groups/host/removal.h"
#include "groups/host/replica.h"
#include "groups/host/scrub/examination.h"

/* A job goes back to the loop once it holds this much in results, or has run this many steps. */
enum { FULL_RESULT_BYTES = 8 * MIB, FULL_STEP_COUNT = 4096 };

enum { READ_AHEAD_ROWS = 64 };

static struct host *get_host(struct job *job)
{
    return CONTAINER_OF(job, struct host, state_queue.job);
}

/* ---- On the worker ---- */

static void run_apply(struct step *step)
{
    struct applier *applier = &step->replica->applier;
    replica_require_version(step->replica, step->entry);
    applier_keep_unsynced(applier, step->entry, step->durable_index);
    applier_apply(applier, step->entry, step->task != NULL ? &step->task->result : NULL);
    if (step->entry->kind == RAFT_ENTRY_HASH) {
        step->cut = applier_cut(applier);
    }
    if (step->ends_run) {
        step->summary = applier->type->summarize(applier->machine);
    }
}

static void run_step(struct state_worker *worker, struct step *step)
{
    struct replica *replica = step->replica;
    struct task *task = step->task;
    switch (step->kind) {
    case STEP_OPEN:
        applier_open(&replica->applier, worker);
        step->summary = replica->applier.type->summarize(replica->applier.machine);
        break;
    case STEP_APPLY:
        run_apply(step);
        break;
    case STEP_QUERY:
        applier_query(&replica->applier, slice_make(task->query, task->query_size), task->entry,
                      task->clock_ms, &task->result);
        break;
    case STEP_SEAL:
        state_worker_seal(worker);
        break;
    case STEP_SETTLE:
        state_store_settle(worker->store);
        break;
    case STEP_EXPOSE:
        applier_write_down(&replica->applier);
        break;
    case STEP_PURGE:
        applier_close(&replica->applier);
        state_store_remove_group(worker->store, replica->log.group_id);
        break;
    case STEP_CALL:
        step->call->run(step->call, worker);
        break;
    }
}

static bool is_log_level(const struct state_queue *queue)
{
    return queue->applied_batch <= queue->durable_batch;
}

static bool has_gathered_enough(const struct host *host)
{
    return state_store_get_gathered_bytes(host->state_queue.worker.store) >=
           host->tuning->max_gathered_bytes;
}

/* The batch that must be synced before the step runs, or zero. */
static uint64_t find_awaited_batch(const struct host *host, const struct step *step)
{
    uint64_t applied_batch = host->state_queue.applied_batch;
    if (step->kind == STEP_QUERY || step->kind == STEP_PURGE || step->kind == STEP_SETTLE) {
        return 0;
    }
    if (step->kind != STEP_OPEN && step->kind != STEP_APPLY) {
        return applied_batch;
    }
    if (step->kind == STEP_APPLY && step->entry->kind == RAFT_ENTRY_HASH) {
        return MAX(applied_batch, step->log_batch);
    }
    bool may_announce = step->replica->log.group_id == CATALOG_GROUP_ID;
    return may_announce || has_gathered_enough(host) ? applied_batch : 0;
}

/* False if the job has to end here. */
static bool admit_step(struct host *host, const struct step *step)
{
    struct state_queue *queue = &host->state_queue;
    queue->awaited_batch = find_awaited_batch(host, step);
    bool would_hold_notices_up =
        queue->worker.notices.size > 0 && step->log_batch > queue->durable_batch;
    if (queue->awaited_batch > queue->durable_batch || would_hold_notices_up) {
        return false;
    }
    if (is_log_level(queue) && has_gathered_enough(host)) {
        state_worker_write_down(&queue->worker);
    }
    queue->applied_batch = MAX(queue->applied_batch, step->log_batch);
    return true;
}

/* Stops at a step of another kind, which may open or close a machine. */
static void read_ahead(struct state_queue *queue, size_t next, size_t end)
{
    struct state_store *store = queue->worker.store;
    for (; next < end && state_store_count_expected(store) < READ_AHEAD_ROWS; next++) {
        const struct step *step = &queue->running.items[next];
        if (step->kind == STEP_QUERY) {
            applier_foresee(&step->replica->applier,
                            slice_make(step->task->query, step->task->query_size));
        } else if (step->kind != STEP_APPLY) {
            break;
        } else if (step->entry->kind == RAFT_ENTRY_COMMAND) {
            applier_foresee(&step->replica->applier, raft_entry_get_body(step->entry));
        }
    }
    queue->foreseen_count = next;
    state_store_read_ahead(store);
}

static void run(struct job *job)
{
    struct host *host = get_host(job);
    struct state_queue *queue = &host->state_queue;
    struct state_worker *worker = &queue->worker;
    size_t next = queue->done_count;
    size_t end = MIN(queue->running.count, next + FULL_STEP_COUNT);
    size_t result_bytes = 0;
    while (next < end && result_bytes < FULL_RESULT_BYTES &&
           admit_step(host, &queue->running.items[next])) {
        if (next >= queue->foreseen_count) {
            read_ahead(queue, next, end);
        }
        struct step *step = &queue->running.items[next++];
        run_step(worker, step);
        atomic_store_explicit(&queue->done_count, next, memory_order_relaxed);
        result_bytes += step->task != NULL ? step->task->result.body.size : 0;
        if (is_log_level(queue) && has_gathered_enough(host)) {
            state_worker_write_down(worker);
        }
    }
    /* So any loop's flush covers every change of the catalog that it has heard: see removal.h. */
    if (worker->notices.size > 0 && worker->announcer != NULL) {
        ASSERT(is_log_level(queue));
        applier_write_down(worker->announcer);
    }
}

/* ---- On the loop ---- */

static void spread_notices(struct host *host, struct slice notices)
{
    struct reader reader = reader_make(notices);
    while (reader.rest.size > 0) {
        struct slice notice = reader_take_sized(&reader);
        Flotilla__Peer__V1__Envelope envelope = FLOTILLA__PEER__V1__ENVELOPE__INIT;
        envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_NOTICE;
        envelope.notice = slice_to_field(notice);
        for (size_t loop = 0; loop < host->options.loop_count; loop++) {
            if (loop != host->options.loop) {
                outbox_post_to_loop(host, loop, &envelope);
            }
        }
        vetting_hear_catalog(host);
        host->options.observer->hear(host->options.observer, notice);
    }
}

static void finish_apply(struct step *step)
{
    struct replica *replica = step->replica;
    const struct raft_entry *entry = step->entry;
    replica->applied.applied_bytes += raft_entry_get_bytes(entry);
    proposals_note_applied(replica, entry);
    flushes_count_applied(replica->host, entry->body_size);
    if (step->cut != NULL && entry->body_size > 0) {
        examination_begin_at_entry(replica, entry, step->cut);
    } else if (step->cut != NULL) {
        inspection_hash_state(replica, entry, step->cut);
    }
    step->cut = NULL;
    if (step->ends_run && replica->raft != NULL) {
        replica->applied.entry =
            (struct raft_base){entry->index, entry->term, entry->chain, entry->clock_ms};
        replica->applied.summary = step->summary;
        raft_report_applied(replica->raft, entry->index);
        flushes_add(replica);
        replica_stir(replica);
    }
}

static void finish_step(struct host *host, struct step *step)
{
    struct replica *replica = step->replica;
    switch (step->kind) {
    case STEP_OPEN:
        /* What it opened came from the disk. */
        replica->opened = true;
        replica->applied.summary = step->summary;
        trims_report_flushed(replica, &replica->applied);
        break;
    case STEP_APPLY:
        finish_apply(step);
        break;
    case STEP_QUERY:
    case STEP_SETTLE:
    case STEP_EXPOSE:
        break;
    case STEP_SEAL:
        flushes_report_sealed(host);
        break;
    case STEP_PURGE:
        removal_report_purged(replica);
        break;
    case STEP_CALL:
        step->call->finish(step->call);
        break;
    }
    if (step->task != NULL) {
        task_answer(step->task);
    }
    if (step->entry != NULL) {
        host->state_queue.entry_bytes -= raft_entry_get_bytes(step->entry);
        raft_entry_release(step->entry);
    }
}

/* Whether the catalog has yet to apply entries that this node knew to be committed when it started.
 */
static bool is_catalog_replaying(struct host *host)
{
    struct state_queue *queue = &host->state_queue;
    const struct replica *catalog = group_get_running_replica(group_find(host, CATALOG_GROUP_ID));
    if (catalog == NULL) {
        return false;
    }
    uint64_t applied_index = catalog->applied.entry.index;
    for (size_t i = queue->finished_count; i < queue->done_count; i++) {
        const struct step *step = &queue->running.items[i];
        if (step->kind == STEP_APPLY && step->replica == catalog) {
            applied_index = step->entry->index;
        }
    }
    return applied_index < queue->replay_end_index;
}

/* The loops first hear the catalog as it was at the stop. As of its last flush, it may still have
 * credentials and keys that were withdrawn since. */
static void pass_notices_on(struct host *host)
{
    struct state_queue *queue = &host->state_queue;
    buffer_append(&queue->held_notices, buffer_slice(&queue->worker.notices));
    buffer_free(&queue->worker.notices);
    if (queue->held_notices.size > 0 && (queue->has_replayed || !is_catalog_replaying(host))) {
        queue->has_replayed = true;
        spread_notices(host, buffer_slice(&queue->held_notices));
        buffer_free(&queue->held_notices);
    }
}

static void finish(struct job *job)
{
    struct host *host = get_host(job);
    struct state_queue *queue = &host->state_queue;
    queue->job_is_out = false;
    if (host->closed) {
        return;
    }
    host_read_clock(host);
    pass_notices_on(host);
    flushes_report_gathered(host, state_store_get_gathered_bytes(queue->worker.store));
    while (queue->finished_count < queue->done_count) {
        finish_step(host, &queue->running.items[queue->finished_count++]);
    }
}

void state_queue_init(struct host *host)
{
    struct state_queue *queue = &host->state_queue;
    queue->job = (struct job){run, finish};
    state_worker_init(&queue->worker,
                      state_store_create(host->options.state_engine, host->tuning->row_cache_bytes),
                      host->options.log_store);
}

void state_queue_add(struct host *host, struct step step)
{
    /* Not later, since the stored index soon rises with entries that are no replay. */
    if (step.kind == STEP_OPEN && step.replica->log.group_id == CATALOG_GROUP_ID) {
        host->state_queue.replay_end_index = step.replica->stored_commit_index;
    }
    VECTOR_PUSH(&host->state_queue.waiting, step);
    host->state_queue.entry_bytes += step.entry != NULL ? raft_entry_get_bytes(step.entry) : 0;
}

void state_queue_call(struct host *host, struct state_call *call)
{
    state_queue_add(host, (struct step){.kind = STEP_CALL, .call = call});
}

void state_queue_expose(struct host *host, uint64_t group_id)
{
    size_t loop = host_find_loop(host, group_id);
    struct replica *replica = group_get_running_replica(group_find(host, group_id));
    if (loop != host->options.loop) {
        Flotilla__Peer__V1__Envelope envelope = FLOTILLA__PEER__V1__ENVELOPE__INIT;
        envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_EXPOSE_GROUP_ID;
        envelope.expose_group_id = group_id;
        outbox_post_to_loop(host, loop, &envelope);
    } else if (replica != NULL) {
        state_queue_add(host, (struct step){.kind = STEP_EXPOSE, .replica = replica});
    }
}

void state_queue_dispatch(struct host *host)
{
    struct state_queue *queue = &host->state_queue;
    if (queue->job_is_out || queue->awaited_batch > host->log_writes.durable_number) {
        return;
    }
    if (queue->done_count == queue->running.count) {
        step_list spent = queue->running;
        queue->running = queue->waiting;
        queue->waiting = spent;
        queue->waiting.count = 0;
        queue->done_count = 0;
        queue->foreseen_count = 0;
        queue->finished_count = 0;
    }
    if (queue->running.count > 0) {
        queue->job_is_out = true;
        queue->durable_batch = host->log_writes.durable_number;
        queue->seen_done_count = queue->done_count;
        queue->progress_ms = host->now_ms;
        host_execute(host, JOB_LANE_STATE, &queue->job);
    }
}

bool state_queue_is_stuck(struct host *host)
{
    struct state_queue *queue = &host->state_queue;
    size_t done_count = queue->done_count;
    if (done_count != queue->seen_done_count) {
        queue->seen_done_count = done_count;
        queue->progress_ms = host->now_ms;
    }
    return queue->job_is_out && host->now_ms > queue->progress_ms + host->tuning->state_stuck_ms;
}

static void free_steps(step_list *steps, size_t from)
{
    for (size_t i = from; i < steps->count; i++) {
        struct step *step = &steps->items[i];
        if (step->task != NULL) {
            task_free(step->task);
        }
        if (step->entry != NULL) {
            raft_entry_release(step->entry);
        }
        if (step->cut != NULL) {
            step->cut->engine->ops->close_cursor(step->cut);
        }
        if (step->call != NULL) {
            step->call->finish(step->call);
        }
    }
    VECTOR_FREE(steps);
}

void state_queue_write_down_last(struct host *host)
{
    struct state_queue *queue = &host->state_queue;
    queue->durable_batch = host->log_writes.durable_number;
    if (is_log_level(queue)) {
        state_worker_write_down(&queue->worker);
    }
}

void state_queue_free_steps(struct host *host)
{
    free_steps(&host->state_queue.running, host->state_queue.finished_count);
    free_steps(&host->state_queue.waiting, 0);
    buffer_free(&host->state_queue.held_notices);
}
