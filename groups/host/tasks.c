/* Turns attempts into proposals and reads, and answers them. */
#include "groups/host/tasks.h"

#include "base/assert.h"
#include "base/checksum.h"
#include "base/message.h"
#include "groups/common/limits.h"
#include "groups/host/controls.h"
#include "groups/host/parts.h"
#include "groups/host/recovery.h"
#include "groups/host/replica.h"

void tasks_init(struct tasks *tasks)
{
    TAILQ_INIT(&tasks->held);
    TAILQ_INIT(&tasks->writes);
    TAILQ_INIT(&tasks->confirming);
    TAILQ_INIT(&tasks->catching_up);
    TAILQ_INIT(&tasks->following);
    TAILQ_INIT(&tasks->controls);
    TAILQ_INIT(&tasks->orders);
}

static void send_reply(struct host *host, const struct replica *replica, const struct asker *asker,
                       const struct machine_result *result)
{
    Flotilla__Peer__V1__Reply reply = FLOTILLA__PEER__V1__REPLY__INIT;
    reply.attempt = asker->attempt;
    reply.loop = asker->loop;
    reply.to_boot_id = asker->sender.boot_id;
    reply.reason = result->status.reason;
    if (!status_is_ok(&result->status)) {
        reply.message = (char *)result->status.message;
    }
    reply.body = slice_to_field(buffer_slice(&result->body));
    reply.term = result->position.term;
    reply.index = result->position.index;
    if (replica != NULL && replica->raft != NULL) {
        struct raft_status status = raft_get_status(replica->raft);
        reply.leader_node_id = status.leader_node_id;
        reply.fenced = status.fenced;
        /* One that waits for a snapshot or for its disk hears its leader, but applies nothing. */
        reply.in_touch = status.in_touch && replica->incoming == NULL && !host->stuck;
        reply.clock_ms = raft_read_clock(replica->raft, host->now_ms);
    }

    Flotilla__Peer__V1__Envelope envelope = FLOTILLA__PEER__V1__ENVELOPE__INIT;
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_REPLY;
    envelope.reply = &reply;
    if (asker->sender.node_id != host->options.node_id) {
        outbox_post(host, asker->sender.node_id, PEER_LANE_APPEND, &envelope);
    } else if (asker->loop != host->options.loop) {
        outbox_post_to_loop(host, asker->loop, &envelope);
    } else {
        requests_take_reply(host, asker->sender.node_id, &reply);
    }
}

void task_wait(struct task *task, struct task_list *list, uint64_t due_ms)
{
    ASSERT(task->list == NULL);
    task->list = list;
    TAILQ_INSERT_TAIL(list, task, link);
    timers_set(&task->replica->host->timers, &task->timer, due_ms);
}

void task_stop_waiting(struct task *task)
{
    if (task->list == &task->replica->tasks.held) {
        task->replica->tasks.held_bytes -= task_get_bytes(task);
    }
    if (task->list != NULL) {
        TAILQ_REMOVE(task->list, task, link);
        task->list = NULL;
        timers_cancel(&task->replica->host->timers, &task->timer);
    }
}

void task_free(struct task *task)
{
    task_stop_waiting(task);
    proposals_end_small(task);
    task->replica->host->task_bytes -= task_get_bytes(task);
    buffer_free(&task->result.body);
    free(task);
}

void task_answer(struct task *task)
{
    task_stop_waiting(task);
    send_reply(task->replica->host, task->replica, &task->asker, &task->result);
    task_free(task);
}

void task_refuse(struct task *task, enum reason reason, const char *why)
{
    status_fail(&task->result.status, reason, "%s", why);
    task_answer(task);
}

/* The asker has a timer of its own, so it needs no reply. */
static void expire(struct host *host, struct timer *timer)
{
    (void)host;
    struct task *task = CONTAINER_OF(timer, struct task, timer);
    struct replica *replica = task->replica;
    bool was_confirming = task->list == &replica->tasks.confirming;
    task_free(task);
    if (was_confirming && TAILQ_EMPTY(&replica->tasks.confirming)) {
        raft_abandon_reads(replica->raft);
        replica_stir(replica);
    }
}

/* True also once a later term shows that the awaited entry will never come. */
static bool has_caught_up(const struct task *task)
{
    struct position handed = task->replica->handed;
    return handed.index >= task->read_index &&
           (handed.index >= task->entry.index || handed.term > task->entry.term);
}

static void hand_read_to_worker(struct task *task)
{
    task_stop_waiting(task);
    task->clock_ms = raft_read_clock(task->replica->raft, task->replica->host->now_ms);
    state_queue_add(task->replica->host,
                    (struct step){.kind = STEP_QUERY, .replica = task->replica, .task = task});
}

static void let_read_catch_up(struct task *task, uint64_t due_ms)
{
    if (has_caught_up(task)) {
        hand_read_to_worker(task);
    } else {
        task_stop_waiting(task);
        task_wait(task, &task->replica->tasks.catching_up, due_ms);
    }
}

static void end_hold(struct host *host, struct timer *timer)
{
    (void)host;
    hand_read_to_worker(CONTAINER_OF(timer, struct task, timer));
}

static void follow(struct task *task, const Flotilla__Peer__V1__Request *request)
{
    struct replica *replica = task->replica;
    if (replica->handed.index > request->after_index || request->hold_ms == 0) {
        hand_read_to_worker(task);
        return;
    }
    task->read_index = request->after_index;
    task->timer.fire = end_hold;
    task_wait(task, &replica->tasks.following,
              replica->host->now_ms + MIN(request->hold_ms, LIMIT_MAX_TIMEOUT_MS));
}

/* A replica that is still being filled would answer from long ago, or keep the read waiting. */
static bool has_applied_its_own_addition(const struct replica *replica)
{
    const struct raft_config *config = raft_get_config_at(replica->raft, replica->handed.index);
    return raft_config_find_replica(config, replica->id) != NULL &&
           replica->handed.index >= replica->lineage_start.index;
}

static void serve_read(struct task *task, const Flotilla__Peer__V1__Request *request,
                       uint64_t due_ms)
{
    struct replica *replica = task->replica;
    if (replica->empty || !has_applied_its_own_addition(replica)) {
        task_refuse(task, REASON_NOT_LEADER, "this replica is being added or removed");
        return;
    }
    if (request->kind == HOST_FOLLOW) {
        follow(task, request);
        return;
    }
    task->entry = (struct position){request->after_term, request->after_index};
    if (request->kind == HOST_STALE_READ) {
        /* Callers take its answer to mean that it has announced its contents. */
        if (replica->group->id == CATALOG_GROUP_ID) {
            task->read_index = replica->host->state_queue.replay_end_index;
        }
        let_read_catch_up(task, due_ms);
        return;
    }
    if (raft_get_status(replica->raft).fenced) {
        task_refuse(task, REASON_NOT_LEADER, "the group is fenced");
        return;
    }
    replica_stir(replica);
    if (request->kind == HOST_LEASE_READ &&
        raft_read_under_lease(replica->raft, replica->host->now_ms, &task->read_index)) {
        replica->tasks.lease_read_count++;
        let_read_catch_up(task, due_ms);
        return;
    }
    task->read_number = raft_request_read(replica->raft, replica->host->now_ms);
    task_wait(task, &replica->tasks.confirming, due_ms);
}

static bool check_request(const struct host *host, const struct group *group, struct sender sender,
                          const Flotilla__Peer__V1__Request *request, struct status *status)
{
    struct slice payload = slice_from_field(request->payload);
    if (group != NULL && group->replica != NULL && request->kind == HOST_CONTROL &&
        (group->replica->diverged || group->replica->quarantine != NULL)) {
        return status_fail(status, REASON_LINEAGE_MISMATCH,
                           "the replica has stopped, because it differs from its peers");
    }
    if (group_get_running_replica(group) == NULL) {
        return status_fail(status, REASON_NOT_LEADER, "this node runs no replica of the group");
    }
    if (request->kind < HOST_WRITE ||
        (request->kind > HOST_FOLLOW && request->kind != HOST_SURVIVOR) ||
        request->payload_version == 0 || request->payload_version > host->options.payload_version) {
        return status_fail(status, REASON_VERSION_UNSUPPORTED,
                           "the nodes run different versions; finish the upgrade");
    }
    if (sender.node_id != host->options.node_id &&
        (payload.size > RAFT_MAX_BODY_BYTES || (request->kind == HOST_HASH && payload.size > 0) ||
         checksum_crc32c(payload) != request->payload_crc)) {
        return status_fail(status, REASON_NOT_LEADER, "the request was damaged on its way");
    }
    if (host->task_bytes > host->tuning->max_request_bytes) {
        return status_fail(status, REASON_OVERLOADED,
                           "the group's node has too many requests in progress; try again");
    }
    return true;
}

void tasks_serve(struct host *host, const struct group *group, struct sender sender,
                 const Flotilla__Peer__V1__Request *request)
{
    struct replica *replica = group_get_running_replica(group);
    struct asker asker = {sender, request->loop, request->attempt};
    struct machine_result result = {.wanted = true};
    if (request->kind == HOST_SURVIVOR && replica == NULL) {
        recovery_report_absence(host, group, &result.body);
        send_reply(host, NULL, &asker, &result);
        buffer_free(&result.body);
        return;
    }
    if (!check_request(host, group, sender, request, &result.status)) {
        send_reply(host, replica, &asker, &result);
        return;
    }

    bool is_write = request->kind == HOST_WRITE || request->kind == HOST_HASH;
    bool is_control = request->kind == HOST_CONTROL || request->kind == HOST_LEADER_CONTROL;
    struct slice payload = slice_from_field(request->payload);
    bool is_held = is_write && proposals_must_wait(replica, payload.size);
    struct slice query = is_write && !is_held ? SLICE_EMPTY : payload;
    struct task *task = alloc_bytes(sizeof *task + query.size);
    *task = (struct task){
        .replica = replica,
        .asker = asker,
        .timer.fire = expire,
        .write = {request->kind == HOST_HASH ? RAFT_ENTRY_HASH : RAFT_ENTRY_COMMAND,
                  request->payload_version, request->payload_crc, request->adds_data,
                  request->needs_sync},
        .result.wanted = true,
        .query_size = query.size,
    };
    slice_copy_to(query, task->query);
    host->task_bytes += task_get_bytes(task);

    uint64_t due_ms = host->now_ms + MIN(request->timeout_ms, LIMIT_MAX_TIMEOUT_MS);
    if (request->kind == HOST_FOLLOW) {
        serve_read(task, request, due_ms);
        return;
    }
    if (request->kind == HOST_SURVIVOR) {
        recovery_serve(task, due_ms);
        return;
    }
    peers_tell_news(replica);
    if (is_control) {
        controls_serve(task, request->kind == HOST_LEADER_CONTROL, due_ms);
        return;
    }
    activity_count_request(replica);
    proposals_note_use(replica);
    if (is_held) {
        proposals_hold(task, due_ms);
    } else if (is_write) {
        proposals_make(task, payload, due_ms);
    } else {
        proposals_begin_small(task);
        serve_read(task, request, due_ms);
    }
}

struct task *tasks_claim_write(struct replica *replica, const struct raft_entry *entry)
{
    /* Terms never fall along a log, so an entry of an earlier term cannot commit after this one. */
    struct task *task = NULL;
    struct task *next = NULL;
    TAILQ_FOREACH_SAFE (task, &replica->tasks.writes, link, next) {
        if (task->entry.term >= entry->term) {
            break;
        }
        task_refuse(task, REASON_NOT_LEADER, "the leader changed before the write committed");
    }
    if (task == NULL || task->entry.term != entry->term || task->entry.index != entry->index) {
        return NULL;
    }
    task_stop_waiting(task);
    return task;
}

void tasks_release_reads(struct replica *replica, const struct raft_output *output)
{
    struct task *task = NULL;
    struct task *next = NULL;
    if (output->committed_count > 0) {
        TAILQ_FOREACH_SAFE (task, &replica->tasks.catching_up, link, next) {
            if (has_caught_up(task)) {
                hand_read_to_worker(task);
            }
        }
        TAILQ_FOREACH_SAFE (task, &replica->tasks.following, link, next) {
            if (replica->handed.index > task->read_index) {
                hand_read_to_worker(task);
            }
        }
    }
    TAILQ_FOREACH_SAFE (task, &replica->tasks.confirming, link, next) {
        if (task->read_number > output->read_number) {
            break;
        }
        task->read_index = output->read_index;
        let_read_catch_up(task, task->timer.due_ms);
    }
}

static void refuse_all(struct task_list *list, enum reason reason, const char *why)
{
    struct task *task = NULL;
    struct task *next = NULL;
    TAILQ_FOREACH_SAFE (task, list, link, next) {
        task_refuse(task, reason, why);
    }
}

void tasks_end_all(struct replica *replica)
{
    struct tasks *tasks = &replica->tasks;
    refuse_all(&tasks->writes, REASON_OUTCOME_UNKNOWN,
               "the leader's replica stopped before the write was confirmed; it may still commit");
    refuse_all(&tasks->held, REASON_NOT_LEADER, "the replica stopped");
    refuse_all(&tasks->confirming, REASON_NOT_LEADER, "the replica stopped");
    refuse_all(&tasks->catching_up, REASON_NOT_LEADER, "the replica stopped");
    refuse_all(&tasks->following, REASON_NOT_LEADER, "the replica stopped");
    refuse_all(&tasks->controls, REASON_NOT_LEADER, "the replica stopped");
    refuse_all(&tasks->orders, REASON_NOT_LEADER, "the replica stopped");
}
