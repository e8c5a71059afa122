/* Keeps the table of arrivals, and finds which of them brought a range. */
#include "groups/machines/kv/kv_arrivals.h"

static struct slice make_row_key(uint64_t revision, struct buffer *key)
{
    buffer_clear(key);
    buffer_append_u8(key, KV_TABLE_ARRIVALS);
    buffer_append_u64(key, revision);
    return buffer_slice(key);
}

struct slice kv_arrival_enter(KvHeader *header, const KvArrival *arrival, struct buffer *key)
{
    header->arrival_count++;
    header->last_arrival_revision = arrival->revision;
    header->last_change_revision = MAX(header->last_change_revision, arrival->last_change_revision);
    header->latest_wall_ms = MAX(header->latest_wall_ms, arrival->latest_wall_ms);
    return make_row_key(arrival->revision, key);
}

struct kv_arrivals kv_arrivals_list(struct kv_run *run, uint64_t after_revision,
                                    uint64_t until_revision)
{
    const KvHeader *header = run->header;
    struct kv_arrivals arrivals = {0};
    if (header->arrival_count == 0 || header->last_arrival_revision <= after_revision) {
        return arrivals;
    }
    arrivals.items = ARENA_ARRAY(run->arena, const KvArrival *, header->arrival_count);
    struct slice table = buffer_slice(kv_row_start_key(run, KV_TABLE_ARRIVALS));
    struct state_cursor *cursor = kv_rows_open(run, table, (struct key_span){0}, true);
    struct slice key;
    struct slice row;
    /* Stopping at the count steps over none of the deleted rows. */
    for (size_t i = 0; i < header->arrival_count && kv_rows_next(run, cursor, &key, &row); i++) {
        const KvArrival *arrival =
            message_unpack(&flotilla__disk__v1__kv_arrival__descriptor, row, run->arena);
        kv_shard_require_sound(run->shard, arrival != NULL);
        if (arrival->revision <= after_revision) {
            break;
        }
        if (arrival->revision <= until_revision) {
            arrivals.items[arrivals.count++] = arrival;
        }
    }
    state_cursor_close(cursor);
    return arrivals;
}

static void drop(struct kv_run *run, const KvArrival *arrival)
{
    kv_row_delete(run, make_row_key(arrival->revision, &run->row_key));
    run->header->arrival_count--;
}

void kv_arrivals_add(struct kv_run *run, const KvArrival *arrival)
{
    KvHeader *header = run->header;
    if (header->arrival_count == KV_MAX_ARRIVALS) {
        const KvArrival *oldest = kv_arrivals_list(run, 0, UINT64_MAX).items[KV_MAX_ARRIVALS - 1];
        header->swept_revision = MAX(header->swept_revision, oldest->revision);
        header->swept_wall_ms = header->latest_wall_ms;
        drop(run, oldest);
    }
    kv_row_put(run, kv_arrival_enter(header, arrival, &run->row_key),
               message_pack(&arrival->base, run->arena));
}

void kv_arrivals_sweep(struct kv_run *run)
{
    struct kv_arrivals passed = kv_arrivals_list(run, 0, run->header->swept_revision);
    for (size_t i = 0; i < passed.count; i++) {
        drop(run, passed.items[i]);
    }
}

struct kv_piece kv_arrivals_find_piece(struct kv_arrivals arrivals, struct key_span range)
{
    for (size_t i = 0; i < arrivals.count; i++) {
        const KvArrival *arrival = arrivals.items[i];
        struct key_span brought = {slice_from_field(arrival->range_start),
                                   slice_from_field(arrival->range_end)};
        struct key_span overlap = key_span_intersect(range, brought);
        if (key_span_contains(brought, range.start)) {
            return (struct kv_piece){overlap, arrival};
        }
        if (!key_span_is_empty(overlap)) {
            range.end = overlap.start;
        }
    }
    return (struct kv_piece){range, NULL};
}
