/* A lane's copies, and the progress that each one stores. */
#include "groups/mirror/lane.h"

/* The mirror's bound, less the rest of the progress. */
enum { MAX_CURSOR_BYTES = 255 * KIB };

/* Right only while `copy` is the last in the queue. */
static Flotilla__V1__MirrorProgress *describe_progress(const struct lane *lane, struct copy *copy)
{
    Flotilla__V1__MirrorProgress *progress =
        message_create(&flotilla__v1__mirror_progress__descriptor, &copy->arena);
    progress->time_ms = MAX(lane->time_ms, copy->time_ms);
    struct buffer cursor = {0};
    if (feed_cursor_count_parts(&lane->cursor) > 0) {
        feed_cursor_encode(&lane->cursor, &cursor);
    }
    if (cursor.size <= MAX_CURSOR_BYTES) {
        progress->cursor = copy_keep(copy, slice_to_field(buffer_slice(&cursor)));
    }
    buffer_free(&cursor);
    progress->whole = lane->log.whole && !copy->ends_inside_proposal;
    progress->index_length = lane->log.index_length;
    if (progress->index_length > 0) {
        progress->index_hash =
            copy_keep(copy, slice_to_field(slice_make(lane->log.index_hash, FEED_HASH_BYTES)));
    }
    return progress;
}

struct copy *lane_add_copy(struct lane *lane)
{
    struct copy *last = TAILQ_LAST(&lane->queue, copy_queue);
    struct copy *copy = ALLOC(struct copy);
    if (lane_is_log(lane)) {
        flotilla__v1__copy_records_request__init(&copy->log);
        if (last != NULL && last->log.progress == NULL) {
            last->log.progress = describe_progress(lane, last);
        }
    } else {
        flotilla__v1__copy_changes_request__init(&copy->keys);
    }
    TAILQ_INSERT_TAIL(&lane->queue, copy, link);
    return copy;
}

void lane_count_bytes(struct lane *lane, struct copy *copy, size_t bytes)
{
    copy->bytes += bytes;
    lane->commons->queued_bytes += bytes;
}

void lane_add_row(struct lane *lane, struct copy *copy, void *row, size_t bytes)
{
    VECTOR_PUSH(&copy->rows, row);
    lane_count_bytes(lane, copy, bytes);
}

bool lane_has_room(const struct lane *lane, const struct copy *copy, size_t bytes)
{
    return copy->bytes == 0 || copy->bytes + bytes <= lane->commons->options.max_copy_bytes;
}

struct copier_call lane_prepare_copy(struct lane *lane)
{
    struct copy *copy = TAILQ_FIRST(&lane->queue);
    copy->takes_rows = false;
    if (!lane_is_log(lane)) {
        copy->keys.handle = &lane->handle;
        copy->keys.changes = (Flotilla__V1__Change **)copy->rows.items;
        copy->keys.n_changes = copy->rows.count;
        /* Shards keep their own revisions, so the cursor may lag. */
        copy->keys.progress = TAILQ_NEXT(copy, link) == NULL ? describe_progress(lane, copy) : NULL;
        return (struct copier_call){COPIER_COPY_CHANGES, &copy->keys.base};
    }
    copy->log.handle = &lane->handle;
    copy->log.copy_count = lane->log.copy_count;
    copy->log.records = (Flotilla__V1__FeedRecord **)copy->rows.items;
    copy->log.n_records = copy->rows.count;
    if (copy->log.progress == NULL) {
        copy->log.progress = describe_progress(lane, copy);
    }
    if (copy->log.checkpoint != NULL) {
        copy->log.checkpoint->upload = lane->log.upload;
    }
    return (struct copier_call){COPIER_COPY_RECORDS, &copy->log.base};
}

static void free_copy(struct lane *lane, struct copy *copy)
{
    lane->commons->queued_bytes -= copy->bytes;
    VECTOR_FREE(&copy->rows);
    arena_free(&copy->arena);
    free(copy);
}

void lane_remove_copy(struct lane *lane)
{
    struct copy *copy = TAILQ_FIRST(&lane->queue);
    TAILQ_REMOVE(&lane->queue, copy, link);
    lane->time_ms = MAX(lane->time_ms, copy->time_ms);
    lane->commons->row_count += copy->rows.count;
    free_copy(lane, copy);
}

void lane_clear_queue(struct lane *lane)
{
    for (struct copy *copy = TAILQ_FIRST(&lane->queue), *next; copy != NULL; copy = next) {
        next = TAILQ_NEXT(copy, link);
        free_copy(lane, copy);
    }
    TAILQ_INIT(&lane->queue);
}
