/* Forwards requests, and decides what their callers may be told. */
#include "groups/host/requests.h"

#include "base/checksum.h"
#include "base/message.h"
#include "groups/common/limits.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/tasks.h"

enum {
    FIRST_PAUSE_MS = 2,
    MAX_DOUBLINGS = 6,
    OVERHEAD_BYTES = 1024, /* What a request is taken to cost, with its caller's share. */
};

struct request {
    struct host_request asked; /* Its payload points to the copy below. */
    uint32_t payload_crc;
    struct lineage lineage; /* Of the group, when it was submitted or last attempted. */
    enum { REQUEST_READY, REQUEST_PAUSED, REQUEST_SENT } state;
    uint64_t hold_end_ms;  /* Attempts share one hold. */
    uint64_t attempt;      /* While sent. */
    uint64_t last_node_id; /* Where the last attempt went. */
    uint64_t hint_node_id; /* The leader, according to the last refusal. */
    unsigned refused_count;
    unsigned lost_count;
    bool over_budget;
    bool names_member; /* A control for a node that was a member when it was submitted. */
    bool found_fenced; /* By the last replica that refused it. */
    struct timer timer;
    TAILQ_ENTRY(request) all_link;
    TAILQ_ENTRY(request) ready_link;
    UT_hash_handle hh;
    uint8_t payload[];
};

static size_t get_cost_bytes(const struct request *request)
{
    return request->over_budget ? 0 : request->asked.payload.size + OVERHEAD_BYTES;
}

static bool may_have_appended(const struct request *request)
{
    return request->asked.kind == HOST_WRITE && request->lost_count > 0;
}

static void leave_state(struct host *host, struct request *request)
{
    if (request->state == REQUEST_READY) {
        TAILQ_REMOVE(&host->requests.ready, request, ready_link);
    } else if (request->state == REQUEST_SENT) {
        HASH_DEL(host->requests.by_attempt, request);
    }
    timers_cancel(&host->timers, &request->timer);
    request->state = REQUEST_PAUSED;
}

static void make_ready(struct host *host, struct request *request)
{
    leave_state(host, request);
    request->state = REQUEST_READY;
    TAILQ_INSERT_TAIL(&host->requests.ready, request, ready_link);
}

static void lose_attempt(struct host *host, struct request *request)
{
    request->lost_count++;
    make_ready(host, request);
}

/* A pause of one heartbeat at the most lets a request through soon after an election. */
static void pause_after_refusal(struct host *host, struct request *request)
{
    uint64_t pause_ms = (uint64_t)FIRST_PAUSE_MS << MIN(request->refused_count, MAX_DOUBLINGS);
    pause_ms = MIN(pause_ms, host->tuning->timing.heartbeat_ms);
    request->refused_count++;
    leave_state(host, request);
    timers_set(&host->timers, &request->timer,
               MIN(host->now_ms + pause_ms, request->asked.deadline_ms));
}

static void finish(struct host *host, struct request *request, struct host_reply *reply)
{
    leave_state(host, request);
    TAILQ_REMOVE(&host->requests.all, request, all_link);
    host->requests.bytes -= get_cost_bytes(request);

    /* These refusals are not recorded under a request id, so they say nothing of a lost attempt. */
    struct status unknown;
    enum reason reason = reply->status->reason;
    reply->after_lost_attempt = may_have_appended(request);
    if (reply->after_lost_attempt &&
        (reason == REASON_NO_QUORUM || reason == REASON_CLOSED || reason == REASON_OVERLOADED ||
         reason == REASON_NO_SPACE || reason == REASON_STALE_ROUTE)) {
        status_fail_unconfirmed(&unknown);
        reply->status = &unknown;
    }
    request->asked.on_reply(request->asked.context, reply);
    free(request);
}

static void give_up(struct host *host, struct request *request, enum reason reason, const char *why)
{
    struct status status;
    status_fail(&status, reason, "%s", why);
    finish(host, request, &(struct host_reply){.status = &status});
}

/* A node that is stopping, or has left the group, may be gone before it answers. */
static bool is_safe_guess(const struct host *host, const struct group *group, uint64_t node_id)
{
    return peers_can_reach(host, node_id) && group_has_node(group, node_id) &&
           !host_get_node_report(host, node_id).stopping;
}

/* The next member after the one tried last that can be reached, or zero. */
static uint64_t choose_in_turn(const struct host *host, const struct group *group,
                               const struct request *request)
{
    const struct raft_config *config = group->committed;
    const struct raft_member *last = raft_config_find_node(config, request->last_node_id);
    size_t start = last != NULL ? (size_t)(last - config->members) + 1 : 0;
    uint64_t last_resort = 0;
    for (size_t i = 0; i < config->member_count; i++) {
        uint64_t node_id = config->members[(start + i) % config->member_count].node_id;
        if (is_safe_guess(host, group, node_id)) {
            return node_id;
        }
        last_resort = peers_can_reach(host, node_id) ? node_id : last_resort;
    }
    return last_resort;
}

/* One that is being added or removed may hear from no leader. */
static bool follows_the_group(const struct replica *replica)
{
    return replica != NULL &&
           raft_config_find_replica(raft_get_config(replica->raft), replica->id) != NULL;
}

/* Zero if there is nobody to ask for now. */
static uint64_t choose_leader(struct host *host, const struct group *group,
                              const struct request *request)
{
    if (peers_can_reach(host, request->hint_node_id)) {
        return request->hint_node_id;
    }
    struct replica *replica = group_get_running_replica(group);
    if (!follows_the_group(replica)) {
        return is_safe_guess(host, group, group->leader_node_id)
                   ? group->leader_node_id
                   : choose_in_turn(host, group, request);
    }
    if (request->refused_count + request->lost_count > 0) {
        replica_wake(replica);
    }
    uint64_t leader_node_id = raft_get_status(replica->raft).leader_node_id;
    return peers_can_reach(host, leader_node_id) ? leader_node_id : 0;
}

/* A read of nothing asks how far this node's replica is, and a stale one wants no other node. */
static bool is_tied_to_own_replica(const struct host_request *asked)
{
    return asked->kind == HOST_STALE_READ || asked->kind == HOST_FOLLOW ||
           (asked->kind == HOST_READ && asked->payload.size == 0);
}

static uint64_t choose_node(struct host *host, const struct group *group,
                            const struct request *request)
{
    if (request->asked.node_id != 0) {
        return peers_can_reach(host, request->asked.node_id) ? request->asked.node_id : 0;
    }
    enum host_request_kind kind = request->asked.kind;
    if (kind == HOST_WRITE || kind == HOST_HASH || kind == HOST_LEADER_CONTROL ||
        kind == HOST_LEASE_READ) {
        return choose_leader(host, group, request);
    }
    if (request->last_node_id != 0) {
        return choose_in_turn(host, group, request);
    }
    bool own_will_do = group_has_node(group, host->options.node_id) &&
                       (!host->stuck || is_tied_to_own_replica(&request->asked));
    return own_will_do ? host->options.node_id : choose_leader(host, group, request);
}

static bool can_repeat(const struct host_request *asked)
{
    return asked->kind == HOST_WRITE ? asked->repeatable
                                     : asked->node_id == 0 || asked->kind == HOST_SURVIVOR;
}

static uint64_t get_hold_ms(const struct host *host, const struct request *request)
{
    return request->hold_end_ms - MIN(request->hold_end_ms, host->now_ms);
}

/* When to count the attempt as lost. Waiting longer each time lets a slow group get through. */
static uint64_t get_attempt_deadline(const struct host *host, const struct request *request)
{
    const struct host_request *asked = &request->asked;
    if (!can_repeat(asked) ||
        (request->last_node_id == host->options.node_id && is_tied_to_own_replica(asked))) {
        return asked->deadline_ms;
    }
    uint64_t wait_ms = host->tuning->timing.election_max_ms
                       << MIN(request->lost_count, MAX_DOUBLINGS);
    return MIN(host->now_ms + get_hold_ms(host, request) + wait_ms, asked->deadline_ms);
}

static void send_attempt(struct host *host, struct request *request, const struct group *group,
                         uint64_t node_id)
{
    leave_state(host, request);
    request->state = REQUEST_SENT;
    if (request->last_node_id == 0) {
        request->hold_end_ms = host->now_ms + MIN(request->asked.hold_ms, LIMIT_MAX_TIMEOUT_MS);
    }
    request->attempt = ++host->requests.last_attempt;
    request->last_node_id = node_id;
    request->hint_node_id = 0;
    request->lineage = group->lineage;
    HASH_ADD_U64(host->requests.by_attempt, attempt, request);
    uint64_t deadline_ms = get_attempt_deadline(host, request);
    timers_set(&host->timers, &request->timer, deadline_ms);

    const struct peer *peer = peers_find(host, node_id);
    Flotilla__Peer__V1__Request message = FLOTILLA__PEER__V1__REQUEST__INIT;
    message.attempt = request->attempt;
    message.loop = (uint32_t)host->options.loop;
    message.to_boot_id = peer != NULL ? peer->boot_id : host->boot_id;
    message.kind = request->asked.kind;
    message.payload = slice_to_field(request->asked.payload);
    message.payload_crc = request->payload_crc;
    message.payload_version = host->cluster_version;
    message.adds_data = request->asked.adds_data;
    message.needs_sync = request->asked.needs_sync;
    message.after_term = request->asked.after.term;
    message.after_index = request->asked.after.index;
    message.hold_ms = get_hold_ms(host, request);
    message.timeout_ms = deadline_ms - host->now_ms;

    Flotilla__Peer__V1__Envelope envelope = outbox_address_group(group);
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_REQUEST;
    envelope.request = &message;
    size_t loop = host_find_loop(host, group->id);
    if (peer != NULL) {
        outbox_post(host, node_id, PEER_LANE_APPEND, &envelope);
    } else if (loop != host->options.loop) {
        outbox_post_to_loop(host, loop, &envelope);
    } else {
        tasks_serve(host, group, (struct sender){node_id, host->boot_id}, &message);
    }
}

static const char *explain_lateness(const struct group *group, const struct request *request)
{
    const struct replica *replica = group_get_running_replica(group);
    if (replica != NULL ? raft_get_status(replica->raft).fenced : request->found_fenced) {
        return "the group is fenced: most of its voters crashed with writes that were only in "
               "memory; see `flotilla group status`, and run `flotilla recover`";
    }
    return request->asked.after.index != 0 && request->asked.kind != HOST_FOLLOW
               ? "the token's entry was not applied here in time; try again, or another node"
               : "no leader with a quorum answered in time; try again, or another node";
}

/* The asker has judged its tokens, offsets and cursors by the lineage that it knew. */
static bool has_outlived_its_lineage(const struct request *request, const struct group *group)
{
    return request->asked.kind != HOST_SURVIVOR && request->lineage.cluster_id != 0 &&
           !lineage_equal(request->lineage, group->lineage);
}

/* Asking on would only use up the caller's time. */
static bool has_outlived_its_replica(const struct request *request, const struct group *group)
{
    return request->names_member && request->refused_count > 0 &&
           !group_has_node(group, request->asked.node_id);
}

static void attempt(struct host *host, struct request *request)
{
    const struct host_request *asked = &request->asked;
    const struct group *group = group_find(host, asked->group_id);
    if (asked->payload.size > RAFT_MAX_BODY_BYTES) {
        give_up(host, request, REASON_TOO_LARGE,
                "the request is too large for one entry; split it");
    } else if (request->over_budget) {
        give_up(host, request, REASON_OVERLOADED,
                "this node has too many requests in progress; send fewer at once, and try again");
    } else if (group == NULL || !group->listed) {
        give_up(host, request, REASON_STALE_ROUTE, "the group has been removed");
    } else if (has_outlived_its_lineage(request, group)) {
        give_up(host, request, REASON_STALE_ROUTE, "the group has just been recovered; try again");
    } else if (has_outlived_its_replica(request, group)) {
        give_up(host, request, REASON_NO_QUORUM, "that node's replica has just left the group");
    } else if (host->now_ms >= asked->deadline_ms ||
               (may_have_appended(request) && !asked->repeatable)) {
        give_up(host, request, REASON_NO_QUORUM, explain_lateness(group, request));
    } else {
        uint64_t node_id = choose_node(host, group, request);
        if (node_id != 0) {
            send_attempt(host, request, group, node_id);
        } else if (asked->node_id != 0 && !host_is_node_live(host, asked->node_id)) {
            give_up(host, request, REASON_NO_QUORUM, "the replica's node is not answering");
        } else {
            pause_after_refusal(host, request);
        }
    }
}

static void take_timer(struct host *host, struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, timer);
    const struct host_request *asked = &request->asked;
    if (request->state != REQUEST_SENT) {
        make_ready(host, request);
    } else if (!can_repeat(asked) && host->now_ms < asked->deadline_ms &&
               host_is_node_live(host, request->last_node_id)) {
        timers_set(&host->timers, timer, asked->deadline_ms); /* The silence has ended. */
    } else {
        lose_attempt(host, request);
    }
}

void host_submit(struct host *host, const struct host_request *request)
{
    struct requests *requests = &host->requests;
    bool over_budget = requests->bytes + request->payload.size > host->tuning->max_request_bytes;
    struct slice payload = over_budget ? SLICE_EMPTY : request->payload;
    const struct group *group = group_find(host, request->group_id);

    struct request *kept = alloc_bytes(sizeof *kept + payload.size);
    *kept = (struct request){
        .asked = *request,
        .payload_crc = checksum_crc32c(payload),
        .lineage = group != NULL ? group->lineage : (struct lineage){0},
        .state = REQUEST_PAUSED,
        .over_budget = over_budget,
        .names_member = request->kind == HOST_CONTROL && group != NULL && group->listed &&
                        group_has_node(group, request->node_id),
        .timer.fire = take_timer,
    };
    slice_copy_to(payload, kept->payload);
    kept->asked.payload = slice_make(kept->payload, payload.size);
    requests->bytes += get_cost_bytes(kept);
    TAILQ_INSERT_TAIL(&requests->all, kept, all_link);
    make_ready(host, kept);
}

void requests_init(struct host *host)
{
    TAILQ_INIT(&host->requests.all);
    TAILQ_INIT(&host->requests.ready);
}

bool requests_are_ready(const struct host *host)
{
    return !TAILQ_EMPTY(&host->requests.ready);
}

void requests_attempt_ready(struct host *host)
{
    while (requests_are_ready(host)) {
        attempt(host, TAILQ_FIRST(&host->requests.ready));
    }
}

static struct request *find_sent(const struct host *host, uint64_t attempt)
{
    struct request *request = NULL;
    HASH_FIND_U64(host->requests.by_attempt, &attempt, request);
    return request;
}

void requests_take_reply(struct host *host, uint64_t from_node_id,
                         const Flotilla__Peer__V1__Reply *reply)
{
    struct request *request = find_sent(host, reply->attempt);
    if (request == NULL || request->last_node_id != from_node_id || reply->reason >= REASON_COUNT) {
        return;
    }
    struct group *group = group_find(host, request->asked.group_id);
    if (group != NULL) {
        group->leader_node_id = reply->leader_node_id;
    }
    if (reply->reason == REASON_NOT_LEADER) {
        bool has_lead = reply->leader_node_id != 0 && reply->leader_node_id != from_node_id;
        bool first_refusal = request->refused_count == 0;
        pause_after_refusal(host, request);
        request->found_fenced = reply->fenced;
        request->hint_node_id = has_lead ? reply->leader_node_id : 0;
        if (has_lead && first_refusal) {
            make_ready(host, request);
        }
        return;
    }

    struct status status;
    status.reason = REASON_OK;
    status.message[0] = '\0';
    if (reply->reason != REASON_OK) {
        status_fail(&status, reply->reason, "%s", reply->message);
    }
    finish(host, request,
           &(struct host_reply){
               .status = &status,
               .body = slice_from_field(reply->body),
               .lineage = request->lineage,
               .position = {reply->term, reply->index},
               .leader_node_id = reply->leader_node_id,
               .in_touch = reply->in_touch,
               .clock_ms = reply->clock_ms,
           });
}

void requests_report_unsent(struct host *host, uint64_t attempt)
{
    struct request *request = find_sent(host, attempt);
    if (request != NULL) {
        pause_after_refusal(host, request);
    }
}

void requests_report_node_lost(struct host *host, uint64_t node_id)
{
    struct request *request = NULL;
    TAILQ_FOREACH (request, &host->requests.all, all_link) {
        if (request->state == REQUEST_SENT && request->last_node_id == node_id) {
            lose_attempt(host, request);
        }
    }
}

/* Giving up a write that cannot be repeated leaves its outcome unknown for good, and a node that
 * was only slow will still answer. */
void requests_report_node_silent(struct host *host, uint64_t node_id)
{
    uint64_t patience_ms = host->now_ms + host->tuning->timing.election_max_ms;
    struct request *request = NULL;
    TAILQ_FOREACH (request, &host->requests.all, all_link) {
        if (request->state != REQUEST_SENT || request->last_node_id != node_id) {
            continue;
        }
        if (request->asked.kind == HOST_WRITE && !request->asked.repeatable) {
            timers_set(&host->timers, &request->timer,
                       MIN(patience_ms, request->asked.deadline_ms));
        } else {
            lose_attempt(host, request);
        }
    }
}

void requests_end_all(struct host *host)
{
    while (!TAILQ_EMPTY(&host->requests.all)) {
        struct request *request = TAILQ_FIRST(&host->requests.all);
        request->lost_count += request->state == REQUEST_SENT;
        give_up(host, request, REASON_CLOSED, "this node is shutting down; try another");
    }
}
