/* One job in the inspection lane, where a long one holds up neither writes nor snapshots. */
#include "groups/host/reclaim.h"

#include "groups/host/parts.h"

struct reclaiming {
    struct job job;
    const struct host *host;
    struct log_id log;
    uint64_t floor_index; /* UINT64_MAX for the whole log, and the state too. */
};

static void run(struct job *job)
{
    const struct reclaiming *reclaiming = CONTAINER_OF(job, struct reclaiming, job);
    const struct host *host = reclaiming->host;
    if (!host->closed) {
        log_store_reclaim(host->options.log_store, reclaiming->log, reclaiming->floor_index);
    }
    if (!host->closed && reclaiming->floor_index == UINT64_MAX) {
        state_store_reclaim_group(host->options.state_engine, reclaiming->log.group_id);
    }
}

static void finish(struct job *job)
{
    free(CONTAINER_OF(job, struct reclaiming, job));
}

void reclaim_trimmed(struct replica *replica, uint64_t floor_index)
{
    struct reclaiming *reclaiming = ALLOC(struct reclaiming);
    *reclaiming = (struct reclaiming){{run, finish}, replica->host, replica->log, floor_index};
    host_execute(replica->host, JOB_LANE_INSPECTION, &reclaiming->job);
}

void reclaim_removed(struct replica *replica)
{
    reclaim_trimmed(replica, UINT64_MAX);
}
