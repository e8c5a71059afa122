/* Records stay in their entry: only where they lie goes into the state. */
#include "groups/machines/log/log_operations.h"

#include <inttypes.h>

#include "base/macros.h"
#include "groups/machines/log/log_conditions.h"

/* ---- Records ---- */

struct log_turn log_turn_begin(struct log_state *log, const struct raft_entry *entry)
{
    struct log_span span = {.index = entry->index,
                            .clock_ms = entry->clock_ms,
                            .start = log->map.end,
                            .end = log->map.end};
    return (struct log_turn){.log = log, .entry = entry, .span = span};
}

static void close_span(struct log_turn *turn)
{
    if (turn->span.end.offset > turn->span.start.offset) {
        offset_map_append(&turn->log->map, &turn->span);
    }
    turn->span.start = turn->span.end;
}

void log_turn_end(struct log_turn *turn)
{
    close_span(turn);
}

static void append_records(struct log_turn *turn, const struct log_step *step,
                           struct log_effect *effect)
{
    struct log_span *span = &turn->span;
    uint64_t wall_ms = log_proposal_get_time(&step->operation, turn->entry);
    if (step->encoded.data != turn->span_end || wall_ms > span->latest_wall_ms) {
        close_span(turn);
        span->body_position = (uint64_t)(step->encoded.data - turn->entry->body);
        span->latest_wall_ms = MAX(wall_ms, turn->log->map.latest_wall_ms);
    }
    turn->span_end = step->encoded.data + step->encoded.size;
    effect->first_offset = span->end.offset;
    span->end.offset += step->record_count;
    span->end.bytes += step->record_bytes;
}

static void trim_to(struct log_state *log, uint64_t offset)
{
    log_retention_trim_to(&log->map, offset);
    log_index_sweep(&log->index, log->map.oldest.offset);
}

static void skip_to(struct log_turn *turn, uint64_t offset)
{
    close_span(turn);
    struct log_state *log = turn->log;
    if (offset > log->map.end.offset) {
        offset_map_skip(&log->map, offset, turn->entry->wall_ms);
        log_index_sweep(&log->index, offset);
        turn->span.start = turn->span.end = log->map.end;
    }
}

static bool set_index(struct log_turn *turn, const struct log_operation *change,
                      struct status *status)
{
    struct log_state *log = turn->log;
    if (!log_index_set(&log->index, change, turn->span.end.offset, status)) {
        return false;
    }
    log_index_sweep(&log->index, log->map.oldest.offset);
    return true;
}

/* ---- Checkpoints ---- */

static bool check_checkpoint_place(const struct log_state *log, uint64_t offset,
                                   struct status *status)
{
    if (offset > log->map.end.offset && (!log->read_only || log->sealed)) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the checkpoint is for offset %" PRIu64
                           ", but the log ends at offset %" PRIu64,
                           offset, log->map.end.offset);
    }
    if (offset < log->checkpoints.current.next_offset) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the log has a later checkpoint, for offset %" PRIu64,
                           log->checkpoints.current.next_offset);
    }
    if (offset < log->map.oldest.offset) {
        return status_fail(status, REASON_COMPACTED,
                           "the records that follow the checkpoint were removed; the oldest offset "
                           "is %" PRIu64,
                           log->map.oldest.offset);
    }
    return true;
}

static bool begin_upload(struct log_turn *turn, uint64_t offset, struct log_outcome *outcome)
{
    struct log_state *log = turn->log;
    if (!check_checkpoint_place(log, offset, &outcome->status)) {
        return false;
    }
    /* A mirror has one copier, so any other upload is one that was given up. */
    for (size_t i = 0; log->read_only && i < LOG_MAX_UPLOADS; i++) {
        log_checkpoints_discard(&log->checkpoints, &log->checkpoints.uploads[i]);
    }
    const struct log_upload *upload =
        log_checkpoints_begin(&log->checkpoints, offset, turn->entry->clock_ms, &outcome->status);
    outcome->effect.first_offset = upload != NULL ? upload->number : 0;
    return upload != NULL;
}

static bool finish_upload(struct log_turn *turn, struct log_upload *upload,
                          const struct log_operation *finish, struct status *status)
{
    struct log_state *log = turn->log;
    uint64_t offset = upload->next_offset;
    if (finish->piece != upload->piece_count) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the upload has %" PRIu64 " pieces, not %" PRIu64
                           "; write the checkpoint again",
                           upload->piece_count, finish->piece);
    }
    if (!check_checkpoint_place(log, offset, status)) {
        return false;
    }
    log_checkpoints_install(&log->checkpoints, upload, finish->hash);
    if (!finish->forced) {
        skip_to(turn, offset);
    }
    if (finish->trimming && !finish->forced) {
        trim_to(log, offset);
    }
    return true;
}

static bool continue_upload(struct log_turn *turn, const struct log_operation *operation,
                            struct status *status)
{
    struct log_checkpoints *checkpoints = &turn->log->checkpoints;
    if (operation->kind == LOG_FINISH_UPLOAD && operation->upload != 0 &&
        operation->upload == checkpoints->current.number) {
        return true;
    }
    struct log_upload *upload = log_checkpoints_find_upload(checkpoints, operation->upload, status);
    if (upload == NULL) {
        return false;
    }
    switch (operation->kind) {
    case LOG_ADD_PIECE:
        return log_checkpoints_add_piece(checkpoints, upload, operation, turn->entry->clock_ms,
                                         status);
    case LOG_FINISH_UPLOAD:
        return finish_upload(turn, upload, operation, status);
    default:
        log_checkpoints_discard(checkpoints, upload);
        return true;
    }
}

/* ---- One operation ---- */

static bool perform(struct log_turn *turn, const struct log_step *step, struct log_outcome *outcome)
{
    struct log_state *log = turn->log;
    const struct log_operation *operation = &step->operation;
    switch (operation->kind) {
    case LOG_PROPOSE:
        append_records(turn, step, &outcome->effect);
        return true;
    case LOG_CLAIM:
        log->writer_epoch = MAX(log->writer_epoch, log->epoch_floor) + 1;
        return true;
    case LOG_TRIM:
        trim_to(log, operation->offset);
        outcome->effect.first_offset = log->map.oldest.offset;
        return true;
    case LOG_SET_INDEX:
        return set_index(turn, operation, &outcome->status);
    case LOG_SEAL:
        log->sealed = true;
        return true;
    case LOG_BEGIN_UPLOAD:
        return begin_upload(turn, operation->offset, outcome);
    case LOG_ADD_PIECE:
    case LOG_FINISH_UPLOAD:
    case LOG_ABANDON_UPLOAD:
        if (!continue_upload(turn, operation, &outcome->status)) {
            return false;
        }
        outcome->effect.first_offset = log->map.oldest.offset;
        return true;
    case LOG_COPY:
        return true;
    case LOG_SKIP:
        skip_to(turn, operation->offset);
        return true;
    case LOG_PROMOTE:
        if (log->read_only) {
            log->writer_epoch = MAX(log->writer_epoch, operation->writer_epoch);
            log->epoch_floor = MAX(log->epoch_floor, operation->offset);
        }
        log->read_only = false;
        return true;
    }
    return false;
}

static void describe_end(const struct log_turn *turn, struct log_effect *effect)
{
    effect->next_offset = turn->span.end.offset;
    effect->writer_epoch = turn->log->writer_epoch;
}

void log_turn_carry_out(struct log_turn *turn, const struct log_step *step,
                        struct log_outcome *outcome)
{
    if (log_check_own(turn->log, turn->span.end.offset, &step->operation, &outcome->status)) {
        perform(turn, step, outcome);
    }
    describe_end(turn, &outcome->effect);
}

void log_turn_copy(struct log_turn *turn, const log_step_list *steps, struct log_outcome *outcome)
{
    bool accepted = log_check_copy(turn->log, steps, &outcome->status);
    /* Only an operation of an upload can still be refused, and that is alone. */
    for (size_t i = 1; accepted && i < steps->count; i++) {
        accepted = perform(turn, &steps->items[i], outcome);
    }
    if (accepted) {
        turn->log->copy_count++;
    }
    if (accepted && !steps->items[0].operation.forced) {
        turn->log->whole = steps->items[0].operation.whole;
        log_state_store_cursor(turn->log, steps->items[0].operation.data);
    }
    describe_end(turn, &outcome->effect);
}
