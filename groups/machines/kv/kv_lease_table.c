/* Reads and writes the rows of leases and of their keys. */
#include "groups/machines/kv/kv_lease_table.h"

#include <inttypes.h>

#include "base/reader.h"

static struct slice make_row_key(struct kv_run *run, enum kv_table table,
                                 const struct kv_lease *lease, struct slice tail)
{
    struct buffer *key = kv_row_start_key(run, table);
    buffer_append_sized(key, lease->unit);
    buffer_append_u64(key, lease->id);
    buffer_append(key, tail);
    return buffer_slice(key);
}

static bool decode_row(struct slice row, struct kv_lease *lease)
{
    struct reader reader = reader_make(row);
    lease->ttl_ms = reader_take_varint(&reader);
    lease->due_ms = reader_take_varint(&reader);
    lease->key_count = reader_take_varint(&reader);
    lease->key_bytes = reader_take_varint(&reader);
    lease->holder = reader.rest.size > 0 ? reader_take_varint(&reader) : 0;
    return reader_is_done(&reader);
}

bool kv_lease_decode(struct slice key, struct slice row, struct kv_lease *lease)
{
    struct reader reader = reader_make(slice_skip(key, 1));
    lease->unit = reader_take_sized(&reader);
    lease->id = reader_take_u64(&reader);
    return decode_row(row, lease) && reader_is_done(&reader);
}

struct kv_timer kv_lease_get_timer(const struct kv_lease *lease)
{
    return (struct kv_timer){.due_ms = lease->due_ms, .lease = lease->id, .subject = lease->unit};
}

uint64_t kv_lease_measure(const struct kv_lease *lease)
{
    return KV_ITEM_OVERHEAD_BYTES + lease->unit.size;
}

bool kv_lease_find(struct kv_run *run, struct slice unit, uint64_t id, struct kv_lease *lease)
{
    *lease = (struct kv_lease){.unit = unit, .id = id};
    struct slice row;
    if (!kv_row_get(run, make_row_key(run, KV_TABLE_LEASES, lease, SLICE_EMPTY), &row)) {
        return false;
    }
    kv_shard_require_sound(run->shard, decode_row(row, lease));
    return true;
}

bool kv_lease_require(struct kv_run *run, struct slice unit, uint64_t id, uint64_t holder,
                      struct kv_lease *lease, struct status *status)
{
    if (!kv_lease_find(run, unit, id, lease)) {
        return status_fail(status, REASON_NOT_FOUND,
                           "lease %" PRIu64 " has ended or never existed; grant a new one", id);
    }
    return holder == 0 || holder == lease->holder ||
           status_fail(status, REASON_PERMISSION_DENIED,
                       "lease %" PRIu64
                       " is another's, and that takes the right on the whole keyspace",
                       id);
}

void kv_lease_store(struct kv_run *run, const struct kv_lease *lease)
{
    struct buffer *row = &run->row_value;
    buffer_clear(row);
    buffer_append_varint(row, lease->ttl_ms);
    buffer_append_varint(row, lease->due_ms);
    buffer_append_varint(row, lease->key_count);
    buffer_append_varint(row, lease->key_bytes);
    if (lease->holder != 0) {
        buffer_append_varint(row, lease->holder);
    }
    kv_row_put(run, make_row_key(run, KV_TABLE_LEASES, lease, SLICE_EMPTY), buffer_slice(row));
}

void kv_lease_create(struct kv_run *run, const struct kv_lease *lease)
{
    run->header->lease_bytes += kv_lease_measure(lease);
    kv_timers_add(run, kv_lease_get_timer(lease));
    kv_lease_store(run, lease);
}

void kv_lease_erase(struct kv_run *run, const struct kv_lease *lease)
{
    run->header->lease_bytes -= kv_lease_measure(lease);
    kv_timers_remove(run, kv_lease_get_timer(lease));
    kv_row_delete(run, make_row_key(run, KV_TABLE_LEASES, lease, SLICE_EMPTY));
}

static struct kv_lease find_lease_of_key(struct kv_run *run, uint64_t id, struct slice key)
{
    struct kv_lease lease;
    struct slice unit = key_layout_get_unit(&run->shard->layout, key);
    kv_shard_require_sound(run->shard, kv_lease_find(run, unit, id, &lease));
    return lease;
}

static struct slice make_member_key(struct kv_run *run, const struct kv_lease *lease,
                                    struct slice key)
{
    return make_row_key(run, KV_TABLE_LEASE_KEYS, lease, key);
}

void kv_lease_attach(struct kv_run *run, uint64_t id, struct slice key, uint64_t bytes)
{
    struct kv_lease lease = find_lease_of_key(run, id, key);
    lease.key_count++;
    lease.key_bytes += bytes;
    kv_lease_store(run, &lease);
    kv_row_put(run, make_member_key(run, &lease, key), SLICE_EMPTY);
}

void kv_lease_detach(struct kv_run *run, uint64_t id, struct slice key, uint64_t bytes)
{
    struct kv_lease lease = find_lease_of_key(run, id, key);
    lease.key_count--;
    lease.key_bytes -= bytes;
    kv_lease_store(run, &lease);
    kv_row_delete(run, make_member_key(run, &lease, key));
}

void kv_lease_visit_keys(struct kv_run *run, const struct kv_lease *lease, struct slice after,
                         kv_lease_visitor *visit, void *context)
{
    if (lease->key_count == 0) {
        return;
    }
    struct key_span span = {0};
    if (after.size > 0) {
        span = key_span_after_key(span, after, false, run->arena);
    }
    struct slice prefix = make_member_key(run, lease, SLICE_EMPTY);
    struct state_cursor *cursor = kv_rows_open(run, prefix, span, false);
    struct slice key;
    struct slice value;
    while (kv_rows_next(run, cursor, &key, &value)) {
        if (!visit(run, arena_copy(run->arena, slice_skip(key, prefix.size)), context)) {
            break;
        }
    }
    state_cursor_close(cursor);
}

struct bounds_check {
    size_t position; /* Of the first span that may still hold a key, since both are in order. */
    bool passed;
};

static bool check_key_bounds(struct kv_run *run, struct slice key, void *context)
{
    struct bounds_check *check = context;
    const KvSpanSet *bounds = run->lease_bounds;
    while (check->position < bounds->n_spans &&
           !key_span_contains(kv_span_get_keys(bounds->spans[check->position]), key)) {
        check->position++;
    }
    check->passed = check->position < bounds->n_spans;
    return check->passed;
}

bool kv_lease_check_bounds(struct kv_run *run, const struct kv_lease *lease, struct status *status)
{
    if (run->lease_bounds == NULL) {
        return true;
    }
    struct bounds_check check = {.passed = true};
    kv_lease_visit_keys(run, lease, SLICE_EMPTY, check_key_bounds, &check);
    return check.passed ? kv_run_check_work(run, status)
                        : status_fail(status, REASON_PERMISSION_DENIED,
                                      "the lease has a key that the caller has no right to");
}
