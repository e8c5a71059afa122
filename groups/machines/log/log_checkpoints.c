/* Stores the pieces of uploads, and deletes those of the ones that lost their use. */
#include "groups/machines/log/log_checkpoints.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/macros.h"

enum { PIECE_TAG = 0x05, DISCARDED_TAG = 0x06, MAX_SWEPT_PIECES = 256 };

static void require_sound(const struct log_checkpoints *checkpoints, bool sound)
{
    if (!sound) {
        fatal_stop(FATAL_STATE_MACHINE, "the checkpoints of group %" PRIu64 " are damaged",
                   checkpoints->context->group_id);
    }
}

static void append_upload(struct buffer *bytes, const struct log_upload *upload)
{
    buffer_append_varint(bytes, upload->number);
    if (upload->number != 0) {
        buffer_append_varint(bytes, upload->next_offset);
        buffer_append_varint(bytes, upload->piece_count);
        buffer_append_varint(bytes, upload->bytes);
        buffer_append_varint(bytes, upload->expiry_ms);
    }
}

static struct log_upload take_upload(struct reader *reader)
{
    struct log_upload upload = {.number = reader_take_varint(reader)};
    if (upload.number != 0) {
        upload.next_offset = reader_take_varint(reader);
        upload.piece_count = reader_take_varint(reader);
        upload.bytes = reader_take_varint(reader);
        upload.expiry_ms = reader_take_varint(reader);
    }
    return upload;
}

void log_checkpoints_encode(const struct log_checkpoints *checkpoints, struct buffer *bytes)
{
    append_upload(bytes, &checkpoints->current);
    buffer_append(bytes, slice_make(checkpoints->sha256, sizeof checkpoints->sha256));
    for (size_t i = 0; i < LOG_MAX_UPLOADS; i++) {
        append_upload(bytes, &checkpoints->uploads[i]);
    }
    buffer_append_varint(bytes, checkpoints->last_number);
    buffer_append_varint(bytes, checkpoints->installed_count);
    buffer_append_varint(bytes, checkpoints->discarded_count);
}

void log_checkpoints_decode(struct log_checkpoints *checkpoints, struct reader *reader)
{
    checkpoints->current = take_upload(reader);
    slice_copy_to(reader_take(reader, sizeof checkpoints->sha256), checkpoints->sha256);
    for (size_t i = 0; i < LOG_MAX_UPLOADS; i++) {
        checkpoints->uploads[i] = take_upload(reader);
    }
    checkpoints->last_number = reader_take_varint(reader);
    checkpoints->installed_count = reader_take_varint(reader);
    checkpoints->discarded_count = reader_take_varint(reader);
}

static struct slice make_piece_key(struct buffer *key, uint64_t number, uint64_t piece)
{
    buffer_clear(key);
    buffer_append_u8(key, PIECE_TAG);
    buffer_append_u64(key, number);
    buffer_append_u64(key, piece);
    return buffer_slice(key);
}

/* ---- Uploads ---- */

static struct log_upload *find_slot(struct log_checkpoints *checkpoints, uint64_t number)
{
    for (size_t i = 0; i < LOG_MAX_UPLOADS; i++) {
        if (checkpoints->uploads[i].number == number) {
            return &checkpoints->uploads[i];
        }
    }
    return NULL;
}

struct log_upload *log_checkpoints_begin(struct log_checkpoints *checkpoints, uint64_t next_offset,
                                         uint64_t clock_ms, struct status *status)
{
    struct log_upload *upload = find_slot(checkpoints, 0);
    if (upload == NULL) {
        status_fail(status, REASON_OVERLOADED,
                    "%d checkpoints of this log are being written; try again later",
                    LOG_MAX_UPLOADS);
        return NULL;
    }
    *upload = (struct log_upload){.number = ++checkpoints->last_number,
                                  .next_offset = next_offset,
                                  .expiry_ms = clock_ms + LOG_UPLOAD_IDLE_MS};
    return upload;
}

struct log_upload *log_checkpoints_find_upload(struct log_checkpoints *checkpoints, uint64_t number,
                                               struct status *status)
{
    struct log_upload *upload = number != 0 ? find_slot(checkpoints, number) : NULL;
    if (upload == NULL) {
        status_fail(
            status, REASON_PRECONDITION_FAILED,
            "the upload has ended, or paused for more than %d s; write the checkpoint again",
            LOG_UPLOAD_IDLE_MS / 1000);
    }
    return upload;
}

bool log_checkpoints_add_piece(struct log_checkpoints *checkpoints, struct log_upload *upload,
                               const struct log_operation *piece, uint64_t clock_ms,
                               struct status *status)
{
    if (piece->piece < upload->piece_count) {
        return true;
    }
    if (piece->piece > upload->piece_count) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the upload lacks piece %" PRIu64 "; write the checkpoint again",
                           upload->piece_count);
    }
    if (upload->bytes + piece->data.size > LOG_MAX_CHECKPOINT_BYTES) {
        return status_fail(status, REASON_TOO_LARGE,
                           "a checkpoint has at most %" PRIu64 " bytes; write a smaller one",
                           LOG_MAX_CHECKPOINT_BYTES);
    }
    struct buffer key = {0};
    state_put(checkpoints->context->state, make_piece_key(&key, upload->number, piece->piece),
              piece->data);
    buffer_free(&key);
    upload->piece_count++;
    upload->bytes += piece->data.size;
    upload->expiry_ms = clock_ms + LOG_UPLOAD_IDLE_MS;
    return true;
}

void log_checkpoints_install(struct log_checkpoints *checkpoints, struct log_upload *upload,
                             struct slice sha256)
{
    log_checkpoints_discard(checkpoints, &checkpoints->current);
    checkpoints->current = *upload;
    checkpoints->installed_count++;
    slice_copy_to(sha256, checkpoints->sha256);
    *upload = (struct log_upload){0};
}

/* ---- Deleting ---- */

static void note_leftovers(struct log_checkpoints *checkpoints, uint64_t number,
                           uint64_t piece_count)
{
    struct buffer key = {0};
    struct buffer row = {0};
    buffer_append_u8(&key, DISCARDED_TAG);
    buffer_append_u64(&key, number);
    buffer_append_varint(&row, piece_count);
    state_put(checkpoints->context->state, buffer_slice(&key), buffer_slice(&row));
    buffer_free(&key);
    buffer_free(&row);
    checkpoints->discarded_count++;
}

/* From the last piece down, so that what is left is again a count. */
static void delete_pieces(struct log_checkpoints *checkpoints, uint64_t number,
                          uint64_t piece_count)
{
    struct buffer key = {0};
    for (size_t count = 0; count < MAX_SWEPT_PIECES && piece_count > 0; count++) {
        state_delete(checkpoints->context->state, make_piece_key(&key, number, --piece_count));
    }
    buffer_free(&key);
    if (piece_count > 0) {
        note_leftovers(checkpoints, number, piece_count);
    }
}

void log_checkpoints_discard(struct log_checkpoints *checkpoints, struct log_upload *upload)
{
    delete_pieces(checkpoints, upload->number, upload->piece_count);
    *upload = (struct log_upload){0};
}

static void sweep_leftovers(struct log_checkpoints *checkpoints)
{
    static const uint8_t bounds[] = {DISCARDED_TAG, DISCARDED_TAG + 1};
    struct state_view *state = checkpoints->context->state;
    struct state_cursor *discarded =
        state_cursor_open(state, slice_make(&bounds[0], 1), slice_make(&bounds[1], 1), false);
    struct slice key = SLICE_EMPTY;
    struct slice value = SLICE_EMPTY;
    require_sound(checkpoints, state_cursor_next(discarded, &key, &value));
    struct reader after_tag = reader_make(slice_skip(key, 1));
    struct reader row = reader_make(value);
    uint64_t number = reader_take_u64(&after_tag);
    uint64_t piece_count = reader_take_varint(&row);
    state_delete(state, key);
    state_cursor_close(discarded);
    checkpoints->discarded_count--;
    delete_pieces(checkpoints, number, piece_count);
}

void log_checkpoints_tidy(struct log_checkpoints *checkpoints, uint64_t clock_ms)
{
    for (size_t i = 0; i < LOG_MAX_UPLOADS; i++) {
        struct log_upload *upload = &checkpoints->uploads[i];
        if (upload->number != 0 && upload->expiry_ms <= clock_ms) {
            log_checkpoints_discard(checkpoints, upload);
        }
    }
    if (checkpoints->discarded_count > 0) {
        sweep_leftovers(checkpoints);
    }
}

uint64_t log_checkpoints_get_deadline(const struct log_checkpoints *checkpoints)
{
    uint64_t due_ms = checkpoints->discarded_count > 0 ? 0 : MACHINE_NO_DEADLINE;
    for (size_t i = 0; i < LOG_MAX_UPLOADS; i++) {
        if (checkpoints->uploads[i].number != 0) {
            due_ms = MIN(due_ms, checkpoints->uploads[i].expiry_ms);
        }
    }
    return due_ms;
}

/* ---- Looking ---- */

uint64_t log_checkpoints_count_bytes(const struct log_checkpoints *checkpoints)
{
    uint64_t bytes = checkpoints->current.bytes;
    for (size_t i = 0; i < LOG_MAX_UPLOADS; i++) {
        bytes += checkpoints->uploads[i].bytes;
    }
    return bytes;
}

struct slice log_checkpoints_load_piece(const struct log_checkpoints *checkpoints, uint64_t piece)
{
    struct buffer key = {0};
    struct slice bytes = SLICE_EMPTY;
    make_piece_key(&key, checkpoints->current.number, piece);
    require_sound(checkpoints, state_get(checkpoints->context->state, buffer_slice(&key), &bytes));
    buffer_free(&key);
    return bytes;
}
