/* The four steps of removing a replica. */
#include "groups/host/removal.h"

#include "groups/host/parts.h"
#include "groups/host/reclaim.h"

/* An empty job, which finishes after every job before it in its lane. */
struct fence {
    struct job job;
    struct replica *replica;
    void (*then)(struct replica *replica);
};

static void pass(struct job *job)
{
    (void)job;
}

static void finish_fence(struct job *job)
{
    struct fence fence = *CONTAINER_OF(job, struct fence, job);
    free(job);
    if (!fence.replica->host->closed) {
        host_read_clock(fence.replica->host);
        fence.then(fence.replica);
    }
}

static void await_lane(struct replica *replica, enum job_lane lane,
                       void (*then)(struct replica *replica))
{
    struct fence *fence = ALLOC(struct fence);
    *fence = (struct fence){{pass, finish_fence}, replica, then};
    host_execute(replica->host, lane, &fence->job);
}

static void purge_state(struct replica *replica)
{
    state_queue_add(replica->host, (struct step){.kind = STEP_PURGE, .replica = replica});
}

/* Not before: until now a restart might have needed the spool of an install. */
static void stop_snapshots(struct replica *replica, uint64_t unused)
{
    (void)unused;
    snapshots_stop(replica);
    await_lane(replica, JOB_LANE_SNAPSHOT, purge_state);
}

void removal_begin(struct replica *replica)
{
    if (replica->being_removed) {
        return;
    }
    replica->being_removed = true;
    replica_halt(replica);

    Flotilla__Disk__V1__Tombstone tombstone = FLOTILLA__DISK__V1__TOMBSTONE__INIT;
    tombstone.replica_id = replica->id;
    tombstone.kind = replica->kind;
    log_writes_put_record(replica, LOG_RECORD_TOMBSTONE, &tombstone.base);
    struct log_batch *batch = log_writes_get_batch(replica->host);
    log_batch_delete_record(batch, LOG_RECORD_REPLICA, replica->log.group_id);
    log_batch_delete_record(batch, LOG_RECORD_HARD_STATE, replica->log.group_id);
    log_writes_when_durable(replica, stop_snapshots, 0);
}

static void await_flush(struct replica *replica, uint64_t unused)
{
    (void)unused;
    if (replica->applied.summary.item_bytes >= RECLAIM_MIN_BYTES) {
        reclaim_removed(replica);
    }
    replica->purged = true;
    flushes_hurry(replica);
}

static void delete_log(struct replica *replica)
{
    log_batch_remove_log(log_writes_get_batch(replica->host), replica->log);
    log_writes_when_durable(replica, await_flush, 0);
}

static void await_inspections(struct replica *replica)
{
    await_lane(replica, JOB_LANE_INSPECTION, delete_log);
}

void removal_report_purged(struct replica *replica)
{
    await_lane(replica, JOB_LANE_FETCH, await_inspections);
}

void removal_report_flushed(struct replica *replica)
{
    struct host *host = replica->host;
    struct group *group = replica->group;
    log_batch_delete_record(log_writes_get_batch(host), LOG_RECORD_TOMBSTONE, group->id);
    replica_free(replica);
    group_report_replica_gone(host, group);
}
