/* A write that is held has not been appended, so it can still be refused with certainty. */
#include "groups/host/proposals.h"

#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/space.h"

enum {
    MIN_PAUSE_MS = 10, /* For a neighbour that the entry held up to ask again. */
    PAUSE_MS_PER_USE = 2,
    ENTRY_BYTES_PER_USE = 2 * KIB, /* The pause ends after one use for each. */
    PAUSE_REVIEW_MS = 5,
};

void proposals_note_use(struct replica *replica)
{
    struct host *host = replica->host;
    struct sharing *sharing = &host->sharing;
    if (sharing->latest_group_id != replica->group->id) {
        sharing->latest_group_id = replica->group->id;
        sharing->other_until_ms = sharing->latest_until_ms;
    }
    sharing->latest_until_ms = host->now_ms + host->tuning->raft.quiet_after_ms;
    sharing->use_count++;
    replica->tasks.pause.uncounted_uses++;
}

static bool is_large(const struct host *host, size_t bytes)
{
    return bytes >= host->tuning->share_bytes;
}

void proposals_note_applied(struct replica *replica, const struct raft_entry *entry)
{
    const struct host *host = replica->host;
    if (is_large(host, entry->body_size)) {
        replica->tasks.pause =
            (struct pause){host->now_ms, host->sharing.use_count, entry->body_size};
    }
}

static bool is_pausing(const struct replica *replica)
{
    const struct host *host = replica->host;
    const struct pause *pause = &replica->tasks.pause;
    uint64_t use_count = host->sharing.use_count - pause->uncounted_uses;
    uint64_t earned_ms = MIN_PAUSE_MS + use_count * PAUSE_MS_PER_USE;
    uint64_t max_ms = pause->entry_bytes * 1000 / host->tuning->large_write_bytes_per_second;
    return use_count < pause->entry_bytes / ENTRY_BYTES_PER_USE &&
           host->now_ms < pause->start_ms + MIN(earned_ms, max_ms);
}

static bool has_neighbours_in_use(const struct replica *replica)
{
    const struct sharing *sharing = &replica->host->sharing;
    return replica->host->now_ms < (sharing->latest_group_id == replica->group->id
                                        ? sharing->other_until_ms
                                        : sharing->latest_until_ms);
}

static bool must_give_way(const struct replica *replica, size_t payload_bytes)
{
    struct raft_status status = raft_get_status(replica->raft);
    return status.role == RAFT_LEADER && has_neighbours_in_use(replica) &&
           (status.unapplied_bytes >= replica->host->tuning->share_bytes ||
            (is_large(replica->host, payload_bytes) && is_pausing(replica)));
}

bool proposals_must_wait(const struct replica *replica, size_t payload_bytes)
{
    return !TAILQ_EMPTY(&replica->tasks.held) || must_give_way(replica, payload_bytes);
}

uint64_t proposals_get_due_ms(const struct replica *replica)
{
    return !TAILQ_EMPTY(&replica->tasks.held) && is_pausing(replica)
               ? replica->host->now_ms + PAUSE_REVIEW_MS
               : TIMER_NEVER;
}

static void refuse_as_overloaded(struct task *task)
{
    task_refuse(task, REASON_OVERLOADED,
                "writes are arriving faster than they can be stored; slow down, and try again");
}

void proposals_make(struct task *task, struct slice payload, uint64_t due_ms)
{
    struct replica *replica = task->replica;
    if (task->write.adds_data && raft_get_status(replica->raft).role == RAFT_LEADER &&
        !space_check_room(replica, &task->result.status)) {
        task_answer(task);
        return;
    }
    struct raft_proposal proposal = {
        .kind = task->write.kind,
        .payload_version = task->write.payload_version,
        .body_crc = task->write.payload_crc,
        .body = payload,
    };
    switch (replica_propose(replica, proposal, &task->entry)) {
    case RAFT_OK:
        task_wait(task, &replica->tasks.writes, due_ms);
        break;
    case RAFT_BUSY:
        refuse_as_overloaded(task);
        break;
    default:
        replica_wake(replica);
        task_refuse(task, REASON_NOT_LEADER, "this replica does not lead");
        break;
    }
}

void proposals_hold(struct task *task, uint64_t due_ms)
{
    struct replica *replica = task->replica;
    if (replica->tasks.held_bytes + raft_get_status(replica->raft).unapplied_bytes >=
        replica->host->tuning->raft.max_unapplied_bytes) {
        refuse_as_overloaded(task);
        return;
    }
    replica->tasks.held_bytes += task_get_bytes(task);
    task_wait(task, &replica->tasks.held, due_ms);
    replica_stir(replica);
}

void proposals_release(struct replica *replica)
{
    struct task *task = NULL;
    struct task *next = NULL;
    TAILQ_FOREACH_SAFE (task, &replica->tasks.held, link, next) {
        if (must_give_way(replica, task->query_size)) {
            break;
        }
        uint64_t due_ms = task->timer.due_ms;
        task_stop_waiting(task);
        proposals_make(task, slice_make(task->query, task->query_size), due_ms);
    }
}
