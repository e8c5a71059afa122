/* SetIndex and GetIndex. */
#include "groups/routing/log_routes.h"

#include <inttypes.h>

#include "groups/routing/log_errand.h"

static bool check_change(const struct log_operation *change, struct status *status)
{
    if (!log_index_hash_is_valid(change->hash)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "an index's hash has %d bytes, which are not all zero",
                           LOG_INDEX_HASH_BYTES);
    }
    if (change->base_hash.size > 0 && !log_index_hash_is_valid(change->base_hash)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a delta's base hash has %d bytes, which are not all zero; leave it "
                           "out for a full index",
                           LOG_INDEX_HASH_BYTES);
    }
    return change->data.size <= LOG_MAX_INDEX_BYTES ||
           status_fail(status, REASON_TOO_LARGE, "the index has %zu bytes; use at most %d",
                       change->data.size, LOG_MAX_INDEX_BYTES);
}

static void answer_set_index(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    struct log_outcome outcome;
    if (log_errand_take_success(errand, reply, &outcome)) {
        Flotilla__V1__SetIndexResponse response = FLOTILLA__V1__SET_INDEX_RESPONSE__INIT;
        response.next_offset = outcome.effect.next_offset;
        response.token = log_errand_make_token(errand, reply, &outcome);
        route_succeed(errand->call, &response.base);
    }
}

void route_log_set_index(struct route_call *call)
{
    const Flotilla__V1__SetIndexRequest *request = (const void *)call->request;
    struct log_operation change = {.kind = LOG_SET_INDEX,
                                   .writer_epoch = request->writer_epoch,
                                   .request_id = slice_from_field(request->request_id),
                                   .hash = slice_from_field(request->hash),
                                   .base_hash = slice_from_field(request->base_hash),
                                   .data = slice_from_field(request->blob)};
    struct status status;
    if (!log_check_request_id(request->request_id, &status) || !check_change(&change, &status)) {
        route_fail(call, &status);
        return;
    }
    struct buffer command = {0};
    log_operation_append(&change, &command);
    log_errand_write(call, request->group, buffer_slice(&command),
                     (struct host_request){.repeatable = change.request_id.size > 0,
                                           .adds_data = true,
                                           .on_reply = answer_set_index});
    buffer_free(&command);
}

static void answer_get_index(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    struct route_call *call = errand->call;
    const Flotilla__Disk__V1__LogAnswer *answer = log_errand_take_answer(errand, reply);
    if (answer == NULL) {
        return;
    }
    if (answer->compacted) {
        route_refuse(call, REASON_COMPACTED,
                     "the record at that offset was removed; the oldest offset is %" PRIu64,
                     answer->oldest_offset);
        return;
    }
    Flotilla__V1__GetIndexResponse response = FLOTILLA__V1__GET_INDEX_RESPONSE__INIT;
    response.hash = answer->index_hash;
    response.n_changes = answer->n_index_changes;
    response.changes = ARENA_ARRAY(call->arena, Flotilla__V1__IndexChange *, response.n_changes);
    for (size_t i = 0; i < response.n_changes; i++) {
        response.changes[i] = message_create(&flotilla__v1__index_change__descriptor, call->arena);
        response.changes[i]->hash = answer->index_changes[i]->hash;
        response.changes[i]->blob = answer->index_changes[i]->blob;
    }
    route_succeed(call, &response.base);
}

void route_log_get_index(struct route_call *call)
{
    const Flotilla__V1__GetIndexRequest *request = (const void *)call->request;
    const struct directory_group *group = log_find_group(call, request->group);
    if (group == NULL) {
        return;
    }
    Flotilla__Disk__V1__LogQuestion__Index index = FLOTILLA__DISK__V1__LOG_QUESTION__INDEX__INIT;
    index.offset = request->place_case == FLOTILLA__V1__GET_INDEX_REQUEST__PLACE_OFFSET
                       ? request->offset
                       : UINT64_MAX;
    Flotilla__Disk__V1__LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    question.about_case = FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_INDEX;
    question.index = &index;
    log_errand_ask(call, group, &question, answer_get_index);
}
