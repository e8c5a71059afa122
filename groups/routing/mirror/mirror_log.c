/* CopyRecords, and the other requests to a log's mirror. */
#include "groups/routing/mirror/mirror_log.h"

#include "groups/common/limits.h"
#include "groups/routing/log_proposal.h"
#include "groups/routing/mirror/mirror_routes.h"

#define STEP(name) FLOTILLA__V1__CHECKPOINT_COPY__STEP_##name

struct errand {
    struct route_call *call;
    mirror_log_reader *on_answer;
    mirror_log_handler *on_effect;
    void *context;
    bool expects_conflict;
};

static void send_errand(const struct mirror_target *target, struct errand errand,
                        struct host_request request)
{
    struct errand *kept = ARENA_NEW(target->call->arena, struct errand);
    *kept = errand;
    kept->call = target->call;
    request.group_id = target->id;
    request.context = kept;
    route_submit(target->call, request);
}

static void take_answer(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    if (route_end_on_failure(errand->call, reply)) {
        return;
    }
    const Flotilla__Disk__V1__LogAnswer *answer = message_unpack(
        &flotilla__disk__v1__log_answer__descriptor, reply->body, errand->call->arena);
    struct mirror_note note;
    if (answer == NULL) {
        route_refuse(errand->call, REASON_VERSION_UNSUPPORTED,
                     "the replica's answer could not be read; upgrade this node");
    } else if (mirror_note_decode(errand->call, slice_from_field(answer->cursor), &note)) {
        errand->on_answer(errand->context, answer, note);
    }
}

void mirror_log_read(const struct mirror_target *target, mirror_log_reader *handler, void *context)
{
    Flotilla__Disk__V1__LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    question.about_case = FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_MIRROR;
    question.mirror = true;
    struct buffer query = {0};
    log_question_append(&question, &query);
    send_errand(target, (struct errand){.on_answer = handler, .context = context},
                (struct host_request){
                    .kind = HOST_READ, .payload = buffer_slice(&query), .on_reply = take_answer});
    buffer_free(&query);
}

static void take_outcome(void *context, const struct host_reply *reply)
{
    const struct errand *errand = context;
    if (route_end_on_failure(errand->call, reply)) {
        return;
    }
    struct reader body = reader_make(reply->body);
    struct log_outcome outcome;
    log_take_outcome(reply, &body, &outcome);
    if (status_is_ok(&outcome.status)) {
        errand->on_effect(errand->context, &outcome.effect);
    } else if (errand->expects_conflict && outcome.status.reason == REASON_PRECONDITION_FAILED) {
        errand->on_effect(errand->context, NULL);
    } else {
        route_fail(errand->call, &outcome.status);
    }
}

/* A copy may be repeated because its count lets it take effect only once. A restore may have any
 * policy, and what its promotion covers must be synced before what it replaces is deleted. */
static void send_command(const struct mirror_target *target, struct slice command, bool adds_data,
                         struct errand errand)
{
    send_errand(target, errand,
                (struct host_request){.kind = HOST_WRITE,
                                      .payload = command,
                                      .repeatable = true,
                                      .adds_data = adds_data,
                                      .needs_sync = !adds_data,
                                      .on_reply = take_outcome});
}

void mirror_log_write(const struct mirror_target *target, const struct log_operation *operation,
                      mirror_log_handler *handler, void *context)
{
    struct buffer command = {0};
    log_operation_append(operation, &command);
    send_command(
        target, buffer_slice(&command), false,
        (struct errand){.on_effect = handler, .context = context, .expects_conflict = true});
    buffer_free(&command);
}

Flotilla__V1__LogExtent *mirror_log_view_extent(const Flotilla__Disk__V1__LogAnswer *answer,
                                                struct arena *arena)
{
    Flotilla__V1__LogExtent *extent = message_create(&flotilla__v1__log_extent__descriptor, arena);
    extent->oldest_offset = answer->oldest_offset;
    extent->end_offset = answer->end_offset;
    extent->checkpoint = answer->checkpoint;
    extent->sealed = answer->sealed;
    return extent;
}

/* ---- CopyRecords. The group checks each operation, and how they are combined. ---- */

/* The feed does not say where proposals end, but no proposal spans two times. Returns how many
 * records it took. */
static size_t append_proposal(Flotilla__V1__FeedRecord *const *records, size_t count,
                              struct buffer *command)
{
    size_t taken = 0;
    size_t bytes = 0;
    while (taken < count && records[taken]->time_ms == records[0]->time_ms &&
           records[taken]->offset == records[0]->offset + taken) {
        bytes += log_record_get_encoded_bytes(records[taken++]->data.len);
    }
    log_operation_begin(&(struct log_operation){.kind = LOG_PROPOSE,
                                                .has_offset = true,
                                                .offset = records[0]->offset,
                                                .time_ms = records[0]->time_ms},
                        bytes, command);
    for (size_t i = 0; i < taken; i++) {
        buffer_append_sized(command, slice_from_field(records[i]->data));
    }
    return taken;
}

static struct log_operation translate_upload(const Flotilla__V1__CheckpointCopy *copy)
{
    struct log_operation operation = {
        .kind = LOG_ADD_PIECE, .upload = copy->upload, .piece = copy->piece_count};
    if (copy->step_case == STEP(BEGIN_OFFSET)) {
        return (struct log_operation){.kind = LOG_BEGIN_UPLOAD, .offset = copy->begin_offset};
    }
    if (copy->step_case == STEP(SHA256)) {
        operation.kind = LOG_FINISH_UPLOAD;
        operation.hash = slice_from_field(copy->sha256);
        operation.forced = copy->records_follow;
    } else if (copy->step_case == STEP(PIECE)) {
        operation.data = slice_from_field(copy->piece);
    }
    return operation;
}

static void append_steps(const Flotilla__V1__CopyRecordsRequest *request, struct buffer *command)
{
    for (size_t i = 0; i < request->n_indexes; i++) {
        const Flotilla__V1__Index *index = request->indexes[i];
        log_operation_append(
            &(struct log_operation){.kind = LOG_SET_INDEX,
                                    .hash = slice_from_field(index->hash),
                                    .base_hash = slice_from_field(index->base_hash),
                                    .data = slice_from_field(index->blob)},
            command);
    }
    if (request->skip_to_offset != 0) {
        log_operation_append(
            &(struct log_operation){.kind = LOG_SKIP, .offset = request->skip_to_offset}, command);
    }
    for (size_t done = 0; done < request->n_records;) {
        done += append_proposal(request->records + done, request->n_records - done, command);
    }
    if (request->seal) {
        log_operation_append(&(struct log_operation){.kind = LOG_SEAL}, command);
    }
    if (request->trim_to_offset != 0) {
        log_operation_append(&(struct log_operation){.kind = LOG_TRIM,
                                                     .has_offset = true,
                                                     .forced = true,
                                                     .offset = request->trim_to_offset},
                             command);
    }
    if (request->checkpoint != NULL) {
        struct log_operation upload = translate_upload(request->checkpoint);
        log_operation_append(&upload, command);
    }
}

static void answer_copy(void *context, const struct log_effect *effect)
{
    struct route_call *call = context;
    const Flotilla__V1__CopyRecordsRequest *request = (const void *)call->request;
    Flotilla__V1__CopyRecordsResponse response = FLOTILLA__V1__COPY_RECORDS_RESPONSE__INIT;
    if (request->checkpoint != NULL && request->checkpoint->step_case == STEP(BEGIN_OFFSET)) {
        response.upload = effect->first_offset;
    }
    route_succeed(call, &response.base);
}

void route_mirror_copy_records(struct route_call *call)
{
    const Flotilla__V1__CopyRecordsRequest *request = (const void *)call->request;
    struct mirror_target target;
    if (!mirror_find_opened(call, request->handle, &target)) {
        return;
    }
    if (target.is_keyspace || request->progress == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "records are copied to the mirror of a log group, with their progress");
        return;
    }
    struct slice note = mirror_note_encode(
        (struct mirror_note){request->handle->copier, request->progress}, call->arena);
    if (note.size > LOG_MAX_CURSOR_BYTES) {
        route_refuse(call, REASON_TOO_LARGE, "the progress has %zu bytes; use at most %d",
                     note.size, LOG_MAX_CURSOR_BYTES);
        return;
    }
    struct buffer command = {0};
    log_operation_append(&(struct log_operation){.kind = LOG_COPY,
                                                 .whole = request->progress->whole,
                                                 .offset = request->copy_count,
                                                 .data = note},
                         &command);
    append_steps(request, &command);
    bool adds_data =
        request->n_records > 0 || request->n_indexes > 0 || request->checkpoint != NULL;
    send_command(&target, buffer_slice(&command), adds_data,
                 (struct errand){.on_effect = answer_copy, .context = call});
    buffer_free(&command);
}
