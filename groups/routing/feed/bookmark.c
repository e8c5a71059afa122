/* Encodes bookmarks, and lays overlapping ones over each other. */
#include "groups/routing/feed/bookmark.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/reader.h"
#include "groups/common/limits.h"

enum {
    VERSION = 1,
    CHECKSUM_BYTES = 4,
    MAX_BYTES = 2 * LIMIT_KEY_BYTES + 256, /* Its range comes back in every frame. */
};

void bookmark_encode(const struct bookmark *bookmark, struct buffer *bytes)
{
    buffer_clear(bytes);
    buffer_append_u8(bytes, VERSION);
    buffer_append_u64(bytes, bookmark->lineage.cluster_id);
    buffer_append_u64(bytes, bookmark->lineage.epoch);
    buffer_append_u64(bytes, bookmark->source);
    buffer_append_u32(bytes, bookmark->filter);
    buffer_append_varint(bytes, bookmark->mark);
    buffer_append_sized(bytes, bookmark->range.start);
    buffer_append_sized(bytes, bookmark->range.end);
    buffer_append_u32(bytes, checksum_crc32c(buffer_slice(bytes)));
}

static bool is_intact(struct slice bytes)
{
    if (bytes.size <= CHECKSUM_BYTES || bytes.size > MAX_BYTES) {
        return false;
    }
    struct reader reader = reader_make(bytes);
    uint32_t checksum = checksum_crc32c(reader_take(&reader, bytes.size - CHECKSUM_BYTES));
    return checksum == reader_take_u32(&reader);
}

bool bookmark_decode(struct slice bytes, struct bookmark *bookmark, struct status *status)
{
    bool intact = is_intact(bytes);
    struct reader reader = reader_make(bytes);
    if (reader_take_u8(&reader) != VERSION && intact) {
        return status_fail(status, REASON_VERSION_UNSUPPORTED,
                           "the cursor is from a later version; use a node that has been upgraded");
    }
    bookmark->lineage.cluster_id = reader_take_u64(&reader);
    bookmark->lineage.epoch = reader_take_u64(&reader);
    bookmark->source = reader_take_u64(&reader);
    bookmark->filter = reader_take_u32(&reader);
    bookmark->mark = reader_take_varint(&reader);
    bookmark->range.start = reader_take_sized(&reader);
    bookmark->range.end = reader_take_sized(&reader);
    reader_take(&reader, CHECKSUM_BYTES);
    return (intact && reader_is_done(&reader) && !key_span_is_empty(bookmark->range)) ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "the cursor is damaged; pass the values of positions as they were given");
}

uint64_t bookmark_name_part(uint64_t source, struct key_span range)
{
    return checksum_hash64(range.end, checksum_hash64(range.start, source));
}

/* ---- Covering. Each bound starts a cell, and the furthest bookmarks claim their cells first. */

struct cells {
    struct slice *starts;
    size_t count;
    const struct bookmark **owners;
    size_t *skips; /* From a cell towards the next that has no owner. */
};

static int compare_bounds(const void *a, const void *b)
{
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

/* Equal ones keep their order, so that the outcome does not depend on the C library. */
static int compare_furthest_first(const void *left, const void *right)
{
    const struct bookmark *a = *(const struct bookmark *const *)left;
    const struct bookmark *b = *(const struct bookmark *const *)right;
    return a->mark != b->mark ? (a->mark < b->mark) - (a->mark > b->mark) : (a > b) - (a < b);
}

static struct cells make_cells(const struct bookmark *bookmarks, size_t count,
                               struct key_span reach, struct arena *arena)
{
    struct slice *starts = ARENA_ARRAY(arena, struct slice, 2 * count + 1);
    size_t start_count = 0;
    starts[start_count++] = reach.start;
    for (size_t i = 0; i < 2 * count; i++) {
        struct slice bound = i < count ? bookmarks[i].range.start : bookmarks[i - count].range.end;
        if (key_span_contains(reach, bound)) {
            starts[start_count++] = bound;
        }
    }
    qsort(starts, start_count, sizeof *starts, compare_bounds);
    struct cells cells = {.starts = starts, .count = 1};
    for (size_t i = 1; i < start_count; i++) {
        if (!slice_equal(starts[i], starts[cells.count - 1])) {
            starts[cells.count++] = starts[i];
        }
    }
    cells.owners = ARENA_ARRAY(arena, const struct bookmark *, cells.count);
    cells.skips = ARENA_ARRAY(arena, size_t, cells.count + 1);
    for (size_t i = 0; i <= cells.count; i++) {
        cells.skips[i] = i;
    }
    return cells;
}

static size_t find_free_cell(const struct cells *cells, size_t cell)
{
    while (cells->skips[cell] != cell) {
        cells->skips[cell] = cells->skips[cells->skips[cell]];
        cell = cells->skips[cell];
    }
    return cell;
}

static void claim_cells(const struct cells *cells, const struct bookmark *bookmark,
                        struct key_span range)
{
    const struct slice *first =
        bsearch(&range.start, cells->starts, cells->count, sizeof *first, compare_bounds);
    size_t cell = find_free_cell(cells, (size_t)(first - cells->starts));
    while (cell < cells->count && key_span_contains(range, cells->starts[cell])) {
        cells->owners[cell] = bookmark;
        cells->skips[cell] = cell + 1;
        cell = find_free_cell(cells, cell);
    }
}

size_t bookmarks_cover(const struct bookmark *bookmarks, size_t count, struct key_span reach,
                       struct bookmark_stretch **stretches, struct arena *arena)
{
    struct cells cells = make_cells(bookmarks, count, reach, arena);
    const struct bookmark **order = ARENA_ARRAY(arena, const struct bookmark *, count);
    for (size_t i = 0; i < count; i++) {
        order[i] = &bookmarks[i];
    }
    qsort(order, count, sizeof *order, compare_furthest_first);
    for (size_t i = 0; i < count; i++) {
        struct key_span range = key_span_intersect(order[i]->range, reach);
        if (!key_span_is_empty(range)) {
            claim_cells(&cells, order[i], range);
        }
    }

    struct bookmark_stretch *made = ARENA_ARRAY(arena, struct bookmark_stretch, cells.count);
    size_t made_count = 0;
    for (size_t i = 0; i < cells.count; i++) {
        if (i == 0 || cells.owners[i] != cells.owners[i - 1]) {
            made[made_count++] =
                (struct bookmark_stretch){{.start = cells.starts[i]}, cells.owners[i]};
        }
        made[made_count - 1].range.end = i + 1 < cells.count ? cells.starts[i + 1] : reach.end;
    }
    *stretches = made;
    return made_count;
}
