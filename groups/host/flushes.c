/* One flush at a time: a write-down on the state worker, then the flush itself, then the trims. */
#include "groups/host/flushes.h"

#include "groups/host/parts.h"
#include "groups/host/removal.h"
#include "groups/host/replica.h"

enum {
    EARLY_FLUSH_BYTES = 256 * MIB, /* Bounds what a restart replays. */
    WORTH_A_TRIM_BYTES = 256 * KIB,
};

static void schedule(struct host *host)
{
    struct flushes *flushes = &host->flushes;
    if (flushes->under_way || flushes->waiting.count == 0) {
        return;
    }
    if (flushes->applied_bytes >= EARLY_FLUSH_BYTES) {
        timers_set(&host->timers, &flushes->timer, host->now_ms);
    } else if (!timer_is_set(&flushes->timer)) {
        timers_set(&host->timers, &flushes->timer, host->now_ms + host->tuning->flush_interval_ms);
    }
}

void flushes_add(struct replica *replica)
{
    if (!replica->awaits_flush) {
        replica->awaits_flush = true;
        VECTOR_PUSH(&replica->host->flushes.waiting, replica);
    }
    schedule(replica->host);
}

void flushes_count_applied(struct host *host, size_t bytes)
{
    host->flushes.applied_bytes += bytes;
}

static void begin(struct host *host, struct timer *timer)
{
    (void)timer;
    host->flushes.under_way = true;
    host->flushes.applied_bytes = 0;
    state_queue_add(host, (struct step){.kind = STEP_WRITE_DOWN});
}

void flushes_report_written_down(struct host *host)
{
    struct flushes *flushes = &host->flushes;
    flushes->covered = flushes->waiting;
    flushes->waiting = (replica_list){0};
    VECTOR_FOREACH (replica, &flushes->covered) {
        (*replica)->awaits_flush = false;
        (*replica)->flushing = (*replica)->applied;
    }
    host_execute(host, JOB_LANE_FLUSH, &flushes->job);
}

static void run(struct job *job)
{
    struct engine *engine = CONTAINER_OF(job, struct host, flushes.job)->options.state_engine;
    engine->ops->flush(engine);
}

static void finish(struct job *job)
{
    struct host *host = CONTAINER_OF(job, struct host, flushes.job);
    struct flushes *flushes = &host->flushes;
    if (host->closed) {
        return;
    }
    host_read_clock(host);
    VECTOR_FOREACH (covered, &flushes->covered) {
        struct replica *replica = *covered;
        replica->flushed = replica->flushing;
        replica_stir(replica);
        if (replica->purged && !replica->awaits_flush) {
            removal_report_flushed(replica);
        }
    }
    VECTOR_FREE(&flushes->covered);
    flushes->under_way = false;
    schedule(host);
}

void flushes_init(struct host *host)
{
    host->flushes.timer.fire = begin;
    host->flushes.job = (struct job){run, finish};
}

void flushes_free(struct host *host)
{
    VECTOR_FREE(&host->flushes.waiting);
    VECTOR_FREE(&host->flushes.covered);
}

void flushes_trim_log(struct replica *replica, const struct raft_status *status)
{
    const struct state_mark *flushed = &replica->flushed;
    uint64_t index = flushed->entry.index;
    if (index <= status->base_index || index > status->held_by_all_index ||
        replica->log_readers > 0) {
        return;
    }
    uint64_t old_floor = replica->floor_index;
    uint64_t new_floor = MAX(old_floor, MIN(index, flushed->summary.retained_index));
    bool frees_records = replica->log.long_lived && new_floor > old_floor;
    if (!frees_records && index - status->base_index < replica->host->tuning->min_trim_entries &&
        flushed->applied_bytes - replica->trimmed_bytes < WORTH_A_TRIM_BYTES) {
        return;
    }

    raft_trim(replica->raft, &flushed->entry);
    replica->floor_index = new_floor;
    replica->trimmed_bytes = flushed->applied_bytes;
    replica_store_record(replica, &flushed->entry);
    if (new_floor > old_floor) {
        log_batch_trim(log_writes_get_batch(replica->host), replica->log, old_floor, new_floor);
    }
}
