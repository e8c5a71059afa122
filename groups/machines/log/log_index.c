/* Stores changes of the index, finds them by offset, and deletes those that nothing needs. */
#include "groups/machines/log/log_index.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/message.h"

enum { VERSION_TAG = 0x03, BLOB_TAG = 0x04, MAX_SWEPT_CHANGES = 1024 };

/* A row under VERSION_TAG. */
struct change {
    uint64_t offset;
    uint64_t blob_bytes;
    struct index_version version;
};

static void require_sound(const struct log_index *index, bool sound)
{
    if (!sound) {
        fatal_stop(FATAL_STATE_MACHINE, "the index of group %" PRIu64 " is damaged",
                   index->context->group_id);
    }
}

static void append_version(struct buffer *bytes, const struct index_version *version)
{
    buffer_append_varint(bytes, version->number);
    buffer_append_varint(bytes, version->full_number);
    buffer_append_varint(bytes, version->delta_bytes);
    buffer_append(bytes, index_version_get_hash(version));
}

static struct index_version take_version(struct reader *reader)
{
    struct index_version version = {0};
    version.number = reader_take_varint(reader);
    version.full_number = reader_take_varint(reader);
    version.delta_bytes = reader_take_varint(reader);
    slice_copy_to(reader_take(reader, sizeof version.hash), version.hash);
    return version;
}

void log_index_encode(const struct log_index *index, struct buffer *bytes)
{
    append_version(bytes, &index->latest);
    buffer_append_varint(bytes, index->latest_offset);
    buffer_append_varint(bytes, index->needed_number);
    buffer_append_varint(bytes, index->swept_number);
    buffer_append_varint(bytes, index->swept_offset);
    buffer_append_varint(bytes, index->stored_bytes);
}

void log_index_decode(struct log_index *index, struct reader *reader)
{
    index->latest = take_version(reader);
    index->latest_offset = reader_take_varint(reader);
    index->needed_number = reader_take_varint(reader);
    index->swept_number = reader_take_varint(reader);
    index->swept_offset = reader_take_varint(reader);
    index->stored_bytes = reader_take_varint(reader);
}

static struct slice make_version_key(struct buffer *key, uint64_t offset, uint64_t number)
{
    buffer_clear(key);
    buffer_append_u8(key, VERSION_TAG);
    buffer_append_u64(key, offset);
    buffer_append_u64(key, number);
    return buffer_slice(key);
}

static struct slice make_blob_key(struct buffer *key, uint64_t number)
{
    buffer_clear(key);
    buffer_append_u8(key, BLOB_TAG);
    buffer_append_u64(key, number);
    return buffer_slice(key);
}

/* Over the changes that are not swept, at offsets from the first through the second. */
static struct state_cursor *open_changes(const struct log_index *index, uint64_t from_offset,
                                         uint64_t through_offset, bool reverse)
{
    struct buffer start = {0};
    struct buffer end = {0};
    struct state_cursor *changes = state_cursor_open(
        index->context->state, make_version_key(&start, from_offset, index->swept_number + 1),
        make_version_key(&end, through_offset, UINT64_MAX), reverse);
    buffer_free(&start);
    buffer_free(&end);
    return changes;
}

static bool take_change(const struct log_index *index, struct state_cursor *changes,
                        struct change *change)
{
    struct slice key;
    struct slice value;
    if (!state_cursor_next(changes, &key, &value)) {
        return false;
    }
    struct reader after_tag = reader_make(slice_skip(key, 1));
    change->offset = reader_take_u64(&after_tag);
    struct reader row = reader_make(value);
    change->blob_bytes = reader_take_varint(&row);
    change->version = take_version(&row);
    require_sound(index, reader_is_done(&row));
    return true;
}

static bool check_delta(const struct index_version *version, const struct log_operation *delta,
                        struct status *status)
{
    if (!slice_equal(delta->base_hash, index_version_get_hash(version))) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the delta's base hash is not that of the log's index; get the index, "
                           "or set a full one");
    }
    if (version->number - version->full_number == LOG_MAX_DELTAS ||
        version->delta_bytes + delta->data.size > LOG_MAX_INDEX_BYTES) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "at most %d deltas, of %d bytes together, may follow a full index; set "
                           "a full one",
                           LOG_MAX_DELTAS, LOG_MAX_INDEX_BYTES);
    }
    return true;
}

bool index_version_advance(struct index_version *version, const struct log_operation *change,
                           struct status *status)
{
    if (change->base_hash.size == 0) {
        version->full_number = version->number + 1;
        version->delta_bytes = 0;
    } else if (check_delta(version, change, status)) {
        version->delta_bytes += change->data.size;
    } else {
        return false;
    }
    version->number++;
    slice_copy_to(change->hash, version->hash);
    return true;
}

bool log_index_set(struct log_index *index, const struct log_operation *change, uint64_t offset,
                   struct status *status)
{
    if (!index_version_advance(&index->latest, change, status)) {
        return false;
    }
    index->latest_offset = offset;
    index->stored_bytes += change->data.size;

    struct state_view *state = index->context->state;
    struct buffer key = {0};
    struct buffer row = {0};
    buffer_append_varint(&row, change->data.size);
    append_version(&row, &index->latest);
    state_put(state, make_version_key(&key, offset, index->latest.number), buffer_slice(&row));
    buffer_clear(&row);
    buffer_append_sized(&row, change->hash);
    buffer_append_sized(&row, change->base_hash);
    buffer_append(&row, change->data);
    state_put(state, make_blob_key(&key, index->latest.number), buffer_slice(&row));
    buffer_free(&key);
    buffer_free(&row);
    return true;
}

bool log_index_needs_sweep(const struct log_index *index)
{
    return index->swept_number + 1 < index->needed_number;
}

void log_index_sweep(struct log_index *index, uint64_t oldest_offset)
{
    if (index->needed_number < index->latest.full_number) {
        index->needed_number = log_index_find(index, oldest_offset).full_number;
    }
    if (!log_index_needs_sweep(index)) {
        return;
    }
    struct state_view *state = index->context->state;
    struct state_cursor *changes = open_changes(index, index->swept_offset, oldest_offset, false);
    struct buffer key = {0};
    for (size_t count = 0; count < MAX_SWEPT_CHANGES && log_index_needs_sweep(index); count++) {
        struct change change = {0};
        require_sound(index, take_change(index, changes, &change));
        state_delete(state, make_version_key(&key, change.offset, change.version.number));
        state_delete(state, make_blob_key(&key, change.version.number));
        index->swept_number = change.version.number;
        index->swept_offset = change.offset;
        index->stored_bytes -= change.blob_bytes;
    }
    buffer_free(&key);
    state_cursor_close(changes);
}

struct index_version log_index_find(const struct log_index *index, uint64_t offset)
{
    if (offset >= index->latest_offset) {
        return index->latest;
    }
    struct state_cursor *changes = open_changes(index, index->swept_offset, offset, true);
    struct change change = {0};
    take_change(index, changes, &change);
    state_cursor_close(changes);
    return change.version;
}

uint64_t log_index_find_next_change(const struct log_index *index, uint64_t offset)
{
    if (offset >= index->latest_offset) {
        return UINT64_MAX;
    }
    struct state_cursor *changes = open_changes(index, offset + 1, index->latest_offset, false);
    struct change change = {0};
    require_sound(index, take_change(index, changes, &change));
    state_cursor_close(changes);
    return change.offset;
}

Flotilla__V1__Index *log_index_load_change(const struct log_index *index, uint64_t number)
{
    struct arena *arena = index->context->scratch;
    struct buffer key = {0};
    struct slice value = SLICE_EMPTY;
    require_sound(index, state_get(index->context->state, make_blob_key(&key, number), &value));
    buffer_free(&key);

    struct reader row = reader_make(arena_copy(arena, value));
    Flotilla__V1__Index *change = message_create(&flotilla__v1__index__descriptor, arena);
    change->hash = slice_to_field(reader_take_sized(&row));
    change->base_hash = slice_to_field(reader_take_sized(&row));
    change->blob = slice_to_field(row.rest);
    require_sound(index, !row.failed);
    return change;
}
