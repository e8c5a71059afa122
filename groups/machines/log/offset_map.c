/* Packs spans into blocks, finds them by offset, and deletes the blocks that were trimmed. */
#include "groups/machines/log/offset_map.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/macros.h"

enum { BLOCK_TAG = 0x02, FULL_BLOCK_BYTES = 512, MAX_SWEPT_BLOCKS = 1024 };

static void require_sound(const struct offset_map *map, bool sound)
{
    if (!sound) {
        fatal_stop(FATAL_STATE_MACHINE, "the offset map of group %" PRIu64 " is damaged",
                   map->context->group_id);
    }
}

static void append_place(struct buffer *bytes, struct log_place place)
{
    buffer_append_varint(bytes, place.offset);
    buffer_append_varint(bytes, place.bytes);
}

static struct log_place take_place(struct reader *reader)
{
    struct log_place place;
    place.offset = reader_take_varint(reader);
    place.bytes = reader_take_varint(reader);
    return place;
}

void offset_map_encode(const struct offset_map *map, struct buffer *bytes)
{
    append_place(bytes, map->oldest);
    append_place(bytes, map->end);
    buffer_append_varint(bytes, map->oldest_index);
    buffer_append_varint(bytes, map->oldest_clock_ms);
    buffer_append_varint(bytes, map->newest_index);
    buffer_append_varint(bytes, map->newest_clock_ms);
    buffer_append_varint(bytes, map->latest_wall_ms);
    buffer_append_varint(bytes, map->trimmed_wall_ms);
    buffer_append_varint(bytes, map->swept_offset);
    buffer_append_sized(bytes, buffer_slice(&map->open_block));
}

void offset_map_decode(struct offset_map *map, struct reader *reader)
{
    map->oldest = take_place(reader);
    map->end = take_place(reader);
    map->oldest_index = reader_take_varint(reader);
    map->oldest_clock_ms = reader_take_varint(reader);
    map->newest_index = reader_take_varint(reader);
    map->newest_clock_ms = reader_take_varint(reader);
    map->latest_wall_ms = reader_take_varint(reader);
    map->trimmed_wall_ms = reader_take_varint(reader);
    map->swept_offset = reader_take_varint(reader);
    buffer_assign(&map->open_block, reader_take_sized(reader));
}

void offset_map_free(struct offset_map *map)
{
    buffer_free(&map->open_block);
}

static struct slice make_block_key(struct buffer *key, uint64_t end_offset)
{
    buffer_append_u8(key, BLOCK_TAG);
    buffer_append_u64(key, end_offset);
    return buffer_slice(key);
}

/* Over the stored blocks that end above the first offset, and at or below the second. */
static struct state_cursor *open_blocks(const struct offset_map *map, uint64_t above_offset,
                                        uint64_t through_offset)
{
    struct buffer start = {0};
    struct buffer end = {0};
    struct state_cursor *blocks =
        state_cursor_open(map->context->state, make_block_key(&start, above_offset + 1),
                          make_block_key(&end, through_offset + 1), false);
    buffer_free(&start);
    buffer_free(&end);
    return blocks;
}

static void clear_open_block(struct offset_map *map)
{
    buffer_clear(&map->open_block);
    map->newest_index = 0;
    map->newest_clock_ms = 0;
}

static void store_open_block(struct offset_map *map)
{
    struct buffer key = {0};
    state_put(map->context->state, make_block_key(&key, map->end.offset),
              buffer_slice(&map->open_block));
    buffer_free(&key);
    clear_open_block(map);
}

void offset_map_append(struct offset_map *map, const struct log_span *span)
{
    ASSERT(span->start.offset == map->end.offset && span->end.offset > span->start.offset);
    if (offset_map_is_empty(map)) {
        map->oldest_index = span->index;
        map->oldest_clock_ms = span->clock_ms;
    }
    struct buffer *block = &map->open_block;
    uint64_t wall_before_ms = block->size == 0 ? 0 : map->latest_wall_ms;
    if (block->size == 0) {
        append_place(block, span->start);
    }
    buffer_append_varint(block, span->index - map->newest_index);
    buffer_append_varint(block, span->clock_ms - map->newest_clock_ms);
    buffer_append_varint(block, span->latest_wall_ms - wall_before_ms);
    buffer_append_varint(block, span->body_position);
    buffer_append_varint(block, span->end.offset - span->start.offset);
    buffer_append_varint(block, span->end.bytes - span->start.bytes);
    map->newest_index = span->index;
    map->newest_clock_ms = span->clock_ms;
    map->latest_wall_ms = span->latest_wall_ms;
    /* After a skip, this record bounds the time of those before it more closely. */
    map->trimmed_wall_ms = MIN(map->trimmed_wall_ms, span->latest_wall_ms);
    map->end = span->end;
    if (block->size >= FULL_BLOCK_BYTES) {
        store_open_block(map);
    }
}

/* Of a record that is held. */
static struct log_span find_span(const struct offset_map *map, uint64_t offset)
{
    struct span_cursor cursor;
    span_cursor_open(&cursor, map, offset);
    const struct log_span *found = span_cursor_next(&cursor);
    ASSERT(found != NULL);
    struct log_span span = *found;
    span_cursor_close(&cursor);
    return span;
}

void offset_map_trim(struct offset_map *map, struct log_place place)
{
    ASSERT(place.offset >= map->oldest.offset && place.offset <= map->end.offset);
    if (place.offset > map->oldest.offset) {
        map->trimmed_wall_ms = find_span(map, place.offset - 1).latest_wall_ms;
    }
    map->oldest = place;
    struct span_cursor cursor;
    span_cursor_open(&cursor, map, place.offset);
    const struct log_span *span = span_cursor_next(&cursor);
    map->oldest_index = span != NULL ? span->index : 0;
    map->oldest_clock_ms = span != NULL ? span->clock_ms : 0;
    span_cursor_close(&cursor);
    offset_map_sweep(map);
}

void offset_map_skip(struct offset_map *map, uint64_t offset, uint64_t wall_ms)
{
    ASSERT(offset > map->end.offset);
    clear_open_block(map);
    map->end.offset = offset;
    map->oldest = map->end;
    map->oldest_index = 0;
    map->oldest_clock_ms = 0;
    map->trimmed_wall_ms = MAX(wall_ms, map->latest_wall_ms);
}

uint64_t offset_map_find_time(const struct offset_map *map, uint64_t wall_ms)
{
    if (map->oldest.offset > 0 && wall_ms <= map->trimmed_wall_ms) {
        return map->oldest.offset - 1;
    }
    uint64_t low = map->oldest.offset;
    uint64_t high = map->end.offset;
    while (low < high) {
        struct log_span span = find_span(map, low + (high - low) / 2);
        if (span.latest_wall_ms < wall_ms) {
            low = span.end.offset;
        } else {
            high = MAX(low, span.start.offset);
        }
    }
    return low;
}

bool offset_map_needs_sweep(const struct offset_map *map)
{
    return map->swept_offset < map->oldest.offset;
}

void offset_map_sweep(struct offset_map *map)
{
    if (!offset_map_needs_sweep(map)) {
        return;
    }
    struct state_cursor *blocks = open_blocks(map, map->swept_offset, map->oldest.offset);
    for (size_t count = 0; count < MAX_SWEPT_BLOCKS; count++) {
        struct slice key;
        struct slice block;
        if (!state_cursor_next(blocks, &key, &block)) {
            map->swept_offset = map->oldest.offset;
            break;
        }
        struct reader after_tag = reader_make(slice_skip(key, 1));
        map->swept_offset = reader_take_u64(&after_tag);
        state_delete(map->context->state, key);
    }
    state_cursor_close(blocks);
}

static void enter_block(struct span_cursor *cursor, struct slice block)
{
    cursor->block = reader_make(block);
    cursor->span = (struct log_span){.end = take_place(&cursor->block)};
}

void span_cursor_open(struct span_cursor *cursor, const struct offset_map *map,
                      uint64_t from_offset)
{
    *cursor = (struct span_cursor){.map = map, .from_offset = from_offset};
    enter_block(cursor, buffer_slice(&map->open_block));
    bool open_block_suffices = map->open_block.size > 0 && cursor->span.end.offset <= from_offset;
    if (from_offset < map->end.offset && !open_block_suffices) {
        cursor->block = reader_make(SLICE_EMPTY);
        cursor->stored_blocks = open_blocks(map, from_offset, map->end.offset);
    }
}

static void enter_next_block(struct span_cursor *cursor)
{
    require_sound(cursor->map, cursor->stored_blocks != NULL);
    struct slice key;
    struct slice block;
    if (!state_cursor_next(cursor->stored_blocks, &key, &block)) {
        span_cursor_close(cursor);
        block = buffer_slice(&cursor->map->open_block);
    }
    enter_block(cursor, block);
}

const struct log_span *span_cursor_next(struct span_cursor *cursor)
{
    if (cursor->from_offset >= cursor->map->end.offset) {
        return NULL;
    }
    struct log_span *span = &cursor->span;
    do {
        if (cursor->block.rest.size == 0) {
            enter_next_block(cursor);
        }
        span->index += reader_take_varint(&cursor->block);
        span->clock_ms += reader_take_varint(&cursor->block);
        span->latest_wall_ms += reader_take_varint(&cursor->block);
        span->body_position = reader_take_varint(&cursor->block);
        span->start = span->end;
        span->end.offset += reader_take_varint(&cursor->block);
        span->end.bytes += reader_take_varint(&cursor->block);
        require_sound(cursor->map,
                      !cursor->block.failed && span->start.offset <= cursor->from_offset);
    } while (span->end.offset <= cursor->from_offset);
    cursor->from_offset = span->end.offset;
    return span;
}

void span_cursor_close(struct span_cursor *cursor)
{
    if (cursor->stored_blocks != NULL) {
        state_cursor_close(cursor->stored_blocks);
        cursor->stored_blocks = NULL;
    }
}
