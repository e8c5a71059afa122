/* Judges records, checkpoints and indexes as they arrive. */
#include "tests/sim/checks/log_view.h"

#include <inttypes.h>

#include "base/message.h"
#include "tests/sim/sim.h"

#define START(name) FLOTILLA__V1__SELECTION__START_##name
#define REQUIRE(view, condition, format, ...)                                                     \
    SIM_REQUIRE(condition, "selection %" PRIu64 ", g%" PRIu64 ": " format, (view)->selection->id, \
                (view)->group_id, __VA_ARGS__)

struct window {
    uint64_t lowest;
    uint64_t highest;
};

static const struct log_story *get_story(const struct log_view *view)
{
    return chronicle_get_log(view->sim, view->group_id);
}

/* Where the selection's own start may lie, if it was found at any time since it was sent. */
static struct window find_start(const struct log_view *view)
{
    const struct log_story *story = get_story(view);
    const Flotilla__V1__Selection *selection = view->selection;
    uint64_t end_then = 0;
    uint64_t older_count = 0;
    VECTOR_FOREACH (record, &story->records) {
        end_then += record->serial < view->start_serial;
        older_count += record->time_ms < selection->since_time_ms;
    }
    switch (selection->start_case) {
    case START(FROM_OFFSET):
        return (struct window){selection->from_offset, selection->from_offset};
    case START(CONTENTS):
        return (struct window){0, story->oldest_offset};
    case START(SINCE_TIME_MS):
        return story->times.is_broken ? (struct window){0, story->records.count}
                                      : (struct window){MIN(older_count, end_then), older_count};
    default:
        return (struct window){end_then, story->records.count};
    }
}

static struct window find_window(const struct log_view *view)
{
    if (view->is_placed) {
        return (struct window){view->lowest, view->highest};
    }
    uint64_t oldest_offset = get_story(view)->oldest_offset;
    if (view->must_start_at_oldest) {
        return (struct window){0, oldest_offset};
    }
    struct window window = find_start(view);
    return view->may_start_at_oldest ? (struct window){0, MAX(window.highest, oldest_offset)}
                                     : window;
}

static void place(struct log_view *view, struct window window)
{
    view->is_placed = true;
    view->lowest = window.lowest;
    view->highest = window.highest;
}

void log_view_take_records(struct log_view *view, Flotilla__V1__FeedRecord *const *records,
                           size_t count, struct slice index_hash)
{
    const struct log_story *story = get_story(view);
    place(view, find_window(view));
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = records[i]->offset;
        struct window due = find_window(view);
        REQUIRE(view, offset >= due.lowest && offset <= due.highest,
                "offset %" PRIu64 " came where %" PRIu64 " to %" PRIu64 " was due", offset,
                due.lowest, due.highest);
        REQUIRE(view, offset < story->records.count, "offset %" PRIu64 " was never applied",
                offset);
        const struct log_record *made = &story->records.items[offset];
        REQUIRE(view,
                slice_equal(slice_from_field(records[i]->data), made->data) &&
                    records[i]->time_ms == made->time_ms,
                "offset %" PRIu64 " is not as it was applied", offset);
        REQUIRE(view, slice_equal(index_hash, log_story_get_hash(story, made->index_count)),
                "offset %" PRIu64 " came under another index than its own", offset);
        REQUIRE(view, i + 1 < count || made->ends_proposal,
                "the proposal of offset %" PRIu64 " is torn", offset);
        place(view, (struct window){offset + 1, offset + 1});
    }
}

void log_view_take_checkpoint(struct log_view *view, uint64_t next_offset, struct slice bytes)
{
    const struct log_story *story = get_story(view);
    REQUIRE(view, log_story_has_checkpoint(story, next_offset, bytes),
            "no such checkpoint was written for offset %" PRIu64, next_offset);
    uint64_t lowest = find_window(view).lowest;
    REQUIRE(view, lowest < story->oldest_offset && lowest < next_offset,
            "a checkpoint for offset %" PRIu64 " came where record %" PRIu64 " could have",
            next_offset, lowest);
    place(view, (struct window){next_offset, next_offset});
    SIM_REACH(view->sim, FEED_CHECKPOINT);
}

void log_view_take_index(const struct log_view *view, const Flotilla__V1__Index *index)
{
    const struct log_story *story = get_story(view);
    struct slice hash = slice_from_field(index->hash);
    bool is_true = index->blob.len == 0 && index->base_hash.len == 0 &&
                   slice_equal(hash, log_story_get_hash(story, 0));
    for (size_t i = 0; i < story->indexes.count && !is_true; i++) {
        const struct index_change *made = &story->indexes.items[i];
        is_true = slice_equal(hash, made->hash) &&
                  slice_equal(slice_from_field(index->blob), made->blob) &&
                  slice_equal(slice_from_field(index->base_hash),
                              made->is_delta ? log_story_get_hash(story, i) : SLICE_EMPTY);
    }
    REQUIRE(view, is_true, "%s", "an index came that no writer set");
}

bool log_view_lacks_history(const struct log_view *view)
{
    return find_window(view).lowest < get_story(view)->lost_offset;
}

uint64_t log_view_find_debt_us(const struct log_view *view)
{
    const struct log_story *story = get_story(view);
    uint64_t offset = find_window(view).highest;
    return offset < story->records.count ? story->records.items[offset].applied_us : UINT64_MAX;
}
