/* Turns replies into outcomes, tokens and truthful errors. */
#include "groups/routing/kv_exchange.h"

#include "groups/routing/tenants/tenants.h"

enum { TOKEN_OVERHEAD_BYTES = 112 };

bool kv_start_translator(struct kv_translator *translator, struct route_call *call,
                         const char *keyspace)
{
    const struct directory_keyspace *found = route_find_keyspace(call, keyspace);
    if (found == NULL) {
        return false;
    }
    call->keyspace_id = found->id;
    if (!tenants_admit(call, tenants_find_keyspace(route_get_directory(call), found->name))) {
        return false;
    }
    *translator = (struct kv_translator){.call = call, .arena = call->arena, .keyspace = found};
    return true;
}

const struct directory_keyspace *kv_find_keyspace_again(const struct route_call *call, uint64_t id,
                                                        struct status *status)
{
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(call), id);
    if (keyspace == NULL) {
        status_fail(status, REASON_STALE_ROUTE, "the keyspace has been removed");
    }
    return keyspace;
}

const struct directory_shard *kv_find_shard(const struct directory_keyspace *keyspace,
                                            struct slice key)
{
    struct unit_hash hash;
    return directory_find_shard(keyspace, key_layout_get_locator(&keyspace->layout, key, &hash));
}

size_t kv_measure_token(struct key_span range)
{
    return TOKEN_OVERHEAD_BYTES + range.start.size + range.end.size;
}

ProtobufCBinaryData kv_make_token(const struct kv_receipt *receipt, const KvOutcome *outcome,
                                  struct arena *arena)
{
    const struct kv_target *target = &receipt->target;
    struct position first = {outcome->first_term, outcome->first_index};
    struct token token = {.lineage = receipt->reply.lineage,
                          .group_id = target->group_id,
                          .position = first.index != 0 ? first : receipt->reply.position,
                          .keyspace_id = target->keyspace_id,
                          .revision = outcome->revision,
                          .range_start = target->range.start,
                          .range_end = target->range.end};
    return slice_to_field(token_encode(&token, arena));
}

static bool refuse_malformed(struct status *status)
{
    return status_fail(status, REASON_OUTCOME_UNKNOWN, "the shard's reply is malformed");
}

static bool has_its_results(const KvRequest *request, const KvOutcome *outcome)
{
    switch (request->action_case) {
    case KV_ACTION(TXN):
        return outcome->n_results == (outcome->succeeded ? request->txn->n_then_operations
                                                         : request->txn->n_else_operations);
    case KV_ACTION(COMPACT):
    case KV_ACTION(LIST_LEASES):
        return true;
    case KV_ACTION(GRANT_LEASE):
    case KV_ACTION(KEEP_LEASE_ALIVE):
        return outcome->lease != NULL;
    case KV_ACTION(GET_LEASE):
        return outcome->lease != NULL && outcome->n_results == 1;
    default:
        return outcome->n_results == 1;
    }
}

bool kv_check_outcome(const struct host_reply *reply, const KvRequest *request,
                      const KvOutcome *outcome, struct status *status)
{
    if (outcome->reason == REASON_OK) {
        return has_its_results(request, outcome) || refuse_malformed(status);
    }
    if (outcome->reason >= REASON_COUNT) {
        return refuse_malformed(status);
    }
    /* Only a refusal that was recorded binds the lost attempt too. A lease that is gone stays gone,
     * though, whatever became of an earlier keep-alive. */
    bool is_final = outcome->recorded || !kv_request_writes(request) ||
                    (request->action_case == KV_ACTION(KEEP_LEASE_ALIVE) &&
                     outcome->reason == REASON_NOT_FOUND);
    if (reply->after_lost_attempt && !is_final) {
        return status_fail_unconfirmed(status);
    }
    return status_fail(status, (enum reason)outcome->reason, "%s", outcome->message);
}

const KvOutcome *kv_read_outcome(const struct kv_receipt *receipt, size_t number,
                                 const KvRequest *request, struct status *status)
{
    if (!route_check_reply(&receipt->reply, status)) {
        return NULL;
    }
    if (receipt->decoded == NULL) {
        refuse_malformed(status);
        return NULL;
    }
    const KvOutcome *outcome = receipt->decoded->outcomes[number];
    return kv_check_outcome(&receipt->reply, request, outcome, status) ? outcome : NULL;
}

struct open_question {
    struct route_call *call;
    uint64_t keyspace_id;
    struct slice key;
    KvRequest *request;
    bool has_freshness;
    struct route_freshness freshness;
    bool after_lost_attempt;
    unsigned miss_count;
    kv_responder *respond;
    const void *context;
};

static void send_question(void *context, bool closed);

static void take_answer(void *context, const struct kv_receipt *receipt)
{
    struct open_question *open = context;
    struct route_call *call = open->call;
    open->after_lost_attempt = receipt->reply.after_lost_attempt;
    if (kv_receipt_is_misrouted(receipt, 0) &&
        route_pause(call, &open->miss_count, send_question, open)) {
        return;
    }
    struct status status;
    struct kv_answer answer = {.arena = call->arena, .context = open->context};
    answer.outcome = kv_read_outcome(receipt, 0, open->request, &status);
    if (answer.outcome == NULL) {
        route_fail(call, &status);
        return;
    }
    if (!open->has_freshness) {
        answer.token = kv_make_token(receipt, answer.outcome, call->arena);
    }
    route_succeed(call, open->respond(&answer));
}

static void send_question(void *context, bool closed)
{
    (void)closed;
    struct open_question *open = context;
    struct status status;
    const struct directory_keyspace *keyspace =
        kv_find_keyspace_again(open->call, open->keyspace_id, &status);
    if (keyspace == NULL) {
        if (open->after_lost_attempt) {
            status_fail_unconfirmed(&status);
        }
        route_fail_or_restart(open->call, &status);
        return;
    }
    struct kv_dispatch dispatch = {.shard = kv_find_shard(keyspace, open->key),
                                   .requests = &open->request,
                                   .request_count = 1,
                                   .after_lost_attempt = open->after_lost_attempt,
                                   .arena = open->call->arena,
                                   .receive = take_answer,
                                   .context = open};
    if (!open->has_freshness) {
        kv_courier_send(open->call, &dispatch);
    } else if (!kv_courier_read(open->call, &dispatch, &open->freshness, &status)) {
        route_fail_or_restart(open->call, &status);
    }
}

void kv_ask(struct route_call *call, const struct kv_question *question)
{
    const struct kv_freshness *asked = question->freshness;
    struct open_question *open = ARENA_NEW(call->arena, struct open_question);
    *open = (struct open_question){.call = call,
                                   .keyspace_id = question->keyspace->id,
                                   .key = question->key,
                                   .request = question->request,
                                   .has_freshness = asked != NULL,
                                   .respond = question->respond,
                                   .context = question->context};
    struct status status;
    if (asked != NULL && !route_read_freshness(call, asked->consistency, asked->tokens,
                                               asked->token_count, &open->freshness, &status)) {
        route_fail_or_restart(call, &status);
        return;
    }
    send_question(open, false);
}
