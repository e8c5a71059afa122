/* A write that is held has not been appended, so it can still be refused with certainty. */
#include "groups/host/proposals.h"

#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/space.h"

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

static bool has_used_its_share(const struct replica *replica)
{
    const struct host *host = replica->host;
    const struct sharing *sharing = &host->sharing;
    struct raft_status status = raft_get_status(replica->raft);
    uint64_t shared_until_ms = sharing->latest_group_id == replica->group->id
                                   ? sharing->other_until_ms
                                   : sharing->latest_until_ms;
    return status.role == RAFT_LEADER && status.unapplied_bytes >= host->tuning->share_bytes &&
           host->now_ms < shared_until_ms;
}

bool proposals_must_wait(const struct replica *replica)
{
    return !TAILQ_EMPTY(&replica->tasks.held) || has_used_its_share(replica);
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
}

void proposals_release(struct replica *replica)
{
    struct task *task = NULL;
    struct task *next = NULL;
    TAILQ_FOREACH_SAFE (task, &replica->tasks.held, link, next) {
        if (has_used_its_share(replica)) {
            break;
        }
        uint64_t due_ms = task->timer.due_ms;
        task_stop_waiting(task);
        proposals_make(task, slice_make(task->query, task->query_size), due_ms);
    }
}
