/* Submits commands, and turns replies into outcomes, tokens and truthful errors. */
#include "groups/routing/kv_exchange.h"

enum { TOKEN_OVERHEAD_BYTES = 96 };

bool kv_start_translator(struct kv_translator *translator, struct route_call *call,
                         const char *keyspace)
{
    *translator = (struct kv_translator){.arena = call->arena};
    translator->keyspace = route_find_keyspace(call, keyspace);
    return translator->keyspace != NULL;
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

struct kv_target kv_make_target(const struct directory_shard *shard, struct arena *arena)
{
    return (struct kv_target){shard->group->id, key_span_copy(kv_get_shard_range(shard), arena)};
}

size_t kv_measure_token(const struct kv_target *target)
{
    return TOKEN_OVERHEAD_BYTES + target->range.start.size + target->range.end.size;
}

ProtobufCBinaryData kv_make_token(const struct kv_target *target, const struct host_reply *reply,
                                  const KvOutcome *outcome, struct arena *arena)
{
    struct position first = {outcome->first_term, outcome->first_index};
    struct token token = {.lineage = reply->lineage,
                          .group_id = target->group_id,
                          .position = first.index != 0 ? first : reply->position,
                          .revision = outcome->revision,
                          .range_start = target->range.start,
                          .range_end = target->range.end};
    return slice_to_field(token_encode(&token, arena));
}

static bool is_repeatable(const KvRequest *request)
{
    return request->request_id.len > 0 || request->action_case == KV_ACTION(COMPACT) ||
           request->action_case == KV_ACTION(KEEP_LEASE_ALIVE) || !kv_request_writes(request);
}

static bool any_puts(KvOperation *const *operations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (operations[i]->kind_case == KV_KIND(PUT)) {
            return true;
        }
    }
    return false;
}

bool kv_request_adds_data(const KvRequest *request)
{
    switch (request->action_case) {
    case KV_ACTION(OPERATION):
        return any_puts(&request->operation, 1);
    case KV_ACTION(TXN):
        return any_puts(request->txn->then_operations, request->txn->n_then_operations) ||
               any_puts(request->txn->else_operations, request->txn->n_else_operations);
    default:
        return request->action_case == KV_ACTION(GRANT_LEASE);
    }
}

void kv_submit(struct route_call *call, const KvCommand *command, struct host_request request)
{
    bool writes = false;
    request.repeatable = true;
    for (size_t i = 0; i < command->n_requests; i++) {
        writes = writes || kv_request_writes(command->requests[i]);
        request.repeatable = request.repeatable && is_repeatable(command->requests[i]);
        request.adds_data = request.adds_data || kv_request_adds_data(command->requests[i]);
    }
    if (request.kind == 0) {
        request.kind = writes ? HOST_WRITE : HOST_READ;
    }

    struct buffer payload = {0};
    message_append(&command->base, &payload);
    request.payload = buffer_slice(&payload);
    route_submit(call, request);
    buffer_free(&payload);
}

void kv_submit_one(struct route_call *call, KvRequest *shard_request, size_t reserved_reply_bytes,
                   struct host_request request)
{
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.n_requests = 1;
    command.requests = &shard_request;
    command.reserved_reply_bytes = (uint32_t)reserved_reply_bytes;
    kv_submit(call, &command, request);
}

static bool refuse_malformed(struct status *status)
{
    return status_fail(status, REASON_OUTCOME_UNKNOWN, "the shard's reply is malformed");
}

const KvReply *kv_read_reply(const struct host_reply *reply, size_t request_count,
                             struct arena *arena, struct status *status)
{
    if (!route_check_reply(reply, status)) {
        return NULL;
    }
    const KvReply *decoded =
        message_unpack(&flotilla__disk__v1__kv_reply__descriptor, reply->body, arena);
    if (decoded == NULL || decoded->n_outcomes != request_count) {
        refuse_malformed(status);
        return NULL;
    }
    return decoded;
}

static bool has_its_results(const KvRequest *request, const KvOutcome *outcome)
{
    switch (request->action_case) {
    case KV_ACTION(TXN):
        return outcome->n_results == (outcome->succeeded ? request->txn->n_then_operations
                                                         : request->txn->n_else_operations);
    case KV_ACTION(COMPACT):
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
        return route_refuse_unconfirmed(status);
    }
    return status_fail(status, (enum reason)outcome->reason, "%s", outcome->message);
}

const KvOutcome *kv_read_outcome(const struct host_reply *reply, const KvRequest *request,
                                 struct arena *arena, struct status *status)
{
    const KvReply *decoded = kv_read_reply(reply, 1, arena, status);
    if (decoded == NULL || !kv_check_outcome(reply, request, decoded->outcomes[0], status)) {
        return NULL;
    }
    return decoded->outcomes[0];
}

struct open_question {
    struct route_call *call;
    const KvRequest *request;
    struct kv_target target;
    bool needs_token;
    kv_responder *respond;
    const void *context;
};

static void take_answer(void *context, const struct host_reply *reply)
{
    const struct open_question *open = context;
    struct route_call *call = open->call;
    struct status status;
    struct kv_answer answer = {.arena = call->arena, .context = open->context};
    answer.outcome = kv_read_outcome(reply, open->request, call->arena, &status);
    if (answer.outcome == NULL) {
        route_fail_or_restart(call, &status);
        return;
    }
    if (open->needs_token) {
        answer.token = kv_make_token(&open->target, reply, answer.outcome, call->arena);
    }
    route_succeed(call, open->respond(&answer));
}

void kv_ask(struct route_call *call, const struct kv_question *question)
{
    const struct kv_freshness *asked = question->freshness;
    struct open_question *open = ARENA_NEW(call->arena, struct open_question);
    *open = (struct open_question){.call = call,
                                   .request = question->request,
                                   .target = kv_make_target(question->shard, call->arena),
                                   .needs_token = asked == NULL,
                                   .respond = question->respond,
                                   .context = question->context};
    struct host_request request = {
        .group_id = open->target.group_id, .on_reply = take_answer, .context = open};
    struct route_freshness freshness;
    struct status status;
    if (asked != NULL &&
        (!route_read_freshness(call, asked->consistency, asked->tokens, asked->token_count,
                               &freshness, &status) ||
         !route_prepare_read(question->shard->group, &freshness, &request, &status))) {
        route_fail(call, &status);
        return;
    }
    kv_submit_one(call, question->request, 0, request);
}
