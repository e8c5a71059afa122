/* Txn: finds the one unit that all its parts lie in, and asks that unit's shard. */
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

struct branch {
    KvOperation **operations;
    struct kv_walk **scans; /* For the page tokens; NULL where an operation is no scan. */
};

struct txn {
    struct kv_translator translator;
    bool has_unit;
    struct slice unit;
    struct branch then_branch;
    struct branch else_branch;
};

static bool refuse(struct txn *txn, const char *message)
{
    return status_fail(&txn->translator.status, REASON_INVALID_ARGUMENT, "%s", message);
}

static bool refuse_cross_shard(struct txn *txn)
{
    return status_fail(&txn->translator.status, REASON_CROSS_SHARD,
                       "a transaction covers one unit of its keyspace, and this one reaches "
                       "beyond; use Batch, or a keyspace whose units hold these keys together");
}

static bool join_unit(struct txn *txn, struct slice key)
{
    struct slice unit = key_layout_get_unit(&txn->translator.keyspace->layout, key);
    if (txn->has_unit && !slice_equal(unit, txn->unit)) {
        return refuse_cross_shard(txn);
    }
    txn->has_unit = true;
    txn->unit = unit;
    return true;
}

static bool translate_operator(struct txn *txn, Flotilla__V1__CompareOperator op, KvCompare *built)
{
    bool differs = op == FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_NOT_EQUAL;
    built->accept_equal = op == FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_UNSPECIFIED ||
                          op == FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_EQUAL;
    built->accept_less = differs || op == FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_LESS;
    built->accept_greater =
        differs || op == FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_GREATER;
    return built->accept_equal || built->accept_less || built->accept_greater ||
           refuse(txn, "a compare's operator is unknown");
}

static bool translate_operand(struct txn *txn, const Flotilla__V1__Compare *compare,
                              KvCompare *built)
{
    switch (compare->operand_case) {
    case FLOTILLA__V1__COMPARE__OPERAND_VALUE:
        built->operand_case = KV_OPERAND(VALUE);
        built->value = compare->value;
        return kv_check_value(&txn->translator, compare->value);
    case FLOTILLA__V1__COMPARE__OPERAND_VERSION:
        built->operand_case = KV_OPERAND(VERSION);
        built->version = compare->version;
        return true;
    case FLOTILLA__V1__COMPARE__OPERAND_CREATE_REVISION:
        built->operand_case = KV_OPERAND(CREATE_REVISION);
        built->create_revision = compare->create_revision;
        return true;
    case FLOTILLA__V1__COMPARE__OPERAND_MOD_REVISION:
        built->operand_case = KV_OPERAND(MOD_REVISION);
        built->mod_revision = compare->mod_revision;
        return true;
    case FLOTILLA__V1__COMPARE__OPERAND_LEASE:
        built->operand_case = KV_OPERAND(LEASE);
        built->lease = compare->lease;
        return true;
    default:
        return refuse(txn,
                      "a compare has no operand; set a value, a version, a revision or a lease");
    }
}

static bool translate_compares(struct txn *txn, const Flotilla__V1__TxnRequest *request,
                               KvTxn *built)
{
    built->n_compares = request->n_compares;
    built->compares = ARENA_ARRAY(txn->translator.arena, KvCompare *, request->n_compares);
    for (size_t i = 0; i < request->n_compares; i++) {
        const Flotilla__V1__Compare *compare = request->compares[i];
        built->compares[i] = KV_NEW(txn->translator.arena, compare);
        built->compares[i]->key = compare->key;
        if (!kv_check_key(&txn->translator, compare->key) ||
            !translate_operator(txn, compare->op, built->compares[i]) ||
            !translate_operand(txn, compare, built->compares[i]) ||
            !join_unit(txn, slice_from_field(compare->key))) {
            return false;
        }
    }
    return true;
}

static bool place_span(struct txn *txn, struct kv_walk *walk, KvSpan *span)
{
    if (kv_walk_is_done(walk)) {
        span->start = slice_to_field(walk->keys.start);
        span->end = slice_to_field(walk->keys.end);
        return true;
    }
    if (!walk->one_unit) {
        return refuse_cross_shard(txn);
    }
    kv_walk_enter_piece(walk, txn->translator.keyspace, span);
    return join_unit(txn, walk->asked.start);
}

static bool place_operation(struct txn *txn, KvOperation *operation, struct kv_walk *walk)
{
    switch (operation->kind_case) {
    case KV_KIND(SCAN):
        return place_span(txn, walk, operation->scan->span);
    case KV_KIND(DELETE_SPAN):
        return place_span(txn, walk, operation->delete_span->span);
    default:
        return join_unit(txn, kv_get_operation_key(operation));
    }
}

static bool translate_branch(struct txn *txn, Flotilla__V1__Operation *const *operations,
                             size_t count, struct branch *branch)
{
    struct arena *arena = txn->translator.arena;
    branch->operations = ARENA_ARRAY(arena, KvOperation *, count);
    branch->scans = ARENA_ARRAY(arena, struct kv_walk *, count);
    for (size_t i = 0; i < count; i++) {
        struct kv_walk walk;
        ProtobufCBinaryData request_id;
        KvOperation *built =
            kv_translate_operation(&txn->translator, operations[i], &walk, &request_id);
        if (built == NULL || !place_operation(txn, built, &walk)) {
            return false;
        }
        if (request_id.len > 0) {
            return refuse(txn, "an operation in a transaction takes no request id; set the "
                               "transaction's own");
        }
        branch->operations[i] = built;
        if (built->kind_case == KV_KIND(SCAN)) {
            branch->scans[i] = ARENA_NEW(arena, struct kv_walk);
            *branch->scans[i] = walk;
        }
    }
    return true;
}

static bool translate_txn(struct txn *txn, const Flotilla__V1__TxnRequest *request, KvTxn *built)
{
    size_t operation_count = request->n_then_operations + request->n_else_operations;
    if (request->n_compares + operation_count == 0) {
        return refuse(txn, "the transaction is empty; give it a compare or an operation");
    }
    if (request->n_compares > LIMIT_OPERATIONS || operation_count > LIMIT_OPERATIONS) {
        return status_fail(&txn->translator.status, REASON_TOO_LARGE,
                           "the transaction has %zu compares and %zu operations, and the limit "
                           "for each is %d",
                           request->n_compares, operation_count, LIMIT_OPERATIONS);
    }
    if (!kv_check_request_id(&txn->translator, request->request_id) ||
        !translate_compares(txn, request, built) ||
        !translate_branch(txn, request->then_operations, request->n_then_operations,
                          &txn->then_branch) ||
        !translate_branch(txn, request->else_operations, request->n_else_operations,
                          &txn->else_branch)) {
        return false;
    }
    built->n_then_operations = request->n_then_operations;
    built->then_operations = txn->then_branch.operations;
    built->n_else_operations = request->n_else_operations;
    built->else_operations = txn->else_branch.operations;
    return true;
}

static struct slice make_page_token(struct kv_walk walk, const KvResult *result)
{
    if (result->stopped_after.len == 0) {
        return SLICE_EMPTY;
    }
    kv_walk_pass_key(&walk, slice_from_field(result->stopped_after));
    if (result->n_items > 0) {
        kv_walk_pass_item(&walk, result->items[result->n_items - 1]);
    }
    return kv_walk_make_token(&walk);
}

static const ProtobufCMessage *respond(const struct kv_answer *answer)
{
    const struct txn *txn = answer->context;
    const KvOutcome *outcome = answer->outcome;
    const struct branch *branch = outcome->succeeded ? &txn->then_branch : &txn->else_branch;
    Flotilla__V1__TxnResponse *response = KV_NEW_RESPONSE(answer->arena, txn);
    response->succeeded = outcome->succeeded;
    response->revision = outcome->revision;
    response->token = answer->token;
    response->n_results = outcome->n_results;
    response->results =
        ARENA_ARRAY(answer->arena, Flotilla__V1__OperationResult *, outcome->n_results);
    for (size_t i = 0; i < outcome->n_results; i++) {
        const KvResult *result = outcome->results[i];
        response->results[i] =
            kv_make_operation_result(branch->operations[i], result, answer->arena);
        if (branch->scans[i] != NULL) {
            response->results[i]->scan->next_page_token =
                slice_to_field(make_page_token(*branch->scans[i], result));
        }
    }
    return &response->base;
}

void route_kv_txn(struct route_call *call)
{
    const Flotilla__V1__TxnRequest *asked = (const Flotilla__V1__TxnRequest *)call->request;
    struct txn *txn = ARENA_NEW(call->arena, struct txn);
    if (!kv_start_translator(&txn->translator, call, asked->keyspace)) {
        return;
    }
    KvRequest *request = KV_NEW(call->arena, request);
    request->action_case = KV_ACTION(TXN);
    request->txn = KV_NEW(call->arena, txn);
    if (!translate_txn(txn, asked, request->txn)) {
        route_fail(call, &txn->translator.status);
        return;
    }
    if (asked->request_id.len > 0 && kv_request_writes(request)) {
        request->request_id = asked->request_id;
        request->unit = slice_to_field(txn->unit);
    }
    kv_ask(call, &(struct kv_question){
                     .keyspace = txn->translator.keyspace,
                     .key = txn->unit,
                     .request = request,
                     .respond = respond,
                     .context = txn,
                 });
}
