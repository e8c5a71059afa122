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
    struct kv_target target;

    size_t step_count;
    KvResult total;
    size_t reply_bytes;
    ProtobufCBinaryData tokens[MAX_STEPS];
    size_t token_count;
    uint64_t last_group_id;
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

static void add_step(struct deletion *deletion, const struct host_reply *reply,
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

    if (deletion->target.group_id != deletion->last_group_id) {
        deletion->last_group_id = deletion->target.group_id;
        deletion->token_count++;
    }
    deletion->tokens[deletion->token_count - 1] =
        kv_make_token(&deletion->target, reply, outcome, arena);
    deletion->reply_bytes += kv_measure_outcome(outcome) + kv_measure_token(&deletion->target);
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

static void start_step(struct deletion *deletion);

static void take_step_reply(void *context, const struct host_reply *reply)
{
    struct deletion *deletion = context;
    struct status status;
    const KvOutcome *outcome =
        kv_read_outcome(reply, deletion->request, deletion->call->arena, &status);
    if (outcome == NULL) {
        give_up(deletion, &status);
        return;
    }
    add_step(deletion, reply, outcome);
    if (kv_walk_is_done(&deletion->walk) || has_done_enough(deletion)) {
        finish(deletion);
    } else {
        start_step(deletion);
    }
}

/* A step's id is the call's and a hash of its span. A repeated call gets each step's first outcome,
 * and so goes through the same spans. */
static void name_step(struct deletion *deletion, const struct key_layout *layout,
                      const KvSpan *span)
{
    struct arena *arena = deletion->call->arena;
    struct buffer id = {0};
    buffer_append(&id, slice_from_field(deletion->asked->request_id));
    buffer_append_u64(&id, checksum_hash64(message_pack(&span->base, arena), 0));
    deletion->request->request_id = slice_to_field(arena_copy(arena, buffer_slice(&id)));
    buffer_free(&id);
    if (!layout->hashed || deletion->walk.one_unit) {
        deletion->request->unit =
            slice_to_field(key_layout_get_unit(layout, slice_from_field(span->start)));
    }
}

static void start_step(struct deletion *deletion)
{
    struct route_call *call = deletion->call;
    struct status status;
    const struct directory_keyspace *keyspace =
        kv_find_keyspace_again(call, deletion->keyspace_id, &status);
    if (keyspace == NULL) {
        give_up(deletion, &status);
        return;
    }
    KvSpan *span = deletion->request->operation->delete_span->span;
    deletion->target =
        kv_make_target(kv_walk_enter_piece(&deletion->walk, keyspace, span), call->arena);
    if (deletion->asked->request_id.len > 0) {
        name_step(deletion, &keyspace->layout, span);
    }
    struct host_request request = {
        .group_id = deletion->target.group_id, .on_reply = take_step_reply, .context = deletion};
    kv_submit_one(call, deletion->request, deletion->reply_bytes, request);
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
                         .shard = kv_find_shard(translator.keyspace, slice_from_field(asked->key)),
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
        start_step(deletion);
    }
}
