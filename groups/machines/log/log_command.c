/* Encodes and decodes a log group's commands, results, queries and pages. */
#include "groups/machines/log/log_command.h"

#include "base/message.h"
#include "groups/common/limits.h"

enum {
    FLAG_HAS_OFFSET = 1,
    FLAG_HAS_DETAILS = 2,
    FLAG_FORCED = 4,
    FLAG_TRIMMING = 8,
    FLAG_WHOLE = 16,
    ALL_FLAGS = 31,

    QUERY_HAS_OFFSET = 1,
    QUERY_ALLOWS_CHECKPOINT = 2,
    ALL_QUERY_FLAGS = 3,
    QUESTION_TAG = 0x7F, /* No query has these flags. */
};

void log_operation_begin(const struct log_operation *operation, size_t data_bytes,
                         struct buffer *command)
{
    bool has_details = operation->time_ms != 0 || operation->upload != 0 || operation->piece != 0 ||
                       operation->hash.size > 0 || operation->base_hash.size > 0;
    buffer_append_u8(command, (uint8_t)operation->kind);
    buffer_append_varint(command, (operation->has_offset ? FLAG_HAS_OFFSET : 0U) |
                                      (has_details ? FLAG_HAS_DETAILS : 0U) |
                                      (operation->forced ? FLAG_FORCED : 0U) |
                                      (operation->trimming ? FLAG_TRIMMING : 0U) |
                                      (operation->whole ? FLAG_WHOLE : 0U));
    buffer_append_varint(command, operation->offset);
    buffer_append_varint(command, operation->writer_epoch);
    buffer_append_sized(command, operation->request_id);
    if (has_details) {
        buffer_append_varint(command, operation->time_ms);
        buffer_append_varint(command, operation->upload);
        buffer_append_varint(command, operation->piece);
        buffer_append_sized(command, operation->hash);
        buffer_append_sized(command, operation->base_hash);
    }
    buffer_append_varint(command, data_bytes);
    buffer_reserve(command, data_bytes);
}

void log_operation_append(const struct log_operation *operation, struct buffer *command)
{
    log_operation_begin(operation, operation->data.size, command);
    buffer_append(command, operation->data);
}

size_t log_record_get_encoded_bytes(size_t size)
{
    size_t length_bytes = 1;
    for (size_t rest = size; rest >= 0x80; rest >>= 7) {
        length_bytes++;
    }
    return length_bytes + size;
}

bool log_index_hash_is_valid(struct slice hash)
{
    static const uint8_t none[LOG_INDEX_HASH_BYTES];
    return hash.size == sizeof none && !slice_equal(hash, slice_make(none, sizeof none));
}

static bool fits_its_kind(const struct log_operation *operation)
{
    size_t data_bytes = operation->data.size;
    switch (operation->kind) {
    case LOG_PROPOSE:
        return data_bytes > 0 &&
               (operation->hash.size == 0 || operation->hash.size == LOG_INDEX_HASH_BYTES);
    case LOG_SET_INDEX:
        return data_bytes <= LOG_MAX_INDEX_BYTES && log_index_hash_is_valid(operation->hash) &&
               (operation->base_hash.size == 0 || log_index_hash_is_valid(operation->base_hash));
    case LOG_ADD_PIECE:
        return data_bytes > 0 && data_bytes <= LOG_MAX_PIECE_BYTES;
    case LOG_FINISH_UPLOAD:
        return data_bytes == 0 && operation->hash.size == LOG_CHECKPOINT_HASH_BYTES;
    case LOG_BEGIN_UPLOAD:
    case LOG_SKIP:
        return data_bytes == 0 && operation->offset <= LOG_MAX_OFFSET;
    case LOG_COPY:
        return data_bytes <= LOG_MAX_CURSOR_BYTES;
    default:
        return data_bytes == 0;
    }
}

bool log_operation_take(struct reader *command, struct log_operation *operation)
{
    uint8_t kind = reader_take_u8(command);
    uint64_t flags = reader_take_varint(command);
    *operation = (struct log_operation){.kind = (enum log_operation_kind)kind,
                                        .has_offset = (flags & FLAG_HAS_OFFSET) != 0,
                                        .forced = (flags & FLAG_FORCED) != 0,
                                        .trimming = (flags & FLAG_TRIMMING) != 0,
                                        .whole = (flags & FLAG_WHOLE) != 0};
    operation->offset = reader_take_varint(command);
    operation->writer_epoch = reader_take_varint(command);
    operation->request_id = reader_take_sized(command);
    if ((flags & FLAG_HAS_DETAILS) != 0) {
        operation->time_ms = reader_take_varint(command);
        operation->upload = reader_take_varint(command);
        operation->piece = reader_take_varint(command);
        operation->hash = reader_take_sized(command);
        operation->base_hash = reader_take_sized(command);
    }
    operation->data = reader_take_sized(command);
    return !command->failed && kind >= LOG_PROPOSE && kind <= LOG_PROMOTE && flags <= ALL_FLAGS &&
           operation->request_id.size <= LIMIT_REQUEST_ID_BYTES && fits_its_kind(operation);
}

void log_effect_append(const struct log_effect *effect, struct buffer *bytes)
{
    buffer_append_varint(bytes, effect->first_offset);
    buffer_append_varint(bytes, effect->next_offset);
    buffer_append_varint(bytes, effect->writer_epoch);
}

struct log_effect log_effect_take(struct reader *reader)
{
    struct log_effect effect;
    effect.first_offset = reader_take_varint(reader);
    effect.next_offset = reader_take_varint(reader);
    effect.writer_epoch = reader_take_varint(reader);
    return effect;
}

void log_outcome_append(const struct log_outcome *outcome, struct buffer *result)
{
    const struct status *status = &outcome->status;
    buffer_append_varint(result, status->reason);
    buffer_append_sized(result,
                        status_is_ok(status) ? SLICE_EMPTY : slice_from_text(status->message));
    buffer_append_u8(result, outcome->remembered);
    buffer_append_varint(result, outcome->position.term);
    buffer_append_varint(result, outcome->position.index);
    log_effect_append(&outcome->effect, result);
}

bool log_outcome_take(struct reader *result, struct log_outcome *outcome)
{
    uint64_t reason = reader_take_varint(result);
    struct slice message = reader_take_sized(result);
    if (reason >= REASON_COUNT || message.size >= STATUS_MESSAGE_BYTES) {
        return false;
    }
    outcome->status.reason = (enum reason)reason;
    slice_copy_to(message, outcome->status.message);
    outcome->status.message[message.size] = '\0';
    outcome->remembered = reader_take_u8(result) != 0;
    outcome->position.term = reader_take_varint(result);
    outcome->position.index = reader_take_varint(result);
    outcome->effect = log_effect_take(result);
    return !result->failed;
}

void log_query_append(const struct log_query *query, struct buffer *bytes)
{
    buffer_append_varint(bytes, (query->has_offset ? QUERY_HAS_OFFSET : 0U) |
                                    (query->allows_checkpoint ? QUERY_ALLOWS_CHECKPOINT : 0U));
    buffer_append_varint(bytes, query->offset);
    buffer_append_varint(bytes, query->limit);
    buffer_append_varint(bytes, query->max_bytes);
}

bool log_query_decode(struct slice bytes, struct log_query *query)
{
    struct reader reader = reader_make(bytes);
    uint64_t flags = reader_take_varint(&reader);
    query->has_offset = (flags & QUERY_HAS_OFFSET) != 0;
    query->allows_checkpoint = (flags & QUERY_ALLOWS_CHECKPOINT) != 0;
    query->offset = reader_take_varint(&reader);
    query->limit = reader_take_varint(&reader);
    query->max_bytes = reader_take_varint(&reader);
    return reader_is_done(&reader) && flags <= ALL_QUERY_FLAGS;
}

void log_question_append(const Flotilla__Disk__V1__LogQuestion *question, struct buffer *bytes)
{
    buffer_append_u8(bytes, QUESTION_TAG);
    message_append(&question->base, bytes);
}

const Flotilla__Disk__V1__LogQuestion *log_question_decode(struct slice bytes, struct arena *arena)
{
    if (bytes.size == 0 || bytes.data[0] != QUESTION_TAG) {
        return NULL;
    }
    return message_unpack(&flotilla__disk__v1__log_question__descriptor, slice_skip(bytes, 1),
                          arena);
}

void log_page_append_head(const struct log_page_head *head, struct buffer *page)
{
    buffer_append_varint(page, head->oldest_offset);
    buffer_append_varint(page, head->end_offset);
    buffer_append_varint(page, head->first_offset);
    buffer_append_varint(page, head->checkpoint_offset);
    buffer_append_varint(page, head->checkpoint_bytes);
    buffer_append_sized(page, head->checkpoint_hash);
}

void log_page_append_record(struct log_page_record record, struct buffer *page)
{
    buffer_append_varint(page, record.time_ms);
    buffer_append_sized(page, record.data);
}

struct log_page_head log_page_take_head(struct reader *page)
{
    struct log_page_head head;
    head.oldest_offset = reader_take_varint(page);
    head.end_offset = reader_take_varint(page);
    head.first_offset = reader_take_varint(page);
    head.checkpoint_offset = reader_take_varint(page);
    head.checkpoint_bytes = reader_take_varint(page);
    head.checkpoint_hash = reader_take_sized(page);
    return head;
}

struct log_page_record log_page_take_record(struct reader *page)
{
    struct log_page_record record;
    record.time_ms = reader_take_varint(page);
    record.data = reader_take_sized(page);
    return record;
}
