/* One job for each raft_fetch. */
#include "groups/host/fetches.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "groups/host/parts.h"
#include "groups/machines/stored_entries.h"

struct fetch {
    struct job job;
    struct replica *replica;
    struct raft_fetch wanted;
    struct raft_entries entries;
    size_t bytes;
};

static bool collect(void *context, struct raft_entry *entry)
{
    struct fetch *fetch = context;
    VECTOR_PUSH(&fetch->entries, raft_entry_retain(entry));
    fetch->bytes += sizeof *entry + entry->body_size;
    return entry->index < fetch->wanted.last_index && fetch->bytes < fetch->wanted.max_bytes;
}

static void run(struct job *job)
{
    struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
    const struct replica *replica = fetch->replica;
    stored_entries_visit(replica->host->options.log_store, replica->log, fetch->wanted.first_index,
                         collect, fetch);
    if (fetch->entries.count == 0) {
        fatal_stop(FATAL_DAMAGED, "group %" PRIu64 ": entry %" PRIu64 " is missing from the log",
                   replica->log.group_id, fetch->wanted.first_index);
    }
}

static void finish(struct job *job)
{
    struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
    struct replica *replica = fetch->replica;
    replica->log_readers--;
    if (replica->raft != NULL) {
        host_read_clock(replica->host);
        raft_supply_entries(replica->raft, replica->host->now_ms, &fetch->entries);
        replica_stir(replica);
    }
    raft_entries_free(&fetch->entries);
    free(fetch);
}

void fetches_start(struct replica *replica, const struct raft_fetch *wanted)
{
    struct fetch *fetch = ALLOC(struct fetch);
    *fetch = (struct fetch){.job = {run, finish}, .replica = replica, .wanted = *wanted};
    replica->log_readers++;
    host_execute(replica->host, JOB_LANE_FETCH, &fetch->job);
}
