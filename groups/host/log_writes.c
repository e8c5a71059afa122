/* Encodes Raft's writes for the shared log, and tracks batches until they are synced. */
#include "groups/host/log_writes.h"

#include "base/message.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"

struct durable_action {
    durable_handler *handler;
    struct replica *replica;
    uint64_t argument;
};

struct unsynced_batch {
    uint64_t number;
    uint64_t submitted_ms;
    size_t bytes;
    VECTOR(struct durable_action) actions;
    STAILQ_ENTRY(unsynced_batch) link;
};

void log_writes_init(struct host *host)
{
    STAILQ_INIT(&host->log_writes.submitted);
}

static void free_unsynced(struct unsynced_batch *unsynced)
{
    VECTOR_FREE(&unsynced->actions);
    free(unsynced);
}

void log_writes_free(struct host *host)
{
    struct log_writes *writes = &host->log_writes;
    if (writes->batch != NULL) {
        log_batch_destroy(writes->batch);
        free_unsynced(writes->open);
    }
    struct unsynced_batch *unsynced = NULL;
    struct unsynced_batch *next = NULL;
    STAILQ_FOREACH_SAFE (unsynced, &writes->submitted, link, next) {
        free_unsynced(unsynced);
    }
}

struct log_batch *log_writes_get_batch(struct host *host)
{
    struct log_writes *writes = &host->log_writes;
    if (writes->batch == NULL) {
        writes->batch = log_batch_create();
        writes->open = ALLOC(struct unsynced_batch);
    }
    return writes->batch;
}

void log_writes_when_durable(struct replica *replica, durable_handler *handler, uint64_t argument)
{
    VECTOR_PUSH(&replica->host->log_writes.open->actions,
                (struct durable_action){handler, replica, argument});
}

void log_writes_put_record(struct replica *replica, enum log_record_kind kind,
                           const ProtobufCMessage *record)
{
    struct host *host = replica->host;
    buffer_clear(&host->encoding);
    message_append(record, &host->encoding);
    log_batch_put_record(log_writes_get_batch(host), kind, replica->log.group_id,
                         buffer_slice(&host->encoding));
}

void log_writes_put_hard_state(struct replica *replica, const struct raft_hard_state *state)
{
    Flotilla__Disk__V1__HardState record = FLOTILLA__DISK__V1__HARD_STATE__INIT;
    record.term = state->term;
    record.voted_for_replica_id = state->voted_for;
    record.commit_index = state->commit_index;
    record.marked = state->marked;
    log_writes_put_record(replica, LOG_RECORD_HARD_STATE, &record.base);
    replica->stored_commit_index = state->commit_index;
}

static void put_entries(struct replica *replica, struct raft_entry *const *entries, size_t count)
{
    struct host *host = replica->host;
    size_t start = 0;
    size_t run_bytes = 0;
    for (size_t end = 1; end <= count; end++) {
        run_bytes += entries[end - 1]->body_size;
        if (end == count || run_bytes >= LOG_FULL_RUN_BYTES ||
            end - start == LOG_FULL_RUN_ENTRIES) {
            buffer_clear(&host->encoding);
            raft_run_encode(entries + start, end - start, &host->encoding);
            log_batch_append_run(log_writes_get_batch(host), replica->log, entries[start]->index,
                                 buffer_slice(&host->encoding));
            start = end;
            run_bytes = 0;
        }
    }
}

static void report_to_core(struct replica *replica, uint64_t write_number)
{
    if (replica->raft != NULL) {
        raft_report_durable(replica->raft, replica->host->now_ms, write_number);
        replica_stir(replica);
    }
}

void log_writes_put_raft_write(struct replica *replica, const struct raft_write *write)
{
    struct log_batch *batch = log_writes_get_batch(replica->host);
    if (write->truncate_through_index != 0) {
        log_batch_truncate(batch, replica->log, write->entries[0]->index,
                           write->truncate_through_index);
    }
    put_entries(replica, write->entries, write->entry_count);
    if (write->has_hard_state) {
        log_writes_put_hard_state(replica, &write->hard_state);
    }
    log_writes_when_durable(replica, report_to_core, write->number);
}

uint64_t log_writes_get_latest_number(const struct host *host)
{
    return host->log_writes.last_number + (host->log_writes.batch != NULL);
}

void log_writes_submit(struct host *host)
{
    struct log_writes *writes = &host->log_writes;
    if (writes->batch == NULL || !vetting_is_over(host)) {
        return;
    }
    struct unsynced_batch *unsynced = writes->open;
    unsynced->number = ++writes->last_number;
    unsynced->submitted_ms = host->now_ms;
    unsynced->bytes = log_batch_get_bytes(writes->batch);
    writes->unsynced_bytes += unsynced->bytes;
    STAILQ_INSERT_TAIL(&writes->submitted, unsynced, link);

    host->platform->write_log(host->platform, writes->batch, unsynced->number);
    writes->batch = NULL;
    writes->open = NULL;
}

void host_report_durable(struct host *host, uint64_t batch_number)
{
    struct log_writes *writes = &host->log_writes;
    writes->durable_number = MAX(writes->durable_number, batch_number);
    if (host->closed) {
        return;
    }
    host_read_clock(host);
    struct unsynced_batch *unsynced = STAILQ_FIRST(&writes->submitted);
    while (unsynced != NULL && unsynced->number <= batch_number) {
        STAILQ_REMOVE_HEAD(&writes->submitted, link);
        writes->unsynced_bytes -= unsynced->bytes;
        VECTOR_FOREACH (action, &unsynced->actions) {
            action->handler(action->replica, action->argument);
        }
        free_unsynced(unsynced);
        unsynced = STAILQ_FIRST(&writes->submitted);
    }
}

bool log_writes_are_stuck(const struct host *host)
{
    const struct unsynced_batch *oldest = STAILQ_FIRST(&host->log_writes.submitted);
    return oldest != NULL && host->now_ms > oldest->submitted_ms + host->tuning->log_stuck_ms;
}
