/* Starts each control, waits for its outcome, and reports the replica's status. */
#include "groups/host/controls.h"

#include <inttypes.h>

#include "base/message.h"
#include "groups/host/entry_listing.h"
#include "groups/host/inspection.h"
#include "groups/host/parts.h"

static void describe_config(const struct replica *replica, Flotilla__Peer__V1__ReplicaStatus *out,
                            struct arena *arena)
{
    const struct raft_config *config = raft_get_config(replica->raft);
    size_t count = config->member_count;
    out->configuration_index = config->index;
    out->timing = raft_timing_to_message(&config->timing, arena);
    out->alarm_id = config->alarm_id;
    out->n_members = count;
    out->members = ARENA_ARRAY(arena, Flotilla__Peer__V1__MemberStatus *, count);
    for (size_t i = 0; i < count; i++) {
        struct raft_member_status known = raft_get_member(replica->raft, i);
        Flotilla__Peer__V1__MemberStatus *member =
            message_create(&flotilla__peer__v1__member_status__descriptor, arena);
        member->replica_id = known.member.replica_id;
        member->node_id = known.member.node_id;
        member->voter = known.member.voter;
        member->match_index = known.match_index;
        member->next_index = known.next_index;
        member->probing = known.probing;
        member->live = known.live;
        member->caught_up = known.caught_up;
        member->needs_snapshot = known.needs_snapshot;
        struct snapshot_progress progress = snapshots_get_progress(replica, member->replica_id);
        member->snapshot_sent_bytes = progress.sent_bytes;
        member->snapshot_total_bytes = progress.total_bytes;
        out->members[i] = member;
    }
}

void controls_answer(struct task *task, Flotilla__Peer__V1__Evidence *evidence)
{
    static const Flotilla__Peer__V1__Role roles[] = {
        [RAFT_FOLLOWER] = FLOTILLA__PEER__V1__ROLE__ROLE_FOLLOWER,
        [RAFT_PRE_CANDIDATE] = FLOTILLA__PEER__V1__ROLE__ROLE_PRE_CANDIDATE,
        [RAFT_CANDIDATE] = FLOTILLA__PEER__V1__ROLE__ROLE_CANDIDATE,
        [RAFT_LEADER] = FLOTILLA__PEER__V1__ROLE__ROLE_LEADER,
    };
    const struct replica *replica = task->replica;
    if (replica->raft == NULL) {
        task_refuse(task, REASON_NOT_LEADER, "the replica stopped");
        return;
    }
    struct raft_status status = raft_get_status(replica->raft);
    Flotilla__Peer__V1__ReplicaStatus out = FLOTILLA__PEER__V1__REPLICA_STATUS__INIT;
    out.node_id = replica->host->options.node_id;
    out.replica_id = replica->id;
    out.role = roles[status.role];
    out.quiet = status.quiet;
    out.marked = status.marked;
    out.suspended = status.suspended;
    out.fenced = status.fenced;
    out.term = status.term;
    out.leader_node_id = status.leader_node_id;
    out.first_index = replica->floor_index;
    out.last_index = status.last_index;
    out.commit_index = status.commit_index;
    out.applied_index = replica->applied.entry.index;
    out.cluster_id = replica->group->lineage.cluster_id;
    out.epoch = replica->group->lineage.epoch;
    out.item_count = replica->applied.summary.item_count;
    out.item_bytes = replica->applied.summary.item_bytes;
    out.lease_read_count = replica->tasks.lease_read_count;
    out.request_rate = replica->activity.request_rate;
    out.flushed_index = replica->flushed.entry.index;
    out.evidence = evidence;

    struct arena arena = {0};
    describe_config(replica, &out, &arena);
    if (task->control.with_events) {
        events_describe(replica, &out, &arena);
    }
    message_append(&out.base, &task->result.body);
    arena_free(&arena);
    task->result.position = (struct position){replica->applied.entry.term, out.applied_index};
    task_answer(task);
}

static bool check_term(struct task *task, uint64_t expected_term)
{
    uint64_t term = raft_get_status(task->replica->raft).term;
    return expected_term == 0 || expected_term == term ||
           status_fail(&task->result.status, REASON_PRECONDITION_FAILED,
                       "the replica is in term %" PRIu64 ", not %" PRIu64
                       "; look at the group's status again",
                       term, expected_term);
}

static bool start_transfer(struct task *task, uint64_t to_node_id)
{
    struct replica *replica = task->replica;
    task->control = (struct control){CONTROL_TRANSFER, .to_node_id = to_node_id};
    if (to_node_id == replica->host->options.node_id) {
        return true;
    }
    const struct raft_member *member =
        raft_config_find_node(raft_get_config(replica->raft), to_node_id);
    if (member == NULL || !member->voter) {
        return status_fail(&task->result.status, REASON_PRECONDITION_FAILED,
                           "that node is not a voter of the group; name one that is");
    }
    return (host_is_node_live(replica->host, to_node_id) &&
            raft_transfer(replica->raft, replica->host->now_ms, member->replica_id) == RAFT_OK) ||
           status_fail(
               &task->result.status, REASON_PRECONDITION_FAILED,
               "that voter is not answering or is suspended, or another transfer is under way");
}

static bool start_campaign(struct task *task)
{
    struct replica *replica = task->replica;
    struct raft_status status = raft_get_status(replica->raft);
    task->control = (struct control){CONTROL_CAMPAIGN, .from_term = status.term};
    return status.role == RAFT_LEADER ||
           raft_campaign(replica->raft, replica->host->now_ms) == RAFT_OK ||
           status_fail(&task->result.status, REASON_PRECONDITION_FAILED,
                       "the replica is not a voter, or is suspended; name another");
}

static bool start_flush(struct task *task, bool trims)
{
    struct replica *replica = task->replica;
    if (!replica->opened || replica->empty) {
        return status_fail(&task->result.status, REASON_PRECONDITION_FAILED,
                           "the replica has no state yet; try again");
    }
    uint64_t index = replica->applied.entry.index;
    task->control = (struct control){trims ? CONTROL_TRIM : CONTROL_FLUSH, .flush_index = index};
    if (trims) {
        replica->trim.asked_index = index;
    }
    flushes_hurry(replica);
    return true;
}

static bool is_flushed(const struct task *task, const struct raft_status *status)
{
    uint64_t index = task->control.flush_index;
    uint64_t flushed_index = task->replica->flushed.entry.index;
    return flushed_index >= index &&
           (task->control.kind == CONTROL_FLUSH || status->base_index >= index ||
            status->held_by_all_index < flushed_index);
}

static bool has_outcome(const struct task *task, const struct raft_status *status)
{
    const struct control *control = &task->control;
    switch (control->kind) {
    case CONTROL_TRANSFER:
        return status->leader_node_id != 0 && !status->transferring;
    case CONTROL_CAMPAIGN:
        return status->role == RAFT_LEADER ||
               (status->leader_node_id != 0 && status->term > control->from_term);
    case CONTROL_INSPECT:
        /* Its hashing is then ahead in the lane, unless a snapshot or a restart skipped it. */
        return task->replica->applied.entry.index >= control->hash_index;
    case CONTROL_FLUSH:
    case CONTROL_TRIM:
        return is_flushed(task, status);
    case CONTROL_AWAIT_CHANGE:
        return status->term != control->from_term ||
               status->leader_node_id != control->from_leader_node_id;
    }
    return true;
}

/* With an outcome, or when the time is up. */
static void conclude(struct task *task)
{
    const struct control *control = &task->control;
    task_stop_waiting(task);
    if (control->kind == CONTROL_INSPECT) {
        inspection_start(task);
    } else if (control->kind == CONTROL_TRANSFER &&
               raft_get_status(task->replica->raft).leader_node_id != control->to_node_id) {
        status_fail(&task->result.status, REASON_NO_QUORUM,
                    "that voter did not take over in time; see its progress in the group's status");
        task_answer(task);
    } else if (task->replica->flushed.entry.index < control->flush_index) {
        task_refuse(task, REASON_OVERLOADED, "the flush has not ended yet");
    } else {
        controls_answer(task, NULL);
    }
}

static void take_timer(struct host *host, struct timer *timer)
{
    (void)host;
    conclude(CONTAINER_OF(timer, struct task, timer));
}

void controls_review(struct replica *replica)
{
    struct task *task = NULL;
    struct task *next = NULL;
    TAILQ_FOREACH_SAFE (task, &replica->tasks.controls, link, next) {
        struct raft_status status = raft_get_status(replica->raft);
        if (has_outcome(task, &status)) {
            conclude(task);
        }
    }
}

static bool start(struct task *task, const Flotilla__Peer__V1__Control *control)
{
    switch (control->action_case) {
    case FLOTILLA__PEER__V1__CONTROL__ACTION_TRANSFER:
        return check_term(task, control->transfer->expected_term) &&
               start_transfer(task, control->transfer->to_node_id);
    case FLOTILLA__PEER__V1__CONTROL__ACTION_CAMPAIGN:
        return check_term(task, control->campaign->expected_term) && start_campaign(task);
    case FLOTILLA__PEER__V1__CONTROL__ACTION_INSPECT:
        task->control =
            (struct control){CONTROL_INSPECT, .hash_index = control->inspect->hash_index,
                             .chain_index = control->inspect->chain_index};
        return true;
    case FLOTILLA__PEER__V1__CONTROL__ACTION_FLUSH:
        return start_flush(task, control->flush->trims);
    case FLOTILLA__PEER__V1__CONTROL__ACTION_AWAIT_CHANGE:
        task->control =
            (struct control){CONTROL_AWAIT_CHANGE, .from_term = control->await_change->term,
                             .from_leader_node_id = control->await_change->leader_node_id};
        return true;
    default:
        return status_fail(&task->result.status, REASON_VERSION_UNSUPPORTED,
                           "the replica's node does not know this action; upgrade it");
    }
}

void controls_serve(struct task *task, bool needs_leader, uint64_t due_ms)
{
    struct replica *replica = task->replica;
    struct host *host = replica->host;
    struct host_observer *observer = host->options.observer;
    struct arena arena = {0};
    const Flotilla__Peer__V1__Control *control =
        message_unpack(&flotilla__peer__v1__control__descriptor,
                       slice_make(task->query, task->query_size), &arena);

    if (control == NULL) {
        status_fail(&task->result.status, REASON_INVALID_ARGUMENT, "the control cannot be read");
        task_answer(task);
    } else if (needs_leader && raft_get_status(replica->raft).role != RAFT_LEADER) {
        replica_wake(replica);
        status_fail(&task->result.status, REASON_NOT_LEADER, "this replica does not lead");
        task_answer(task);
    } else if (control->action_case == FLOTILLA__PEER__V1__CONTROL__ACTION_DESCRIBE) {
        task->control.with_events = control->describe->with_events;
        controls_answer(task, NULL);
    } else if (control->action_case == FLOTILLA__PEER__V1__CONTROL__ACTION_LIST_ENTRIES) {
        entry_listing_start(task, control->list_entries->first_index,
                            control->list_entries->max_count);
    } else if (control->action_case == FLOTILLA__PEER__V1__CONTROL__ACTION_QUESTION &&
               observer->answer != NULL) {
        observer->answer(observer, slice_from_field(control->question), &task->result.body,
                         &task->result.status);
        task_answer(task);
    } else if (start(task, control)) {
        /* A quarter of the time is left for the answer to be made and to travel. */
        task->control.due_ms = due_ms;
        task->timer.fire = take_timer;
        task_wait(task, &replica->tasks.controls, due_ms - (due_ms - host->now_ms) / 4);
        replica_stir(replica);
    } else {
        task_answer(task);
    }
    arena_free(&arena);
}
