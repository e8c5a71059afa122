/* What one subscriber has been told of a log group, held against the chronicle.
 *
 * A position is opaque, so until the first record the view knows only between which offsets the
 * subscriber may stand. One that is ahead of its records shows as a gap once it is resumed from. */
#pragma once

#include "flotilla/v1/feed.pb-c.h"
#include "tests/sim/checks/chronicle.h"

/* It owns nothing, and so may be copied. */
struct log_view {
    struct sim *sim;
    uint64_t group_id;
    const Flotilla__V1__Selection *selection;
    uint64_t start_serial; /* The chronicle's, when the selection was last sent. */
    /* A prefix may have taken it in from its start, or from the selection's. */
    bool may_start_at_oldest;
    bool must_start_at_oldest;

    bool is_placed; /* Its next record is from `lowest` to `highest`. */
    uint64_t lowest;
    uint64_t highest;
};

/* Whole proposals or none, with a position. They were sent as being under the index with this hash.
 */
void log_view_take_records(struct log_view *view, Flotilla__V1__FeedRecord *const *records,
                           size_t count, struct slice index_hash);
void log_view_take_checkpoint(struct log_view *view, uint64_t next_offset, struct slice bytes);
void log_view_take_index(const struct log_view *view, const Flotilla__V1__Index *index);

/* Whether records that it may need have been gone, with no checkpoint to stand for them. */
bool log_view_lacks_history(const struct log_view *view);

/* When the oldest record that it certainly is owed was applied, or UINT64_MAX. */
uint64_t log_view_find_debt_us(const struct log_view *view);
