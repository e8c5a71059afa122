/* What goes to the disk, and what follows once it is durable. */
#include "groups/raft/replica.h"

enum {
    /* Beyond this, a write shares the record of the one before, which completes with it. */
    MAX_PENDING_WRITES = 64,
    /* The commit index is stored this often, which bounds what a restart must hold in memory. */
    HARD_STATE_INTERVAL_BYTES = 256 * KIB,
};

void raft_writes_note_vote(struct raft *raft)
{
    raft->writes.vote_number = raft->writes.last_number + 1;
}

bool raft_writes_is_vote_durable(const struct raft *raft)
{
    return raft->writes.durable_number >= raft->writes.vote_number;
}

bool raft_writes_are_stalled(const struct raft *raft)
{
    const struct raft_writes *writes = &raft->writes;
    return writes->pending.count > 0 && raft->now_ms > writes->pending.items[0].started_ms +
                                                           raft->config->timing.election_max_ms;
}

void raft_writes_truncate(struct raft *raft, uint64_t index)
{
    struct raft_writes *writes = &raft->writes;
    raft_log_truncate(&raft->log, index);
    if (index <= writes->written_index) {
        writes->truncate_through_index = MAX(writes->truncate_through_index, writes->written_index);
        writes->written_index = index - 1;
    }
    VECTOR_FOREACH (write, &writes->pending) {
        write->last_index = MIN(write->last_index, index - 1);
    }
}

static bool is_hard_state_due(const struct raft *raft)
{
    const struct raft_writes *writes = &raft->writes;
    if (MAX(writes->vote_number, raft->mark.write_number) > writes->last_number) {
        return true;
    }
    bool rides_along = writes->written_index < raft->log.last_index &&
                       writes->bytes_since_hard_state >= HARD_STATE_INTERVAL_BYTES;
    return raft->log.commit_index > writes->stored_commit_index && (raft->quiet || rides_along);
}

static void track(struct raft *raft, uint64_t number)
{
    struct raft_writes *writes = &raft->writes;
    struct raft_pending_write write = {number, raft->log.last_index, raft->now_ms};
    if (writes->pending.count == MAX_PENDING_WRITES) {
        write.started_ms = writes->pending.items[--writes->pending.count].started_ms;
    }
    VECTOR_PUSH(&writes->pending, write);
}

struct raft_write raft_writes_drain(struct raft *raft)
{
    struct raft_writes *writes = &raft->writes;
    struct raft_batch batch = raft_log_view(&raft->log, writes->written_index + 1);
    for (size_t i = 0; i < batch.count; i++) {
        writes->bytes_since_hard_state += raft_entry_get_bytes(batch.entries[i]);
    }
    struct raft_write write = {
        .has_hard_state = is_hard_state_due(raft),
        .truncate_through_index = writes->truncate_through_index,
        .entries = batch.entries,
        .entry_count = batch.count,
    };
    if (write.has_hard_state) {
        write.hard_state = (struct raft_hard_state){raft->term, raft->voted_for,
                                                    raft->log.commit_index, raft->mark.is_set};
        writes->stored_commit_index = raft->log.commit_index;
        writes->bytes_since_hard_state = 0;
    } else if (batch.count == 0) {
        return (struct raft_write){0};
    }
    write.number = ++writes->last_number;
    writes->written_index = raft->log.last_index;
    writes->truncate_through_index = 0;
    track(raft, write.number);
    return write;
}

void raft_report_durable(struct raft *raft, uint64_t now_ms, uint64_t write_number)
{
    struct raft_writes *writes = &raft->writes;
    ASSERT(write_number <= writes->last_number);
    raft->now_ms = now_ms;
    writes->durable_number = MAX(writes->durable_number, write_number);

    struct raft_pending_write *pending = writes->pending.items;
    size_t done = 0;
    while (done < writes->pending.count && pending[done].number <= write_number) {
        raft_log_mark_durable(&raft->log, pending[done++].last_index);
    }
    if (done > 0) {
        writes->pending.count -= done;
        memmove(pending, pending + done, writes->pending.count * sizeof(*pending));
    }

    if (raft->role == RAFT_LEADER) {
        raft_leader_advance_commit(raft);
    } else {
        raft_election_count_votes(raft);
    }
}
