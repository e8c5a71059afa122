/* One flush at a time: the state worker seals its changes and goes on, another thread writes and
 * flushes them, and then come the trims. */
#include "groups/host/flushes.h"

#include "groups/host/parts.h"
#include "groups/host/removal.h"
#include "groups/host/replica.h"
#include "groups/host/snapshots/install.h"

enum {
    EARLY_FLUSH_BYTES = 256 * MIB, /* Bounds what a restart replays. */
    HURRIED_FLUSH_MS = 20,
};

static void schedule(struct host *host)
{
    struct flushes *flushes = &host->flushes;
    if (flushes->under_way || flushes->waiting.count == 0) {
        return;
    }
    uint64_t delay_ms = host->tuning->flush_interval_ms;
    if (flushes->applied_bytes >= EARLY_FLUSH_BYTES ||
        flushes->gathered_bytes >= host->tuning->flush_gathered_bytes) {
        delay_ms = 0;
    } else if (flushes->hurried) {
        delay_ms = MIN(delay_ms, HURRIED_FLUSH_MS);
    }
    if (!timer_is_set(&flushes->timer) || host->now_ms + delay_ms < flushes->timer.due_ms) {
        timers_set(&host->timers, &flushes->timer, host->now_ms + delay_ms);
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

void flushes_hurry(struct replica *replica)
{
    replica->host->flushes.hurried = true;
    flushes_add(replica);
}

void flushes_count_applied(struct host *host, size_t bytes)
{
    host->flushes.applied_bytes += bytes;
}

void flushes_report_gathered(struct host *host, size_t bytes)
{
    host->flushes.gathered_bytes = bytes;
}

static void begin(struct host *host, struct timer *timer)
{
    (void)timer;
    host->flushes.under_way = true;
    host->flushes.applied_bytes = 0;
    state_queue_add(host, (struct step){.kind = STEP_SEAL});
}

void flushes_report_sealed(struct host *host)
{
    struct flushes *flushes = &host->flushes;
    flushes->covered = flushes->waiting;
    flushes->waiting = (replica_list){0};
    flushes->hurried = false;
    VECTOR_FOREACH (replica, &flushes->covered) {
        (*replica)->awaits_flush = false;
        (*replica)->flushing = (*replica)->applied;
    }
    host_execute(host, JOB_LANE_FLUSH, &flushes->job);
}

static void run(struct job *job)
{
    struct host *host = CONTAINER_OF(job, struct host, flushes.job);
    struct engine *engine = host->options.state_engine;
    engine->ops->pace(engine);
    state_store_write_sealed(host->state_queue.worker.store);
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
    state_queue_add(host, (struct step){.kind = STEP_SETTLE});
    trims_enforce_loop_slack(host);
    VECTOR_FOREACH (covered, &flushes->covered) {
        struct replica *replica = *covered;
        trims_report_flushed(replica, &replica->flushing);
        if (replica->purged && !replica->awaits_flush) {
            removal_report_flushed(replica);
        } else if (replica->install != NULL && !replica->awaits_flush) {
            install_report_flushed(replica);
        }
    }
    VECTOR_FREE(&flushes->covered);
    flushes->under_way = false;
    schedule(host);
}

void flushes_init(struct host *host)
{
    TAILQ_INIT(&host->flushes.trims.keepers);
    host->flushes.timer.fire = begin;
    host->flushes.job = (struct job){run, finish};
}

void flushes_free(struct host *host)
{
    VECTOR_FREE(&host->flushes.waiting);
    VECTOR_FREE(&host->flushes.covered);
}
