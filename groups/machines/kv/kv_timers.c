/* Keeps timers in order of their due time. The header has a floor under the first of them, which
 * removing a timer leaves alone: that may cost a tick with nothing to do, but never a search. */
#include "groups/machines/kv/kv_timers.h"

#include "base/reader.h"

/* Timers that are due this close together share a tick. */
enum { TIMER_GRAIN_MS = 100 };

struct slice kv_timer_encode(struct kv_timer timer, struct buffer *key)
{
    buffer_clear(key);
    buffer_append_u8(key, KV_TABLE_TIMERS);
    buffer_append_u64(key, timer.due_ms);
    buffer_append_u64(key, timer.lease);
    buffer_append(key, timer.subject);
    return buffer_slice(key);
}

static struct kv_timer decode_row_key(struct kv_run *run, struct slice key)
{
    struct reader reader = reader_make(slice_skip(key, 1));
    struct kv_timer timer;
    timer.due_ms = reader_take_u64(&reader);
    timer.lease = reader_take_u64(&reader);
    timer.subject = arena_copy(run->arena, reader.rest);
    kv_shard_require_sound(run->shard, !reader.failed);
    return timer;
}

void kv_timers_note(KvHeader *header, struct kv_timer timer)
{
    if (header->first_timer_ms == 0 || timer.due_ms < header->first_timer_ms) {
        header->first_timer_ms = timer.due_ms;
    }
}

void kv_timers_add(struct kv_run *run, struct kv_timer timer)
{
    kv_row_put(run, kv_timer_encode(timer, &run->row_key), SLICE_EMPTY);
    kv_timers_note(run->header, timer);
}

void kv_timers_remove(struct kv_run *run, struct kv_timer timer)
{
    kv_row_delete(run, kv_timer_encode(timer, &run->row_key));
}

static bool is_any_due(const struct kv_run *run)
{
    return run->header->first_timer_ms != 0 && run->header->first_timer_ms <= run->clock_ms;
}

bool kv_timers_fire(struct kv_run *run, uint64_t max_work, kv_timer_handler *handle)
{
    if (!is_any_due(run)) {
        return true;
    }
    uint64_t work_limit = run->work + max_work;
    struct slice first =
        kv_timer_encode((struct kv_timer){.due_ms = run->header->first_timer_ms}, &run->row_key);
    struct state_cursor *cursor = kv_rows_open(
        run, slice_make(first.data, 1), (struct key_span){.start = slice_skip(first, 1)}, false);
    run->header->first_timer_ms = 0;
    struct slice key;
    struct slice value;
    while (kv_rows_next(run, cursor, &key, &value)) {
        struct kv_timer timer = decode_row_key(run, key);
        if (timer.due_ms > run->clock_ms || run->work >= work_limit) {
            kv_timers_note(run->header, timer);
            break;
        }
        handle(run, timer);
    }
    state_cursor_close(cursor);
    return !is_any_due(run);
}

uint64_t kv_timers_get_deadline(const struct kv_shard *shard)
{
    uint64_t first_ms = shard->header.first_timer_ms;
    return first_ms == 0 ? MACHINE_NO_DEADLINE : roundup(first_ms, TIMER_GRAIN_MS);
}
