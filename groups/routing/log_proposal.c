/* Checks and encodes proposals, and judges what a log group said of them. */
#include "groups/routing/log_proposal.h"

#include "groups/common/limits.h"
#include "groups/routing/tenants/tenants.h"

const struct directory_group *log_find_unmetered(struct route_call *call, const char *name)
{
    const struct directory_group *group = route_find_group(call, name);
    if (group != NULL && group->kind != FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "'%s' is not a log group; name one that was created as a group", group->name);
        return NULL;
    }
    return group;
}

const struct directory_group *log_find_group(struct route_call *call, const char *name)
{
    const struct directory_group *group = log_find_unmetered(call, name);
    return group != NULL &&
                   tenants_admit(call, tenants_find_group(route_get_directory(call), group))
               ? group
               : NULL;
}

bool log_check_request_id(ProtobufCBinaryData request_id, struct status *status)
{
    return request_id.len <= LIMIT_REQUEST_ID_BYTES ||
           status_fail(status, REASON_TOO_LARGE, "the request id has %zu bytes; use at most %d",
                       request_id.len, LIMIT_REQUEST_ID_BYTES);
}

static bool measure_records(const Flotilla__V1__ProposeRequest *request, size_t *encoded_bytes,
                            struct status *status)
{
    if (request->n_records == 0) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the proposal is empty; give at least one record");
    }
    if (request->n_records > LOG_MAX_RECORDS) {
        return status_fail(status, REASON_TOO_LARGE,
                           "the proposal has %zu records; send at most %d at a time",
                           request->n_records, LOG_MAX_RECORDS);
    }
    for (size_t i = 0; i < request->n_records; i++) {
        size_t size = request->records[i].len;
        if (size == 0) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "record %zu is empty; give each at least one byte", i);
        }
        if (size > LIMIT_VALUE_BYTES) {
            return status_fail(status, REASON_TOO_LARGE,
                               "record %zu has %zu bytes; split it into records of at most %d", i,
                               size, LIMIT_VALUE_BYTES);
        }
        *encoded_bytes += log_record_get_encoded_bytes(size);
    }
    return *encoded_bytes <= LIMIT_REQUEST_BYTES ||
           status_fail(status, REASON_TOO_LARGE,
                       "the proposal has %zu bytes; send at most %d at a time", *encoded_bytes,
                       LIMIT_REQUEST_BYTES);
}

bool log_proposal_encode(const Flotilla__V1__ProposeRequest *request, struct buffer *command,
                         struct status *status)
{
    size_t records_bytes = 0;
    if (!log_check_request_id(request->request_id, status) ||
        !measure_records(request, &records_bytes, status)) {
        return false;
    }
    if (request->index_hash.len != 0 && request->index_hash.len != LOG_INDEX_HASH_BYTES) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "an index's hash has %d bytes",
                           LOG_INDEX_HASH_BYTES);
    }
    bool has_offset =
        request->expectation_case == FLOTILLA__V1__PROPOSE_REQUEST__EXPECTATION_EXPECTED_OFFSET;
    struct log_operation operation = {.kind = LOG_PROPOSE,
                                      .has_offset = has_offset,
                                      .offset = has_offset ? request->expected_offset : 0,
                                      .writer_epoch = request->writer_epoch,
                                      .request_id = slice_from_field(request->request_id),
                                      .hash = slice_from_field(request->index_hash)};
    log_operation_begin(&operation, records_bytes, command);
    for (size_t i = 0; i < request->n_records; i++) {
        buffer_append_sized(command, slice_from_field(request->records[i]));
    }
    return true;
}

void log_take_outcome(const struct host_reply *reply, struct reader *body,
                      struct log_outcome *outcome)
{
    if (!log_outcome_take(body, outcome)) {
        status_fail(&outcome->status, REASON_OUTCOME_UNKNOWN,
                    "the leader's answer could not be read; the write may have taken effect");
    } else if (!status_is_ok(&outcome->status) && reply->after_lost_attempt &&
               !outcome->remembered) {
        status_fail_unconfirmed(&outcome->status);
    }
}

ProtobufCBinaryData log_make_token(struct lineage lineage, uint64_t group_id,
                                   struct position position, uint64_t next_offset,
                                   struct arena *arena)
{
    struct token token = {
        .lineage = lineage, .group_id = group_id, .position = position, .revision = next_offset};
    return slice_to_field(token_encode(&token, arena));
}
