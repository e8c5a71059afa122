/* Builds each answer in the machine's scratch. */
#include "groups/machines/log/log_answers.h"

#include "base/message.h"
#include "groups/machines/log/held_records.h"
#include "groups/machines/segment.h"

#define ABOUT(name) FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_##name

typedef Flotilla__Disk__V1__LogAnswer Answer;

enum { SEGMENT_RECORD_OVERHEAD_BYTES = 3 };

static struct index_version name_index(const struct log_state *log, uint64_t offset, Answer *answer)
{
    struct index_version version = {0};
    if (offset >= log->map.oldest.offset) {
        version = log_index_find(&log->index, offset);
    }
    answer->index_number = version.number;
    answer->index_hash =
        slice_to_field(arena_copy(log->context->scratch, index_version_get_hash(&version)));
    return version;
}

/* ---- Records ---- */

struct batch {
    struct arena *arena;
    size_t max_bytes;
    size_t overhead_bytes; /* Of each record. */
    uint64_t end_offset;
    bool as_segment;
    struct segment_writer segment;
    VECTOR(Flotilla__V1__FeedRecord) rows;
    size_t count;
    size_t bytes;
    size_t proposal_bytes; /* Of what it has of the latest proposal. */
    bool continued;
};

static bool has_room(struct batch *batch, const struct held_record *record, size_t bytes)
{
    if (record->proposal_bytes > 0) {
        batch->proposal_bytes = 0;
        return record->start.offset < batch->end_offset &&
               (batch->count == 0 || batch->bytes + record->proposal_bytes <= batch->max_bytes);
    }
    batch->continued = batch->count > 0 && batch->proposal_bytes + bytes > batch->max_bytes;
    return !batch->continued;
}

static bool add_to_batch(void *context, const struct held_record *record)
{
    struct batch *batch = context;
    size_t bytes = record->data.size + batch->overhead_bytes;
    if (!has_room(batch, record, bytes)) {
        return false;
    }
    batch->count++;
    batch->bytes += bytes;
    batch->proposal_bytes += bytes;
    if (batch->as_segment) {
        segment_add_record(&batch->segment, record->start.offset, record->data, record->wall_ms,
                           record->clock_ms);
        return true;
    }
    Flotilla__V1__FeedRecord row = FLOTILLA__V1__FEED_RECORD__INIT;
    row.offset = record->start.offset;
    row.data = slice_to_field(arena_copy(batch->arena, record->data));
    row.time_ms = record->wall_ms;
    row.timeline_ms = record->clock_ms;
    VECTOR_PUSH(&batch->rows, row);
    return true;
}

static void move_rows(struct batch *batch, Answer *answer)
{
    Flotilla__V1__FeedRecord *rows =
        ARENA_ARRAY(batch->arena, Flotilla__V1__FeedRecord, batch->rows.count);
    answer->records = ARENA_ARRAY(batch->arena, Flotilla__V1__FeedRecord *, batch->rows.count);
    answer->n_records = batch->rows.count;
    for (size_t i = 0; i < batch->rows.count; i++) {
        rows[i] = batch->rows.items[i];
        answer->records[i] = &rows[i];
    }
    VECTOR_FREE(&batch->rows);
}

static void answer_records(const struct log_state *log,
                           const Flotilla__Disk__V1__LogQuestion__Records *asked, Answer *answer)
{
    name_index(log, asked->from_offset, answer);
    answer->next_offset = asked->from_offset;
    answer->compacted = asked->from_offset < log->map.oldest.offset;
    if (answer->compacted) {
        return;
    }
    struct batch batch = {.arena = log->context->scratch,
                          .max_bytes = asked->max_bytes == 0
                                           ? SEGMENT_TARGET_BYTES
                                           : MIN(asked->max_bytes, SEGMENT_TARGET_BYTES),
                          .overhead_bytes = asked->as_segment ? SEGMENT_RECORD_OVERHEAD_BYTES
                                                              : LOG_RECORD_OVERHEAD_BYTES,
                          .end_offset = log_index_find_next_change(&log->index, asked->from_offset),
                          .as_segment = asked->as_segment};
    if (asked->until_offset > asked->from_offset) {
        batch.end_offset = MIN(batch.end_offset, asked->until_offset);
    }
    held_records_visit(&log->map, asked->from_offset, add_to_batch, &batch);
    answer->next_offset += batch.count;
    answer->continued = batch.continued;
    answer->next_index_number = answer->next_offset == batch.end_offset
                                    ? log_index_find(&log->index, batch.end_offset).number
                                    : answer->index_number;
    if (batch.segment.row_count == 0) {
        move_rows(&batch, answer);
        return;
    }
    answer->segment =
        segment_seal(&batch.segment, FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_HISTORY, batch.arena);
    answer->segment->index_hash = answer->index_hash;
    answer->segment->continued = batch.continued;
}

/* ---- The rest ---- */

static void answer_index(const struct log_state *log,
                         const Flotilla__Disk__V1__LogQuestion__Index *asked, Answer *answer)
{
    struct index_version version = name_index(log, asked->offset, answer);
    answer->compacted = asked->offset < log->map.oldest.offset;
    if (asked->known_number >= version.number) {
        return;
    }
    uint64_t first = MAX(asked->known_number + 1, version.full_number);
    answer->n_index_changes = version.number - first + 1;
    answer->index_changes =
        ARENA_ARRAY(log->context->scratch, Flotilla__V1__Index *, answer->n_index_changes);
    for (size_t i = 0; i < answer->n_index_changes; i++) {
        answer->index_changes[i] = log_index_load_change(&log->index, first + i);
    }
}

static void answer_piece(const struct log_state *log,
                         const Flotilla__Disk__V1__LogQuestion__Piece *asked, Answer *answer)
{
    const struct log_upload *checkpoint = &log->checkpoints.current;
    name_index(log, checkpoint->next_offset, answer);
    if (checkpoint->number == 0) {
        return;
    }
    uint64_t number =
        asked->checkpoint_number == log->checkpoints.installed_count ? asked->number : 0;
    bool exists = number < checkpoint->piece_count;
    struct slice bytes =
        exists ? log_checkpoints_load_piece(&log->checkpoints, number) : SLICE_EMPTY;
    answer->piece_number = number;
    answer->continued = exists && number + 1 < checkpoint->piece_count;
    if (!asked->as_segment) {
        answer->piece = slice_to_field(bytes);
        return;
    }
    answer->segment = segment_seal_bytes(bytes, FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_CHECKPOINT,
                                         log->context->scratch);
    answer->segment->index_hash = answer->index_hash;
    answer->segment->first = number == 0;
    answer->segment->continued = answer->continued;
    answer->segment->next_offset = checkpoint->next_offset;
}

/* Returns the size of their blobs. */
static size_t add_index_changes(const struct log_state *log, uint64_t last_number, Answer *answer)
{
    answer->index_changes =
        ARENA_ARRAY(log->context->scratch, Flotilla__V1__Index *, LOG_MAX_DELTAS);
    size_t bytes = 0;
    while (answer->next_index_number < last_number && answer->n_index_changes < LOG_MAX_DELTAS &&
           bytes < LOG_MAX_INDEX_BYTES) {
        Flotilla__V1__Index *change =
            log_index_load_change(&log->index, ++answer->next_index_number);
        answer->index_changes[answer->n_index_changes++] = change;
        bytes += change->blob.len;
    }
    return bytes;
}

static void answer_cut(const struct log_state *log, Flotilla__Disk__V1__LogQuestion__Cut cut,
                       Answer *answer)
{
    if (cut.begins) {
        cut.offset = log->map.oldest.offset;
        cut.known_number = MAX(log_index_find(&log->index, cut.offset).full_number, 1) - 1;
        cut.end_offset = log->map.end.offset;
        cut.last_number = log->index.latest.number;
    }
    answer->next_offset = cut.offset;
    answer->next_index_number = cut.known_number;
    answer->compacted =
        cut.offset < log->map.oldest.offset ||
        (cut.known_number < cut.last_number && cut.known_number < log->index.swept_number);
    if (answer->compacted) {
        return;
    }
    uint64_t needed_number = MIN(log_index_find(&log->index, cut.offset).number, cut.last_number);
    bool has_room = add_index_changes(log, needed_number, answer) < LOG_MAX_INDEX_BYTES;
    uint64_t given_number = answer->next_index_number;
    if (has_room && given_number >= needed_number && cut.offset < cut.end_offset) {
        Flotilla__Disk__V1__LogQuestion__Records records = {.from_offset = cut.offset,
                                                            .max_bytes = cut.max_bytes,
                                                            .as_segment = true,
                                                            .until_offset = cut.end_offset};
        answer_records(log, &records, answer);
    }
    answer->next_index_number = given_number;
    name_index(log, log->map.end.offset, answer);
}

static void describe_log(const struct log_state *log, Answer *answer)
{
    const struct log_checkpoints *checkpoints = &log->checkpoints;
    answer->oldest_offset = log->map.oldest.offset;
    answer->end_offset = answer->next_offset = log->map.end.offset;
    answer->sealed = log->sealed;
    answer->read_only = log->read_only;
    answer->writer_epoch = log->writer_epoch;
    answer->copy_count = log->copy_count;
    answer->checkpoint_number = checkpoints->installed_count;
    if (checkpoints->current.number != 0) {
        answer->checkpoint =
            message_create(&flotilla__v1__checkpoint__descriptor, log->context->scratch);
        answer->checkpoint->next_offset = checkpoints->current.next_offset;
        answer->checkpoint->size_bytes = checkpoints->current.bytes;
        answer->checkpoint->sha256 =
            slice_to_field(slice_make(checkpoints->sha256, sizeof checkpoints->sha256));
    }
}

void log_answer_question(const struct log_state *log,
                         const Flotilla__Disk__V1__LogQuestion *question, struct buffer *body)
{
    Answer answer = FLOTILLA__DISK__V1__LOG_ANSWER__INIT;
    describe_log(log, &answer);
    switch (question->about_case) {
    case ABOUT(SINCE_TIME_MS):
        answer.next_offset = offset_map_find_time(&log->map, question->since_time_ms);
        name_index(log, answer.next_offset, &answer);
        break;
    case ABOUT(RECORDS):
        answer_records(log, question->records, &answer);
        break;
    case ABOUT(INDEX):
        answer_index(log, question->index, &answer);
        break;
    case ABOUT(PIECE):
        answer_piece(log, question->piece, &answer);
        break;
    case ABOUT(CUT):
        answer_cut(log, *question->cut, &answer);
        break;
    case ABOUT(MIRROR):
        name_index(log, answer.next_offset, &answer);
        answer.cursor = slice_to_field(log_state_load_cursor(log));
        break;
    default:
        name_index(log, answer.next_offset, &answer);
    }
    message_append(&answer.base, body);
}
