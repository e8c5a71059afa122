/* Queues a stream's proposals twice: all in request order, and each in the lane of its group.
 *
 * A lane's write is an ordinary route call, so it finds names and mends stale routes like any
 * other. Whatever happens only marks work and calls advance(), which is never entered twice, so the
 * owner and the router may call back at any point. */
#include "groups/routing/log_stream.h"

#include "base/assert.h"
#include "base/containers.h"
#include "groups/common/limits.h"
#include "groups/routing/access/access.h"
#include "groups/routing/log_proposal.h"
#include "groups/routing/router_parts.h"

struct proposal {
    STAILQ_ENTRY(proposal) in_stream;
    STAILQ_ENTRY(proposal) in_lane; /* Waiting there, or in its write. */
    struct buffer operation;
    bool has_request_id;
    size_t charged_bytes;
    bool settled; /* The rest is valid. */
    struct lineage lineage;
    uint64_t group_id;
    uint64_t leader_node_id;
    struct log_outcome outcome;
};

STAILQ_HEAD(proposals, proposal);

/* Exists while a group has a proposal waiting or a write in flight. */
struct lane {
    UT_hash_handle hh;
    STAILQ_ENTRY(lane) in_ready;
    char *group_name;
    struct proposals waiting;
};

struct lane_write {
    struct route_call call;
    Flotilla__V1__ProposeRequest request; /* Only what the check of rights needs. */
    struct arena arena;
    struct log_stream *stream;
    struct lane *lane;
    struct proposals proposals;
    uint64_t group_id;
};

struct log_stream {
    struct router *router;
    struct platform *clock;
    struct log_stream_owner *owner; /* NULL once it is finished or abandoned. */
    struct proposals unanswered;
    size_t unanswered_count;
    size_t unanswered_bytes;
    struct lane *lanes;
    STAILQ_HEAD(, lane) ready_lanes; /* Those with no write in flight. */
    size_t write_count;
    struct status failure; /* The first unknown outcome. */
    struct access_watch access;
    struct caller caller;
    char written_group[LIMIT_NAME_BYTES + 1]; /* The latest that passed the check. */
    struct status dismissal;                  /* Unless OK, why it takes no more requests. */
    bool input_ended;
    bool paused;
    bool gathering; /* A busy stream starts no write until the next turn, so more can share it. */
    bool advancing;
    struct arena scratch;
};

static void advance(struct log_stream *stream);

static bool is_unknown(const struct status *status)
{
    return status->reason == REASON_OUTCOME_UNKNOWN || status->reason == REASON_STORAGE_FAILED;
}

static bool may_write(const struct log_stream *stream)
{
    return stream->owner != NULL && status_is_ok(&stream->failure);
}

/* ---- Lanes and their writes ---- */

static void join_lane(struct log_stream *stream, const char *group_name, struct proposal *proposal)
{
    struct lane *lane = NULL;
    unsigned name_size = (unsigned)strlen(group_name);
    HASH_FIND(hh, stream->lanes, group_name, name_size, lane);
    if (lane == NULL) {
        lane = ALLOC(struct lane);
        lane->group_name = alloc_string(group_name);
        STAILQ_INIT(&lane->waiting);
        HASH_ADD_KEYPTR(hh, stream->lanes, lane->group_name, name_size, lane);
        STAILQ_INSERT_TAIL(&stream->ready_lanes, lane, in_ready);
    }
    STAILQ_INSERT_TAIL(&lane->waiting, proposal, in_lane);
}

static void free_lane(struct lane *lane)
{
    free(lane->group_name);
    free(lane);
}

static void take_reply(void *context, const struct host_reply *reply)
{
    struct lane_write *write = context;
    if (route_end_on_failure(&write->call, reply)) {
        return;
    }
    struct reader body = reader_make(reply->body);
    struct proposal *proposal = NULL;
    STAILQ_FOREACH (proposal, &write->proposals, in_lane) {
        proposal->lineage = reply->lineage;
        proposal->leader_node_id = reply->leader_node_id;
        proposal->group_id = write->group_id;
        log_take_outcome(reply, &body, &proposal->outcome);
    }
    route_succeed(&write->call, NULL);
}

static void route_write(struct route_call *call)
{
    struct lane_write *write = CONTAINER_OF(call, struct lane_write, call);
    if (!may_write(write->stream)) {
        route_refuse(call, REASON_CLOSED, "the stream ended before this proposal was sent");
        return;
    }
    const struct directory_group *group = log_find_group(call, write->lane->group_name);
    if (group == NULL) {
        return;
    }
    struct buffer command = {0};
    bool repeatable = true;
    struct proposal *proposal = NULL;
    STAILQ_FOREACH (proposal, &write->proposals, in_lane) {
        buffer_append(&command, buffer_slice(&proposal->operation));
        repeatable = repeatable && proposal->has_request_id;
    }
    write->group_id = group->id;
    strncpy(write->stream->written_group, group->name, LIMIT_NAME_BYTES);
    route_submit(call, (struct host_request){.kind = HOST_WRITE,
                                             .group_id = group->id,
                                             .payload = buffer_slice(&command),
                                             .repeatable = repeatable,
                                             .adds_data = true,
                                             .on_reply = take_reply,
                                             .context = write});
    buffer_free(&command);
}

static void finish_write(struct route_call *call, const struct status *status,
                         const ProtobufCMessage *response)
{
    (void)response;
    struct lane_write *write = CONTAINER_OF(call, struct lane_write, call);
    struct log_stream *stream = write->stream;
    struct proposal *proposal = NULL;
    STAILQ_FOREACH (proposal, &write->proposals, in_lane) {
        proposal->settled = true;
        if (!status_is_ok(status)) {
            proposal->outcome.status = *status;
        }
        if (is_unknown(&proposal->outcome.status) && status_is_ok(&stream->failure)) {
            stream->failure = proposal->outcome.status;
        }
    }
    struct lane *lane = write->lane;
    if (STAILQ_EMPTY(&lane->waiting)) {
        HASH_DEL(stream->lanes, lane);
        free_lane(lane);
    } else {
        STAILQ_INSERT_TAIL(&stream->ready_lanes, lane, in_ready);
    }
    arena_free(&write->arena);
    free(write);
    stream->write_count--;
    advance(stream);
}

/* Returns how many. */
static size_t move_one_entry(struct proposals *waiting, struct proposals *taken)
{
    size_t bytes = 0;
    size_t count = 0;
    for (; count < LOG_MAX_OPERATIONS && !STAILQ_EMPTY(waiting); count++) {
        struct proposal *proposal = STAILQ_FIRST(waiting);
        bytes += proposal->operation.size;
        if (count > 0 && bytes > LOG_STREAM_MAX_ENTRY_BYTES) {
            break;
        }
        STAILQ_REMOVE_HEAD(waiting, in_lane);
        STAILQ_INSERT_TAIL(taken, proposal, in_lane);
    }
    return count;
}

static bool start_next_write(struct log_stream *stream)
{
    struct lane *lane = STAILQ_FIRST(&stream->ready_lanes);
    if (lane == NULL || stream->gathering || !may_write(stream)) {
        return false;
    }
    STAILQ_REMOVE_HEAD(&stream->ready_lanes, in_ready);
    struct lane_write *write = ALLOC(struct lane_write);
    write->stream = stream;
    write->lane = lane;
    STAILQ_INIT(&write->proposals);
    size_t count = move_one_entry(&lane->waiting, &write->proposals);
    write->request = (Flotilla__V1__ProposeRequest)FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    write->request.group = lane->group_name;
    write->call = (struct route_call){
        .request = &write->request.base,
        .caller = stream->caller,
        .router = stream->router,
        .handler = route_write,
        .arena = &write->arena,
        .deadline_ms = stream->clock->now_ms(stream->clock) + LIMIT_DEFAULT_TIMEOUT_MS,
        .finish = finish_write,
        .operation_count = count,
    };
    stream->write_count++;
    router_start_call(&write->call);
    return true;
}

/* ---- The owner's side ---- */

static void drop_first_proposal(struct log_stream *stream)
{
    struct proposal *proposal = STAILQ_FIRST(&stream->unanswered);
    STAILQ_REMOVE_HEAD(&stream->unanswered, in_stream);
    stream->unanswered_count--;
    stream->unanswered_bytes -= proposal->charged_bytes;
    buffer_free(&proposal->operation);
    free(proposal);
}

static bool respond_to_next(struct log_stream *stream)
{
    struct proposal *proposal = STAILQ_FIRST(&stream->unanswered);
    if (stream->owner == NULL || proposal == NULL || !proposal->settled ||
        is_unknown(&proposal->outcome.status)) {
        return false;
    }
    struct log_outcome *outcome = &proposal->outcome;
    Flotilla__V1__ProposeStreamResponse response = FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__INIT;
    Flotilla__V1__ProposeResponse appended = FLOTILLA__V1__PROPOSE_RESPONSE__INIT;
    if (status_is_ok(&outcome->status)) {
        appended.first_offset = outcome->effect.first_offset;
        appended.next_offset = outcome->effect.next_offset;
        appended.token = log_make_token(proposal->lineage, proposal->group_id, outcome->position,
                                        outcome->effect.next_offset, &stream->scratch);
        response.outcome_case = FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_APPENDED;
        response.appended = &appended;
    } else {
        response.outcome_case = FLOTILLA__V1__PROPOSE_STREAM_RESPONSE__OUTCOME_ERROR;
        response.error =
            route_make_error(&(struct route_call){.arena = &stream->scratch}, &outcome->status);
    }
    const struct directory_node *leader =
        directory_get_node(stream->router->directory, proposal->leader_node_id);
    if (leader != NULL) {
        response.leader = (char *)leader->name;
        response.leader_address = (char *)leader->client_address;
    }
    drop_first_proposal(stream);
    stream->owner->respond(stream->owner, &response);
    arena_reset(&stream->scratch);
    return true;
}

static bool update_pause(struct log_stream *stream)
{
    bool full = stream->unanswered_count >= LOG_STREAM_MAX_REQUESTS ||
                stream->unanswered_bytes >= LOG_STREAM_MAX_BYTES;
    if (stream->owner == NULL || full == stream->paused) {
        return false;
    }
    stream->paused = full;
    stream->owner->set_paused(stream->owner, full);
    return true;
}

/* A failed stream lets its other writes end first, so that none starts to take effect later. */
static void finish_if_over(struct log_stream *stream)
{
    struct log_stream_owner *owner = stream->owner;
    bool is_dismissed = !status_is_ok(&stream->dismissal);
    bool all_answered = (stream->input_ended || is_dismissed) && stream->unanswered_count == 0;
    if (owner != NULL && stream->write_count == 0 && (all_answered || !may_write(stream))) {
        stream->owner = NULL;
        owner->finish(owner,
                      status_is_ok(&stream->failure) ? &stream->dismissal : &stream->failure);
    }
}

static void free_stream(struct log_stream *stream)
{
    access_watch_stop(&stream->access);
    while (!STAILQ_EMPTY(&stream->unanswered)) {
        drop_first_proposal(stream);
    }
    HASH_CLEAR(hh, stream->lanes);
    struct lane *lane = NULL;
    struct lane *next = NULL;
    STAILQ_FOREACH_SAFE (lane, &stream->ready_lanes, in_ready, next) {
        free_lane(lane);
    }
    arena_free(&stream->scratch);
    free(stream);
}

/* May free the stream. */
static void advance(struct log_stream *stream)
{
    if (stream->advancing) {
        return;
    }
    stream->advancing = true;
    while (start_next_write(stream) || respond_to_next(stream) || update_pause(stream)) {
    }
    finish_if_over(stream);
    stream->advancing = false;
    if (stream->owner == NULL && stream->write_count == 0 && !stream->gathering) {
        free_stream(stream);
    }
}

static void review_access(struct access_watch *access)
{
    struct log_stream *stream = CONTAINER_OF(access, struct log_stream, access);
    if (stream->written_group[0] != '\0'
            ? !access_check(stream->router, stream->caller, RIGHT_WRITE,
                            access_to_group(stream->written_group), &stream->dismissal)
            : !access_check_caller(stream->router, stream->caller, &stream->dismissal)) {
        advance(stream);
    }
}

struct log_stream *log_stream_open(struct router *router, struct platform *clock,
                                   struct log_stream_owner *owner)
{
    struct log_stream *stream = ALLOC(struct log_stream);
    stream->router = router;
    stream->clock = clock;
    stream->owner = owner;
    stream->caller = owner->caller;
    access_watch_start(&stream->access, router, review_access);
    STAILQ_INIT(&stream->unanswered);
    STAILQ_INIT(&stream->ready_lanes);
    return stream;
}

static void stop_gathering(void *context, bool closed)
{
    (void)closed;
    struct log_stream *stream = context;
    stream->gathering = false;
    advance(stream);
}

void log_stream_push(struct log_stream *stream, const Flotilla__V1__ProposeStreamRequest *request)
{
    ASSERT(stream->owner != NULL && !stream->input_ended);
    if (!status_is_ok(&stream->dismissal)) {
        return;
    }
    static const Flotilla__V1__ProposeRequest empty = FLOTILLA__V1__PROPOSE_REQUEST__INIT;
    const Flotilla__V1__ProposeRequest *asked =
        request->proposal != NULL ? request->proposal : &empty;
    struct proposal *proposal = ALLOC(struct proposal);
    if (log_proposal_encode(asked, &proposal->operation, &proposal->outcome.status)) {
        proposal->has_request_id = asked->request_id.len > 0;
        proposal->charged_bytes = proposal->operation.size + strlen(asked->group);
        join_lane(stream, asked->group, proposal);
    } else {
        proposal->settled = true;
    }
    STAILQ_INSERT_TAIL(&stream->unanswered, proposal, in_stream);
    stream->unanswered_count++;
    stream->unanswered_bytes += proposal->charged_bytes;
    if (stream->write_count > 0 && !stream->gathering && !STAILQ_EMPTY(&stream->ready_lanes)) {
        stream->gathering = true;
        host_call_soon(stream->router->host, stop_gathering, stream);
    }
    advance(stream);
}

void log_stream_end_input(struct log_stream *stream)
{
    stream->input_ended = true;
    advance(stream);
}

/* Nobody accounts for an abandoned stream's memory, so it keeps only what its writes need. */
static void drop_all_but_writes(struct log_stream *stream)
{
    for (struct lane *lane = stream->lanes; lane != NULL; lane = lane->hh.next) {
        struct proposal *proposal = NULL;
        STAILQ_FOREACH (proposal, &lane->waiting, in_lane) {
            proposal->settled = true;
        }
        STAILQ_INIT(&lane->waiting);
    }
    for (size_t left = stream->unanswered_count; left > 0; left--) {
        struct proposal *proposal = STAILQ_FIRST(&stream->unanswered);
        if (proposal->settled) {
            drop_first_proposal(stream);
        } else {
            STAILQ_REMOVE_HEAD(&stream->unanswered, in_stream);
            STAILQ_INSERT_TAIL(&stream->unanswered, proposal, in_stream);
        }
    }
}

void log_stream_abandon(struct log_stream *stream)
{
    stream->owner = NULL;
    drop_all_but_writes(stream);
    advance(stream);
}
