/* Walks the keys and the leases, then the request ids, and deletes those outside the range. */
#include "groups/machines/kv/kv_release.h"

#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/kv/kv_lease_table.h"

/* After a fit, rows may be left over at both ends, and some that it keeps have lost their timers.
 */
static bool follows_fit(const KvShape *shape)
{
    return shape->hold_id != 0 && shape->hold_id == shape->reshaping_id;
}

void kv_release_begin(struct kv_run *run)
{
    KvShape shape = *run->shard->shape;
    struct buffer *first_row = kv_row_start_key(run, KV_TABLE_LATEST);
    if (!run->shard->layout.hashed && !follows_fit(&shape)) {
        buffer_append(first_row, slice_from_field(shape.range_end));
    }
    shape.phase = KV_PHASE(RELEASING);
    shape.release_row = slice_to_field(buffer_slice(first_row));
    shape.release_request_number = 0;
    shape.child_mode = NULL;
    kv_run_set_shape(run, &shape);
    run->header->behind = true;
}

static void release_row(struct kv_run *run, struct slice key, struct slice value, void *context)
{
    (void)context;
    struct slice subject = kv_row_get_subject(key);
    bool keeps = kv_shard_owns(run->shard, subject);
    if (keeps && !follows_fit(run->shard->shape)) {
        return;
    }
    if (key.data[0] == KV_TABLE_LATEST) {
        struct kv_version latest;
        kv_shard_require_sound(run->shard, kv_version_decode(value, &latest));
        if (!keeps) {
            kv_keys_disown(run, subject, &latest);
        } else if (latest.expires_ms != 0) {
            kv_timers_add(run, (struct kv_timer){.due_ms = latest.expires_ms, .subject = subject});
        }
    } else if (key.data[0] == KV_TABLE_LEASES) {
        struct kv_lease lease;
        kv_shard_require_sound(run->shard, kv_lease_decode(key, value, &lease));
        if (keeps) {
            kv_timers_add(run, kv_lease_get_timer(&lease));
        } else {
            kv_lease_erase(run, &lease);
        }
    } else if (!keeps) {
        kv_row_delete(run, key);
    }
}

/* A result that has no unit stays with both shards. */
static bool keeps_result(const void *shard, struct slice unit)
{
    return unit.size == 0 || kv_shard_owns(shard, unit);
}

bool kv_release_sweep(struct kv_run *run, uint64_t max_work)
{
    KvShape shape = *run->shard->shape;
    if (shape.phase != KV_PHASE(RELEASING)) {
        return true;
    }
    bool done = false;
    if (shape.release_row.len > 0) {
        shape.release_row =
            slice_to_field(kv_rows_visit(run, slice_from_field(shape.release_row),
                                         KV_TABLE_LEASE_KEYS, max_work, release_row, NULL));
    }
    for (uint64_t work = 0; shape.release_row.len == 0 && !done && work < max_work;
         work += KV_REQUEST_IDS_STEP_WORK) {
        done = request_ids_sift(&run->shard->request_ids, &shape.release_request_number,
                                keeps_result, run->shard);
    }
    shape.phase = done ? KV_PHASE(DONE) : KV_PHASE(RELEASING);
    kv_run_set_shape(run, &shape);
    return done;
}
