/* Turns a donor's rows into a KvCargo, and that into the keeper's rows. */
#include "groups/machines/kv/kv_cargo.h"

#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/kv/kv_lease_table.h"

enum { RESULT_OVERHEAD_BYTES = 16 }; /* Beyond what their table charges. */

bool kv_cargo_fits(const struct kv_shard *shard)
{
    const KvHeader *header = &shard->header;
    const struct request_ids *ids = &shard->request_ids;
    uint64_t key_bytes = header->key_bytes + header->key_count * KV_ITEM_OVERHEAD_BYTES;
    uint64_t result_bytes = ids->bytes + ids->count * RESULT_OVERHEAD_BYTES;
    const KvMode *mode = shard->shape->mode;
    uint64_t mode_bytes = mode != NULL ? protobuf_c_message_get_packed_size(&mode->base) : 0;
    return key_bytes + header->lease_bytes + result_bytes + mode_bytes <= KV_MAX_CARGO_BYTES;
}

/* ---- The donor ---- */

static void load_key(struct kv_run *run, struct slice key, struct slice row, struct buffer *bytes)
{
    struct kv_version version;
    kv_shard_require_sound(run->shard, kv_version_decode(row, &version));
    if (kv_version_exists(&version)) {
        KvItem *item = kv_keys_describe(run, kv_row_get_subject(key), &version, true);
        KvCargo cargo = FLOTILLA__DISK__V1__KV_CARGO__INIT;
        cargo.n_keys = 1;
        cargo.keys = &item;
        message_append(&cargo.base, bytes);
    }
}

static void load_lease(struct kv_run *run, struct slice key, struct slice row, struct buffer *bytes)
{
    struct kv_lease held;
    kv_shard_require_sound(run->shard, kv_lease_decode(key, row, &held));
    KvCargoLease *lease = KV_NEW(run->arena, cargo__lease);
    lease->unit = slice_to_field(held.unit);
    lease->id = held.id;
    lease->ttl_ms = held.ttl_ms;
    lease->holder = held.holder;
    if (held.due_ms != KV_LEASE_UNSTARTED_MS) {
        lease->remaining_ms = held.due_ms > run->clock_ms ? held.due_ms - run->clock_ms : 1;
    }
    KvCargo cargo = FLOTILLA__DISK__V1__KV_CARGO__INIT;
    cargo.n_leases = 1;
    cargo.leases = &lease;
    message_append(&cargo.base, bytes);
}

static void load_result(struct kv_run *run, struct slice key, struct slice row,
                        struct buffer *bytes)
{
    struct request_record record;
    kv_shard_require_sound(run->shard, request_ids_decode(key, row, &record));
    KvCargoResult *result = KV_NEW(run->arena, cargo__result);
    result->unit = slice_to_field(record.request.scope);
    result->request_id = slice_to_field(record.request.id);
    result->fingerprint = record.request.fingerprint;
    result->outcome = slice_to_field(record.body);
    KvCargo cargo = FLOTILLA__DISK__V1__KV_CARGO__INIT;
    cargo.n_results = 1;
    cargo.results = &result;
    message_append(&cargo.base, bytes);
}

static void load_row(struct kv_run *run, struct slice key, struct slice row, void *bytes)
{
    if (key.data[0] == KV_TABLE_LATEST) {
        load_key(run, key, row, bytes);
    } else if (key.data[0] == KV_TABLE_LEASES) {
        load_lease(run, key, row, bytes);
    } else if (key.data[0] == KV_TABLE_RESULTS) {
        load_result(run, key, row, bytes);
    }
}

void kv_cargo_read(struct kv_run *run, struct slice position, KvReshapeReply *reply)
{
    if (position.size == 0) {
        position = buffer_slice(kv_row_start_key(run, KV_TABLE_LATEST));
    }
    run->clock_ms = run->shard->shape->since_ms; /* For a frozen shard, time stands still. */
    struct buffer bytes = {0};
    reply->position = slice_to_field(
        kv_rows_visit(run, position, KV_TABLE_RESULTS, KV_STEP_WORK, load_row, &bytes));
    reply->cargo = slice_to_field(arena_copy(run->arena, buffer_slice(&bytes)));
    buffer_free(&bytes);
}

/* ---- The keeper ---- */

static bool unload_lease(struct kv_run *run, const KvCargoLease *sent, struct key_span range)
{
    struct slice unit = slice_from_field(sent->unit);
    struct kv_lease lease;
    if (!key_layout_is_within(&run->shard->layout, range, unit) || sent->id == 0 ||
        sent->ttl_ms == 0 || MAX(sent->ttl_ms, sent->remaining_ms) > KV_MAX_TTL_MS ||
        kv_lease_find(run, unit, sent->id, &lease)) {
        return false;
    }
    lease.ttl_ms = sent->ttl_ms;
    lease.holder = sent->holder;
    lease.due_ms =
        sent->remaining_ms == 0 ? KV_LEASE_UNSTARTED_MS : run->clock_ms + sent->remaining_ms;
    kv_lease_create(run, &lease);
    return true;
}

static bool unload_key(struct kv_run *run, const KvItem *item, struct key_span range,
                       uint64_t donor_revision)
{
    const struct key_layout *layout = &run->shard->layout;
    struct slice key = slice_from_field(item->key);
    if (key.size == 0 || key.size > LIMIT_KEY_BYTES || !key_layout_is_within(layout, range, key) ||
        item->version == 0 || item->version > INT64_MAX || item->mod_revision > donor_revision ||
        item->remaining_ms > KV_MAX_TTL_MS || (item->remaining_ms != 0 && item->lease != 0)) {
        return false;
    }
    struct kv_version latest;
    struct kv_lease lease = {0};
    kv_keys_read(run, key, &latest);
    if (kv_version_exists(&latest) ||
        (item->lease != 0 &&
         !kv_lease_find(run, key_layout_get_unit(layout, key), item->lease, &lease))) {
        return false;
    }
    kv_keys_adopt(run, item, lease.ttl_ms);
    return true;
}

static bool unload_leases_and_keys(struct kv_run *run, const KvCargo *cargo, struct key_span range,
                                   uint64_t donor_revision)
{
    for (size_t i = 0; i < cargo->n_leases; i++) {
        if (!unload_lease(run, cargo->leases[i], range)) {
            return false;
        }
    }
    for (size_t i = 0; i < cargo->n_keys; i++) {
        if (!unload_key(run, cargo->keys[i], range, donor_revision)) {
            return false;
        }
    }
    return true;
}

static bool are_results_sound(struct kv_run *run, const KvCargo *cargo)
{
    for (size_t i = 0; i < cargo->n_results; i++) {
        if (message_unpack(&flotilla__disk__v1__kv_outcome__descriptor,
                           slice_from_field(cargo->results[i]->outcome), run->arena) == NULL) {
            return false;
        }
    }
    return true;
}

static void unload_result(struct kv_run *run, const KvCargoResult *result)
{
    struct request_record record = {
        .request = {slice_from_field(result->unit), slice_from_field(result->request_id),
                    result->fingerprint},
        .body = slice_from_field(result->outcome),
    };
    request_ids_adopt(&run->shard->request_ids, &record, run->clock_ms);
}

bool kv_cargo_unload(struct kv_run *run, const KvAbsorb *absorb, struct key_span range)
{
    if (absorb->cargo.len > KV_MAX_CARGO_BYTES) {
        return false;
    }
    const KvCargo *cargo = message_unpack(&flotilla__disk__v1__kv_cargo__descriptor,
                                          slice_from_field(absorb->cargo), run->arena);
    if (cargo == NULL || !are_results_sound(run, cargo)) {
        return false;
    }
    kv_run_set_savepoint(run);
    if (!unload_leases_and_keys(run, cargo, range, absorb->revision)) {
        kv_run_undo_changes(run);
        return false;
    }
    kv_run_keep_changes(run);
    /* Last, because a savepoint does not cover them. */
    for (size_t i = 0; i < cargo->n_results; i++) {
        unload_result(run, cargo->results[i]);
    }
    return true;
}
