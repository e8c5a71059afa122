/* Reads and changes single keys. A plain put costs one read and two writes. */
#include "groups/machines/kv/kv_keys.h"

#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_lease_table.h"
#include "groups/machines/kv/kv_timers.h"

static struct slice make_row_key(struct kv_run *run, struct slice key)
{
    struct buffer *row_key = kv_row_start_key(run, KV_TABLE_LATEST);
    buffer_append(row_key, key);
    return buffer_slice(row_key);
}

void kv_keys_expect(const struct kv_shard *shard, struct slice key)
{
    if (key.size <= LIMIT_KEY_BYTES) {
        uint8_t row_key[1 + LIMIT_KEY_BYTES];
        row_key[0] = KV_TABLE_LATEST;
        slice_copy_to(key, row_key + 1);
        state_expect(shard->context->state, slice_make(row_key, 1 + key.size));
    }
}

void kv_keys_read(struct kv_run *run, struct slice key, struct kv_version *version)
{
    struct slice row;
    if (kv_row_get(run, make_row_key(run, key), &row)) {
        kv_shard_require_sound(run->shard, kv_version_decode(row, version));
    } else {
        *version = (struct kv_version){0};
    }
}

static void count_out(struct kv_run *run, struct slice key, const struct kv_version *version)
{
    uint64_t bytes = key.size + version->value.size;
    run->header->key_count--;
    run->header->key_bytes -= bytes;
    if (version->lease != 0) {
        kv_lease_detach(run, version->lease, key, bytes);
    }
    if (version->expires_ms != 0) {
        kv_timers_remove(run, (struct kv_timer){.due_ms = version->expires_ms, .subject = key});
    }
}

static void count_in(struct kv_run *run, struct slice key, const struct kv_version *version)
{
    uint64_t bytes = key.size + version->value.size;
    run->header->key_count++;
    run->header->key_bytes += bytes;
    if (version->lease != 0) {
        kv_lease_attach(run, version->lease, key, bytes);
    }
    if (version->expires_ms != 0) {
        kv_timers_add(run, (struct kv_timer){.due_ms = version->expires_ms, .subject = key});
    }
}

void kv_keys_replace(struct kv_run *run, struct slice key, const struct kv_version *latest,
                     struct kv_version *next)
{
    kv_version_link(next, latest);
    struct buffer *row = &run->version;
    buffer_clear(row);
    kv_version_encode(next, row);
    /* First, because any other call on a row ends the life of the latest value's bytes. */
    kv_history_append(run, next->place, key, buffer_slice(row), latest);
    kv_row_put(run, make_row_key(run, key), buffer_slice(row));

    if (kv_version_exists(latest)) {
        count_out(run, key, latest);
    }
    if (kv_version_exists(next)) {
        count_in(run, key, next);
    }
}

void kv_keys_write(struct kv_run *run, const KvPut *put, uint64_t lease_ttl_ms,
                   const struct kv_version *latest)
{
    struct kv_place place = kv_history_take_place(run);
    struct kv_version next = {
        .place = place,
        .create_revision = kv_version_exists(latest) ? latest->create_revision : place.revision,
        .number = latest->number + 1,
        .lease = put->lease,
        .lease_ttl_ms = lease_ttl_ms,
        .expires_ms = put->ttl_ms == 0 ? 0 : run->clock_ms + put->ttl_ms,
        .value = slice_from_field(put->value),
    };
    kv_keys_replace(run, slice_from_field(put->key), latest, &next);
}

void kv_keys_remove(struct kv_run *run, struct slice key, const struct kv_version *latest)
{
    struct kv_version deletion = {.place = kv_history_take_place(run)};
    kv_keys_replace(run, key, latest, &deletion);
}

void kv_keys_overwrite(struct kv_run *run, struct slice key, const struct kv_version *latest,
                       const struct kv_version *next)
{
    if (kv_version_exists(latest)) {
        count_out(run, key, latest);
    }
    if (!kv_version_exists(next)) {
        kv_row_delete(run, make_row_key(run, key));
        return;
    }
    buffer_clear(&run->version);
    kv_version_encode(next, &run->version);
    kv_row_put(run, make_row_key(run, key), buffer_slice(&run->version));
    count_in(run, key, next);
}

void kv_keys_adopt(struct kv_run *run, const KvItem *item, uint64_t lease_ttl_ms)
{
    struct kv_version version = {
        .place.revision = item->mod_revision,
        .depth = 1,
        .create_revision = item->create_revision,
        .number = item->version,
        .lease = item->lease,
        .lease_ttl_ms = lease_ttl_ms,
        .expires_ms = item->remaining_ms == 0 ? 0 : run->clock_ms + item->remaining_ms,
        .value = slice_from_field(item->value),
    };
    kv_keys_overwrite(run, slice_from_field(item->key), &(struct kv_version){0}, &version);
}

void kv_keys_disown(struct kv_run *run, struct slice key, const struct kv_version *latest)
{
    struct kv_version unleased = *latest;
    unleased.lease = 0;
    kv_keys_overwrite(run, key, &unleased, &(struct kv_version){0});
}

KvItem *kv_keys_describe(struct kv_run *run, struct slice key, const struct kv_version *version,
                         bool with_value)
{
    KvItem *item = KV_NEW(run->arena, item);
    item->key = slice_to_field(arena_copy(run->arena, key));
    if (with_value) {
        item->value = slice_to_field(arena_copy(run->arena, version->value));
    }
    item->create_revision = version->create_revision;
    item->mod_revision = kv_version_get_mod_revision(version);
    item->version = version->number;
    item->lease = version->lease;
    if (version->expires_ms != 0) {
        item->remaining_ms =
            version->expires_ms > run->clock_ms ? version->expires_ms - run->clock_ms : 1;
    }
    return item;
}
