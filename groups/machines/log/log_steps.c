/* Checking every record now is what lets a read trust the entry later. */
#include "groups/machines/log/log_steps.h"

#include "groups/common/limits.h"

static bool take_step(struct reader *command, struct log_step *step)
{
    *step = (struct log_step){.encoded = command->rest};
    if (!log_operation_take(command, &step->operation)) {
        return false;
    }
    step->encoded.size -= command->rest.size;
    struct reader records =
        reader_make(step->operation.kind == LOG_PROPOSE ? step->operation.data : SLICE_EMPTY);
    while (records.rest.size > 0) {
        size_t size = reader_take_sized(&records).size;
        if (size == 0 || size > LIMIT_VALUE_BYTES) {
            return false;
        }
        step->record_count++;
        step->record_bytes += size;
    }
    return true;
}

static bool fits_copy(const struct log_operation *operation, bool alone)
{
    switch (operation->kind) {
    case LOG_PROPOSE:
        return operation->has_offset;
    case LOG_SET_INDEX:
    case LOG_SKIP:
    case LOG_SEAL:
        return true;
    case LOG_TRIM:
    case LOG_BEGIN_UPLOAD:
    case LOG_ADD_PIECE:
    case LOG_FINISH_UPLOAD:
    case LOG_ABANDON_UPLOAD:
        return alone;
    default:
        return false;
    }
}

static bool fits_own_command(const struct log_operation *operation, bool alone)
{
    return operation->time_ms == 0 && operation->kind != LOG_SKIP &&
           (alone || operation->kind == LOG_PROPOSE);
}

bool log_steps_decode(struct slice command, log_step_list *steps)
{
    struct reader reader = reader_make(command);
    do {
        struct log_step step;
        if (steps->count == LOG_MAX_OPERATIONS || !take_step(&reader, &step)) {
            return false;
        }
        VECTOR_PUSH(steps, step);
    } while (reader.rest.size > 0);

    bool copied = steps->items[0].operation.kind == LOG_COPY;
    if (copied && steps->items[0].operation.forced) {
        return steps->count == 1;
    }
    size_t first = copied ? 1 : 0;
    for (size_t i = first; i < steps->count; i++) {
        const struct log_operation *operation = &steps->items[i].operation;
        if (!(copied ? fits_copy : fits_own_command)(operation, steps->count == first + 1)) {
            return false;
        }
    }
    return true;
}
