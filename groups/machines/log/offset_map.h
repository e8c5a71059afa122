/* Maps a log group's offsets to the Raft entries that hold their records.
 *
 * A span is a stretch of accepted proposals inside one entry, so refused ones fall between spans.
 * Spans are packed into blocks of a few bytes each. A full block gets a state key; the one being
 * filled is saved with the rest of the map, so no byte depends on when that happened.
 *
 *   0x02 | u64 end offset -> first offset | bytes before it | spans
 *   span:  rise in index | in clock | in wall time | body position | records | bytes (all varints)
 */
#pragma once

#include "base/reader.h"
#include "groups/machines/machine.h"

/* A point between two records: how many records, and bytes of records, ever came before it. */
struct log_place {
    uint64_t offset;
    uint64_t bytes;
};

struct log_span {
    uint64_t index;
    uint64_t clock_ms;
    uint64_t latest_wall_ms; /* The highest time of any record so far, so that it never falls. */
    uint64_t body_position;  /* Of its first proposal. */
    struct log_place start;
    struct log_place end;
};

struct offset_map {
    const struct machine_context *context;
    struct log_place oldest;
    struct log_place end;
    /* Of the entry that holds the oldest record, if there is one. */
    uint64_t oldest_index;
    uint64_t oldest_clock_ms;
    /* Of the last span in the open block, or zero. */
    uint64_t newest_index;
    uint64_t newest_clock_ms;
    /* The highest time of any record, and of any that is trimmed. */
    uint64_t latest_wall_ms;
    uint64_t trimmed_wall_ms;
    uint64_t swept_offset; /* The blocks that end at or below it are deleted. */
    struct buffer open_block;
};

/* `map` starts with only its context set, which is also an empty map. */
void offset_map_decode(struct offset_map *map, struct reader *reader);
void offset_map_encode(const struct offset_map *map, struct buffer *bytes);
void offset_map_free(struct offset_map *map);

static inline bool offset_map_is_empty(const struct offset_map *map)
{
    return map->oldest.offset == map->end.offset;
}

/* The span starts at the map's end. */
void offset_map_append(struct offset_map *map, const struct log_span *span);

/* Forgets the records before `place`. */
void offset_map_trim(struct offset_map *map, struct log_place place);

/* Forgets all records, and goes on at an offset beyond the end. Those that are left out were
 * appended elsewhere, by `wall_ms`. */
void offset_map_skip(struct offset_map *map, uint64_t offset, uint64_t wall_ms);

/* The offset of the first record whose time is at least this, or the end. It is below the oldest if
 * that record is trimmed. */
uint64_t offset_map_find_time(const struct offset_map *map, uint64_t wall_ms);

/* Deletes a bounded number of the blocks that trims have left behind. */
void offset_map_sweep(struct offset_map *map);
bool offset_map_needs_sweep(const struct offset_map *map);

struct span_cursor {
    const struct offset_map *map;
    uint64_t from_offset;
    struct state_cursor *stored_blocks; /* NULL once the open block is reached. */
    struct reader block;
    struct log_span span;
};

/* Walks from the span that holds from_offset, which is not trimmed. The map must not change. */
void span_cursor_open(struct span_cursor *cursor, const struct offset_map *map,
                      uint64_t from_offset);
/* NULL at the end. The span lasts until the next call. */
const struct log_span *span_cursor_next(struct span_cursor *cursor);
void span_cursor_close(struct span_cursor *cursor);
