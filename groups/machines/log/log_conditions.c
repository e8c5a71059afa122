/* Conditions are checked as an entry is applied and not by the leader before it appends, because a
 * refusal made there could come from a deposed leader or rest on entries that never commit. */
#include "groups/machines/log/log_conditions.h"

#include <inttypes.h>

static bool check_unsealed(bool sealed, struct status *status)
{
    return !sealed || status_fail(status, REASON_PRECONDITION_FAILED,
                                  "the log is sealed, and takes no more writes");
}

static bool check_epoch(const struct log_state *log, const struct log_operation *operation,
                        struct status *status)
{
    return operation->writer_epoch == log->writer_epoch ||
           status_fail(status, REASON_PRECONDITION_FAILED,
                       "the %s has writer epoch %" PRIu64 " but the log is at epoch %" PRIu64
                       "; stop writing, or claim the log",
                       operation->kind == LOG_PROPOSE ? "proposal" : "index",
                       operation->writer_epoch, log->writer_epoch);
}

static bool check_proposal(const struct log_operation *proposal, uint64_t end_offset,
                           const struct index_version *index, struct status *status)
{
    if (proposal->has_offset && proposal->offset != end_offset) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the proposal expects offset %" PRIu64 " but the next offset is %" PRIu64
                           "; read what is new and propose again",
                           proposal->offset, end_offset);
    }
    return proposal->hash.size == 0 || slice_equal(proposal->hash, index_version_get_hash(index)) ||
           status_fail(status, REASON_PRECONDITION_FAILED,
                       "the proposal was built against another index than the log has; get the "
                       "index and propose again");
}

static bool check_trim(const struct log_state *log, const struct log_operation *trim,
                       struct status *status)
{
    if (trim->offset > log->map.end.offset) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "cannot trim to offset %" PRIu64 ": the log ends at offset %" PRIu64,
                           trim->offset, log->map.end.offset);
    }
    const struct log_upload *checkpoint = &log->checkpoints.current;
    if (!trim->forced && checkpoint->number != 0 && trim->offset > checkpoint->next_offset &&
        trim->offset > log->map.oldest.offset) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "cannot trim to offset %" PRIu64
                           ": the checkpoint is for offset %" PRIu64
                           "; write a later one, or force the trim",
                           trim->offset, checkpoint->next_offset);
    }
    return true;
}

bool log_check_own(const struct log_state *log, uint64_t end_offset,
                   const struct log_operation *operation, struct status *status)
{
    enum log_operation_kind kind = operation->kind;
    if (log->read_only && kind != LOG_TRIM && kind != LOG_PROMOTE) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the log is a mirror; write to its original, or promote it");
    }
    switch (kind) {
    case LOG_PROPOSE:
        return check_unsealed(log->sealed, status) && check_epoch(log, operation, status) &&
               check_proposal(operation, end_offset, &log->index.latest, status);
    case LOG_SET_INDEX:
        return check_unsealed(log->sealed, status) && check_epoch(log, operation, status);
    case LOG_CLAIM:
        return check_unsealed(log->sealed, status);
    case LOG_TRIM:
        return check_trim(log, operation, status);
    case LOG_PROMOTE:
        return !log->read_only || log->whole || operation->forced ||
               status_fail(status, REASON_PRECONDITION_FAILED,
                           "the mirror does not hold all of its original's contents yet");
    default:
        return true;
    }
}

/* ---- Copies ---- */

/* The log as it would be after some of a copy's steps. */
struct rehearsal {
    uint64_t end_offset;
    struct index_version index;
    bool sealed;
};

static bool rehearse(struct rehearsal *log, const struct log_step *step, struct status *status)
{
    const struct log_operation *operation = &step->operation;
    uint64_t end_offset = log->end_offset;
    switch (operation->kind) {
    case LOG_PROPOSE:
        log->end_offset += step->record_count;
        return check_unsealed(log->sealed, status) &&
               check_proposal(operation, end_offset, &log->index, status);
    case LOG_SET_INDEX:
        return check_unsealed(log->sealed, status) &&
               index_version_advance(&log->index, operation, status);
    case LOG_SKIP:
        log->end_offset = operation->offset;
        return check_unsealed(log->sealed, status) &&
               (operation->offset >= end_offset ||
                status_fail(status, REASON_PRECONDITION_FAILED,
                            "cannot skip to offset %" PRIu64 ": the log ends at offset %" PRIu64,
                            operation->offset, end_offset));
    case LOG_SEAL:
        log->sealed = true;
        return true;
    default:
        return true;
    }
}

bool log_check_copy(const struct log_state *log, const log_step_list *steps, struct status *status)
{
    if (!log->read_only) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the log is not a mirror, or has been promoted; stop copying to it");
    }
    if (!steps->items[0].operation.forced && steps->items[0].operation.offset != log->copy_count) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the mirror has taken %" PRIu64 " copies, not %" PRIu64
                           "; go on from its cursor",
                           log->copy_count, steps->items[0].operation.offset);
    }
    if (steps->count > 1 && steps->items[1].operation.kind == LOG_TRIM) {
        return check_trim(log, &steps->items[1].operation, status);
    }
    struct rehearsal rehearsal = {log->map.end.offset, log->index.latest, log->sealed};
    for (size_t i = 1; i < steps->count; i++) {
        if (!rehearse(&rehearsal, &steps->items[i], status)) {
            return false;
        }
    }
    return true;
}
