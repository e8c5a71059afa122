/* A short list, in the order of the recoveries. */
#include "groups/machines/catalog/catalog_breaks.h"

#include "base/macros.h"
#include "base/message.h"

typedef Flotilla__Disk__V1__HistoryBreak HistoryBreak;

struct key_span catalog_get_break_range(const HistoryBreak *history_break)
{
    return (struct key_span){slice_from_field(history_break->range_start),
                             slice_from_field(history_break->range_end)};
}

static void widen(HistoryBreak *wider, const HistoryBreak *other)
{
    struct key_span a = catalog_get_break_range(wider);
    struct key_span b = catalog_get_break_range(other);
    if (slice_compare(b.start, a.start) < 0) {
        wider->range_start = other->range_start;
    }
    if (a.end.size > 0 && (b.end.size == 0 || slice_compare(b.end, a.end) > 0)) {
        wider->range_end = other->range_end;
    }
    wider->revision = MAX(wider->revision, other->revision);
    wider->gap = wider->gap || other->gap || wider->former_group_id != other->former_group_id;
}

static bool goes_on_with(const HistoryBreak *earlier, const HistoryBreak *later)
{
    return earlier->revision == later->revision && earlier->gap == later->gap &&
           earlier->former_group_id == later->former_group_id && earlier->range_end.len > 0 &&
           slice_equal(slice_from_field(earlier->range_end), slice_from_field(later->range_start));
}

void catalog_note_break(Flotilla__Disk__V1__CatalogSource *source, struct renewal renewal,
                        uint64_t revision, struct arena *arena)
{
    HistoryBreak *added = message_create(&flotilla__disk__v1__history_break__descriptor, arena);
    added->range_start = slice_to_field(renewal.range.start);
    added->range_end = slice_to_field(renewal.range.end);
    added->revision = revision;
    added->gap = renewal.is_gap;
    added->former_group_id = renewal.former_group_id;

    size_t count = source->n_breaks;
    if (count > 0 && goes_on_with(source->breaks[count - 1], added)) {
        widen(source->breaks[count - 1], added);
        return;
    }
    size_t first = 0;
    if (count >= CATALOG_MAX_BREAKS) {
        widen(source->breaks[1], source->breaks[0]);
        first = 1;
    }
    HistoryBreak **breaks = ARENA_ARRAY(arena, HistoryBreak *, count + 1);
    source->n_breaks = 0;
    for (size_t i = first; i <= count; i++) {
        breaks[source->n_breaks++] = i < count ? source->breaks[i] : added;
    }
    source->breaks = breaks;
}
