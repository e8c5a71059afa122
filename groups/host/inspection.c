/* Two kinds of job in the inspection lane. Both end early if the host closes. */
#include "groups/host/inspection.h"

#include "base/checksum.h"
#include "groups/host/controls.h"
#include "groups/host/parts.h"
#include "groups/machines/stored_entries.h"

/* More than one, so that reports that overlap do not spoil each other. */
enum { HASHES_KEPT = 4 };

struct state_hash {
    uint64_t index;
    uint64_t chain; /* Of that entry, which a trim may take before anyone asks. */
    uint64_t value;
};

struct state_hashes {
    struct state_hash newest_first[HASHES_KEPT];
};

struct hashing {
    struct job job;
    struct replica *replica;
    struct engine_cursor *cut;
    struct state_hash hash;
};

size_t inspection_hash_rows(struct engine_cursor *cut, size_t full_bytes, uint64_t *hash)
{
    size_t bytes = 0;
    struct slice key;
    struct slice value;
    while (bytes < full_bytes && cut->engine->ops->next(cut, &key, &value)) {
        *hash = checksum_hash64(value, checksum_hash64(key, *hash));
        bytes += key.size + value.size;
    }
    return bytes;
}

static void run_hashing(struct job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);
    size_t bytes = MIB;
    while (!hashing->replica->host->closed && bytes >= MIB) {
        bytes = inspection_hash_rows(hashing->cut, MIB, &hashing->hash.value);
    }
    hashing->cut->engine->ops->close_cursor(hashing->cut);
}

static void finish_hashing(struct job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);
    struct replica *replica = hashing->replica;
    if (replica->hashes == NULL) {
        replica->hashes = ALLOC(struct state_hashes);
    }
    struct state_hash *kept = replica->hashes->newest_first;
    memmove(kept + 1, kept, (HASHES_KEPT - 1) * sizeof *kept);
    kept[0] = hashing->hash;
    replica_stir(replica);
    free(hashing);
}

void inspection_hash_state(struct replica *replica, const struct raft_entry *entry,
                           struct engine_cursor *cut)
{
    struct hashing *hashing = ALLOC(struct hashing);
    *hashing = (struct hashing){
        {run_hashing, finish_hashing}, replica, cut, {entry->index, entry->chain, 0}};
    host_execute(replica->host, JOB_LANE_INSPECTION, &hashing->job);
}

static const struct state_hash *find_hash(const struct replica *replica, uint64_t index)
{
    for (size_t i = 0; i < HASHES_KEPT && replica->hashes != NULL && index != 0; i++) {
        if (replica->hashes->newest_first[i].index == index) {
            return &replica->hashes->newest_first[i];
        }
    }
    return NULL;
}

struct log_check {
    struct job job;
    struct task *task;
    struct timer timer;
    atomic_bool abandoned; /* The asker's time is up. */
    bool was_empty;        /* Its log may start meanwhile, and later than `first_index`. */
    uint64_t first_index;
    /* The log must reach at least this entry, which cannot change. Its chain value may be zero. */
    struct raft_base applied;
    Flotilla__Peer__V1__Evidence evidence;
};

static bool note_entry(void *context, struct raft_entry *entry)
{
    struct log_check *check = context;
    if (check->abandoned || check->task->replica->host->closed ||
        (entry->index == check->applied.index && check->applied.chain != 0 &&
         entry->chain != check->applied.chain)) {
        return false;
    }
    check->evidence.verified_entries++;
    /* An entry that is not applied may be one that a later leader has replaced elsewhere. */
    if (entry->index == check->task->control.chain_index && entry->index <= check->applied.index) {
        check->evidence.chain_index = entry->index;
        check->evidence.chain = entry->chain;
    }
    return true;
}

static void run_log_check(struct job *job)
{
    struct log_check *check = CONTAINER_OF(job, struct log_check, job);
    const struct replica *replica = check->task->replica;
    if (check->was_empty) {
        return;
    }
    enum stored_entries_outcome outcome = stored_entries_check(
        replica->host->options.log_store, replica->log, check->first_index, note_entry, check);
    uint64_t next_index = check->first_index + check->evidence.verified_entries;
    if (outcome != STORED_ENTRIES_READ || next_index <= check->applied.index) {
        check->evidence.damaged_index = next_index;
    }
}

static void finish_log_check(struct job *job)
{
    struct log_check *check = CONTAINER_OF(job, struct log_check, job);
    struct task *task = check->task;
    struct replica *replica = task->replica;
    replica->log_readers--;
    timers_cancel(&replica->host->timers, &check->timer);

    const struct state_hash *hash = find_hash(replica, task->control.hash_index);
    if (hash != NULL) {
        check->evidence.hash_index = hash->index;
        check->evidence.state_hash = hash->value;
    }
    if (hash != NULL && hash->index == task->control.chain_index) {
        check->evidence.chain_index = hash->index;
        check->evidence.chain = hash->chain;
    }
    replica_stir(replica);
    if (!check->abandoned) {
        host_read_clock(replica->host);
        controls_answer(task, &check->evidence);
    } else {
        task_free(task);
    }
    free(check);
}

static void abandon(struct host *host, struct timer *timer)
{
    (void)host;
    CONTAINER_OF(timer, struct log_check, timer)->abandoned = true;
}

/* Under the replicated policy the last applied entries may not be stored yet. */
static struct raft_base find_last_stored_and_applied(const struct replica *replica)
{
    uint64_t durable_index = raft_get_status(replica->raft).durable_index;
    return replica->applied.entry.index <= durable_index
               ? replica->applied.entry
               : (struct raft_base){.index = durable_index};
}

void inspection_start(struct task *task)
{
    struct replica *replica = task->replica;
    struct log_check *check = ALLOC(struct log_check);
    *check = (struct log_check){
        .job = {run_log_check, finish_log_check},
        .task = task,
        .timer.fire = abandon,
        .was_empty = replica->empty,
        .first_index = replica->floor_index,
        .applied = find_last_stored_and_applied(replica),
        .evidence = FLOTILLA__PEER__V1__EVIDENCE__INIT,
    };
    replica->log_readers++;
    timers_set(&replica->host->timers, &check->timer, task->control.due_ms);
    host_execute(replica->host, JOB_LANE_INSPECTION, &check->job);
}
