/* All compares are judged first, which lays out the tree of results. Then the operations fill it.
 */
#include "groups/machines/kv/kv_txn.h"

#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/kv/kv_operations.h"
#include "groups/machines/kv/kv_spans.h"

static bool check_txn(const struct kv_shard *shard, const KvTxn *txn, size_t depth,
                      struct status *status);

static bool check_list(const struct kv_shard *shard, KvOperation *const *operations, size_t count,
                       size_t depth, struct status *status)
{
    for (size_t i = 0; i < count; i++) {
        const KvOperation *operation = operations[i];
        if (operation->kind_case == KV_KIND(TXN)
                ? !check_txn(shard, operation->txn, depth + 1, status)
                : !kv_operation_check(shard, operation, status)) {
            return false;
        }
    }
    return true;
}

static bool check_txn(const struct kv_shard *shard, const KvTxn *txn, size_t depth,
                      struct status *status)
{
    if (depth > KV_MAX_TXN_DEPTH || txn->n_compares > LIMIT_OPERATIONS ||
        txn->n_then_operations + txn->n_else_operations > LIMIT_OPERATIONS) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the transaction has too many parts");
    }
    for (size_t i = 0; i < txn->n_compares; i++) {
        const KvCompare *compare = txn->compares[i];
        if (compare->span != NULL
                ? !kv_shard_check_span(shard, compare->span, status)
                : !kv_shard_check_key(shard, slice_from_field(compare->key), status)) {
            return false;
        }
    }
    return check_list(shard, txn->then_operations, txn->n_then_operations, depth, status) &&
           check_list(shard, txn->else_operations, txn->n_else_operations, depth, status);
}

bool kv_txn_check(const struct kv_shard *shard, const KvTxn *txn, struct status *status)
{
    return check_txn(shard, txn, 1, status);
}

static bool accepts_order(const KvCompare *compare, int order)
{
    if (order == 0) {
        return compare->accept_equal;
    }
    return order < 0 ? compare->accept_less : compare->accept_greater;
}

static bool accepts_numbers(const KvCompare *compare, uint64_t property, uint64_t operand)
{
    if (compare->is_signed) {
        property ^= (uint64_t)1 << 63;
        operand ^= (uint64_t)1 << 63;
    }
    return accepts_order(compare, (property > operand) - (property < operand));
}

static bool accepts(const struct kv_version *version, const void *context)
{
    const KvCompare *compare = context;
    bool exists = kv_version_exists(version);
    switch (compare->operand_case) {
    case KV_OPERAND(VALUE):
        return exists && accepts_order(compare, slice_compare(version->value,
                                                              slice_from_field(compare->value)));
    case KV_OPERAND(VERSION):
        return accepts_numbers(compare, version->number, compare->version);
    case KV_OPERAND(CREATE_REVISION):
        return accepts_numbers(compare, version->create_revision, compare->create_revision);
    case KV_OPERAND(MOD_REVISION):
        return accepts_numbers(compare, exists ? kv_version_get_mod_revision(version) : 0,
                               compare->mod_revision);
    case KV_OPERAND(LEASE):
        return accepts_numbers(compare, version->lease, compare->lease);
    default:
        return false;
    }
}

static bool judge(struct kv_run *run, const KvCompare *compare, bool *holds, struct status *status)
{
    if (!kv_run_check_work(run, status)) {
        return false;
    }
    if (compare->span != NULL) {
        return kv_spans_test(run, compare->span, accepts, compare, holds, status);
    }
    struct kv_version version;
    kv_keys_read(run, slice_from_field(compare->key), &version);
    *holds = accepts(&version, compare);
    return true;
}

static KvOperation *const *get_branch(const KvTxn *txn, const KvResult *result)
{
    return result->succeeded ? txn->then_operations : txn->else_operations;
}

static bool choose_branches(struct kv_run *run, const KvTxn *txn, KvResult *result,
                            struct status *status)
{
    bool holds = true;
    for (size_t i = 0; i < txn->n_compares && holds; i++) {
        if (!judge(run, txn->compares[i], &holds, status)) {
            return false;
        }
    }
    result->succeeded = holds;
    result->n_results = holds ? txn->n_then_operations : txn->n_else_operations;
    result->results = ARENA_ARRAY(run->arena, KvResult *, result->n_results);
    for (size_t i = 0; i < result->n_results; i++) {
        const KvOperation *operation = get_branch(txn, result)[i];
        result->results[i] = KV_NEW(run->arena, result);
        /* Nesting lifts the bound on the number of results, so these count against the reply. */
        if (operation->kind_case == KV_KIND(TXN) &&
            (!choose_branches(run, operation->txn, result->results[i], status) ||
             !kv_run_take_room(run, result->results[i]->n_results * KV_ITEM_OVERHEAD_BYTES,
                               status))) {
            return false;
        }
    }
    return true;
}

static bool run_branch(struct kv_run *run, const KvTxn *txn, const KvResult *result,
                       struct status *status)
{
    for (size_t i = 0; i < result->n_results; i++) {
        const KvOperation *operation = get_branch(txn, result)[i];
        if (operation->kind_case == KV_KIND(TXN)
                ? !run_branch(run, operation->txn, result->results[i], status)
                : !kv_operation_run(run, operation, result->results[i], status)) {
            return false;
        }
    }
    return true;
}

bool kv_txn_run(struct kv_run *run, const KvTxn *txn, KvOutcome *outcome, struct status *status)
{
    KvResult whole = FLOTILLA__DISK__V1__KV_RESULT__INIT;
    kv_run_set_savepoint(run);
    if (!choose_branches(run, txn, &whole, status) || !run_branch(run, txn, &whole, status)) {
        kv_run_undo_changes(run);
        return false;
    }
    kv_run_keep_changes(run);
    outcome->succeeded = whole.succeeded;
    outcome->results = whole.results;
    outcome->n_results = whole.n_results;
    return true;
}
