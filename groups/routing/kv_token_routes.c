/* Both read one key of a range, which shows that a replica owns it, and at which revision. */
#include "groups/routing/kv_token_routes.h"

#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/kv_exchange.h"

struct probe {
    struct route_call *call;
    struct route_freshness freshness;
    struct token token;
    struct key_span left; /* Of sort keys. */
    KvRequest *request;
    unsigned miss_count;
};

static struct probe *make_probe(struct route_call *call, const struct token *token)
{
    struct probe *probe = ARENA_NEW(call->arena, struct probe);
    probe->call = call;
    probe->token = *token;
    probe->freshness = (struct route_freshness){
        .kind = HOST_STALE_READ, .tokens = &probe->token, .token_count = 1};
    probe->left = (struct key_span){token->range_start, token->range_end};

    KvScan *scan = KV_NEW(call->arena, scan);
    scan->span = KV_NEW(call->arena, span);
    scan->keys_only = true;
    scan->max_items = 1;
    probe->request = KV_NEW(call->arena, request);
    probe->request->action_case = KV_ACTION(OPERATION);
    probe->request->operation = KV_NEW(call->arena, operation);
    probe->request->operation->kind_case = KV_KIND(SCAN);
    probe->request->operation->scan = scan;
    return probe;
}

static void send_probe(struct probe *probe, const struct directory_shard *shard,
                       kv_receiver *receive)
{
    struct route_call *call = probe->call;
    struct key_span piece = key_span_intersect(probe->left, kv_get_shard_range(shard));
    bool hashed =
        directory_get_keyspace(route_get_directory(call), shard->group->keyspace_id)->layout.hashed;
    KvSpan *span = probe->request->operation->scan->span;
    *(hashed ? &span->hash_start : &span->start) = slice_to_field(piece.start);
    *(hashed ? &span->hash_end : &span->end) = slice_to_field(piece.end);

    struct kv_dispatch dispatch = {.shard = shard,
                                   .requests = &probe->request,
                                   .request_count = 1,
                                   .receive = receive,
                                   .context = probe};
    struct status status;
    if (!kv_courier_read(call, &dispatch, &probe->freshness, &status)) {
        route_fail_or_restart(call, &status);
    }
}

/* ---- Barrier ---- */

static void restart_call(void *context, bool closed)
{
    (void)closed;
    struct route_call *call = context;
    call->handler(call);
}

static void take_barrier_receipt(void *context, const struct kv_receipt *receipt)
{
    struct probe *probe = context;
    struct route_call *call = probe->call;
    if (kv_receipt_is_misrouted(receipt, 0) &&
        route_pause(call, &call->stale_route_count, restart_call, call)) {
        return;
    }
    struct status status;
    const KvOutcome *outcome = kv_read_outcome(receipt, 0, probe->request, &status);
    if (outcome == NULL) {
        route_fail(call, &status);
        return;
    }
    Flotilla__V1__BarrierResponse response = FLOTILLA__V1__BARRIER_RESPONSE__INIT;
    response.token = kv_make_token(receipt, outcome, call->arena);
    route_succeed(call, &response.base);
}

void kv_finish_barrier(struct route_call *call, uint64_t group_id, struct position position)
{
    const struct directory_shard *shard = directory_get_shard(route_get_directory(call), group_id);
    const struct directory_group *group = directory_get_group(route_get_directory(call), group_id);
    if (group != NULL && group->keeper_group_id != 0) {
        route_refuse(call, REASON_NOT_FOUND, "shard '%s' has merged into a neighbour", group->name);
        return;
    }
    if (shard == NULL) {
        call->handler(call);
        return;
    }
    struct token token = {
        .lineage = shard->group->lineage, .group_id = group_id, .position = position};
    struct probe *probe = make_probe(call, &token);
    /* The keeper may answer for a donor, and the position says nothing of the keeper's log. */
    if (shard->group->reshaping.role == DIRECTORY_DONATING) {
        probe->freshness.kind = HOST_READ;
    }
    send_probe(probe, shard, take_barrier_receipt);
}

/* ---- WaitApplied ---- */

static void take_wait_receipt(void *context, const struct kv_receipt *receipt);

static void wait_for_next_shard(void *context, bool closed)
{
    (void)closed;
    struct probe *probe = context;
    struct route_call *call = probe->call;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(call), probe->token.keyspace_id);
    if (keyspace != NULL) {
        send_probe(probe, directory_find_shard(keyspace, probe->left.start), take_wait_receipt);
    } else if (route_require_current_catalog(call)) {
        route_refuse(call, REASON_NOT_FOUND, "the token's keyspace has been deleted");
    }
}

static void take_wait_receipt(void *context, const struct kv_receipt *receipt)
{
    struct probe *probe = context;
    struct route_call *call = probe->call;
    if (kv_receipt_is_misrouted(receipt, 0) &&
        route_pause(call, &probe->miss_count, wait_for_next_shard, probe)) {
        return;
    }
    struct status status;
    if (kv_read_outcome(receipt, 0, probe->request, &status) == NULL) {
        route_fail(call, &status);
        return;
    }
    struct key_span done = key_span_intersect(probe->left, receipt->target.range);
    probe->left = key_span_after_span(probe->left, key_span_copy(done, call->arena), false);
    if (key_span_is_empty(probe->left)) {
        Flotilla__V1__WaitAppliedResponse response = FLOTILLA__V1__WAIT_APPLIED_RESPONSE__INIT;
        route_succeed(call, &response.base);
    } else {
        wait_for_next_shard(probe, false);
    }
}

void kv_wait_applied(struct route_call *call, const struct route_freshness *freshness)
{
    wait_for_next_shard(make_probe(call, &freshness->tokens[0]), false);
}
