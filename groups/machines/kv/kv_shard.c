/* A shard's rows and range, and the budgets and the undo list of a run. */
#include "groups/machines/kv/kv_shard.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/reader.h"

struct old_row {
    struct old_row *earlier;
    struct slice key;
    struct slice value;
    bool existed;
    size_t appended_bytes; /* Unless zero, all that is needed to undo the change. */
};

struct kv_savepoint {
    KvHeader header;
    struct old_row *latest_row;
};

struct key_layout kv_settings_get_layout(const KvSettings *settings)
{
    if (settings->layout == NULL) {
        return (struct key_layout){0};
    }
    return (struct key_layout){.hashed = settings->layout->hashed,
                               .no_split = settings->layout->no_split,
                               .unit_depth = settings->layout->unit_depth};
}

struct kv_run kv_run_start(struct kv_shard *shard, const struct raft_entry *entry,
                           uint64_t clock_ms)
{
    return (struct kv_run){.shard = shard,
                           .header = &shard->header,
                           .arena = shard->context->scratch,
                           .entry = entry,
                           .clock_ms = clock_ms,
                           .wall_ms = entry != NULL ? entry->wall_ms : 0,
                           .reply_room = KV_REPLY_ROOM_BYTES};
}

void kv_run_finish(struct kv_run *run)
{
    buffer_free(&run->row_key);
    buffer_free(&run->row_value);
    buffer_free(&run->version);
    buffer_free(&run->sized_change);
}

void kv_run_set_savepoint(struct kv_run *run)
{
    ASSERT(run->savepoint == NULL && run->change_count == 0);
    run->savepoint = ARENA_NEW(run->arena, struct kv_savepoint);
    run->savepoint->header = *run->header;
}

void kv_run_keep_changes(struct kv_run *run)
{
    run->savepoint = NULL;
}

void kv_run_undo_changes(struct kv_run *run)
{
    struct state_view *state = run->shard->context->state;
    for (const struct old_row *row = run->savepoint->latest_row; row != NULL; row = row->earlier) {
        struct slice value;
        if (row->appended_bytes > 0) {
            ASSERT(state_get(state, row->key, &value));
            state_put(state, row->key, slice_make(value.data, value.size - row->appended_bytes));
        } else if (row->existed) {
            state_put(state, row->key, row->value);
        } else {
            state_delete(state, row->key);
        }
    }
    *run->header = run->savepoint->header;
    run->savepoint = NULL;
    run->change_count = 0;
}

bool kv_refuse_for_work(uint64_t max_work, struct status *status)
{
    return status_fail(status, REASON_TOO_LARGE,
                       "the call would go through more than %" PRIu64
                       " MiB of one shard's data, deleted "
                       "keys included; split it, or use Scan or Delete, which work in pages",
                       max_work / MIB);
}

bool kv_run_check_work(const struct kv_run *run, struct status *status)
{
    return run->work <= KV_COMMAND_WORK || kv_refuse_for_work(KV_COMMAND_WORK, status);
}

bool kv_refuse_for_room(struct status *status)
{
    return status_fail(status, REASON_TOO_LARGE,
                       "the reply would hold more than %d bytes of keys and values; ask for fewer "
                       "in one call",
                       KV_REPLY_ROOM_BYTES);
}

bool kv_refuse_to_repeat(struct status *status)
{
    return status_fail(status, REASON_OUTCOME_UNKNOWN,
                       "the request took effect earlier, but this reply has no room for its "
                       "result; send it again alone");
}

bool kv_run_take_room(struct kv_run *run, size_t bytes, struct status *status)
{
    if (bytes > run->reply_room) {
        return kv_refuse_for_room(status);
    }
    run->reply_room -= bytes;
    return true;
}

struct key_span kv_shard_get_range(const struct kv_shard *shard)
{
    return (struct key_span){slice_from_field(shard->shape->range_start),
                             slice_from_field(shard->shape->range_end)};
}

bool kv_shard_owns(const struct kv_shard *shard, struct slice key)
{
    return key_layout_is_within(&shard->layout, kv_shard_get_range(shard), key);
}

bool kv_shard_has_leftovers(const struct kv_shard *shard)
{
    return shard->shape->phase == KV_PHASE(HANDING_OVER) ||
           shard->shape->phase == KV_PHASE(RELEASING);
}

void kv_shard_load_shape(struct kv_shard *shard, struct slice packed)
{
    flotilla__disk__v1__kv_shape__free_unpacked(shard->shape, NULL);
    shard->shape = flotilla__disk__v1__kv_shape__unpack(NULL, packed.size, packed.data);
    kv_shard_require_sound(shard, shard->shape != NULL);
}

void kv_run_set_shape(struct kv_run *run, const KvShape *shape)
{
    ASSERT(run->savepoint == NULL);
    struct slice packed = message_pack(&shape->base, run->arena);
    kv_row_put(run, buffer_slice(kv_row_start_key(run, KV_TABLE_SHAPE)), packed);
    kv_shard_load_shape(run->shard, packed);
}

static bool refuse_stale_route(struct status *status)
{
    return status_fail(status, REASON_STALE_ROUTE, "the key has moved to another shard; try again");
}

bool kv_shard_check_unit(const struct kv_shard *shard, struct slice unit, struct status *status)
{
    return kv_shard_owns(shard, unit) || refuse_stale_route(status);
}

bool kv_shard_check_key(const struct kv_shard *shard, struct slice key, struct status *status)
{
    if (key.size == 0 || key.size > LIMIT_KEY_BYTES) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "a key has 1 to %d bytes",
                           LIMIT_KEY_BYTES);
    }
    return kv_shard_check_unit(shard, key, status);
}

bool kv_shard_check_span(const struct kv_shard *shard, const KvSpan *span, struct status *status)
{
    if (span == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the operation has no span of keys");
    }
    struct key_span keys = kv_span_get_keys(span);
    struct key_span hashes = kv_span_get_hashes(span);
    return key_span_is_empty(keys) ||
           key_span_covers(kv_shard_get_range(shard), shard->layout.hashed ? hashes : keys) ||
           refuse_stale_route(status);
}

bool kv_shard_check_range(const struct kv_shard *shard, struct key_span range,
                          struct status *status)
{
    return (shard->shape->phase != KV_PHASE(FROZEN) &&
            key_span_covers(kv_shard_get_range(shard), range)) ||
           status_fail(status, REASON_STALE_ROUTE, "the keys are moving to another shard");
}

void kv_shard_stop_damaged(const struct kv_shard *shard)
{
    fatal_stop(FATAL_STATE_MACHINE, "the state of shard group %" PRIu64 " is damaged",
               shard->context->group_id);
}

struct buffer *kv_row_start_key(struct kv_run *run, enum kv_table table)
{
    buffer_clear(&run->row_key);
    buffer_append_u8(&run->row_key, (uint8_t)table);
    return &run->row_key;
}

bool kv_row_get(struct kv_run *run, struct slice key, struct slice *value)
{
    bool found = state_get(run->shard->context->state, key, value);
    run->work += KV_READ_WORK + key.size + (found ? value->size : 0);
    return found;
}

static void prepare_write(struct kv_run *run, struct slice key, size_t value_bytes, bool appends)
{
    ASSERT(run->entry != NULL);
    run->work += KV_WRITE_WORK + key.size + value_bytes;
    if (run->savepoint == NULL) {
        return;
    }
    struct old_row *row = ARENA_NEW(run->arena, struct old_row);
    row->key = arena_copy(run->arena, key);
    row->appended_bytes = appends ? value_bytes : 0;
    row->existed = !appends && state_get(run->shard->context->state, key, &row->value);
    row->value = row->existed ? arena_copy(run->arena, row->value) : SLICE_EMPTY;
    row->earlier = run->savepoint->latest_row;
    run->savepoint->latest_row = row;
}

void kv_row_put(struct kv_run *run, struct slice key, struct slice value)
{
    prepare_write(run, key, value.size, false);
    state_put(run->shard->context->state, key, value);
}

void kv_row_append(struct kv_run *run, struct slice key, struct slice tail)
{
    prepare_write(run, key, tail.size, true);
    state_append(run->shard->context->state, key, tail);
}

void kv_row_delete(struct kv_run *run, struct slice key)
{
    prepare_write(run, key, 0, false);
    state_delete(run->shard->context->state, key);
}

static struct slice join(struct arena *arena, struct slice head, struct slice tail)
{
    uint8_t *bytes = arena_bytes(arena, head.size + tail.size);
    slice_copy_to(head, bytes);
    slice_copy_to(tail, bytes + head.size);
    return slice_make(bytes, head.size + tail.size);
}

struct state_cursor *kv_rows_open(struct kv_run *run, struct slice prefix, struct key_span span,
                                  bool reverse)
{
    struct slice start = join(run->arena, prefix, span.start);
    struct slice end = span.end.size > 0 ? join(run->arena, prefix, span.end)
                                         : key_span_of_prefix(prefix, run->arena).end;
    run->work += KV_SEEK_WORK + start.size + end.size;
    return state_cursor_open(run->shard->context->state, start, end, reverse);
}

bool kv_rows_next(struct kv_run *run, struct state_cursor *cursor, struct slice *key,
                  struct slice *value)
{
    if (!state_cursor_next(cursor, key, value)) {
        return false;
    }
    run->work += KV_READ_WORK + key->size + value->size;
    return true;
}

struct slice kv_rows_visit(struct kv_run *run, struct slice start, enum kv_table last_table,
                           uint64_t max_work, kv_row_visitor *visit, void *context)
{
    uint8_t end = (uint8_t)(last_table + 1);
    struct key_span span = {start, slice_make(&end, 1)};
    if (key_span_is_empty(span)) {
        return SLICE_EMPTY;
    }
    struct state_cursor *cursor = kv_rows_open(run, SLICE_EMPTY, span, false);
    uint64_t work_limit = run->work + max_work;
    struct slice rest = SLICE_EMPTY;
    struct slice key;
    struct slice value;
    for (bool first = true; kv_rows_next(run, cursor, &key, &value); first = false) {
        if (run->work > work_limit && !first) {
            rest = arena_copy(run->arena, key);
            break;
        }
        visit(run, key, value, context);
    }
    state_cursor_close(cursor);
    return rest;
}

struct slice kv_row_get_subject(struct slice key)
{
    struct reader reader = reader_make(slice_skip(key, 1));
    return key.data[0] == KV_TABLE_LATEST ? reader.rest : reader_take_sized(&reader);
}
