/* Finds where a trim ends. The map settles that between spans; inside one, its entry is read. */
#include "groups/machines/log/log_retention.h"

#include "base/macros.h"
#include "groups/machines/log/held_records.h"

enum { MAX_SPANS_A_TICK = 64 * 1024 };

struct search {
    struct log_place least;
    struct log_place found;
};

static bool stop_at_least(void *context, const struct held_record *record)
{
    struct search *search = context;
    if (record->start.offset < search->least.offset || record->start.bytes < search->least.bytes) {
        return true;
    }
    search->found = record->start;
    return false;
}

/* The first place in the span that is at or beyond `least`, in both offset and bytes. */
static struct log_place find_place(const struct offset_map *map, const struct log_span *span,
                                   struct log_place least)
{
    if (span->start.offset >= least.offset && span->start.bytes >= least.bytes) {
        return span->start;
    }
    struct search search = {least, span->end};
    if (span->end.offset - span->start.offset > 1) {
        held_records_visit(map, MAX(span->start.offset, least.offset), stop_at_least, &search);
    }
    return search.found;
}

void log_retention_trim_to(struct offset_map *map, uint64_t offset)
{
    if (offset <= map->oldest.offset) {
        return;
    }
    struct span_cursor cursor;
    span_cursor_open(&cursor, map, offset);
    const struct log_span *span = span_cursor_next(&cursor);
    struct log_place place =
        span != NULL ? find_place(map, span, (struct log_place){.offset = offset}) : map->end;
    span_cursor_close(&cursor);
    offset_map_trim(map, place);
}

static uint64_t get_expiry(const struct log_retention *retention, uint64_t appended_ms)
{
    bool expires =
        retention->max_age_ms > 0 && retention->max_age_ms < MACHINE_NO_DEADLINE - appended_ms;
    return expires ? appended_ms + retention->max_age_ms : MACHINE_NO_DEADLINE;
}

/* The earliest place that leaves no more than max_bytes after it. */
static struct log_place get_size_bound(const struct log_retention *retention,
                                       const struct offset_map *map)
{
    struct log_place bound = map->oldest;
    if (retention->max_bytes > 0 && map->end.bytes - bound.bytes > retention->max_bytes) {
        bound.bytes = map->end.bytes - retention->max_bytes;
    }
    return bound;
}

uint64_t log_retention_get_deadline(const struct log_retention *retention,
                                    const struct offset_map *map)
{
    if (offset_map_is_empty(map)) {
        return MACHINE_NO_DEADLINE;
    }
    bool too_large = get_size_bound(retention, map).bytes > map->oldest.bytes;
    uint64_t due_ms = too_large ? 0 : get_expiry(retention, map->oldest_clock_ms);
    return MAX(due_ms, retention->rests_until_ms);
}

void log_retention_enforce(struct log_retention *retention, struct offset_map *map,
                           uint64_t clock_ms)
{
    if (clock_ms < log_retention_get_deadline(retention, map)) {
        return;
    }
    struct log_place bound = get_size_bound(retention, map);
    struct log_place place = map->oldest;
    struct span_cursor cursor;
    span_cursor_open(&cursor, map, place.offset);
    for (size_t count = 0; count < MAX_SPANS_A_TICK; count++) {
        const struct log_span *span = span_cursor_next(&cursor);
        if (span != NULL &&
            (span->end.bytes <= bound.bytes || get_expiry(retention, span->clock_ms) <= clock_ms)) {
            place = span->end;
            continue;
        }
        place = span != NULL ? find_place(map, span, bound) : place;
        retention->rests_until_ms = clock_ms + LOG_RETENTION_STEP_MS;
        break;
    }
    span_cursor_close(&cursor);
    offset_map_trim(map, place);
}
