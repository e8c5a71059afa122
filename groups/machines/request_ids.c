/* Keeps results by id, and a queue of them by age. Numbers are varints unless a width is given.
 *
 *   0xF0                    -> u8 version | oldest number | next number | bytes | deadline
 *   0xF1 | sized scope | id -> u64 fingerprint | term | index | reason | sized message | body
 *   0xF2 | u64 number       -> deadline | bytes charged | the result's key
 */
#include "groups/machines/request_ids.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/reader.h"
#include "groups/common/limits.h"

enum { TABLE_VERSION = 1, HEADER_TAG = 0xF0, RESULT_TAG = 0xF1, QUEUE_TAG = 0xF2 };

static const uint8_t header_key[] = {HEADER_TAG};

static void require_sound(const struct request_ids *ids, bool sound)
{
    if (!sound) {
        fatal_stop(FATAL_STATE_MACHINE, "the request ids of group %" PRIu64 " are damaged",
                   ids->context->group_id);
    }
}

static struct slice make_result_key(struct buffer *key, const struct request_id *request)
{
    buffer_append_u8(key, RESULT_TAG);
    buffer_append_sized(key, request->scope);
    buffer_append(key, request->id);
    return buffer_slice(key);
}

static struct slice make_queue_key(struct buffer *key, uint64_t number)
{
    buffer_clear(key);
    buffer_append_u8(key, QUEUE_TAG);
    buffer_append_u64(key, number);
    return buffer_slice(key);
}

void request_ids_open(struct request_ids *ids, const struct machine_context *context)
{
    *ids = (struct request_ids){.context = context,
                                .max_count = REQUEST_IDS_MAX_COUNT,
                                .max_bytes = REQUEST_IDS_MAX_BYTES,
                                .deadline_ms = MACHINE_NO_DEADLINE};
    struct slice header;
    if (!state_get(context->state, slice_make(header_key, sizeof header_key), &header)) {
        return;
    }
    struct reader reader = reader_make(header);
    uint8_t version = reader_take_u8(&reader);
    if (version > TABLE_VERSION) {
        fatal_stop(FATAL_VERSION, "the request ids of group %" PRIu64 " have the later version %u",
                   context->group_id, version);
    }
    ids->oldest_number = reader_take_varint(&reader);
    ids->next_number = reader_take_varint(&reader);
    ids->bytes = reader_take_varint(&reader);
    ids->deadline_ms = reader_take_varint(&reader);
    require_sound(ids, version == TABLE_VERSION && reader_is_done(&reader));
}

void request_ids_save(struct request_ids *ids)
{
    if (!ids->unsaved) {
        return;
    }
    struct buffer header = {0};
    buffer_append_u8(&header, TABLE_VERSION);
    buffer_append_varint(&header, ids->oldest_number);
    buffer_append_varint(&header, ids->next_number);
    buffer_append_varint(&header, ids->bytes);
    buffer_append_varint(&header, ids->deadline_ms);
    state_put(ids->context->state, slice_make(header_key, sizeof header_key),
              buffer_slice(&header));
    buffer_free(&header);
    ids->unsaved = false;
}

static void repeat_result(const struct request_ids *ids, const struct request_id *request,
                          struct slice stored, struct machine_result *result)
{
    struct reader reader = reader_make(stored);
    if (reader_take_u64(&reader) != request->fingerprint) {
        status_fail(&result->status, REASON_INVALID_ARGUMENT,
                    "this request id was used for a different request; give each its own id");
        return;
    }
    result->position.term = reader_take_varint(&reader);
    result->position.index = reader_take_varint(&reader);
    uint64_t reason = reader_take_varint(&reader);
    struct slice message = reader_take_sized(&reader);
    require_sound(ids,
                  !reader.failed && reason < REASON_COUNT && message.size < STATUS_MESSAGE_BYTES);
    result->status.reason = (enum reason)reason;
    slice_copy_to(message, result->status.message);
    result->status.message[message.size] = '\0';
    buffer_assign(&result->body, reader.rest);
}

bool request_ids_admit(struct request_ids *ids, const struct request_id *request,
                       struct machine_result *result)
{
    struct buffer key = {0};
    struct slice stored;
    bool known = state_get(ids->context->state, make_result_key(&key, request), &stored);
    buffer_free(&key);
    if (known) {
        repeat_result(ids, request, stored, result);
        return false;
    }
    if (ids->next_number - ids->oldest_number >= ids->max_count || ids->bytes >= ids->max_bytes) {
        return status_fail(&result->status, REASON_OVERLOADED,
                           "the group remembers too many request ids; retry later");
    }
    return true;
}

static void encode_result(const struct request_id *request, const struct machine_result *result,
                          struct buffer *value)
{
    const struct status *status = &result->status;
    buffer_append_u64(value, request->fingerprint);
    buffer_append_varint(value, result->position.term);
    buffer_append_varint(value, result->position.index);
    buffer_append_varint(value, status->reason);
    buffer_append_sized(value,
                        status_is_ok(status) ? SLICE_EMPTY : slice_from_text(status->message));
    buffer_append(value, buffer_slice(&result->body));
}

void request_ids_record(struct request_ids *ids, const struct request_id *request,
                        uint64_t clock_ms, const struct machine_result *result)
{
    struct buffer key = {0};
    struct buffer value = {0};
    encode_result(request, result, &value);
    state_put(ids->context->state, make_result_key(&key, request), buffer_slice(&value));

    uint64_t charged_bytes = 2 * key.size + value.size;
    uint64_t deadline_ms =
        roundup(clock_ms + LIMIT_REQUEST_ID_WINDOW_MS, REQUEST_IDS_DEADLINE_STEP_MS);
    buffer_clear(&value);
    buffer_append_varint(&value, deadline_ms);
    buffer_append_varint(&value, charged_bytes);
    buffer_append(&value, buffer_slice(&key));
    state_put(ids->context->state, make_queue_key(&key, ids->next_number), buffer_slice(&value));
    buffer_free(&key);
    buffer_free(&value);

    ids->next_number++;
    ids->bytes += charged_bytes;
    ids->deadline_ms = MIN(ids->deadline_ms, deadline_ms);
    ids->unsaved = true;
}

void request_ids_expire(struct request_ids *ids, uint64_t clock_ms)
{
    if (clock_ms < ids->deadline_ms) {
        return;
    }
    /* Starting at the oldest, not at the tag, steps over none of the deleted keys. */
    struct state_view *state = ids->context->state;
    struct buffer start = {0};
    struct buffer end = {0};
    struct state_cursor *cursor =
        state_cursor_open(state, make_queue_key(&start, ids->oldest_number),
                          make_queue_key(&end, ids->next_number), false);
    ids->deadline_ms = MACHINE_NO_DEADLINE;
    ids->unsaved = true;
    struct slice key;
    struct slice value;
    for (size_t expired = 0; state_cursor_next(cursor, &key, &value); expired++) {
        struct reader reader = reader_make(value);
        uint64_t deadline_ms = reader_take_varint(&reader);
        uint64_t charged_bytes = reader_take_varint(&reader);
        require_sound(ids, reader.rest.size > 0 && charged_bytes <= ids->bytes);
        if (deadline_ms > clock_ms || expired == REQUEST_IDS_MAX_EXPIRED) {
            ids->deadline_ms = deadline_ms;
            break;
        }
        state_delete(state, reader.rest);
        state_delete(state, key);
        ids->oldest_number++;
        ids->bytes -= charged_bytes;
    }
    state_cursor_close(cursor);
    buffer_free(&start);
    buffer_free(&end);
}

uint64_t request_ids_get_deadline(const struct request_ids *ids)
{
    return ids->deadline_ms;
}
