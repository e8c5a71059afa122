/* Carries out the operations on one key, and transactions. */
#include "groups/machines/kv/kv_operations.h"

#include <inttypes.h>

#include "base/assert.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/kv/kv_lease_table.h"
#include "groups/machines/kv/kv_spans.h"

static bool check_put(const struct kv_shard *shard, const KvPut *put, struct status *status)
{
    if (put->value.len > LIMIT_VALUE_BYTES || put->ttl_ms > KV_MAX_TTL_MS ||
        (put->ttl_ms != 0 && put->lease != 0)) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the put's value or ttl is not valid");
    }
    return kv_shard_check_key(shard, slice_from_field(put->key), status);
}

bool kv_operation_check(const struct kv_shard *shard, const KvOperation *operation,
                        struct status *status)
{
    switch (operation->kind_case) {
    case KV_KIND(PUT):
        return check_put(shard, operation->put, status);
    case KV_KIND(GET):
        return kv_shard_check_key(shard, slice_from_field(operation->get->key), status);
    case KV_KIND(DELETE_KEY):
        return kv_shard_check_key(shard, slice_from_field(operation->delete_key->key), status);
    case KV_KIND(DELETE_SPAN):
        return kv_shard_check_span(shard, operation->delete_span->span, status);
    case KV_KIND(SCAN):
        return kv_shard_check_span(shard, operation->scan->span, status);
    default:
        return status_fail(status, REASON_INVALID_ARGUMENT, "the operation is of no known kind");
    }
}

/* Makes the version the result's one item, if it exists. */
static bool report(struct kv_run *run, struct slice key, const struct kv_version *version,
                   KvResult *result, struct status *status)
{
    if (!kv_version_exists(version)) {
        return true;
    }
    if (!kv_run_take_room(run, KV_ITEM_OVERHEAD_BYTES + key.size + version->value.size, status)) {
        return false;
    }
    result->items = ARENA_NEW(run->arena, KvItem *);
    result->items[result->n_items++] = kv_keys_describe(run, key, version, true);
    return true;
}

static bool check_lease_has_room(struct kv_lease lease, const KvPut *put,
                                 const struct kv_version *latest, struct status *status)
{
    if (latest->lease == lease.id) {
        lease.key_count--;
        lease.key_bytes -= put->key.len + latest->value.size;
    }
    if (lease.key_count >= KV_MAX_LEASE_KEYS ||
        lease.key_bytes + put->key.len + put->value.len > KV_MAX_LEASE_BYTES) {
        return status_fail(status, REASON_TOO_LARGE,
                           "lease %" PRIu64 " would hold more than %d keys or %zu MiB; use another "
                           "lease, or a ttl",
                           lease.id, KV_MAX_LEASE_KEYS, KV_MAX_LEASE_BYTES / MIB);
    }
    return true;
}

static bool run_put(struct kv_run *run, const KvPut *put, KvResult *result, struct status *status)
{
    struct slice key = slice_from_field(put->key);
    struct kv_lease lease = {0};
    if (put->lease != 0 && !kv_lease_require(run, key_layout_get_unit(&run->shard->layout, key),
                                             put->lease, put->lease_holder, &lease, status)) {
        return false;
    }
    struct kv_version latest;
    kv_keys_read(run, key, &latest);
    if ((put->lease != 0 && !check_lease_has_room(lease, put, &latest, status)) ||
        (put->return_previous && !report(run, key, &latest, result, status))) {
        return false;
    }
    kv_keys_write(run, put, lease.ttl_ms, &latest);
    return true;
}

static bool run_get(struct kv_run *run, const KvGet *get, KvResult *result, struct status *status)
{
    if (!kv_history_check_revision(run, get->revision, status)) {
        return false;
    }
    struct slice key = slice_from_field(get->key);
    struct kv_version version;
    kv_keys_read(run, key, &version);
    kv_history_rewind(run, get->revision, &version);
    return report(run, key, &version, result, status);
}

static bool run_delete(struct kv_run *run, const KvDelete *deletion, KvResult *result,
                       struct status *status)
{
    struct slice key = slice_from_field(deletion->key);
    struct kv_version latest;
    kv_keys_read(run, key, &latest);
    if (deletion->return_previous && !report(run, key, &latest, result, status)) {
        return false;
    }
    if (kv_version_exists(&latest)) {
        kv_keys_remove(run, key, &latest);
        result->count = 1;
    }
    return true;
}

static bool run_one(struct kv_run *run, const KvOperation *operation, KvResult *result,
                    struct status *status)
{
    switch (operation->kind_case) {
    case KV_KIND(PUT):
        return run_put(run, operation->put, result, status);
    case KV_KIND(GET):
        return run_get(run, operation->get, result, status);
    case KV_KIND(DELETE_KEY):
        return run_delete(run, operation->delete_key, result, status);
    case KV_KIND(DELETE_SPAN):
        return kv_spans_delete(run, operation->delete_span, (struct kv_span_list){0}, result,
                               status);
    case KV_KIND(SCAN):
        return kv_spans_scan(run, operation->scan, result, status);
    default:
        UNREACHABLE();
    }
}

static bool run_list(struct kv_run *run, const KvOperation *const *operations, size_t count,
                     KvOutcome *outcome, struct status *status)
{
    outcome->results = ARENA_ARRAY(run->arena, KvResult *, count);
    for (size_t i = 0; i < count; i++) {
        KvResult *result = KV_NEW(run->arena, result);
        if (!kv_run_check_work(run, status) || !run_one(run, operations[i], result, status)) {
            return false;
        }
        result->revision = run->header->revision;
        outcome->results[outcome->n_results++] = result;
    }
    return true;
}

bool kv_operation_run(struct kv_run *run, const KvOperation *operation, KvOutcome *outcome,
                      struct status *status)
{
    return run_list(run, &operation, 1, outcome, status);
}

static bool check_list(const struct kv_shard *shard, KvOperation *const *operations, size_t count,
                       struct status *status)
{
    for (size_t i = 0; i < count; i++) {
        if (!kv_operation_check(shard, operations[i], status)) {
            return false;
        }
    }
    return true;
}

bool kv_txn_check(const struct kv_shard *shard, const KvTxn *txn, struct status *status)
{
    if (txn->n_compares > LIMIT_OPERATIONS ||
        txn->n_then_operations + txn->n_else_operations > LIMIT_OPERATIONS) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the transaction has too many parts");
    }
    for (size_t i = 0; i < txn->n_compares; i++) {
        if (!kv_shard_check_key(shard, slice_from_field(txn->compares[i]->key), status)) {
            return false;
        }
    }
    return check_list(shard, txn->then_operations, txn->n_then_operations, status) &&
           check_list(shard, txn->else_operations, txn->n_else_operations, status);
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
    return accepts_order(compare, (property > operand) - (property < operand));
}

static bool holds(struct kv_run *run, const KvCompare *compare)
{
    struct kv_version version;
    kv_keys_read(run, slice_from_field(compare->key), &version);
    bool exists = kv_version_exists(&version);
    switch (compare->operand_case) {
    case KV_OPERAND(VALUE):
        return exists && accepts_order(compare, slice_compare(version.value,
                                                              slice_from_field(compare->value)));
    case KV_OPERAND(VERSION):
        return accepts_numbers(compare, version.number, compare->version);
    case KV_OPERAND(CREATE_REVISION):
        return accepts_numbers(compare, version.create_revision, compare->create_revision);
    case KV_OPERAND(MOD_REVISION):
        return accepts_numbers(compare, exists ? kv_version_get_mod_revision(&version) : 0,
                               compare->mod_revision);
    case KV_OPERAND(LEASE):
        return accepts_numbers(compare, version.lease, compare->lease);
    default:
        return false;
    }
}

bool kv_txn_run(struct kv_run *run, const KvTxn *txn, KvOutcome *outcome, struct status *status)
{
    bool succeeded = true;
    for (size_t i = 0; i < txn->n_compares && succeeded; i++) {
        if (!kv_run_check_work(run, status)) {
            return false;
        }
        succeeded = holds(run, txn->compares[i]);
    }
    outcome->succeeded = succeeded;
    KvOperation **operations = succeeded ? txn->then_operations : txn->else_operations;
    size_t count = succeeded ? txn->n_then_operations : txn->n_else_operations;

    kv_run_set_savepoint(run);
    if (!run_list(run, (const KvOperation *const *)operations, count, outcome, status)) {
        kv_run_undo_changes(run);
        return false;
    }
    kv_run_keep_changes(run);
    return true;
}
