/* Keeps results by id, and a queue of them by age. Numbers are varints unless a width is given.
 *
 *   0xF0                    -> u8 version | oldest and next number | count | bytes | deadline
 *   0xF1 | sized scope | id -> u64 fingerprint | term | index | reason | sized message | body
 *   0xF2 | u64 number       -> deadline | bytes charged | the result's key
 */
#include "groups/machines/request_ids.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/reader.h"
#include "groups/common/limits.h"

enum { TABLE_VERSION = 1, HEADER_TAG = 0xF0, QUEUE_TAG = 0xF2 };

static const uint8_t header_key[] = {HEADER_TAG};

static void require_sound(const struct request_ids *ids, bool sound)
{
    if (!sound) {
        fatal_stop(FATAL_STATE_MACHINE, "the request ids of group %" PRIu64 " are damaged",
                   ids->context->group_id);
    }
}

static void put_row(const struct request_ids *ids, struct slice key, struct slice value)
{
    if (ids->heir != NULL) {
        ids->heir->put(ids->heir, key, value);
    } else {
        state_put(ids->context->state, key, value);
    }
}

struct slice request_ids_make_key(const struct request_id *request, struct buffer *key)
{
    buffer_append_u8(key, REQUEST_IDS_RESULT_TAG);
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
    ids->count = reader_take_varint(&reader);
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
    buffer_append_varint(&header, ids->count);
    buffer_append_varint(&header, ids->bytes);
    buffer_append_varint(&header, ids->deadline_ms);
    put_row(ids, slice_make(header_key, sizeof header_key), buffer_slice(&header));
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

static bool find_result(const struct request_ids *ids, const struct request_id *request,
                        struct slice *stored)
{
    struct buffer key = {0};
    bool known = state_get(ids->context->state, request_ids_make_key(request, &key), stored);
    buffer_free(&key);
    return known;
}

bool request_ids_admit(struct request_ids *ids, const struct request_id *request,
                       struct machine_result *result)
{
    struct slice stored;
    if (find_result(ids, request, &stored)) {
        repeat_result(ids, request, stored, result);
        return false;
    }
    if (ids->count >= ids->max_count || ids->bytes >= ids->max_bytes) {
        return status_fail(&result->status, REASON_OVERLOADED,
                           "the group remembers too many request ids; retry later");
    }
    return true;
}

static void encode_result(const struct request_record *record, const struct status *status,
                          struct buffer *value)
{
    buffer_append_u64(value, record->request.fingerprint);
    buffer_append_varint(value, record->position.term);
    buffer_append_varint(value, record->position.index);
    buffer_append_varint(value, status->reason);
    buffer_append_sized(value,
                        status_is_ok(status) ? SLICE_EMPTY : slice_from_text(status->message));
    buffer_append(value, record->body);
}

static void store(struct request_ids *ids, const struct request_record *record,
                  const struct status *status, uint64_t clock_ms)
{
    struct buffer key = {0};
    struct buffer value = {0};
    encode_result(record, status, &value);
    put_row(ids, request_ids_make_key(&record->request, &key), buffer_slice(&value));

    uint64_t charged_bytes = 2 * key.size + value.size;
    uint64_t deadline_ms =
        roundup(clock_ms + LIMIT_REQUEST_ID_WINDOW_MS, REQUEST_IDS_DEADLINE_STEP_MS);
    buffer_clear(&value);
    buffer_append_varint(&value, deadline_ms);
    buffer_append_varint(&value, charged_bytes);
    buffer_append(&value, buffer_slice(&key));
    put_row(ids, make_queue_key(&key, ids->next_number), buffer_slice(&value));
    buffer_free(&key);
    buffer_free(&value);

    ids->next_number++;
    ids->count++;
    ids->bytes += charged_bytes;
    ids->deadline_ms = MIN(ids->deadline_ms, deadline_ms);
    ids->unsaved = true;
}

void request_ids_record(struct request_ids *ids, const struct request_id *request,
                        uint64_t clock_ms, const struct machine_result *result)
{
    struct request_record record = {*request, result->position, buffer_slice(&result->body)};
    store(ids, &record, &result->status, clock_ms);
}

/* ---- The queue ---- */

struct queued {
    struct slice key;
    uint64_t number;
    uint64_t deadline_ms;
    uint64_t charged_bytes;
    struct slice result_key;
};

static struct state_cursor *open_queue(const struct request_ids *ids, uint64_t number)
{
    /* Starting no lower than the oldest steps over none of the expired keys. */
    struct buffer start = {0};
    struct buffer end = {0};
    struct state_cursor *cursor = state_cursor_open(
        ids->context->state, make_queue_key(&start, MAX(number, ids->oldest_number)),
        make_queue_key(&end, UINT64_MAX), false);
    buffer_free(&start);
    buffer_free(&end);
    return cursor;
}

static bool take_queued(const struct request_ids *ids, struct state_cursor *cursor,
                        struct queued *queued)
{
    struct slice value;
    if (!state_cursor_next(cursor, &queued->key, &value)) {
        return false;
    }
    struct reader reader = reader_make(slice_skip(queued->key, 1));
    queued->number = reader_take_u64(&reader);
    reader = reader_make(value);
    queued->deadline_ms = reader_take_varint(&reader);
    queued->charged_bytes = reader_take_varint(&reader);
    queued->result_key = reader.rest;
    require_sound(ids, reader.rest.size > 0 && queued->charged_bytes <= ids->bytes);
    return true;
}

static void forget(struct request_ids *ids, const struct queued *queued)
{
    state_delete(ids->context->state, queued->result_key);
    state_delete(ids->context->state, queued->key);
    ids->count--;
    ids->bytes -= queued->charged_bytes;
    ids->unsaved = true;
}

void request_ids_expire(struct request_ids *ids, uint64_t clock_ms)
{
    if (clock_ms < ids->deadline_ms) {
        return;
    }
    struct state_cursor *cursor = open_queue(ids, 0);
    ids->deadline_ms = MACHINE_NO_DEADLINE;
    ids->oldest_number = ids->next_number;
    ids->unsaved = true;
    struct queued queued;
    for (size_t expired = 0; take_queued(ids, cursor, &queued); expired++) {
        if (queued.deadline_ms > clock_ms || expired == REQUEST_IDS_MAX_EXPIRED) {
            ids->deadline_ms = queued.deadline_ms;
            ids->oldest_number = queued.number;
            break;
        }
        forget(ids, &queued);
    }
    state_cursor_close(cursor);
}

uint64_t request_ids_get_deadline(const struct request_ids *ids)
{
    return ids->deadline_ms;
}

/* ---- Moving results to another group ---- */

bool request_ids_decode(struct slice key, struct slice value, struct request_record *record)
{
    struct reader name = reader_make(slice_skip(key, 1));
    record->request.scope = reader_take_sized(&name);
    record->request.id = name.rest;
    struct reader reader = reader_make(value);
    record->request.fingerprint = reader_take_u64(&reader);
    record->position.term = reader_take_varint(&reader);
    record->position.index = reader_take_varint(&reader);
    (void)reader_take_varint(&reader);
    (void)reader_take_sized(&reader);
    record->body = reader.rest;
    return !name.failed && !reader.failed;
}

void request_ids_open_for_heir(struct request_ids *ids, struct machine_heir *heir)
{
    *ids = (struct request_ids){.heir = heir, .deadline_ms = MACHINE_NO_DEADLINE};
}

void request_ids_adopt(struct request_ids *ids, const struct request_record *record,
                       uint64_t clock_ms)
{
    static const struct status success;
    struct slice stored;
    if (ids->heir != NULL || !find_result(ids, &record->request, &stored)) {
        store(ids, &(struct request_record){.request = record->request, .body = record->body},
              &success, clock_ms);
    }
}

bool request_ids_sift(struct request_ids *ids, uint64_t *number, request_scope_filter *keeps,
                      const void *context)
{
    struct state_cursor *cursor = open_queue(ids, *number);
    struct queued queued;
    size_t seen = 0;
    for (; seen < REQUEST_IDS_MAX_EXPIRED && take_queued(ids, cursor, &queued); seen++) {
        struct reader name = reader_make(slice_skip(queued.result_key, 1));
        if (!keeps(context, reader_take_sized(&name))) {
            forget(ids, &queued);
        }
        *number = queued.number + 1;
    }
    state_cursor_close(cursor);
    return seen < REQUEST_IDS_MAX_EXPIRED;
}
