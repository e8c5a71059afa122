/* A write that is held has not been appended, so it can still be refused with certainty. */
#include "groups/host/proposals.h"

#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/space.h"

enum {
    LULL_MS = 10,
    PAUSE_REVIEW_MS = 5,
    LARGE_BYTES_PER_SMALL = 2 * KIB, /* A pause ends after one small request for each. */
};

void proposals_note_use(const struct replica *replica)
{
    struct host *host = replica->host;
    struct sharing *sharing = &host->sharing;
    if (sharing->latest_group_id != replica->group->id) {
        sharing->latest_group_id = replica->group->id;
        sharing->other_until_ms = sharing->latest_until_ms;
    }
    sharing->latest_until_ms = host->now_ms + host->tuning->raft.quiet_after_ms;
}

static bool is_large(const struct host *host, size_t bytes)
{
    return bytes >= host->tuning->share_bytes;
}

static void count_small(struct host *host)
{
    host->sharing.small_count++;
    host->sharing.lull_from_ms = host->now_ms + LULL_MS;
}

void proposals_note_append(const struct replica *replica, const struct raft_message *message)
{
    proposals_note_use(replica);
    if (!is_large(replica->host, message->entries[0]->body_size)) {
        count_small(replica->host);
    }
}

void proposals_begin_small(struct task *task)
{
    task->is_small = true;
    task->replica->host->sharing.serving_count++;
}

void proposals_end_small(const struct task *task)
{
    if (task->is_small) {
        task->replica->host->sharing.serving_count--;
        count_small(task->replica->host);
    }
}

void proposals_note_applied(struct replica *replica, const struct raft_entry *entry)
{
    const struct host *host = replica->host;
    uint64_t bytes = entry->body_size;
    if (is_large(host, bytes)) {
        replica->tasks.pause = (struct pause){
            .end_ms = host->now_ms + bytes * 1000 / host->tuning->large_write_bytes_per_second,
            .end_small_count = host->sharing.small_count + bytes / LARGE_BYTES_PER_SMALL,
        };
    }
}

static bool is_pausing(const struct replica *replica)
{
    uint64_t now_ms = replica->host->now_ms;
    const struct sharing *sharing = &replica->host->sharing;
    const struct pause *pause = &replica->tasks.pause;
    bool is_lull = sharing->serving_count == 0 && now_ms >= sharing->lull_from_ms;
    return !is_lull && now_ms < pause->end_ms && sharing->small_count < pause->end_small_count;
}

static bool has_neighbours_in_use(const struct replica *replica)
{
    const struct sharing *sharing = &replica->host->sharing;
    return replica->host->now_ms < (sharing->latest_group_id == replica->group->id
                                        ? sharing->other_until_ms
                                        : sharing->latest_until_ms);
}

/* Which of the group's writes may become entries now. */
enum turn { TURN_OF_ALL, TURN_OF_SMALL, TURN_OF_NONE };

static enum turn find_turn(const struct replica *replica)
{
    struct raft_status status = raft_get_status(replica->raft);
    if (status.role != RAFT_LEADER || !has_neighbours_in_use(replica)) {
        return TURN_OF_ALL;
    }
    if (status.unapplied_bytes >= replica->host->tuning->share_bytes) {
        return TURN_OF_NONE;
    }
    return is_pausing(replica) ? TURN_OF_SMALL : TURN_OF_ALL;
}

bool proposals_must_wait(const struct replica *replica, size_t payload_bytes)
{
    enum turn turn = find_turn(replica);
    if (turn == TURN_OF_SMALL) {
        return is_large(replica->host, payload_bytes);
    }
    return turn == TURN_OF_NONE || !TAILQ_EMPTY(&replica->tasks.held);
}

uint64_t proposals_get_due_ms(const struct replica *replica)
{
    return !TAILQ_EMPTY(&replica->tasks.held) && is_pausing(replica)
               ? MIN(replica->host->now_ms + PAUSE_REVIEW_MS, replica->tasks.pause.end_ms)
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
        .needs_sync = task->write.needs_sync,
    };
    switch (replica_propose(replica, proposal, &task->entry)) {
    case RAFT_OK:
        if (!is_large(replica->host, payload.size)) {
            proposals_begin_small(task);
        }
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
        enum turn turn = find_turn(replica);
        if (turn == TURN_OF_NONE) {
            break;
        }
        if (turn == TURN_OF_SMALL && is_large(replica->host, task->query_size)) {
            continue;
        }
        uint64_t due_ms = task->timer.due_ms;
        task_stop_waiting(task);
        proposals_make(task, slice_make(task->query, task->query_size), due_ms);
    }
}
