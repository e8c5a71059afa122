/* Each check walks the tree of a transaction, whose depth the transports have bounded. */
#include "groups/routing/etcd/kv_checks.h"

#include "groups/routing/etcd/duplicates.h"
#include "groups/routing/etcd/permits.h"

typedef Etcdserverpb__RequestOp RequestOp;
typedef Etcdserverpb__TxnRequest TxnRequest;

/* ---- Form ---- */

static bool check_key(ProtobufCBinaryData key, struct status *status)
{
    return key.len > 0 || etcd_fail(status, ETCD_EMPTY_KEY);
}

static bool check_range(const Etcdserverpb__RangeRequest *range, struct status *status)
{
    return check_key(range->key, status) &&
           (((unsigned)range->sort_order <= ETCDSERVERPB__RANGE_REQUEST__SORT_ORDER__DESCEND &&
             (unsigned)range->sort_target <= ETCDSERVERPB__RANGE_REQUEST__SORT_TARGET__VALUE) ||
            etcd_fail(status, ETCD_INVALID_SORT_OPTION));
}

static bool check_put(const Etcdserverpb__PutRequest *put, struct status *status)
{
    return check_key(put->key, status) &&
           (!put->ignore_value || put->value.len == 0 || etcd_fail(status, ETCD_VALUE_PROVIDED)) &&
           (!put->ignore_lease || put->lease == 0 || etcd_fail(status, ETCD_LEASE_PROVIDED));
}

static bool check_form(const RequestOp *operation, size_t max_count, struct status *status);

/* The longest list of a transaction comes off what those inside it may have. */
static bool check_txn(const TxnRequest *txn, size_t max_count, struct status *status)
{
    size_t count = MAX(txn->n_compare, MAX(txn->n_success, txn->n_failure));
    bool valid = count <= max_count || etcd_fail(status, ETCD_TOO_MANY_OPERATIONS);
    for (size_t i = 0; valid && i < txn->n_compare; i++) {
        valid = check_key(txn->compare[i]->key, status);
    }
    for (size_t i = 0; valid && i < txn->n_success; i++) {
        valid = check_form(txn->success[i], max_count - count, status);
    }
    for (size_t i = 0; valid && i < txn->n_failure; i++) {
        valid = check_form(txn->failure[i], max_count - count, status);
    }
    return valid;
}

static bool check_form(const RequestOp *operation, size_t max_count, struct status *status)
{
    switch (operation->request_case) {
    case ETCD_OPERATION(RANGE):
        return check_range(operation->request_range, status);
    case ETCD_OPERATION(PUT):
        return check_put(operation->request_put, status);
    case ETCD_OPERATION(DELETE_RANGE):
        return check_key(operation->request_delete_range->key, status);
    case ETCD_OPERATION(TXN):
        return check_txn(operation->request_txn, max_count, status);
    default:
        return etcd_fail(status, ETCD_KEY_NOT_FOUND);
    }
}

/* ---- Rights ---- */

static bool need(const struct etcd_call *call, enum right right, ProtobufCBinaryData key,
                 ProtobufCBinaryData range_end, struct status *status)
{
    return etcd_permits_keys(call->routed.router, &call->visitor, right, key, range_end, status);
}

static bool need_to_change(const struct etcd_call *call, ProtobufCBinaryData key,
                           ProtobufCBinaryData range_end, bool reads, struct status *status)
{
    return need(call, RIGHT_WRITE, key, range_end, status) &&
           (!reads || need(call, RIGHT_READ, key, range_end, status));
}

static bool check_rights(const struct etcd_call *call, const RequestOp *operation,
                         struct status *status);

static bool check_txn_rights(const struct etcd_call *call, const TxnRequest *txn,
                             struct status *status)
{
    bool allowed = true;
    for (size_t i = 0; allowed && i < txn->n_compare; i++) {
        allowed = need(call, RIGHT_READ, txn->compare[i]->key, txn->compare[i]->range_end, status);
    }
    for (size_t i = 0; allowed && i < txn->n_success; i++) {
        allowed = check_rights(call, txn->success[i], status);
    }
    for (size_t i = 0; allowed && i < txn->n_failure; i++) {
        allowed = check_rights(call, txn->failure[i], status);
    }
    return allowed;
}

static bool check_rights(const struct etcd_call *call, const RequestOp *operation,
                         struct status *status)
{
    switch (operation->request_case) {
    case ETCD_OPERATION(RANGE):
        return need(call, RIGHT_READ, operation->request_range->key,
                    operation->request_range->range_end, status);
    case ETCD_OPERATION(PUT):
        return need_to_change(call, operation->request_put->key, (ProtobufCBinaryData){0},
                              operation->request_put->prev_kv, status);
    case ETCD_OPERATION(DELETE_RANGE):
        return need_to_change(call, operation->request_delete_range->key,
                              operation->request_delete_range->range_end,
                              operation->request_delete_range->prev_kv, status);
    default:
        return check_txn_rights(call, operation->request_txn, status);
    }
}

static bool check_size(const struct etcd_call *call, const RequestOp *operation,
                       struct status *status)
{
    return operation->request_case == ETCD_OPERATION(RANGE) ||
           protobuf_c_message_get_packed_size(call->routed.request) <= ETCD_MAX_WRITE_BYTES ||
           etcd_fail(status, ETCD_REQUEST_TOO_LARGE);
}

bool etcd_check_operation(const struct etcd_call *call, const RequestOp *operation,
                          struct status *status)
{
    return check_form(operation, ETCD_MAX_TXN_OPERATIONS, status) &&
           check_size(call, operation, status) &&
           (operation->request_case != ETCD_OPERATION(TXN) ||
            etcd_check_duplicates(operation->request_txn, status)) &&
           check_rights(call, operation, status);
}
