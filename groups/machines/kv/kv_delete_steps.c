/* A step's record is filed under its sized request id and a hash of the request. It holds only what
 * that step deleted itself. */
#include "groups/machines/kv/kv_delete_steps.h"

#include "base/checksum.h"
#include "base/vector.h"
#include "groups/machines/kv/kv_control.h"
#include "groups/machines/kv/kv_spans.h"

struct step {
    struct kv_run *run;
    struct buffer id;
    KvDeleteSpan deletion;
    KvSpan span;
    ProtobufCBinaryData last_key;      /* Unless empty, `span` was cut short after it. */
    VECTOR(const KvOutcome *) earlier; /* The call's records that overlap the span. */
};

bool kv_delete_steps_include(const struct kv_shard *shard, const KvRequest *request)
{
    return request->request_id.len > 0 && request->unit.len == 0 && !shard->layout.no_split &&
           request->action_case == KV_ACTION(OPERATION) &&
           request->operation->kind_case == KV_KIND(DELETE_SPAN);
}

static bool overlap(const KvSpan *a, const KvSpan *b)
{
    return !key_span_is_empty(key_span_intersect(kv_span_get_keys(a), kv_span_get_keys(b))) &&
           !key_span_is_empty(key_span_intersect(kv_span_get_hashes(a), kv_span_get_hashes(b)));
}

static bool starts_within(const KvSpan *span, const KvSpan *outer)
{
    return key_span_contains(kv_span_get_keys(outer), slice_from_field(span->start)) &&
           key_span_contains(kv_span_get_hashes(outer), slice_from_field(span->hash_start));
}

static void find_earlier(struct step *step)
{
    struct kv_run *run = step->run;
    struct request_id call = {.id = buffer_slice(&step->id)};
    buffer_clear(&run->row_key);
    struct state_cursor *cursor =
        kv_rows_open(run, request_ids_make_key(&call, &run->row_key), (struct key_span){0}, false);
    struct slice key;
    struct slice value;
    while (kv_rows_next(run, cursor, &key, &value)) {
        struct request_record record;
        kv_shard_require_sound(run->shard, request_ids_decode(key, value, &record));
        const KvOutcome *outcome =
            message_unpack(&flotilla__disk__v1__kv_outcome__descriptor, record.body, run->arena);
        kv_shard_require_sound(run->shard, outcome != NULL);
        if (outcome->passed != NULL && outcome->n_results == 1 &&
            overlap(outcome->passed, &step->span)) {
            VECTOR_PUSH(&step->earlier, outcome);
        }
    }
    state_cursor_close(cursor);
}

/* Keeps the step's reply about as small as theirs were, and equal if no range has changed. */
static void stop_where_earlier_stopped(struct step *step)
{
    VECTOR_FOREACH (earlier, &step->earlier) {
        ProtobufCBinaryData stopped_after = (*earlier)->results[0]->stopped_after;
        if (stopped_after.len > 0 &&
            key_span_contains(kv_span_get_keys(&step->span), slice_from_field(stopped_after))) {
            step->span.end = (*earlier)->passed->end;
            step->last_key = stopped_after;
        }
    }
}

static bool take_room_for_earlier(struct step *step, struct status *status)
{
    size_t bytes = 0;
    VECTOR_FOREACH (earlier, &step->earlier) {
        bytes += starts_within((*earlier)->passed, &step->span) ? kv_measure_outcome(*earlier) : 0;
    }
    return kv_run_take_room(step->run, bytes, status) || kv_refuse_to_repeat(status);
}

static bool delete_the_rest(struct step *step, KvOutcome *outcome, struct status *status)
{
    struct kv_run *run = step->run;
    struct kv_span_list spared = {.spans =
                                      ARENA_ARRAY(run->arena, const KvSpan *, step->earlier.count)};
    VECTOR_FOREACH (earlier, &step->earlier) {
        spared.spans[spared.count++] = (*earlier)->passed;
    }
    KvResult *result = outcome->results[0];
    if (!kv_spans_delete(run, &step->deletion, spared, result, status)) {
        return false;
    }
    kv_run_close_revision(run);
    outcome->revision = result->revision = run->header->revision;
    if (result->stopped_after.len > 0) {
        struct key_span rest = key_span_after_key(
            (struct key_span){0}, slice_from_field(result->stopped_after), false, run->arena);
        step->span.end = slice_to_field(rest.start);
    }
    return true;
}

static void record(struct step *step, const struct request_id *id, KvOutcome *outcome)
{
    struct kv_run *run = step->run;
    struct machine_result first = {.position = {run->entry->term, run->entry->index}};
    outcome->passed = &step->span;
    message_append(&outcome->base, &first.body);
    outcome->passed = NULL;
    request_ids_record(&run->shard->request_ids, id, run->clock_ms, &first);
    run->work += 2 * (uint64_t)KV_WRITE_WORK + first.body.size;
    buffer_free(&first.body);
}

/* What this very step deleted before is among the earlier ones, and is added with them. */
static void recall(struct step *step, const struct machine_result *first, KvOutcome *outcome)
{
    const KvOutcome *recorded = message_unpack(&flotilla__disk__v1__kv_outcome__descriptor,
                                               buffer_slice(&first->body), step->run->arena);
    kv_shard_require_sound(step->run->shard, recorded != NULL);
    outcome->revision = outcome->results[0]->revision = recorded->revision;
    outcome->first_term = first->position.term;
    outcome->first_index = first->position.index;
}

static bool run_once(struct step *step, const KvRequest *request, KvOutcome *outcome,
                     struct status *status)
{
    struct kv_run *run = step->run;
    uint64_t fingerprint = checksum_hash64(message_pack(&request->base, run->arena), 0);
    buffer_append_u64(&step->id, fingerprint);
    struct request_id id = {.id = buffer_slice(&step->id), .fingerprint = fingerprint};
    struct machine_result first = {0};
    outcome->results[0]->stopped_after = step->last_key;
    if (request_ids_admit(&run->shard->request_ids, &id, &first)) {
        if (kv_control_check_request(run->shard, request, status) &&
            delete_the_rest(step, outcome, status)) {
            record(step, &id, outcome);
        }
    } else if (status_is_ok(&first.status)) {
        recall(step, &first, outcome);
    } else {
        *status = first.status;
    }
    buffer_free(&first.body);
    return status_is_ok(status);
}

static int compare_items(const void *a, const void *b)
{
    return slice_compare(slice_from_field((*(KvItem *const *)a)->key),
                         slice_from_field((*(KvItem *const *)b)->key));
}

static void add_result(KvResult *total, const KvResult *part, struct arena *arena)
{
    KvItem **items = ARENA_ARRAY(arena, KvItem *, total->n_items + part->n_items);
    for (size_t i = 0; i < total->n_items + part->n_items; i++) {
        items[i] = i < total->n_items ? total->items[i] : part->items[i - total->n_items];
    }
    total->items = items;
    total->n_items += part->n_items;
    total->count += part->count;
    qsort(items, total->n_items, sizeof(KvItem *), compare_items);
}

KvOutcome *kv_delete_steps_run(struct kv_run *run, const KvRequest *request, struct status *status)
{
    const KvDeleteSpan *asked = request->operation->delete_span;
    struct step step = {.run = run, .deletion = *asked, .span = *asked->span};
    step.deletion.span = &step.span;
    buffer_append_sized(&step.id, slice_from_field(request->request_id));
    find_earlier(&step);
    stop_where_earlier_stopped(&step);

    KvOutcome *outcome = KV_NEW(run->arena, outcome);
    outcome->recorded = true;
    outcome->results = ARENA_NEW(run->arena, KvResult *);
    outcome->results[outcome->n_results++] = KV_NEW(run->arena, result);
    bool succeeded =
        take_room_for_earlier(&step, status) && run_once(&step, request, outcome, status);
    VECTOR_FOREACH (earlier, &step.earlier) {
        if (succeeded && starts_within((*earlier)->passed, &step.span)) {
            add_result(outcome->results[0], (*earlier)->results[0], run->arena);
        }
    }
    VECTOR_FREE(&step.earlier);
    buffer_free(&step.id);
    return succeeded ? outcome : NULL;
}
