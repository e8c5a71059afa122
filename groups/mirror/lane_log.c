/* Turns a log's batches into copies. The feed tells nothing of trims, nor of a checkpoint that the
 * reader does not need, so those follow from the copier's surveys. */
#include "base/sha256.h"
#include "groups/mirror/lane.h"

#define STEP(name) FLOTILLA__V1__CHECKPOINT_COPY__STEP_##name

enum { RECORD_OVERHEAD_BYTES = 32, MAX_TIME_STEPS = 3000, MAX_PIECE_BYTES = 1 * MIB };

typedef Flotilla__V1__FeedRecord Record;

static void drop_upload(struct lane_log *log)
{
    if (log->hashing != NULL) {
        sha256_destroy(log->hashing);
    }
    log->hashing = NULL;
    log->fetching = false;
}

void lane_log_free(struct lane *lane)
{
    struct lane_log *log = &lane->log;
    drop_upload(log);
    buffer_free(&log->checkpoint_hash);
    buffer_free(&log->fetched_hash);
    buffer_free(&log->page_token);
    arena_free(&log->index_arena);
    VECTOR_FREE(&log->index);
    *log = (struct lane_log){0};
}

void lane_log_start(struct lane *lane, const Flotilla__V1__OpenMirrorResponse *opened)
{
    lane_log_free(lane);
    struct lane_log *log = &lane->log;
    log->copy_count = opened->copy_count;
    log->oldest_offset = opened->extent->oldest_offset;
    log->end_offset = opened->extent->end_offset;
    log->whole = opened->progress->whole && feed_cursor_count_parts(&lane->cursor) > 0;
    if (opened->progress->index_hash.len == FEED_HASH_BYTES) {
        slice_copy_to(slice_from_field(opened->progress->index_hash), log->index_hash);
        log->index_length = opened->progress->index_length;
    }
    if (opened->extent->checkpoint != NULL) {
        log->checkpoint_offset = opened->extent->checkpoint->next_offset;
        buffer_assign(&log->checkpoint_hash, slice_from_field(opened->extent->checkpoint->sha256));
    }
}

/* ---- The index ---- */

static Flotilla__V1__Index *clone_index(const Flotilla__V1__Index *index, struct arena *arena)
{
    Flotilla__V1__Index *clone = message_create(&flotilla__v1__index__descriptor, arena);
    clone->hash = slice_to_field(arena_copy(arena, slice_from_field(index->hash)));
    clone->base_hash = slice_to_field(arena_copy(arena, slice_from_field(index->base_hash)));
    clone->blob = slice_to_field(arena_copy(arena, slice_from_field(index->blob)));
    return clone;
}

static bool has_hash(const Flotilla__V1__Index *index, const uint8_t hash[FEED_HASH_BYTES])
{
    return slice_equal(slice_from_field(index->hash), slice_make(hash, FEED_HASH_BYTES));
}

void lane_log_take_index(struct lane *lane, const Flotilla__V1__Index *index)
{
    static const uint8_t none[FEED_HASH_BYTES];
    struct lane_log *log = &lane->log;
    if (index->base_hash.len == 0) {
        arena_reset(&log->index_arena);
        log->index.count = 0;
    }
    if (!has_hash(index, none)) {
        Flotilla__V1__Index *clone = clone_index(index, &log->index_arena);
        VECTOR_PUSH(&log->index, clone);
    }
}

/* The feed repeats the whole index now and then, so only what the mirror lacks is copied. */
static void copy_index(struct lane *lane)
{
    struct lane_log *log = &lane->log;
    size_t length = log->index.count;
    size_t had = log->index_length;
    if (had > length || (had > 0 && !has_hash(log->index.items[had - 1], log->index_hash))) {
        had = 0;
    }
    if (had == length) {
        return;
    }
    struct copy *copy = lane_add_copy(lane);
    copy->takes_rows = true;
    copy->log.indexes = ARENA_ARRAY(&copy->arena, Flotilla__V1__Index *, length - had);
    for (size_t i = had; i < length; i++) {
        copy->log.indexes[copy->log.n_indexes++] = clone_index(log->index.items[i], &copy->arena);
        lane_count_bytes(lane, copy, log->index.items[i]->blob.len);
    }
    slice_copy_to(slice_from_field(log->index.items[length - 1]->hash), log->index_hash);
    log->index_length = (uint32_t)length;
}

/* ---- Records ---- */

static struct copy *add_record_copy(struct lane *lane)
{
    struct copy *copy = lane_add_copy(lane);
    copy->takes_rows = true;
    return copy;
}

static void skip_to(struct lane *lane, uint64_t offset)
{
    add_record_copy(lane)->log.skip_to_offset = offset;
    lane->log.oldest_offset = lane->log.end_offset = offset;
}

/* Records of one time hold whole proposals, so they stay together if they can. Returns how many it
 * took. */
static size_t copy_records(struct lane *lane, Record *const *records, size_t count)
{
    size_t taken = 0;
    size_t bytes = 0;
    while (taken < count && records[taken]->time_ms == records[0]->time_ms) {
        bytes += records[taken++]->data.len + RECORD_OVERHEAD_BYTES;
    }
    struct copy *copy = TAILQ_LAST(&lane->queue, copy_queue);
    if (copy == NULL || !copy->takes_rows || copy->time_step_count == MAX_TIME_STEPS ||
        !lane_has_room(lane, copy, bytes)) {
        copy = add_record_copy(lane);
    }
    copy->time_step_count++;
    for (size_t i = 0; i < taken; i++) {
        bytes = records[i]->data.len + RECORD_OVERHEAD_BYTES;
        if (!lane_has_room(lane, copy, bytes)) {
            copy->ends_inside_proposal = true;
            copy = add_record_copy(lane);
        }
        Record *kept = message_create(&flotilla__v1__feed_record__descriptor, &copy->arena);
        kept->offset = records[i]->offset;
        kept->time_ms = records[i]->time_ms;
        kept->data = copy_keep(copy, records[i]->data);
        lane_add_row(lane, copy, kept, bytes);
    }
    lane->log.end_offset += taken;
    return taken;
}

/* ---- Checkpoints ---- */

static struct copy *add_upload_step(struct lane *lane, Flotilla__V1__CheckpointCopy__StepCase step)
{
    struct copy *copy = lane_add_copy(lane);
    copy->log.checkpoint = message_create(&flotilla__v1__checkpoint_copy__descriptor, &copy->arena);
    copy->log.checkpoint->step_case = step;
    copy->log.checkpoint->piece_count = lane->log.piece_count;
    return copy;
}

static void begin_upload(struct lane *lane, uint64_t offset)
{
    struct lane_log *log = &lane->log;
    log->hashing = sha256_create();
    log->upload_offset = offset;
    log->piece_count = 0;
    add_upload_step(lane, STEP(BEGIN_OFFSET))->log.checkpoint->begin_offset = offset;
}

static void upload(struct lane *lane, struct slice bytes)
{
    while (bytes.size > 0) {
        struct slice piece = slice_make(bytes.data, MIN(bytes.size, MAX_PIECE_BYTES));
        sha256_add(lane->log.hashing, piece);
        struct copy *copy = add_upload_step(lane, STEP(PIECE));
        copy->log.checkpoint->piece = copy_keep(copy, slice_to_field(piece));
        lane_count_bytes(lane, copy, piece.size);
        lane->log.piece_count++;
        bytes = slice_skip(bytes, piece.size);
    }
}

static void finish_upload(struct lane *lane)
{
    struct lane_log *log = &lane->log;
    struct copy *copy = add_upload_step(lane, STEP(SHA256));
    struct slice digest = sha256_finish(log->hashing, &copy->arena);
    drop_upload(log);
    copy->log.checkpoint->sha256 = slice_to_field(digest);
    buffer_assign(&log->checkpoint_hash, digest);
    log->checkpoint_offset = log->upload_offset;
    if (log->checkpoint_offset > log->end_offset) {
        log->oldest_offset = log->end_offset = log->checkpoint_offset;
    }
}

bool lane_log_take_batch(struct lane *lane, const struct feed_batch *batch)
{
    struct lane_log *log = &lane->log;
    size_t done = 0;
    while (done < batch->record_count && batch->records[done]->offset < log->end_offset) {
        done++;
    }
    bool skips = done < batch->record_count && batch->records[done]->offset > log->end_offset;
    if (skips && log->whole) {
        return false;
    }
    if (batch->kind == FEED_BATCH_CHECKPOINT) {
        if (batch->first) {
            drop_upload(log);
            begin_upload(lane, batch->next_offset);
        }
        upload(lane, batch->checkpoint);
        if (!batch->continued) {
            finish_upload(lane);
        }
        return true;
    }
    if (batch->record_count > 0 && !log->fetching) {
        drop_upload(log); /* The feed has given its checkpoint up. */
    }
    if (skips) {
        skip_to(lane, batch->records[done]->offset);
    }
    if (log->hashing == NULL || log->fetching) {
        copy_index(lane);
    }
    while (done < batch->record_count) {
        done += copy_records(lane, batch->records + done, batch->record_count - done);
    }
    return true;
}

/* ---- Surveys ---- */

/* Once the checkpoint that stands for the trimmed records is there. */
static void follow_survey(struct lane *lane)
{
    struct lane_log *log = &lane->log;
    uint64_t oldest_offset = log->surveyed.oldest_offset;
    if (oldest_offset > log->oldest_offset && oldest_offset <= log->end_offset) {
        lane_add_copy(lane)->log.trim_to_offset = oldest_offset;
        log->oldest_offset = oldest_offset;
    }
    if (!log->survey_was_late || lane->awaited_survey == 0) {
        return;
    }
    bool seals =
        lane->is_complete && log->surveyed.sealed && log->surveyed.end_offset == log->end_offset;
    if (seals || !lane->is_complete) {
        lane_add_copy(lane)->log.seal = seals;
        log->whole = true;
        lane->awaited_survey = 0;
        lane->seals = seals;
        lane->update_due_ms = seals ? 0 : lane->update_due_ms;
    }
}

void lane_log_take_survey(struct lane *lane, const Flotilla__V1__LogExtent *extent)
{
    struct lane_log *log = &lane->log;
    if (log->hashing != NULL || log->fetching || lane->seals) {
        return;
    }
    log->surveyed = *extent;
    log->surveyed.checkpoint = NULL;
    log->survey_was_late =
        lane->awaited_survey != 0 && lane->commons->survey_count >= lane->awaited_survey;
    /* If a log retains no record, the feed gives no offset. */
    if (log->survey_was_late && (!log->whole || lane->is_complete) &&
        extent->oldest_offset > log->end_offset) {
        skip_to(lane, extent->oldest_offset);
    }
    const Flotilla__V1__Checkpoint *checkpoint = extent->checkpoint;
    bool is_wanted =
        checkpoint != NULL && checkpoint->next_offset >= log->checkpoint_offset &&
        checkpoint->next_offset >= MAX(extent->oldest_offset, log->oldest_offset) &&
        (checkpoint->next_offset > log->checkpoint_offset ||
         !slice_equal(slice_from_field(checkpoint->sha256), buffer_slice(&log->checkpoint_hash)));
    if (!is_wanted) {
        follow_survey(lane);
    } else if (checkpoint->next_offset <= log->end_offset) {
        log->fetching = true;
        buffer_assign(&log->fetched_hash, slice_from_field(checkpoint->sha256));
        buffer_clear(&log->page_token);
    }
}

void lane_log_take_page(struct lane *lane, const Flotilla__V1__ReadCheckpointResponse *page)
{
    struct lane_log *log = &lane->log;
    if (!log->fetching) {
        return;
    }
    if (page == NULL || page->checkpoint == NULL ||
        page->checkpoint->next_offset > log->end_offset ||
        !slice_equal(slice_from_field(page->checkpoint->sha256),
                     buffer_slice(&log->fetched_hash))) {
        drop_upload(log);
        return;
    }
    if (log->hashing == NULL) {
        begin_upload(lane, page->checkpoint->next_offset);
    }
    upload(lane, slice_from_field(page->data));
    buffer_assign(&log->page_token, slice_from_field(page->next_page_token));
    if (log->page_token.size == 0) {
        finish_upload(lane);
        follow_survey(lane);
    }
}
