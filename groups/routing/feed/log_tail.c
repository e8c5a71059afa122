/* A log group's tail. A part that lacks a change of the index, or meets a proposal that is too
 * large for a page, reads that for itself. */
#include "groups/routing/feed/log_tail.h"

#include "groups/routing/feed/pulse.h"

struct slice log_tail_pack_question(struct feed_hub *hub, const LogQuestion *question)
{
    struct buffer bytes = {0};
    log_question_append(question, &bytes);
    struct slice packed = arena_copy(&hub->scratch, buffer_slice(&bytes));
    buffer_free(&bytes);
    return packed;
}

static struct slice make_query(struct tail *tail)
{
    Flotilla__Disk__V1__LogQuestion__Records records =
        FLOTILLA__DISK__V1__LOG_QUESTION__RECORDS__INIT;
    records.from_offset = tail->mark;
    records.max_bytes = tail->hub->tuning.tail_bytes;
    LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    if (tail->placed) {
        question.about_case = LOG_ABOUT(RECORDS);
        question.records = &records;
    }
    return log_tail_pack_question(tail->hub, &question);
}

static void hand_to_part(struct part *part, const LogAnswer *answer)
{
    uint64_t mark = part_get_mark(part);
    bool lacks_index = answer->next_index_number > part->log.index_number;
    if (mark < answer->next_offset) {
        if (answer->index_number != part->log.index_number || !part_can_take(part)) {
            part_fall_back(part);
            return;
        }
        Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
        rows.n_records = answer->next_offset - mark;
        rows.records = answer->records + (answer->n_records - rows.n_records);
        part->mark = answer->next_offset;
        pulse_send_shared_rows(part, &rows, !lacks_index);
    }
    if (lacks_index) {
        part_fall_back(part);
    }
}

static bool take_answer(struct tail *tail, const void *body)
{
    const LogAnswer *answer = body;
    if (!tail->placed) {
        tail->placed = true;
        tail->more = false;
        tail->mark = answer->end_offset;
        tail->index_number = answer->index_number;
        return true;
    }
    if (answer->compacted || answer->continued) {
        tail_restart(tail);
        return true;
    }
    if (answer->end_offset < tail->mark || answer->next_offset != tail->mark + answer->n_records) {
        return false;
    }
    tail->more = answer->next_offset < answer->end_offset;
    struct part *part = NULL;
    TAILQ_FOREACH (part, &tail->parts, tail_link) {
        if (part->state == PART_LIVE) {
            hand_to_part(part, answer);
        }
    }
    tail->mark = answer->next_offset;
    tail->index_number = MAX(tail->index_number, answer->next_index_number);
    return true;
}

const struct tail_kind log_tail_kind = {NULL, make_query,
                                        &flotilla__disk__v1__log_answer__descriptor, take_answer};
