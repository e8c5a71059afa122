/* Each step of an upload is an ordinary route call, so it finds its group and waits through
 * elections like any other, and every step is safe to repeat.
 *
 * A piece is what has gathered during the step before, and never waits to be full. Uploads that
 * held bytes while they waited for more could use up the memory that lets more in. */
#include "groups/routing/checkpoint_upload.h"

#include "base/sha256.h"
#include "groups/common/limits.h"
#include "groups/routing/access/access.h"
#include "groups/routing/log_proposal.h"
#include "groups/routing/router_parts.h"

#define PLACE(name) FLOTILLA__V1__WRITE_CHECKPOINT_REQUEST__PLACE_##name

typedef Flotilla__V1__WriteCheckpointRequest Request;

struct checkpoint_upload {
    struct router *router;
    struct checkpoint_upload_owner *owner; /* NULL once it is finished or abandoned. */
    struct arena arena;
    struct access_watch access;
    Request request; /* Only what the check of rights needs. */

    /* From the requests. */
    char *group_name; /* NULL before the first. */
    bool has_token;
    struct token token;
    uint64_t next_offset;
    bool trimming;
    struct slice expected_sha256;
    struct buffer unsent;
    size_t sent_bytes; /* At the front of `unsent`, and of no more use. */
    bool input_ended;

    /* What the group has taken. */
    uint64_t group_id;
    uint64_t number; /* Zero unless the upload is under way there. */
    uint64_t piece_count;
    uint64_t size_bytes;
    struct sha256 *hashing;

    bool stepping; /* The rest is about the step in flight, or else the last. */
    struct route_call call;
    struct log_operation step;
    struct buffer command;
    unsigned miss_count;
    struct lineage lineage;
    struct log_outcome outcome;
};

static void advance(struct checkpoint_upload *upload);

static struct checkpoint_upload *get_upload(struct route_call *call)
{
    return CONTAINER_OF(call, struct checkpoint_upload, call);
}

static struct slice get_unsent(const struct checkpoint_upload *upload)
{
    return slice_skip(buffer_slice(&upload->unsent), upload->sent_bytes);
}

static void finish(struct checkpoint_upload *upload, const struct status *status,
                   const Flotilla__V1__WriteCheckpointResponse *response)
{
    struct checkpoint_upload_owner *owner = upload->owner;
    upload->owner = NULL;
    access_watch_stop(&upload->access);
    buffer_free(&upload->unsent);
    upload->sent_bytes = 0;
    if (owner != NULL) {
        owner->finish(owner, status, response);
    }
}

/* ---- One step ---- */

static void resume_step(void *context, bool closed)
{
    (void)closed;
    struct route_call *call = context;
    call->handler(call);
}

static void take_reply(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    struct checkpoint_upload *upload = get_upload(call);
    /* A moment of overload should not cost all that has been sent. */
    if (reply->status->reason == REASON_OVERLOADED && upload->step.kind == LOG_ADD_PIECE &&
        route_pause(call, &upload->miss_count, resume_step, call)) {
        return;
    }
    /* Only of the last step does it matter whether a lost attempt took effect. */
    struct host_reply judged = *reply;
    judged.after_lost_attempt &= upload->step.kind == LOG_FINISH_UPLOAD;
    if (route_end_on_failure(call, &judged)) {
        return;
    }
    struct reader body = reader_make(reply->body);
    log_take_outcome(&judged, &body, &upload->outcome);
    upload->lineage = reply->lineage;
    call->finish(call, &upload->outcome.status, NULL);
}

static bool check_token(const struct route_call *call, const struct token *token,
                        const struct directory_group *group, struct status *status)
{
    if (token->lineage.cluster_id == group->lineage.cluster_id && token->group_id != group->id &&
        !directory_is_replaced(route_get_directory(call), 0, token->group_id)) {
        /* The name may have passed to the token's group. */
        if (!call->catalog_refreshed &&
            directory_get_group(route_get_directory(call), token->group_id) == NULL) {
            return status_fail(status, REASON_STALE_ROUTE,
                               "this node may be behind the token; try again");
        }
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the token is of another group; use one that this log returned");
    }
    return route_check_token(call, token, group, status);
}

static void route_step(struct route_call *call)
{
    struct checkpoint_upload *upload = get_upload(call);
    bool beginning = upload->step.kind == LOG_BEGIN_UPLOAD;
    const struct directory_group *group = beginning ? log_find_group(call, upload->group_name)
                                                    : route_get_group(call, upload->group_id);
    if (group == NULL) {
        return;
    }
    struct status status;
    if (beginning && upload->has_token && !check_token(call, &upload->token, group, &status)) {
        route_fail_or_restart(call, &status);
        return;
    }
    /* Its records may have been lost, and its number given to another upload. */
    if (!beginning && !lineage_equal(upload->lineage, group->lineage)) {
        route_refuse(call, REASON_LINEAGE_MISMATCH,
                     "the group was recovered during the upload; check the checkpoint against the "
                     "log, and write it again");
        return;
    }
    upload->group_id = group->id;
    route_submit(call, (struct host_request){.kind = HOST_WRITE,
                                             .group_id = group->id,
                                             .payload = buffer_slice(&upload->command),
                                             .repeatable = true,
                                             .adds_data = upload->step.kind == LOG_ADD_PIECE,
                                             .on_reply = take_reply,
                                             .context = call});
}

static void succeed(struct checkpoint_upload *upload)
{
    const struct log_outcome *outcome = &upload->outcome;
    Flotilla__V1__Checkpoint checkpoint = FLOTILLA__V1__CHECKPOINT__INIT;
    checkpoint.next_offset = upload->next_offset;
    checkpoint.size_bytes = upload->size_bytes;
    checkpoint.sha256 = slice_to_field(upload->expected_sha256);
    Flotilla__V1__WriteCheckpointResponse response = FLOTILLA__V1__WRITE_CHECKPOINT_RESPONSE__INIT;
    response.checkpoint = &checkpoint;
    response.oldest_offset = outcome->effect.first_offset;
    response.token = log_make_token(upload->lineage, upload->group_id, outcome->position,
                                    outcome->effect.next_offset, &upload->arena);
    finish(upload, &outcome->status, &response);
}

static void fail_step(struct checkpoint_upload *upload, struct status status)
{
    if (status.reason == REASON_OUTCOME_UNKNOWN && upload->step.kind == LOG_FINISH_UPLOAD) {
        status_fail(&status, REASON_OUTCOME_UNKNOWN,
                    "the checkpoint was not confirmed, and may still appear; write it again");
    } else if (status.reason == REASON_OUTCOME_UNKNOWN) {
        status_fail(&status, REASON_NO_QUORUM,
                    "the group stopped answering during the upload; write the checkpoint again");
    }
    finish(upload, &status, NULL);
}

static void end_step(struct route_call *call, const struct status *status,
                     const ProtobufCMessage *response)
{
    (void)response;
    struct checkpoint_upload *upload = get_upload(call);
    if (upload->step.kind == LOG_ABANDON_UPLOAD) {
        /* If that failed, the group drops the upload once it has been idle for long enough. */
        upload->number = 0;
    } else if (!status_is_ok(status)) {
        fail_step(upload, *status);
    } else if (upload->step.kind == LOG_BEGIN_UPLOAD) {
        upload->number = upload->outcome.effect.first_offset;
    } else if (upload->step.kind == LOG_FINISH_UPLOAD) {
        upload->number = 0;
        succeed(upload);
    }
    upload->stepping = false;
    buffer_free(&upload->command);
    advance(upload);
}

static void prepare_step(struct checkpoint_upload *upload, struct log_operation step)
{
    struct platform *platform = upload->router->platform;
    step.upload = upload->number;
    upload->stepping = true;
    upload->step = step;
    upload->miss_count = 0;
    log_operation_append(&step, &upload->command);
    upload->request.group = upload->group_name;
    upload->call =
        (struct route_call){.router = upload->router,
                            .request = &upload->request.base,
                            /* Without an owner, it only clears the pieces away. */
                            .caller = upload->owner != NULL ? upload->owner->caller
                                                            : (struct caller){.kind = CALLER_NODE},
                            .handler = route_step,
                            .arena = &upload->arena,
                            .deadline_ms = platform->now_ms(platform) + LIMIT_DEFAULT_TIMEOUT_MS,
                            .finish = end_step};
}

/* ---- Which step is next ---- */

static void prepare_beginning(struct checkpoint_upload *upload)
{
    struct platform *platform = upload->router->platform;
    uint64_t request_id[2];
    for (size_t i = 0; i < COUNT_OF(request_id); i++) {
        request_id[i] = platform->random(platform);
    }
    prepare_step(upload,
                 (struct log_operation){.kind = LOG_BEGIN_UPLOAD,
                                        .offset = upload->next_offset,
                                        .request_id = slice_make(request_id, sizeof(request_id))});
}

static void prepare_piece(struct checkpoint_upload *upload)
{
    struct slice piece = get_unsent(upload);
    piece.size = MIN(piece.size, LOG_MAX_PIECE_BYTES);
    sha256_add(upload->hashing, piece);
    prepare_step(upload, (struct log_operation){
                             .kind = LOG_ADD_PIECE, .piece = upload->piece_count++, .data = piece});
    upload->size_bytes += piece.size;
    upload->sent_bytes += piece.size;

    struct slice rest = get_unsent(upload);
    if (rest.size < LOG_MAX_PIECE_BYTES) {
        struct buffer kept = {0};
        buffer_append(&kept, rest);
        buffer_free(&upload->unsent);
        upload->unsent = kept;
        upload->sent_bytes = 0;
    }
}

static void prepare_end(struct checkpoint_upload *upload)
{
    if (!slice_equal(sha256_finish(upload->hashing, &upload->arena), upload->expected_sha256)) {
        struct status status;
        status_fail(&status, REASON_INVALID_ARGUMENT,
                    "the bytes that came do not have that sha256; write the checkpoint again");
        finish(upload, &status, NULL);
        return;
    }
    prepare_step(upload, (struct log_operation){.kind = LOG_FINISH_UPLOAD,
                                                .piece = upload->piece_count,
                                                .hash = upload->expected_sha256,
                                                .trimming = upload->trimming});
}

static void prepare_next_step(struct checkpoint_upload *upload)
{
    if (upload->number == 0) {
        prepare_beginning(upload);
    } else if (get_unsent(upload).size > 0) {
        prepare_piece(upload);
    } else if (upload->input_ended) {
        prepare_end(upload);
    }
}

static void destroy(struct checkpoint_upload *upload)
{
    sha256_destroy(upload->hashing);
    arena_free(&upload->arena);
    free(upload);
}

/* May free the upload. */
static void advance(struct checkpoint_upload *upload)
{
    bool was_stepping = upload->stepping;
    if (!upload->stepping && upload->owner != NULL) {
        prepare_next_step(upload);
    }
    if (!upload->stepping && upload->owner == NULL && upload->number != 0) {
        prepare_step(upload, (struct log_operation){.kind = LOG_ABANDON_UPLOAD});
    }
    if (upload->owner != NULL) {
        upload->owner->hear_load(upload->owner, upload->unsent.size + upload->command.size,
                                 get_unsent(upload).size >= LOG_MAX_PIECE_BYTES);
    }
    if (upload->stepping && !was_stepping) {
        router_start_call(&upload->call);
    } else if (!upload->stepping && upload->owner == NULL) {
        destroy(upload);
    }
}

/* ---- Requests ---- */

static bool take_place(struct checkpoint_upload *upload, const Request *request,
                       struct status *status)
{
    upload->group_name = arena_string(&upload->arena, request->group);
    upload->has_token = request->place_case == PLACE(TOKEN);
    if (upload->has_token) {
        struct slice token = arena_copy(&upload->arena, slice_from_field(request->token));
        bool decoded = token_decode(token, &upload->token, status);
        upload->next_offset = upload->token.revision;
        return decoded;
    }
    if (request->place_case != PLACE(NEXT_OFFSET)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the first request needs a token or a next_offset");
    }
    upload->next_offset = request->next_offset;
    return upload->next_offset <= LOG_MAX_OFFSET ||
           status_fail(status, REASON_PRECONDITION_FAILED,
                       "the checkpoint is for an offset beyond the end of the log");
}

static bool check_later_request(const Request *request, struct status *status)
{
    return (request->group[0] == '\0' && request->place_case == PLACE(_NOT_SET)) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "only the first request says where the checkpoint belongs");
}

static bool take_sha256(struct checkpoint_upload *upload, struct slice sha256,
                        struct status *status)
{
    if (sha256.size == 0) {
        return true;
    }
    if (sha256.size != LOG_CHECKPOINT_HASH_BYTES || upload->expected_sha256.size > 0) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a checkpoint has one sha256, of %d bytes", LOG_CHECKPOINT_HASH_BYTES);
    }
    upload->expected_sha256 = arena_copy(&upload->arena, sha256);
    return true;
}

/* A last write that is on its way decides the outcome. */
static void review_access(struct access_watch *access)
{
    struct checkpoint_upload *upload = CONTAINER_OF(access, struct checkpoint_upload, access);
    struct caller caller = upload->owner->caller;
    struct status status;
    bool allowed = upload->group_name != NULL
                       ? access_check(upload->router, caller, RIGHT_WRITE,
                                      access_to_group(upload->group_name), &status)
                       : access_check_caller(upload->router, caller, &status);
    if (!allowed && !(upload->stepping && upload->step.kind == LOG_FINISH_UPLOAD)) {
        finish(upload, &status, NULL);
        advance(upload);
    }
}

struct checkpoint_upload *checkpoint_upload_open(struct router *router,
                                                 struct checkpoint_upload_owner *owner)
{
    struct checkpoint_upload *upload = ALLOC(struct checkpoint_upload);
    *upload =
        (struct checkpoint_upload){.router = router, .owner = owner, .hashing = sha256_create()};
    flotilla__v1__write_checkpoint_request__init(&upload->request);
    access_watch_start(&upload->access, router, review_access);
    return upload;
}

void checkpoint_upload_push(struct checkpoint_upload *upload, const Request *request)
{
    struct status status;
    bool placed = upload->group_name == NULL ? take_place(upload, request, &status)
                                             : check_later_request(request, &status);
    if (placed && take_sha256(upload, slice_from_field(request->sha256), &status)) {
        upload->trimming |= request->trim != 0;
        buffer_append(&upload->unsent, slice_from_field(request->data));
    } else {
        finish(upload, &status, NULL);
    }
    advance(upload);
}

void checkpoint_upload_end_input(struct checkpoint_upload *upload)
{
    upload->input_ended = true;
    if (upload->expected_sha256.size == 0) {
        struct status status;
        status_fail(&status, REASON_INVALID_ARGUMENT,
                    "the upload ended without a sha256, so it may be cut short; give that of all "
                    "its bytes");
        finish(upload, &status, NULL);
    }
    advance(upload);
}

void checkpoint_upload_abandon(struct checkpoint_upload *upload)
{
    upload->owner = NULL;
    finish(upload, NULL, NULL);
    advance(upload);
}
