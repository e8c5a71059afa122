/* The four steps of removing a replica. */
#include "groups/host/removal.h"

#include "groups/host/parts.h"

static void purge_state(struct replica *replica, uint64_t unused)
{
    (void)unused;
    state_queue_add(replica->host, (struct step){.kind = STEP_PURGE, .replica = replica});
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
    log_writes_when_durable(replica, purge_state, 0);
}

/* An empty job, which finishes after every job before it in its lane. */
struct fence {
    struct job job;
    struct replica *replica;
};

static void pass(struct job *job)
{
    (void)job;
}

static void delete_log(struct job *job)
{
    struct fence *fence = CONTAINER_OF(job, struct fence, job);
    struct replica *replica = fence->replica;
    free(fence);
    log_batch_remove_log(log_writes_get_batch(replica->host), replica->log);
    replica->purged = true;
    flushes_add(replica);
}

static void await_inspections(struct job *job)
{
    job->finish = delete_log;
    struct host *host = CONTAINER_OF(job, struct fence, job)->replica->host;
    if (host->closed) {
        free(job);
    } else {
        host_execute(host, JOB_LANE_INSPECTION, job);
    }
}

void removal_report_purged(struct replica *replica)
{
    struct fence *fence = ALLOC(struct fence);
    *fence = (struct fence){{pass, await_inspections}, replica};
    host_execute(replica->host, JOB_LANE_FETCH, &fence->job);
}

void removal_report_flushed(struct replica *replica)
{
    struct host *host = replica->host;
    struct group *group = replica->group;
    log_batch_delete_record(log_writes_get_batch(host), LOG_RECORD_TOMBSTONE, group->id);
    replica_free(replica);
    group_forget(host, group);
}
