/* A job in the fetch lane, where it does not wait behind the check of a whole group. */
#include "groups/host/entry_listing.h"

#include "base/message.h"
#include "groups/host/controls.h"
#include "groups/host/parts.h"
#include "groups/machines/stored_entries.h"

struct listing {
    struct job job;
    struct task *task;
    uint64_t first_index;
    size_t max_count;
    size_t read_bytes;
    Flotilla__Peer__V1__Evidence evidence;
    struct arena arena;
};

static bool note_entry(void *context, struct raft_entry *entry)
{
    struct listing *listing = context;
    Flotilla__Peer__V1__EntryFacts *facts =
        message_create(&flotilla__peer__v1__entry_facts__descriptor, &listing->arena);
    facts->index = entry->index;
    facts->term = entry->term;
    facts->kind = entry->kind;
    facts->body_bytes = (uint32_t)entry->body_size;
    facts->wall_ms = entry->wall_ms;
    listing->evidence.entries[listing->evidence.n_entries++] = facts;
    listing->read_bytes += entry->body_size;
    return listing->evidence.n_entries < listing->max_count &&
           listing->read_bytes < ENTRY_LISTING_MAX_READ_BYTES;
}

static void run(struct job *job)
{
    struct listing *listing = CONTAINER_OF(job, struct listing, job);
    const struct replica *replica = listing->task->replica;
    if (stored_entries_check(replica->host->options.log_store, replica->log, listing->first_index,
                             note_entry, listing) != STORED_ENTRIES_READ) {
        listing->evidence.damaged_index = listing->first_index + listing->evidence.n_entries;
    }
}

static void finish(struct job *job)
{
    struct listing *listing = CONTAINER_OF(job, struct listing, job);
    struct replica *replica = listing->task->replica;
    replica->log_readers--;
    replica_stir(replica);
    host_read_clock(replica->host);
    controls_answer(listing->task, &listing->evidence);
    arena_free(&listing->arena);
    free(listing);
}

void entry_listing_start(struct task *task, uint64_t first_index, size_t max_count)
{
    struct replica *replica = task->replica;
    uint64_t end_index = raft_get_status(replica->raft).durable_index + 1;
    max_count = MAX(1, MIN(max_count, ENTRY_LISTING_MAX_COUNT));
    first_index = first_index != 0 ? first_index : end_index - MIN(end_index, max_count);
    first_index = MAX(first_index, replica->floor_index);
    if (first_index >= end_index) {
        controls_answer(task, NULL);
        return;
    }
    struct listing *listing = ALLOC(struct listing);
    *listing = (struct listing){.job = {run, finish},
                                .task = task,
                                .first_index = first_index,
                                .max_count = max_count,
                                .evidence = FLOTILLA__PEER__V1__EVIDENCE__INIT};
    listing->evidence.entries =
        ARENA_ARRAY(&listing->arena, Flotilla__Peer__V1__EntryFacts *, max_count);
    replica->log_readers++;
    host_execute(replica->host, JOB_LANE_FETCH, &listing->job);
}
