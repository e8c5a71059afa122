/* The state machine of a log group: gives offsets to the proposals that it accepts. */
#include "base/checksum.h"
#include "base/macros.h"
#include "groups/machines/leap.h"
#include "groups/machines/log/log_answers.h"
#include "groups/machines/log/log_operations.h"
#include "groups/machines/log/log_pages.h"
#include "groups/machines/request_ids.h"

struct log_machine {
    struct machine machine;
    struct log_state state;
    struct request_ids request_ids;
    bool unsaved;
};

static struct log_machine *get_log(const struct machine *machine)
{
    return CONTAINER_OF(machine, struct log_machine, machine);
}

static struct machine *open_log(const struct machine_context *context)
{
    struct log_machine *log = ALLOC(struct log_machine);
    log->machine.type = &log_machine_type;
    log_state_load(&log->state, context);
    request_ids_open(&log->request_ids, context);
    return &log->machine;
}

static void close_log(struct machine *machine)
{
    struct log_machine *log = get_log(machine);
    log_state_free(&log->state);
    free(log);
}

static void save(struct machine *machine)
{
    struct log_machine *log = get_log(machine);
    request_ids_save(&log->request_ids);
    if (log->unsaved) {
        log_state_save(&log->state);
        log->unsaved = false;
    }
}

/* ---- Commands ---- */

/* A LOG_COPY stands for all the steps of its command. */
static void carry_out(struct log_turn *turn, const log_step_list *steps,
                      const struct log_step *step, struct log_outcome *outcome)
{
    if (step->operation.kind == LOG_COPY) {
        log_turn_copy(turn, steps, outcome);
    } else {
        log_turn_carry_out(turn, step, outcome);
    }
}

static void carry_out_once(struct log_machine *log, struct log_turn *turn,
                           const log_step_list *steps, const struct log_step *step,
                           struct log_outcome *outcome)
{
    struct slice encoded =
        step->operation.kind == LOG_COPY ? raft_entry_get_body(turn->entry) : step->encoded;
    struct request_id request = {.id = step->operation.request_id,
                                 .fingerprint = checksum_hash64(encoded, 0)};
    struct machine_result kept = {.position = outcome->position, .wanted = true};
    if (request_ids_admit(&log->request_ids, &request, &kept)) {
        carry_out(turn, steps, step, outcome);
        kept.status = outcome->status;
        log_effect_append(&outcome->effect, &kept.body);
        request_ids_record(&log->request_ids, &request, turn->entry->clock_ms, &kept);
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

static void apply_steps(struct log_machine *log, const struct raft_entry *entry,
                        const log_step_list *steps, struct machine_result *result)
{
    struct log_turn turn = log_turn_begin(&log->state, entry);
    size_t outcome_count = steps->items[0].operation.kind == LOG_COPY ? 1 : steps->count;
    for (const struct log_step *step = steps->items; step < steps->items + outcome_count; step++) {
        struct log_outcome outcome = {.position = {entry->term, entry->index}};
        if (step->operation.request_id.size > 0) {
            carry_out_once(log, &turn, steps, step, &outcome);
        } else {
            carry_out(&turn, steps, step, &outcome);
        }
        if (result->wanted) {
            log_outcome_append(&outcome, &result->body);
        }
    }
    log_turn_end(&turn);
}

static void apply(struct machine *machine, const struct raft_entry *entry,
                  struct machine_result *result)
{
    struct log_machine *log = get_log(machine);
    log_step_list steps = {0};
    if (log_steps_decode(raft_entry_get_body(entry), &steps)) {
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
    struct log_state *state = &log->state;
    request_ids_expire(&log->request_ids, entry->clock_ms);
    log_retention_enforce(&state->retention, &state->map, entry->clock_ms);
    offset_map_sweep(&state->map);
    log_index_sweep(&state->index, state->map.oldest.offset);
    log_checkpoints_tidy(&state->checkpoints, entry->clock_ms);
    log->unsaved = true;
}

/* A lost claim may have fenced the last writer that is known, so all must claim again. A log that
 * was never known to be claimed stays open to its writers, who could not. */
static void recover(struct machine *machine, const struct raft_entry *entry,
                    const Flotilla__Disk__V1__Configuration *configuration)
{
    (void)configuration;
    struct log_machine *log = get_log(machine);
    struct log_state *state = &log->state;
    state->epoch_floor = leap_past(MAX(state->writer_epoch, state->epoch_floor), entry->wall_ms);
    if (state->writer_epoch != 0) {
        state->writer_epoch = state->epoch_floor;
    }
    log->unsaved = true;
}

/* ---- Looking ---- */

static void answer_query(struct machine *machine, struct slice bytes, uint64_t clock_ms,
                         struct machine_result *result)
{
    (void)clock_ms;
    const struct log_state *state = &get_log(machine)->state;
    const Flotilla__Disk__V1__LogQuestion *question =
        log_question_decode(bytes, state->context->scratch);
    struct log_query query;
    if (question != NULL) {
        log_answer_question(state, question, &result->body);
    } else if (log_query_decode(bytes, &query)) {
        log_read_page(state, &query, result);
    } else {
        status_fail(&result->status, REASON_INVALID_ARGUMENT, "the log query is malformed");
    }
}

static uint64_t get_deadline(const struct log_machine *log)
{
    const struct log_state *state = &log->state;
    if (offset_map_needs_sweep(&state->map) || log_index_needs_sweep(&state->index)) {
        return 0;
    }
    uint64_t trim_due_ms = log_retention_get_deadline(&state->retention, &state->map);
    uint64_t tidy_due_ms = log_checkpoints_get_deadline(&state->checkpoints);
    uint64_t expiry_due_ms = request_ids_get_deadline(&log->request_ids);
    return MIN(MIN(trim_due_ms, tidy_due_ms), expiry_due_ms);
}

static struct machine_summary summarize(const struct machine *machine)
{
    const struct log_machine *log = get_log(machine);
    const struct offset_map *map = &log->state.map;
    return (struct machine_summary){
        .deadline_ms = get_deadline(log),
        .retained_index = offset_map_is_empty(map) ? UINT64_MAX : map->oldest_index,
        .item_count = map->end.offset - map->oldest.offset,
        .item_bytes = map->end.bytes - map->oldest.bytes + log->state.index.stored_bytes +
                      log_checkpoints_count_bytes(&log->state.checkpoints),
    };
}

const struct machine_type log_machine_type = {
    .reads_own_log = true,
    .open = open_log,
    .close = close_log,
    .apply = apply,
    .tick = tick,
    .recover = recover,
    .query = answer_query,
    .save = save,
    .summarize = summarize,
};
