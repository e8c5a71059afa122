/* etcd's KV service. Each call but Compact is treated as the one operation that could hold it. */
#include "groups/routing/etcd/kv_checks.h"
#include "groups/routing/etcd/long_range.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/etcd/translation.h"

typedef Etcdserverpb__RequestOp RequestOp;

static const KvResult *get_result(const RequestOp *operation, const KvOutcome *outcome,
                                  struct arena *arena)
{
    if (operation->request_case != ETCD_OPERATION(TXN)) {
        return outcome->results[0];
    }
    KvResult *whole = KV_NEW(arena, result);
    whole->succeeded = outcome->succeeded;
    whole->results = outcome->results;
    whole->n_results = outcome->n_results;
    return whole;
}

static void take_outcome(struct etcd_call *call, const struct etcd_answer *answer)
{
    struct route_call *routed = &call->routed;
    const RequestOp *operation = answer->context;
    Etcdserverpb__ResponseOp *response = etcd_translate_result(
        operation, get_result(operation, answer->outcome, routed->arena), routed->arena);
    if (response == NULL) {
        route_refuse(routed, REASON_OUTCOME_UNKNOWN, "the shard's reply is malformed");
    } else {
        /* The members of the oneof share their place. */
        etcd_succeed(call, &response->response_txn->base, answer->header);
    }
}

static KvRequest *make_request(const struct etcd_call *call, const RequestOp *asked)
{
    struct arena *arena = call->routed.arena;
    struct etcd_translator translator = {.arena = arena};
    KvOperation *operation = etcd_translate_operation(&translator, asked);
    KvRequest *request = KV_NEW(arena, request);
    if (operation->kind_case == KV_KIND(DELETE_SPAN)) {
        operation->delete_span->is_whole = true;
    }
    if (operation->kind_case == KV_KIND(TXN)) {
        request->action_case = KV_ACTION(TXN);
        request->txn = operation->txn;
    } else {
        request->action_case = KV_ACTION(OPERATION);
        request->operation = operation;
    }
    if (translator.uses_lease) {
        request->lease_bounds =
            etcd_list_permitted_keys(call->routed.router, &call->visitor, RIGHT_WRITE, arena);
    }
    return request;
}

static bool are_serializable(RequestOp *const *operations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (operations[i]->request_case != ETCD_OPERATION(RANGE) ||
            !operations[i]->request_range->serializable) {
            return false;
        }
    }
    return true;
}

/* A transaction of compares alone is linearizable here, though not in etcd. */
static bool is_serializable(RequestOp *operation)
{
    if (operation->request_case != ETCD_OPERATION(TXN)) {
        return are_serializable(&operation, 1);
    }
    const Etcdserverpb__TxnRequest *txn = operation->request_txn;
    return txn->n_success + txn->n_failure > 0 && are_serializable(txn->success, txn->n_success) &&
           are_serializable(txn->failure, txn->n_failure);
}

static void carry_out(struct etcd_call *call, Etcdserverpb__RequestOp__RequestCase kind)
{
    RequestOp *operation = ETCD_NEW(call->routed.arena, request_op);
    operation->request_case = kind;
    operation->request_txn = (void *)etcd_get_request(call);
    struct status status;
    if (!etcd_check_operation(call, operation, &status)) {
        route_fail(&call->routed, &status);
        return;
    }
    KvRequest *request = make_request(call, operation);
    if (kind == ETCD_OPERATION(RANGE) && request->operation->kind_case == KV_KIND(SCAN)) {
        etcd_long_range_start(call, request);
        return;
    }
    etcd_ask(call, &(struct etcd_question){.request = request,
                                           .serializable = is_serializable(operation),
                                           .receive = take_outcome,
                                           .context = operation});
}

static void handle_range(struct etcd_call *call)
{
    carry_out(call, ETCD_OPERATION(RANGE));
}

static void handle_put(struct etcd_call *call)
{
    carry_out(call, ETCD_OPERATION(PUT));
}

static void handle_delete_range(struct etcd_call *call)
{
    carry_out(call, ETCD_OPERATION(DELETE_RANGE));
}

static void handle_txn(struct etcd_call *call)
{
    carry_out(call, ETCD_OPERATION(TXN));
}

static void handle_compact(struct etcd_call *call)
{
    const Etcdserverpb__CompactionRequest *compaction = etcd_get_request(call);
    struct status status;
    if (!etcd_permits_administration(call->routed.router, &call->visitor, &status) ||
        (compaction->revision < 0 && !etcd_fail(&status, ETCD_COMPACTED))) {
        route_fail(&call->routed, &status);
        return;
    }
    KvRequest *request = KV_NEW(call->routed.arena, request);
    request->action_case = KV_ACTION(COMPACT);
    request->compact = KV_NEW(call->routed.arena, compact);
    request->compact->revision = (uint64_t)compaction->revision;
    request->compact->must_advance = true;
    etcd_ask(call,
             &(struct etcd_question){.request = request, .receive = etcd_respond_with_header});
}

static const struct etcd_method methods[] = {
    {ETCD_METHOD("KV/Range", "kv/range", range), ETCD_READS, handle_range},
    {ETCD_METHOD("KV/Put", "kv/put", put), ETCD_WRITES, handle_put},
    {ETCD_METHOD("KV/DeleteRange", "kv/deleterange", delete_range), ETCD_WRITES,
     handle_delete_range},
    {ETCD_METHOD("KV/Txn", "kv/txn", txn), ETCD_WRITES, handle_txn},
    {ETCD_METHOD("KV/Compact", "kv/compaction", compaction), ETCD_WRITES, handle_compact},
};

const struct etcd_service etcd_kv_service = {methods, COUNT_OF(methods)};
