/* Encodes and decodes a log group's commands, results, queries and pages. */
#include "groups/machines/log/log_command.h"

#include "groups/common/limits.h"

enum { FLAG_HAS_OFFSET = 1 };

void log_operation_begin(const struct log_operation *operation, size_t records_bytes,
                         struct buffer *command)
{
    buffer_append_u8(command, (uint8_t)operation->kind);
    buffer_append_varint(command, operation->has_offset ? FLAG_HAS_OFFSET : 0);
    buffer_append_varint(command, operation->offset);
    buffer_append_varint(command, operation->writer_epoch);
    buffer_append_sized(command, operation->request_id);
    buffer_append_varint(command, records_bytes);
    buffer_reserve(command, records_bytes);
}

size_t log_record_get_encoded_bytes(size_t size)
{
    size_t length_bytes = 1;
    for (size_t rest = size; rest >= 0x80; rest >>= 7) {
        length_bytes++;
    }
    return length_bytes + size;
}

bool log_operation_take(struct reader *command, struct log_operation *operation)
{
    uint8_t kind = reader_take_u8(command);
    uint64_t flags = reader_take_varint(command);
    operation->kind = (enum log_operation_kind)kind;
    operation->has_offset = flags == FLAG_HAS_OFFSET;
    operation->offset = reader_take_varint(command);
    operation->writer_epoch = reader_take_varint(command);
    operation->request_id = reader_take_sized(command);
    operation->records = reader_take_sized(command);
    return !command->failed && kind >= LOG_PROPOSE && kind <= LOG_TRIM &&
           flags <= FLAG_HAS_OFFSET && operation->request_id.size <= LIMIT_REQUEST_ID_BYTES &&
           (kind == LOG_PROPOSE) == (operation->records.size > 0);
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
    buffer_append_varint(bytes, query->has_offset ? FLAG_HAS_OFFSET : 0);
    buffer_append_varint(bytes, query->offset);
    buffer_append_varint(bytes, query->limit);
    buffer_append_varint(bytes, query->max_bytes);
}

bool log_query_decode(struct slice bytes, struct log_query *query)
{
    struct reader reader = reader_make(bytes);
    uint64_t flags = reader_take_varint(&reader);
    query->has_offset = flags == FLAG_HAS_OFFSET;
    query->offset = reader_take_varint(&reader);
    query->limit = reader_take_varint(&reader);
    query->max_bytes = reader_take_varint(&reader);
    return reader_is_done(&reader) && flags <= FLAG_HAS_OFFSET;
}

void log_page_append_head(const struct log_page_head *head, struct buffer *page)
{
    buffer_append_varint(page, head->oldest_offset);
    buffer_append_varint(page, head->end_offset);
    buffer_append_varint(page, head->first_offset);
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
    return head;
}

struct log_page_record log_page_take_record(struct reader *page)
{
    struct log_page_record record;
    record.time_ms = reader_take_varint(page);
    record.data = reader_take_sized(page);
    return record;
}
