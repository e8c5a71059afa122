/* Reads a log group: its checkpoint, and then the log as it is at a moment at which it still has
 * that checkpoint. In this order, later checkpoints do not disturb a long read of records. */
#include "groups/machines/log/log_command.h"
#include "groups/routing/backup/reading.h"

typedef Flotilla__Peer__V1__BackupPosition Position;
typedef Flotilla__Disk__V1__LogAnswer Answer;

static void take_piece(struct reading *reading, const Answer *answer)
{
    Position *position = &reading->position;
    if (position->stage == BACKUP_STAGE(UNSPECIFIED)) {
        reading_begin_cut(
            reading, message_create(&flotilla__v1__backup_cut__descriptor, reading->call->arena));
        position->checkpoint_number = answer->checkpoint_number;
    }
    if (answer->segment != NULL && answer->segment->decoded_bytes > 0) {
        READING_ADD(reading, CHECKPOINT, checkpoint, answer->segment);
    }
    position->next_piece++;
    position->stage = answer->continued ? BACKUP_STAGE(CHECKPOINT) : BACKUP_STAGE(LOG_STATE);
}

static void take_state(struct reading *reading, const Answer *answer)
{
    Position *position = &reading->position;
    Flotilla__V1__BackupLogState *state =
        message_create(&flotilla__v1__backup_log_state__descriptor, reading->call->arena);
    state->oldest_offset = position->oldest_offset = answer->oldest_offset;
    state->end_offset = position->end_offset = answer->end_offset;
    state->writer_epoch = answer->writer_epoch;
    state->checkpoint = answer->checkpoint;
    READING_ADD(reading, LOG, log, state);
    position->last_index_number = answer->index_number;
    position->stage = BACKUP_STAGE(RECORDS);
}

static void take_records(struct reading *reading, const Answer *answer)
{
    Position *position = &reading->position;
    for (size_t i = 0; i < answer->n_index_changes; i++) {
        READING_ADD(reading, INDEX, index, answer->index_changes[i]);
    }
    if (answer->segment != NULL) {
        READING_ADD(reading, RECORDS, records, answer->segment);
    }
    position->next_offset = answer->next_offset;
    position->index_number = answer->next_index_number;
    reading->response.progress = (float)(position->next_offset - position->oldest_offset) /
                                 (float)MAX(position->end_offset - position->oldest_offset, 1);
    if (position->next_offset >= position->end_offset &&
        position->index_number >= position->last_index_number) {
        reading_end_cut(reading);
    }
}

static bool is_at_records(const Position *position)
{
    return position->stage == BACKUP_STAGE(LOG_STATE) || position->stage == BACKUP_STAGE(RECORDS);
}

static void take_answer(void *context, const struct host_reply *reply)
{
    struct reading *reading = context;
    const Position *position = &reading->position;
    const Answer *answer =
        reading_take_reply(reading, reply, &flotilla__disk__v1__log_answer__descriptor);
    if (answer == NULL) {
        return;
    }
    if (position->stage != BACKUP_STAGE(UNSPECIFIED) && position->stage != BACKUP_STAGE(RECORDS) &&
        answer->checkpoint_number != position->checkpoint_number) {
        reading_abandon_cut(reading, "the checkpoint was replaced while it was read");
        return;
    }
    if (answer->compacted) {
        reading_abandon_cut(reading, "records were trimmed before they were read");
        return;
    }
    if (position->stage == BACKUP_STAGE(LOG_STATE)) {
        take_state(reading, answer);
    }
    (is_at_records(position) ? take_records : take_piece)(reading, answer);
    reading_go_on(reading);
}

void reading_ask_log(struct reading *reading)
{
    const Position *position = &reading->position;
    Flotilla__Disk__V1__LogQuestion__Piece piece = FLOTILLA__DISK__V1__LOG_QUESTION__PIECE__INIT;
    piece.checkpoint_number = position->checkpoint_number;
    piece.number = position->next_piece;
    piece.as_segment = true;
    Flotilla__Disk__V1__LogQuestion__Cut cut = FLOTILLA__DISK__V1__LOG_QUESTION__CUT__INIT;
    cut.begins = position->stage == BACKUP_STAGE(LOG_STATE);
    cut.offset = position->next_offset;
    cut.known_number = position->index_number;
    cut.end_offset = position->end_offset;
    cut.last_number = position->last_index_number;
    cut.max_bytes = reading->request->max_bytes;

    Flotilla__Disk__V1__LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    if (is_at_records(position)) {
        question.about_case = FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_CUT;
        question.cut = &cut;
    } else {
        question.about_case = FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_PIECE;
        question.piece = &piece;
    }
    struct buffer query = {0};
    log_question_append(&question, &query);
    reading_ask(reading, buffer_slice(&query), take_answer);
    buffer_free(&query);
}
