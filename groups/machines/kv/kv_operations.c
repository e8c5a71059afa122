/* Carries out the operations on one key, and hands on those on a span. */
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
        (put->ttl_ms != 0 && (put->lease != 0 || put->keep_lease))) {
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

/* Fills in what the put keeps of the key. */
static bool complete_put(struct kv_run *run, KvPut *put, struct status *status)
{
    struct kv_version latest;
    kv_keys_read(run, slice_from_field(put->key), &latest);
    if (!kv_version_exists(&latest)) {
        run->cause = KV_CAUSE(MISSING_KEY);
        return status_fail(status, REASON_NOT_FOUND, "the key does not exist");
    }
    if (put->keep_value) {
        put->value = slice_to_field(arena_copy(run->arena, latest.value));
    }
    if (put->keep_lease) {
        put->lease = latest.lease;
    }
    return true;
}

static bool run_put(struct kv_run *run, const KvPut *asked, KvResult *result, struct status *status)
{
    KvPut put = *asked;
    /* If both key and lease are missing, etcd names the key in a transaction, and else the lease.
     */
    bool keeps = put.keep_value || put.keep_lease;
    bool takes_lease_first = put.lease != 0 && !put.keep_lease && run->savepoint == NULL;
    if (keeps && !takes_lease_first && !complete_put(run, &put, status)) {
        return false;
    }
    struct slice key = slice_from_field(put.key);
    struct kv_lease lease = {0};
    if (put.lease != 0 && !kv_lease_require(run, key_layout_get_unit(&run->shard->layout, key),
                                            put.lease, put.lease_holder, &lease, status)) {
        return false;
    }
    if ((asked->lease != 0 && !kv_lease_check_bounds(run, &lease, status)) ||
        (keeps && takes_lease_first && !complete_put(run, &put, status))) {
        return false;
    }
    struct kv_version latest;
    kv_keys_read(run, key, &latest);
    if ((put.lease != 0 && !check_lease_has_room(lease, &put, &latest, status)) ||
        (put.return_previous && !report(run, key, &latest, result, status))) {
        return false;
    }
    kv_keys_write(run, &put, lease.ttl_ms, &latest);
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

bool kv_operation_run(struct kv_run *run, const KvOperation *operation, KvResult *result,
                      struct status *status)
{
    if (!kv_run_check_work(run, status) || !run_one(run, operation, result, status)) {
        return false;
    }
    result->revision = run->header->revision;
    return true;
}
