/* Files changes in bundles and single rows, and finds them again. */
#include "groups/machines/kv/kv_history_rows.h"

#include "base/reader.h"

enum { BUNDLE_REVISIONS = 16, MAX_BUNDLE_BYTES = 12 * KIB, DECODING_WORK = 32 };

static bool is_before(struct kv_place a, struct kv_place b)
{
    return a.revision != b.revision ? a.revision < b.revision : a.sequence < b.sequence;
}

static uint64_t find_bundle_start(struct kv_place place)
{
    return place.revision - place.revision % BUNDLE_REVISIONS;
}

static struct slice make_row_key(struct kv_run *run, struct kv_place place)
{
    struct buffer *key = kv_row_start_key(run, KV_TABLE_HISTORY);
    buffer_append_u64(key, place.revision);
    buffer_append_u32(key, place.sequence);
    return buffer_slice(key);
}

/* It sorts before the rows of all its revisions. */
static struct slice make_bundle_key(struct kv_run *run, struct kv_place place)
{
    struct buffer *key = kv_row_start_key(run, KV_TABLE_HISTORY);
    buffer_append_u64(key, find_bundle_start(place));
    return buffer_slice(key);
}

void kv_history_rows_add(struct kv_run *run, struct kv_place place, struct slice change)
{
    KvHeader *header = run->header;
    struct buffer *sized = &run->sized_change;
    buffer_clear(sized);
    buffer_append_sized(sized, change);
    bool is_first = place.revision >= header->bundle_end_revision;
    if (is_first) {
        header->bundle_end_revision = find_bundle_start(place) + BUNDLE_REVISIONS;
        header->bundle_room_bytes = MAX_BUNDLE_BYTES;
    }
    if (sized->size > header->bundle_room_bytes) {
        kv_row_put(run, make_row_key(run, place), buffer_slice(sized));
    } else if (is_first) {
        kv_row_put(run, make_bundle_key(run, place), buffer_slice(sized));
    } else {
        kv_row_append(run, make_bundle_key(run, place), buffer_slice(sized));
    }
    header->bundle_room_bytes -= MIN(sized->size, header->bundle_room_bytes);
    header->history_bytes += change.size;
}

static void take_change(struct kv_run *run, struct slice *row, struct kv_change *change)
{
    struct reader changes = reader_make(*row);
    struct reader reader = reader_make(reader_take_sized(&changes));
    *row = changes.rest;
    run->work += DECODING_WORK;
    change->stored_bytes = reader.rest.size;
    change->clock_ms = reader_take_varint(&reader);
    change->wall_ms = reader_take_varint(&reader);
    change->latest_wall_ms = change->wall_ms + reader_take_varint(&reader);
    change->key = reader_take_sized(&reader);
    bool decoded = kv_version_decode(reader_take_sized(&reader), &change->after);
    change->before = reader.rest;
    kv_shard_require_sound(run->shard, decoded && !reader.failed && !changes.failed);
}

/* Only the bytes of the wanted change count as work, since a bundle is read in one piece. */
static bool find_in_row(struct kv_run *run, struct slice key, struct kv_place place,
                        struct kv_change *change)
{
    struct slice row = SLICE_EMPTY;
    (void)state_get(run->shard->context->state, key, &row);
    run->work += KV_READ_WORK;
    while (row.size > 0) {
        take_change(run, &row, change);
        if (!is_before(change->after.place, place)) {
            run->work += change->stored_bytes;
            return !is_before(place, change->after.place);
        }
    }
    return false;
}

void kv_history_rows_read(struct kv_run *run, struct kv_place place, struct kv_change *change)
{
    kv_shard_require_sound(run->shard,
                           find_in_row(run, make_bundle_key(run, place), place, change) ||
                               find_in_row(run, make_row_key(run, place), place, change));
}

struct kv_history_walk kv_history_walk_open(struct kv_run *run, struct kv_place first,
                                            uint64_t until_revision)
{
    const KvHeader *header = run->header;
    struct kv_place oldest = {header->oldest_change_revision, header->oldest_change_sequence};
    struct kv_history_walk walk = {.run = run,
                                   .first = is_before(first, oldest) ? oldest : first,
                                   .until_revision = until_revision};
    if (walk.first.revision > until_revision) {
        return walk;
    }
    walk.row_key = arena_copy(run->arena, make_bundle_key(run, walk.first));
    struct slice row;
    if (state_get(run->shard->context->state, walk.row_key, &row)) {
        walk.rest = arena_copy(run->arena, row);
    }
    struct slice start = arena_copy(run->arena, make_row_key(run, walk.first));
    struct slice end = make_row_key(run, (struct kv_place){until_revision + 1, 0});
    walk.cursor = kv_rows_open(run, SLICE_EMPTY, (struct key_span){start, end}, false);
    return walk;
}

bool kv_history_walk_next(struct kv_history_walk *walk, struct kv_change *change)
{
    do {
        if (walk->rest.size == 0 &&
            (walk->cursor == NULL ||
             !state_cursor_next(walk->cursor, &walk->row_key, &walk->rest))) {
            return false;
        }
        take_change(walk->run, &walk->rest, change);
    } while (is_before(change->after.place, walk->first));
    walk->run->work += KV_READ_WORK + change->stored_bytes;
    return change->after.place.revision <= walk->until_revision;
}

void kv_history_walk_sweep(struct kv_history_walk *walk, const struct kv_change *change)
{
    KvHeader *header = walk->run->header;
    header->history_bytes -= change->stored_bytes;
    if (header->history_bytes == 0) {
        header->bundle_room_bytes = 0;
    }
    if (walk->rest.size == 0) {
        kv_row_delete(walk->run, walk->row_key);
    }
}

void kv_history_walk_close(struct kv_history_walk *walk)
{
    if (walk->cursor != NULL) {
        state_cursor_close(walk->cursor);
    }
}
