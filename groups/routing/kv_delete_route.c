/* Delete: one key at once, or a span in steps, each an entry in one shard.
 *
 * Once a step has deleted something the call can no longer fail as if nothing had happened. If a
 * later step is refused, it succeeds with a page token for the rest. */
#include "base/checksum.h"
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

/* A call returns after so much, or after half its time. */
enum { MAX_STEPS = 256, MAX_DELETED = 64 * 1024 };

struct deletion {
    struct route_call *call;
    const Flotilla__V1__DeleteRequest *asked;
    uint64_t keyspace_id;
    uint64_t stop_ms;
    struct kv_walk walk;
    KvRequest *request; /* Of the current step. */
    bool after_lost_attempt;
    unsigned miss_count;

    size_t step_count;
    KvResult total;
    size_t reply_bytes;
    ProtobufCBinaryData tokens[MAX_STEPS];
    size_t token_count;
    struct kv_target last_target; /* Of the last token. */
};

static void finish(struct deletion *deletion)
{
    Flotilla__V1__DeleteResponse *response =
        kv_make_delete_response(&deletion->total, deletion->call->arena);
    response->n_tokens = deletion->token_count;
    response->tokens = deletion->tokens;
    response->next_page_token = slice_to_field(kv_walk_make_token(&deletion->walk));
    route_succeed(deletion->call, &response->base);
}

static void give_up(struct deletion *deletion, const struct status *status)
{
    if (deletion->total.count == 0 || status->reason == REASON_OUTCOME_UNKNOWN) {
        route_fail_or_restart(deletion->call, status);
    } else {
        finish(deletion);
    }
}

/* A later token of a shard stands for an earlier one, unless its keys have changed. */
static void add_token(struct deletion *deletion, const struct kv_receipt *receipt,
                      const KvOutcome *outcome)
{
    struct arena *arena = deletion->call->arena;
    const struct kv_target *target = &receipt->target;
    if (target->group_id != deletion->last_target.group_id ||
        !key_span_covers(target->range, deletion->last_target.range)) {
        deletion->token_count++;
    }
    deletion->last_target = *target;
    deletion->last_target.range = key_span_copy(target->range, arena);
    deletion->tokens[deletion->token_count - 1] = kv_make_token(receipt, outcome, arena);
}

static void add_step(struct deletion *deletion, const struct kv_receipt *receipt,
                     const KvOutcome *outcome)
{
    struct arena *arena = deletion->call->arena;
    const KvResult *result = outcome->results[0];
    KvResult *total = &deletion->total;
    KvItem **items = ARENA_ARRAY(arena, KvItem *, total->n_items + result->n_items);
    for (size_t i = 0; i < total->n_items + result->n_items; i++) {
        items[i] = i < total->n_items ? total->items[i] : result->items[i - total->n_items];
    }
    total->items = items;
    total->n_items += result->n_items;
    total->count += result->count;
    total->revision = deletion->walk.one_shard ? result->revision : 0;

    add_token(deletion, receipt, outcome);
    deletion->reply_bytes += kv_measure_outcome(outcome) + kv_measure_token(receipt->target.range);
    deletion->step_count++;

    kv_walk_pass_result(&deletion->walk, result);
}

static bool has_done_enough(const struct deletion *deletion)
{
    /* The next step must have room for the largest item, or it could be refused for good. */
    return deletion->step_count == MAX_STEPS || deletion->total.count >= MAX_DELETED ||
           deletion->reply_bytes + KV_MAX_ITEM_BYTES + LIMIT_KEY_BYTES > KV_REPLY_ROOM_BYTES ||
           route_has_passed(deletion->call, deletion->stop_ms);
}

static void start_step(void *context, bool closed);

static void take_step_receipt(void *context, const struct kv_receipt *receipt)
{
    struct deletion *deletion = context;
    deletion->after_lost_attempt = receipt->reply.after_lost_attempt;
    if (kv_receipt_is_misrouted(receipt, 0) &&
        route_pause(deletion->call, &deletion->miss_count, start_step, deletion)) {
        return;
    }
    struct status status;
    const KvOutcome *outcome = kv_read_outcome(receipt, 0, deletion->request, &status);
    if (outcome == NULL) {
        give_up(deletion, &status);
        return;
    }
    deletion->after_lost_attempt = false;
    add_step(deletion, receipt, outcome);
    if (kv_walk_is_done(&deletion->walk) || has_done_enough(deletion)) {
        finish(deletion);
    } else {
        start_step(deletion, false);
    }
}

/* One unit is always gone through in the same spans, so each step has an id of its own. Over many
 * the spans depend on the shards, and all steps of all pages share one: see kv_delete_steps.h. */
static void name_step(struct deletion *deletion, const struct key_layout *layout,
                      const KvSpan *span)
{
    struct arena *arena = deletion->call->arena;
    const struct kv_walk *walk = &deletion->walk;
    struct buffer id = {0};
    buffer_append(&id, slice_from_field(deletion->asked->request_id));
    if (walk->one_unit) {
        buffer_append_u64(&id, checksum_hash64(message_pack(&span->base, arena), 0));
        deletion->request->unit = slice_to_field(key_layout_get_unit(layout, walk->asked.start));
    } else {
        buffer_append_u64(&id, walk->fingerprint + (deletion->asked->return_previous != 0));
    }
    deletion->request->request_id = slice_to_field(arena_copy(arena, buffer_slice(&id)));
    buffer_free(&id);
}

static void start_step(void *context, bool closed)
{
    (void)closed;
    struct deletion *deletion = context;
    struct route_call *call = deletion->call;
    struct status status;
    const struct directory_keyspace *keyspace =
        kv_find_keyspace_again(call, deletion->keyspace_id, &status);
    if (keyspace == NULL) {
        if (deletion->after_lost_attempt) {
            status_fail_unconfirmed(&status);
        }
        give_up(deletion, &status);
        return;
    }
    KvSpan *span = deletion->request->operation->delete_span->span;
    struct kv_dispatch dispatch = {.shard = kv_walk_enter_piece(&deletion->walk, keyspace, span),
                                   .requests = &deletion->request,
                                   .request_count = 1,
                                   .reserved_reply_bytes = deletion->reply_bytes,
                                   .after_lost_attempt = deletion->after_lost_attempt,
                                   .arena = call->arena,
                                   .receive = take_step_receipt,
                                   .context = deletion};
    if (deletion->asked->request_id.len > 0) {
        name_step(deletion, &keyspace->layout, span);
    }
    kv_courier_send(call, &dispatch);
}

static const ProtobufCMessage *respond_for_key(const struct kv_answer *answer)
{
    Flotilla__V1__DeleteResponse *response =
        kv_make_delete_response(answer->outcome->results[0], answer->arena);
    response->tokens = ARENA_NEW(answer->arena, ProtobufCBinaryData);
    response->tokens[response->n_tokens++] = answer->token;
    return &response->base;
}

void route_kv_delete(struct route_call *call)
{
    const Flotilla__V1__DeleteRequest *asked = (const Flotilla__V1__DeleteRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, asked->keyspace)) {
        return;
    }
    struct kv_walk walk;
    KvOperation *operation = kv_translate_delete(&translator, asked, &walk);
    if (operation == NULL) {
        route_fail(call, &translator.status);
        return;
    }
    if (operation->kind_case == KV_KIND(DELETE_KEY)) {
        kv_ask(call, &(struct kv_question){
                         .keyspace = translator.keyspace,
                         .key = slice_from_field(asked->key),
                         .request = kv_make_request(&translator, operation, asked->request_id),
                         .respond = respond_for_key,
                     });
        return;
    }
    struct deletion *deletion = ARENA_NEW(call->arena, struct deletion);
    deletion->call = call;
    deletion->asked = asked;
    deletion->keyspace_id = translator.keyspace->id;
    deletion->stop_ms = route_limit_wait(call, LIMIT_MAX_TIMEOUT_MS);
    deletion->walk = walk;
    deletion->request = kv_make_request(&translator, operation, (ProtobufCBinaryData){0});
    if (kv_walk_is_done(&walk)) {
        finish(deletion);
    } else {
        start_step(deletion, false);
    }
}
