/* Turns a keyspace's batches into copies, each of one range. */
#include "groups/mirror/lane.h"

enum {
    CHANGE_OVERHEAD_BYTES = 96, /* The most that its numbers and framing take. */
    MAX_PASSED_COPIES = 256,    /* In search of one that a batch can join. */
};

typedef Flotilla__V1__Change Change;
typedef Flotilla__V1__ShardRange Range;

static size_t measure_change(const Change *change)
{
    return change->key.len + (change->current != NULL ? change->current->value.len : 0) +
           CHANGE_OVERHEAD_BYTES;
}

static void add_change(struct lane *lane, struct copy *copy, const Change *change)
{
    Change *kept = ARENA_NEW(&copy->arena, Change);
    *kept = *change;
    kept->base.n_unknown_fields = 0;
    kept->key = copy_keep(copy, change->key);
    kept->previous = NULL;
    if (change->current != NULL) {
        kept->current = ARENA_NEW(&copy->arena, Flotilla__V1__KeyVersion);
        *kept->current = *change->current;
        kept->current->base.n_unknown_fields = 0;
        kept->current->value = copy_keep(copy, change->current->value);
    }
    lane_add_row(lane, copy, kept, measure_change(change));
}

static bool ends_after_start(const Range *a, const Range *b)
{
    return a->end.len == 0 ||
           slice_compare(slice_from_field(b->start), slice_from_field(a->end)) < 0;
}

/* Ranges have no order among each other, so a batch may overtake the copies of other ranges. */
static struct copy *find_copy_to_join(struct lane *lane, const struct feed_batch *batch)
{
    size_t bytes = 0;
    for (size_t i = 0; i < batch->change_count; i++) {
        bytes += measure_change(batch->changes[i]);
    }
    struct copy *copy = TAILQ_LAST(&lane->queue, copy_queue);
    for (size_t passed = 0; copy != NULL && passed < MAX_PASSED_COPIES; passed++) {
        const Range *range = copy->keys.range;
        if (ends_after_start(range, batch->range) && ends_after_start(batch->range, range)) {
            bool fits =
                copy->takes_rows && copy->bytes + bytes <= lane->commons->options.max_copy_bytes &&
                slice_equal(slice_from_field(range->start),
                            slice_from_field(batch->range->start)) &&
                slice_equal(slice_from_field(range->end), slice_from_field(batch->range->end));
            return fits ? copy : NULL;
        }
        copy = TAILQ_PREV(copy, copy_queue, link);
    }
    return NULL;
}

/* Takes as many changes as fit, and returns how many are done. */
static size_t add_piece(struct lane *lane, const struct feed_batch *batch, size_t done,
                        uint32_t piece)
{
    struct copy *copy = lane_add_copy(lane);
    while (done < batch->change_count &&
           lane_has_room(lane, copy, measure_change(batch->changes[done]))) {
        add_change(lane, copy, batch->changes[done++]);
    }
    Flotilla__V1__CopyChangesRequest *request = &copy->keys;
    request->range = message_create(&flotilla__v1__shard_range__descriptor, &copy->arena);
    request->range->start = copy_keep(copy, batch->range->start);
    request->range->end = copy_keep(copy, batch->range->end);
    request->revision = batch->revision;
    request->run = lane->run;
    request->continued = batch->continued || done < batch->change_count;
    request->contents = batch->kind == FEED_BATCH_CONTENTS;
    if (!request->contents) {
        request->piece = piece;
        copy->takes_rows = piece == 0 && !request->continued;
        return done;
    }
    request->after_key = copy_keep(copy, slice_to_field(buffer_slice(&lane->cut_key)));
    if (copy->rows.count > 0) {
        buffer_assign(&lane->cut_key, slice_from_field(batch->changes[done - 1]->key));
    }
    return done;
}

void lane_keys_take_batch(struct lane *lane, const struct feed_batch *batch)
{
    /* An empty batch may come in the middle of a cut. */
    if (batch->range == NULL || (batch->kind == FEED_BATCH_CHANGES && batch->change_count == 0 &&
                                 batch->position == NULL)) {
        return;
    }
    if (batch->first) {
        lane->run++;
        buffer_clear(&lane->cut_key);
    }
    if (batch->continued && batch->change_count == 0) {
        return;
    }
    struct copy *joined = batch->kind == FEED_BATCH_CHANGES ? find_copy_to_join(lane, batch) : NULL;
    if (joined != NULL) {
        for (size_t i = 0; i < batch->change_count; i++) {
            add_change(lane, joined, batch->changes[i]);
        }
        joined->keys.revision = MAX(joined->keys.revision, batch->revision);
        return;
    }
    size_t done = 0;
    uint32_t piece = 0;
    do {
        done = add_piece(lane, batch, done, piece++);
    } while (done < batch->change_count);
}
