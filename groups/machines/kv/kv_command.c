/* Facts about commands and replies that routing and the machine both need. */
#include "groups/machines/kv/kv_command.h"

#include "base/checksum.h"

/* An id is a zero bit, the tag of its unit, and the rest at random. */
enum { LEASE_TAG_BITS = 16, LEASE_RANDOM_BITS = 63 - LEASE_TAG_BITS };

struct key_span kv_span_get_keys(const KvSpan *span)
{
    return (struct key_span){slice_from_field(span->start), slice_from_field(span->end)};
}

struct key_span kv_span_get_hashes(const KvSpan *span)
{
    return (struct key_span){slice_from_field(span->hash_start), slice_from_field(span->hash_end)};
}

struct key_span kv_control_get_range(const KvControl *control)
{
    return (struct key_span){slice_from_field(control->range_start),
                             slice_from_field(control->range_end)};
}

typedef bool operation_test(const KvOperation *operation);

static bool has_operation(const KvTxn *txn, operation_test *test);

static bool lists_operation(KvOperation *const *operations, size_t count, operation_test *test)
{
    for (size_t i = 0; i < count; i++) {
        if (operations[i]->kind_case == KV_KIND(TXN) ? has_operation(operations[i]->txn, test)
                                                     : test(operations[i])) {
            return true;
        }
    }
    return false;
}

static bool has_operation(const KvTxn *txn, operation_test *test)
{
    return lists_operation(txn->then_operations, txn->n_then_operations, test) ||
           lists_operation(txn->else_operations, txn->n_else_operations, test);
}

static bool is_write(const KvOperation *operation)
{
    return operation->kind_case != KV_KIND(GET) && operation->kind_case != KV_KIND(SCAN);
}

static bool is_put(const KvOperation *operation)
{
    return operation->kind_case == KV_KIND(PUT);
}

bool kv_request_writes(const KvRequest *request)
{
    switch (request->action_case) {
    case KV_ACTION(OPERATION):
        return is_write(request->operation);
    case KV_ACTION(TXN):
        return has_operation(request->txn, is_write);
    case KV_ACTION(GET_LEASE):
    case KV_ACTION(LIST_LEASES):
        return false;
    default:
        return true;
    }
}

bool kv_request_adds_data(const KvRequest *request)
{
    switch (request->action_case) {
    case KV_ACTION(OPERATION):
        return is_put(request->operation);
    case KV_ACTION(TXN):
        return has_operation(request->txn, is_put);
    default:
        return request->action_case == KV_ACTION(GRANT_LEASE);
    }
}

struct key_span kv_shape_get_range(const KvShape *shape)
{
    return (struct key_span){slice_from_field(shape->range_start),
                             slice_from_field(shape->range_end)};
}

struct key_span kv_shape_get_holdings(const KvShape *shape)
{
    struct key_span range = kv_shape_get_range(shape);
    if (shape->phase == KV_PHASE(HANDING_OVER)) {
        range.end = slice_from_field(shape->child_range_end);
    }
    return range;
}

bool kv_reshape_writes(const KvReshape *reshape)
{
    switch (reshape->step_case) {
    case KV_STEP(DESCRIBE):
    case KV_STEP(READ_CARGO):
    case KV_STEP(SAMPLE_SIZES):
    case KV_STEP(SAMPLE_LOAD_MS):
        return false;
    default:
        return true;
    }
}

size_t kv_measure_item(const KvItem *item)
{
    return KV_ITEM_OVERHEAD_BYTES + item->key.len + item->value.len;
}

size_t kv_measure_outcome(const KvOutcome *outcome)
{
    size_t bytes = 0;
    for (size_t i = 0; i < outcome->n_results; i++) {
        const KvResult *result = outcome->results[i];
        bytes += result->stopped_after.len;
        for (size_t j = 0; j < result->n_items; j++) {
            bytes += kv_measure_item(result->items[j]);
        }
    }
    return bytes;
}

static uint64_t get_lease_tag(struct slice unit)
{
    return checksum_hash64(unit, 0) % (1U << LEASE_TAG_BITS);
}

uint64_t kv_make_lease_id(struct slice unit, uint64_t random)
{
    uint64_t largest = ((uint64_t)1 << LEASE_RANDOM_BITS) - 1;
    return get_lease_tag(unit) << LEASE_RANDOM_BITS | (1 + random % largest);
}

bool kv_lease_id_fits_unit(uint64_t id, struct slice unit)
{
    return unit.size == 0 || id >> LEASE_RANDOM_BITS == get_lease_tag(unit);
}

bool kv_lease_is_sound(const struct key_layout *layout, struct slice unit, uint64_t id,
                       uint64_t ttl_ms)
{
    return unit.size <= LIMIT_KEY_BYTES && key_layout_get_unit(layout, unit).size == unit.size &&
           id > 0 && ttl_ms > 0 && ttl_ms <= KV_MAX_TTL_MS;
}

bool kv_copied_change_is_sound(const KvCopiedChange *change, uint64_t max_revision)
{
    const Flotilla__V1__KeyVersion *current = change->current;
    return change->key.len > 0 && change->key.len <= LIMIT_KEY_BYTES && change->revision > 0 &&
           change->revision <= max_revision && change->ttl_ms <= KV_MAX_TTL_MS &&
           (current == NULL || (current->value.len <= LIMIT_VALUE_BYTES && current->version > 0 &&
                                current->version <= INT64_MAX && current->create_revision > 0 &&
                                current->create_revision <= current->mod_revision &&
                                current->mod_revision <= change->revision));
}
