/* The state machine of a log group: gives offsets to the proposals that it accepts.
 *
 * Conditions are checked here and not by the leader before it appends, because a refusal made there
 * could come from a deposed leader or rest on entries that never commit. Records are not copied.
 *
 *   0x01 -> u8 version | writer epoch | when retention may next act | the offset map
 *
 * 0x02 is the offset map's, and 0x03 to 0xEF are free. */
#include <inttypes.h>

#include "base/checksum.h"
#include "base/fatal.h"
#include "base/message.h"
#include "flotilla/disk/v1/settings.pb-c.h"
#include "groups/common/limits.h"
#include "groups/machines/log/held_records.h"
#include "groups/machines/log/log_command.h"
#include "groups/machines/log/log_retention.h"
#include "groups/machines/request_ids.h"

enum {
    STATE_VERSION = 1,
    HEADER_TAG = 0x01,
    MAX_PAGE_BYTES = LIMIT_REPLY_BYTES - 4 * KIB, /* The rest is for a reply's other fields. */
};

static const uint8_t header_key[] = {HEADER_TAG};

struct log_machine {
    struct machine machine;
    const struct machine_context *context;
    uint64_t writer_epoch;
    struct offset_map map;
    struct log_retention retention;
    struct request_ids request_ids;
    bool unsaved;
};

/* One operation of the entry being applied. */
struct step {
    struct log_operation operation;
    struct slice encoded;
    uint64_t record_count;
    uint64_t record_bytes;
};

typedef VECTOR(struct step) step_list;

static struct log_machine *get_log(const struct machine *machine)
{
    return CONTAINER_OF(machine, struct log_machine, machine);
}

/* ---- Loading and saving ---- */

static void load_settings(struct log_machine *log)
{
    const Flotilla__Disk__V1__LogSettings *settings =
        message_unpack(&flotilla__disk__v1__log_settings__descriptor, log->context->settings,
                       log->context->scratch);
    if (settings == NULL) {
        fatal_stop(FATAL_STATE_MACHINE, "the settings of group %" PRIu64 " are damaged",
                   log->context->group_id);
    }
    if (settings->retention != NULL) {
        log->retention.max_age_ms = settings->retention->max_age_ms;
        log->retention.max_bytes = settings->retention->max_bytes;
    }
}

static void load_header(struct log_machine *log, struct slice header)
{
    struct reader reader = reader_make(header);
    uint8_t version = reader_take_u8(&reader);
    if (version > STATE_VERSION) {
        fatal_stop(FATAL_VERSION, "the state of group %" PRIu64 " has the later version %u",
                   log->context->group_id, version);
    }
    log->writer_epoch = reader_take_varint(&reader);
    log->retention.rests_until_ms = reader_take_varint(&reader);
    offset_map_decode(&log->map, &reader);
    if (version != STATE_VERSION || !reader_is_done(&reader)) {
        fatal_stop(FATAL_STATE_MACHINE, "the state of group %" PRIu64 " is damaged",
                   log->context->group_id);
    }
}

static struct machine *open_log(const struct machine_context *context)
{
    struct log_machine *log = ALLOC(struct log_machine);
    log->machine.type = &log_machine_type;
    log->context = context;
    log->map.context = context;
    load_settings(log);
    struct slice header;
    if (state_get(context->state, slice_make(header_key, sizeof header_key), &header)) {
        load_header(log, header);
    }
    request_ids_open(&log->request_ids, context);
    return &log->machine;
}

static void close_log(struct machine *machine)
{
    struct log_machine *log = get_log(machine);
    offset_map_free(&log->map);
    free(log);
}

static void save(struct machine *machine)
{
    struct log_machine *log = get_log(machine);
    request_ids_save(&log->request_ids);
    if (!log->unsaved) {
        return;
    }
    struct buffer header = {0};
    buffer_append_u8(&header, STATE_VERSION);
    buffer_append_varint(&header, log->writer_epoch);
    buffer_append_varint(&header, log->retention.rests_until_ms);
    offset_map_encode(&log->map, &header);
    state_put(log->context->state, slice_make(header_key, sizeof header_key),
              buffer_slice(&header));
    buffer_free(&header);
    log->unsaved = false;
}

/* ---- Commands ---- */

/* Checking every record now is what lets a read trust the entry later. */
static bool take_step(struct reader *command, struct step *step)
{
    *step = (struct step){.encoded = command->rest};
    if (!log_operation_take(command, &step->operation)) {
        return false;
    }
    step->encoded.size -= command->rest.size;
    for (struct reader records = reader_make(step->operation.data); records.rest.size > 0;) {
        size_t size = reader_take_sized(&records).size;
        if (size == 0 || size > LIMIT_VALUE_BYTES) {
            return false;
        }
        step->record_count++;
        step->record_bytes += size;
    }
    return true;
}

static bool decode_steps(struct slice body, step_list *steps)
{
    bool only_proposals = true;
    struct reader command = reader_make(body);
    do {
        struct step step;
        if (steps->count == LOG_MAX_OPERATIONS || !take_step(&command, &step)) {
            return false;
        }
        only_proposals = only_proposals && step.operation.kind == LOG_PROPOSE;
        VECTOR_PUSH(steps, step);
    } while (command.rest.size > 0);
    return only_proposals || steps->count == 1;
}

/* `span` holds what this entry has had accepted since its start or its last refusal. */
static void propose(const struct log_machine *log, const struct step *step, struct log_span *span,
                    struct log_outcome *outcome)
{
    const struct log_operation *proposal = &step->operation;
    if (proposal->writer_epoch != log->writer_epoch) {
        status_fail(&outcome->status, REASON_PRECONDITION_FAILED,
                    "the proposal has writer epoch %" PRIu64 " but the log is at epoch %" PRIu64
                    "; stop writing, or claim the log",
                    proposal->writer_epoch, log->writer_epoch);
    } else if (proposal->has_offset && proposal->offset != span->end.offset) {
        status_fail(&outcome->status, REASON_PRECONDITION_FAILED,
                    "the proposal expects offset %" PRIu64 " but the next offset is %" PRIu64
                    "; read what is new and propose again",
                    proposal->offset, span->end.offset);
    } else {
        outcome->effect.first_offset = span->end.offset;
        span->end.offset += step->record_count;
        span->end.bytes += step->record_bytes;
    }
}

static void trim(struct log_machine *log, uint64_t offset, struct log_outcome *outcome)
{
    if (offset > log->map.end.offset) {
        status_fail(&outcome->status, REASON_PRECONDITION_FAILED,
                    "cannot trim to offset %" PRIu64 ": the log ends at offset %" PRIu64, offset,
                    log->map.end.offset);
        return;
    }
    log_retention_trim_to(&log->map, offset);
    outcome->effect.first_offset = log->map.oldest.offset;
}

static void carry_out(struct log_machine *log, const struct step *step, struct log_span *span,
                      struct log_outcome *outcome)
{
    switch (step->operation.kind) {
    case LOG_PROPOSE:
        propose(log, step, span, outcome);
        break;
    case LOG_CLAIM:
        log->writer_epoch++;
        break;
    case LOG_TRIM:
        trim(log, step->operation.offset, outcome);
        break;
    default:
        status_fail(&outcome->status, REASON_INVALID_ARGUMENT, "the log command is unknown");
    }
    outcome->effect.next_offset = span->end.offset;
    outcome->effect.writer_epoch = log->writer_epoch;
}

static void carry_out_once(struct log_machine *log, const struct step *step, struct log_span *span,
                           struct log_outcome *outcome)
{
    struct request_id request = {.id = step->operation.request_id,
                                 .fingerprint = checksum_hash64(step->encoded, 0)};
    struct machine_result kept = {.position = outcome->position, .wanted = true};
    if (request_ids_admit(&log->request_ids, &request, &kept)) {
        carry_out(log, step, span, outcome);
        kept.status = outcome->status;
        log_effect_append(&outcome->effect, &kept.body);
        request_ids_record(&log->request_ids, &request, span->clock_ms, &kept);
    } else {
        struct reader effect = reader_make(buffer_slice(&kept.body));
        outcome->status = kept.status;
        outcome->position = kept.position;
        outcome->effect = log_effect_take(&effect);
    }
    /* The table's own refusals have no body. */
    outcome->remembered = kept.body.size > 0;
    buffer_free(&kept.body);
}

/* Puts the span into the map unless it is empty, and starts the next. */
static void close_span(struct log_machine *log, struct log_span *span, size_t next_body_position)
{
    if (span->end.offset > span->start.offset) {
        offset_map_append(&log->map, span);
    }
    span->start = span->end;
    span->body_position = next_body_position;
}

static void apply_steps(struct log_machine *log, const struct raft_entry *entry,
                        const step_list *steps, struct machine_result *result)
{
    struct log_span span = {entry->index, entry->clock_ms, 0, log->map.end, log->map.end};
    size_t body_position = 0;
    VECTOR_FOREACH (step, steps) {
        struct log_outcome outcome = {.position = {entry->term, entry->index}};
        uint64_t offset_before = span.end.offset;
        if (step->operation.request_id.size > 0) {
            carry_out_once(log, step, &span, &outcome);
        } else {
            carry_out(log, step, &span, &outcome);
        }
        body_position += step->encoded.size;
        if (span.end.offset == offset_before) {
            close_span(log, &span, body_position);
        }
        if (result->wanted) {
            log_outcome_append(&outcome, &result->body);
        }
    }
    close_span(log, &span, body_position);
}

static void apply(struct machine *machine, const struct raft_entry *entry,
                  struct machine_result *result)
{
    struct log_machine *log = get_log(machine);
    step_list steps = {0};
    if (decode_steps(raft_entry_get_body(entry), &steps)) {
        apply_steps(log, entry, &steps, result);
        log->unsaved = true;
    } else {
        status_fail(&result->status, REASON_INVALID_ARGUMENT, "the log command is malformed");
    }
    VECTOR_FREE(&steps);
}

static void tick(struct machine *machine, const struct raft_entry *entry)
{
    struct log_machine *log = get_log(machine);
    request_ids_expire(&log->request_ids, entry->clock_ms);
    log_retention_enforce(&log->retention, &log->map, entry->clock_ms);
    offset_map_sweep(&log->map);
    log->unsaved = true;
}

/* ---- Queries ---- */

struct page {
    struct buffer *bytes;
    struct log_query query;
    uint64_t record_count;
    uint64_t record_bytes;
};

static bool add_to_page(void *context, const struct held_record *record)
{
    struct page *page = context;
    page->record_count++;
    page->record_bytes += record->data.size;
    bool fits =
        page->record_bytes + page->record_count * LOG_RECORD_OVERHEAD_BYTES <= MAX_PAGE_BYTES &&
        (page->query.max_bytes == 0 || page->record_bytes <= page->query.max_bytes);
    if (fits || page->record_count == 1) {
        log_page_append_record((struct log_page_record){record->wall_ms, record->data},
                               page->bytes);
    }
    return fits && page->record_count != page->query.limit;
}

static void read_page(struct machine *machine, struct slice query, uint64_t clock_ms,
                      struct machine_result *result)
{
    (void)clock_ms;
    const struct offset_map *map = &get_log(machine)->map;
    struct page page = {.bytes = &result->body};
    if (!log_query_decode(query, &page.query)) {
        status_fail(&result->status, REASON_INVALID_ARGUMENT, "the log query is malformed");
        return;
    }
    struct log_page_head head = {map->oldest.offset, map->end.offset,
                                 page.query.has_offset ? page.query.offset : map->oldest.offset};
    if (head.first_offset < head.oldest_offset) {
        status_fail(&result->status, REASON_COMPACTED,
                    "the records asked for were removed; the oldest offset is %" PRIu64,
                    head.oldest_offset);
        return;
    }
    log_page_append_head(&head, page.bytes);
    held_records_visit(map, head.first_offset, add_to_page, &page);
}

static struct machine_summary summarize(const struct machine *machine)
{
    const struct log_machine *log = get_log(machine);
    const struct offset_map *map = &log->map;
    uint64_t trim_due_ms =
        offset_map_needs_sweep(map) ? 0 : log_retention_get_deadline(&log->retention, map);
    uint64_t expiry_due_ms = request_ids_get_deadline(&log->request_ids);
    return (struct machine_summary){
        .deadline_ms = MIN(trim_due_ms, expiry_due_ms),
        .retained_index = offset_map_is_empty(map) ? UINT64_MAX : map->oldest_index,
        .item_count = map->end.offset - map->oldest.offset,
        .item_bytes = map->end.bytes - map->oldest.bytes,
    };
}

const struct machine_type log_machine_type = {
    .reads_own_log = true,
    .open = open_log,
    .close = close_log,
    .apply = apply,
    .tick = tick,
    .query = read_page,
    .save = save,
    .summarize = summarize,
};
