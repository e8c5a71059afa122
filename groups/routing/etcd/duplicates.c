/* Refuses exactly what etcd refuses. That misses a few overlaps, which then run in order: a delete
 * whose end is the zero byte counts for nothing, nor does a later inner transaction's. */
#include "groups/routing/etcd/duplicates.h"

#include "base/vector.h"
#include "groups/routing/etcd/kv_checks.h"

struct write {
    struct slice key;
    struct slice range_end;
    bool is_put;
};

/* Those of a branch are at its end, from some position on. */
typedef VECTOR(struct write) write_list;

static bool covers(const struct write *write, struct slice key)
{
    return write->range_end.size == 0
               ? slice_equal(write->key, key)
               : key_span_contains((struct key_span){write->key, write->range_end}, key);
}

/* Whether a put from `middle` on meets a write between `first` and `middle`. */
static bool check_apart(const write_list *writes, size_t first, size_t middle,
                        struct status *status)
{
    if (writes->count > ETCD_MAX_TXN_WRITES) {
        return etcd_fail(status, ETCD_TOO_MANY_OPERATIONS);
    }
    for (size_t later = middle; later < writes->count; later++) {
        for (size_t i = first; writes->items[later].is_put && i < middle; i++) {
            if (covers(&writes->items[i], writes->items[later].key)) {
                return etcd_fail(status, ETCD_DUPLICATE_KEY);
            }
        }
    }
    return true;
}

static bool add_branch(write_list *writes, Etcdserverpb__RequestOp *const *operations, size_t count,
                       struct status *status)
{
    size_t first = writes->count;
    for (size_t i = 0; i < count; i++) {
        if (operations[i]->request_case == ETCD_OPERATION(DELETE_RANGE)) {
            const Etcdserverpb__DeleteRangeRequest *deletion = operations[i]->request_delete_range;
            VECTOR_PUSH(writes, (struct write){slice_from_field(deletion->key),
                                               slice_from_field(deletion->range_end), false});
        }
    }
    bool valid = true;
    for (size_t i = 0; valid && i < count; i++) {
        if (operations[i]->request_case == ETCD_OPERATION(TXN)) {
            const Etcdserverpb__TxnRequest *inner = operations[i]->request_txn;
            size_t middle = writes->count;
            valid = add_branch(writes, inner->success, inner->n_success, status) &&
                    add_branch(writes, inner->failure, inner->n_failure, status) &&
                    check_apart(writes, first, middle, status);
        }
    }
    for (size_t i = 0; valid && i < count; i++) {
        if (operations[i]->request_case == ETCD_OPERATION(PUT)) {
            struct slice key = slice_from_field(operations[i]->request_put->key);
            VECTOR_PUSH(writes, (struct write){.key = key, .is_put = true});
            valid = check_apart(writes, first, writes->count - 1, status);
        }
    }
    return valid;
}

bool etcd_check_duplicates(const Etcdserverpb__TxnRequest *txn, struct status *status)
{
    write_list writes = {0};
    bool valid = add_branch(&writes, txn->success, txn->n_success, status);
    writes.count = 0;
    valid = valid && add_branch(&writes, txn->failure, txn->n_failure, status);
    VECTOR_FREE(&writes);
    return valid;
}
