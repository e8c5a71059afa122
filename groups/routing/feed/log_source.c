/* A log group as a source, of one part: what that asks for itself. Each change of the index goes
 * out before the first record that was built against it. */
#include <inttypes.h>

#include "base/message.h"
#include "groups/routing/feed/frames.h"
#include "groups/routing/feed/log_tail.h"

static void ask(struct part *part, enum host_request_kind kind, const LogQuestion *question,
                host_reply_handler *on_reply)
{
    struct source *source = part->source;
    bool is_page = kind == HOST_STALE_READ && question->about_case != LOG_ABOUT(SINCE_TIME_MS);
    part_ask(part,
             (struct host_request){.kind = kind,
                                   .group_id = source->id,
                                   .payload = log_tail_pack_question(source->hub, question),
                                   .on_reply = on_reply},
             is_page ? SLOTS_OF_PAGE : SLOTS_OF_QUESTION);
}

/* NULL if the part now rests. A replica that is short of the goal could mislead, and so could a
 * recovered one, which uses lost offsets again. */
static const LogAnswer *open_reply(struct part *part, const struct host_reply *reply)
{
    const LogAnswer *answer =
        part_take_reply(part, reply, &flotilla__disk__v1__log_answer__descriptor);
    if (answer != NULL && ((part->has_goal && answer->end_offset < part->goal) ||
                           !lineage_equal(reply->lineage, part->source->lineage))) {
        part_rest(part, REASON_OK);
        return NULL;
    }
    return answer;
}

/* What the part needs next has been trimmed. */
static void pass_trimmed(struct part *part, const LogAnswer *answer)
{
    const Flotilla__V1__Checkpoint *checkpoint = answer->checkpoint;
    if (checkpoint != NULL && checkpoint->next_offset >= answer->oldest_offset) {
        part->phase = PHASE_CHECKPOINT;
        part->log.checkpoint_number = answer->checkpoint_number;
        part->log.checkpoint_offset = checkpoint->next_offset;
        part->log.next_piece = 0;
    } else if (part->phase == PHASE_CONTENTS) {
        part->mark = answer->oldest_offset;
    } else {
        struct status status;
        status_fail(&status, REASON_COMPACTED,
                    "the records below offset %" PRIu64 " have been trimmed, and no checkpoint "
                    "stands for them; start again from the contents",
                    answer->oldest_offset);
        source_end_failed(part->source, &status);
        return;
    }
    part->nearby = false;
    part->log.index_due = true;
    part_go_on(part);
}

/* ---- The goal, and the start ---- */

static void take_goal(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    const LogAnswer *answer = open_reply(part, reply);
    if (answer != NULL) {
        part->log.goal_index_number = answer->index_number;
        part_reach_goal(part, answer->end_offset);
    }
}

static void ask_goal(struct part *part)
{
    LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    ask(part, HOST_READ, &question, take_goal);
}

static void take_start(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    const LogAnswer *answer = open_reply(part, reply);
    if (answer != NULL) {
        part->phase = PHASE_CHANGES;
        part->mark = answer->next_offset;
        part_go_on(part);
    }
}

static void ask_start(struct part *part)
{
    LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    question.about_case = LOG_ABOUT(SINCE_TIME_MS);
    question.since_time_ms = part->since_time_ms;
    ask(part, HOST_STALE_READ, &question, take_start);
}

/* ---- The index ---- */

static uint64_t get_next_offset(const struct part *part)
{
    return part->phase == PHASE_CHECKPOINT ? part->log.checkpoint_offset : part->mark;
}

/* The change that is known to be in force at the part's next offset, at the least. */
static uint64_t get_needed_index(const struct part *part)
{
    uint64_t offset = get_next_offset(part);
    uint64_t number = part->log.index_number;
    if (part->has_goal && offset >= part->goal) {
        number = MAX(number, part->log.goal_index_number);
    }
    if (part->tail != NULL && part->tail->placed && offset >= part->tail->mark) {
        number = MAX(number, part->tail->index_number);
    }
    return number;
}

static bool lacks(const struct part *part)
{
    return part->log.index_due || part->log.index_number < get_needed_index(part);
}

static void send_no_index(struct source *source)
{
    static const uint8_t zero_hash[FEED_HASH_BYTES];
    Flotilla__V1__Index index = FLOTILLA__V1__INDEX__INIT;
    index.hash = slice_to_field(slice_make(zero_hash, sizeof zero_hash));
    frames_send_index(source, &index);
}

static void take_index(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    struct log_progress *progress = &part->log;
    const LogAnswer *answer = open_reply(part, reply);
    if (answer == NULL) {
        return;
    }
    if (answer->compacted) {
        pass_trimmed(part, answer);
        return;
    }
    /* At its own end, a replica that is behind may lack a change that an earlier stream sent. */
    bool is_sure = part->has_goal || answer->end_offset > get_next_offset(part);
    if (!is_sure || answer->index_number < get_needed_index(part) ||
        (part->phase == PHASE_CHECKPOINT && answer->end_offset < progress->checkpoint_offset)) {
        part_rest(part, REASON_OK);
        return;
    }
    if (answer->index_number == 0 && !part->source->has_index) {
        send_no_index(part->source);
    }
    for (size_t i = 0; i < answer->n_index_changes; i++) {
        frames_send_index(part->source, answer->index_changes[i]);
    }
    part->news = part->news || answer->index_number > progress->index_number;
    progress->index_number = answer->index_number;
    progress->index_due = progress->full_index_due = false;
    part_go_on(part);
}

static void ask_index(struct part *part)
{
    Flotilla__Disk__V1__LogQuestion__Index index = FLOTILLA__DISK__V1__LOG_QUESTION__INDEX__INIT;
    index.offset = get_next_offset(part);
    index.known_number = part->log.full_index_due ? 0 : part->log.index_number;
    LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    question.about_case = LOG_ABOUT(INDEX);
    question.index = &index;
    ask(part, HOST_STALE_READ, &question, take_index);
}

static void update_index(struct source *source, bool again)
{
    struct part *part = TAILQ_FIRST(&source->parts);
    if (!again || part->state == PART_DONE) {
        return;
    }
    if (part->log.index_number == 0) {
        send_no_index(source);
        return;
    }
    part->log.index_due = part->log.full_index_due = true;
    if (part->state == PART_LIVE) {
        part_fall_back(part);
    }
}

/* ---- The checkpoint ---- */

static void take_piece(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    struct log_progress *progress = &part->log;
    const LogAnswer *answer = open_reply(part, reply);
    if (answer == NULL) {
        return;
    }
    if (answer->checkpoint_number < progress->checkpoint_number &&
        answer->oldest_offset <= progress->checkpoint_offset) {
        part_rest(part, REASON_OK);
        return;
    }
    if (answer->checkpoint_number != progress->checkpoint_number || answer->segment == NULL) {
        pass_trimmed(part, answer);
        return;
    }
    progress->next_piece++;
    if (!answer->continued) {
        part->phase = PHASE_CHANGES;
        part->mark = progress->checkpoint_offset;
    }
    frames_send_segment(part, answer->segment);
    part_go_on(part);
}

static void ask_piece(struct part *part)
{
    Flotilla__Disk__V1__LogQuestion__Piece piece = FLOTILLA__DISK__V1__LOG_QUESTION__PIECE__INIT;
    piece.checkpoint_number = part->log.checkpoint_number;
    piece.number = part->log.next_piece;
    piece.as_segment = true;
    LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    question.about_case = LOG_ABOUT(PIECE);
    question.piece = &piece;
    ask(part, HOST_STALE_READ, &question, take_piece);
}

/* ---- Records ---- */

static void send_records(struct part *part, const LogAnswer *answer)
{
    if (answer->segment != NULL && answer->next_offset < answer->end_offset &&
        part->source->running == NULL && !answer->continued &&
        answer->next_index_number == answer->index_number) {
        shelf_keep(part, answer->segment, answer->next_offset);
    }
    part->has_read_history = true;
    part->mark = answer->next_offset;
    part->nearby = part->nearby && answer->next_offset == answer->end_offset;
    if (answer->segment != NULL) {
        frames_send_segment(part, answer->segment);
        return;
    }
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    rows.records = answer->records;
    rows.n_records = answer->n_records;
    rows.continued = answer->continued;
    frames_send_rows(part, &rows);
}

static void take_records(void *context, const struct host_reply *reply)
{
    struct part *part = context;
    const LogAnswer *answer = open_reply(part, reply);
    if (answer == NULL) {
        return;
    }
    if (answer->compacted) {
        pass_trimmed(part, answer);
        return;
    }
    bool was_starting = part->phase == PHASE_CONTENTS;
    bool has_records = answer->next_offset > part->mark;
    if (answer->index_number == part->log.index_number) {
        part->phase = PHASE_CHANGES;
        if (has_records) {
            send_records(part, answer);
        }
    }
    part->log.index_due = part->log.index_due || answer->next_index_number > part->log.index_number;
    if (answer->index_number >= part->log.index_number &&
        (has_records || was_starting || part->log.index_due)) {
        part_go_on(part);
    } else if (!part_try_settling(part)) {
        part_rest(part, REASON_OK);
    }
}

static void ask_records(struct part *part)
{
    Flotilla__Disk__V1__LogQuestion__Records records =
        FLOTILLA__DISK__V1__LOG_QUESTION__RECORDS__INIT;
    if (shelf_try_sending(part, &records.until_offset)) {
        return;
    }
    records.from_offset = part->mark;
    records.max_bytes = part->source->hub->tuning.page_bytes;
    records.as_segment = part_wants_segment(part);
    LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    question.about_case = LOG_ABOUT(RECORDS);
    question.records = &records;
    ask(part, HOST_STALE_READ, &question, take_records);
}

/* ---- The kind ---- */

static void read_next(struct part *part)
{
    bool is_inside =
        part->phase == PHASE_CHECKPOINT ? part->log.next_piece > 0 : part->source->running != NULL;
    if (part->phase == PHASE_TIME) {
        ask_start(part);
    } else if (!is_inside && lacks(part)) {
        ask_index(part);
    } else if (part->phase == PHASE_CHECKPOINT) {
        ask_piece(part);
    } else {
        ask_records(part);
    }
}

static bool find(const struct feed_hub *hub, uint64_t id, struct source_view *view)
{
    const struct directory_group *group = directory_get_group(hub_get_directory(hub), id);
    if (group != NULL) {
        *view = (struct source_view){group->name, group->source, group->lineage};
    }
    return group != NULL;
}

static size_t begin(struct source *source, const struct start *start)
{
    const uint64_t *mark = NULL;
    for (size_t i = 0; i < start->bookmark_count; i++) {
        if (mark == NULL || start->bookmarks[i].mark > *mark) {
            mark = &start->bookmarks[i].mark;
        }
    }
    part_create(source, (struct key_span){0}, start, mark)->log.index_due = true;
    return 1;
}

static void route(struct part *part)
{
    tail_join(part, &log_tail_kind, part->source->id, NULL);
}

const struct source_kind log_source_kind = {
    .kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG,
    .noun = "log group",
    .find = find,
    .begin = begin,
    .update_index = update_index,
    .route = route,
    .ask_goal = ask_goal,
    .read = read_next,
    .lacks = lacks,
};
