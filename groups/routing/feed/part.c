/* Moves a part from state to state, whatever its source's kind. */
#include "groups/routing/feed/part.h"

#include "base/message.h"
#include "groups/routing/feed/crowd.h"
#include "groups/routing/feed/frames.h"
#include "groups/routing/feed/pulse.h"
#include "groups/routing/feed/source.h"
#include "groups/routing/feed/tail.h"

uint64_t part_get_mark(const struct part *part)
{
    return part->state == PART_LIVE ? MAX(part->mark, part->tail->mark) : part->mark;
}

static void leave_state(struct part *part)
{
    struct source *source = part->source;
    switch (part->state) {
    case PART_WAITING:
        TAILQ_REMOVE(&source->waiting, part, state_link);
        break;
    case PART_RESTING:
        timers_cancel(&source->hub->timers, &part->timer);
        break;
    case PART_CROWDED:
        crowd_remove(&part->tail->crowd, part);
        break;
    case PART_LIVE:
        part->mark = part_get_mark(part);
        part->tail->live_count--;
        source->settled_count--;
        break;
    case PART_DONE:
        source->settled_count--;
        break;
    default:
        break;
    }
}

void part_enter(struct part *part, enum part_state state)
{
    struct source *source = part->source;
    leave_state(part);
    part->state = state;
    switch (state) {
    case PART_WAITING:
        TAILQ_INSERT_TAIL(&source->waiting, part, state_link);
        source_wake(source);
        break;
    case PART_CROWDED:
        crowd_add(&part->tail->crowd, part);
        break;
    case PART_LIVE:
        part->tail->live_count++;
        source->settled_count++;
        break;
    case PART_DONE:
        source->settled_count++;
        source_wake(source);
        break;
    default:
        break;
    }
}

/* ---- Ranges ---- */

static void end_rest(struct host *host, struct timer *timer)
{
    (void)host;
    part_enter(CONTAINER_OF(timer, struct part, timer), PART_WAITING);
}

/* The position that names its range will not be sent again, but counts until others cover it. */
static void withdraw_name(struct part *part)
{
    if (part->issued) {
        part->issued = false;
        part->source->unissued_count++;
        VECTOR_PUSH(&part->source->former_parts, part->name);
    }
}

/* `range` may point into the old bounds. */
static void set_range(struct part *part, struct key_span range)
{
    withdraw_name(part);
    struct buffer bounds = {0};
    buffer_append(&bounds, range.start);
    buffer_append(&bounds, range.end);
    buffer_free(&part->bounds);
    part->bounds = bounds;
    part->range = (struct key_span){slice_make(bounds.data, range.start.size),
                                    slice_skip(buffer_slice(&bounds), range.start.size)};
    part->name = bookmark_name_part(part->source->fingerprint, part->range);
}

static struct part *make_part(struct source *source, struct key_span range)
{
    struct part *part = ALLOC(struct part);
    part->source = source;
    part->timer.fire = end_rest;
    source->part_count++;
    source->unissued_count++;
    set_range(part, range);
    part_enter(part, PART_WAITING);
    return part;
}

struct part *part_create(struct source *source, struct key_span range, const struct start *start,
                         const uint64_t *mark)
{
    static const enum part_phase phases[] = {[START_NOW] = PHASE_NOW,
                                             [START_CONTENTS] = PHASE_CONTENTS,
                                             [START_TIME] = PHASE_TIME,
                                             [START_MARK] = PHASE_CHANGES};
    struct part *part = make_part(source, range);
    TAILQ_INSERT_TAIL(&source->parts, part, link);
    part->phase = mark != NULL ? PHASE_CHANGES : phases[start->kind];
    if (part->phase == PHASE_CHANGES) {
        part->mark = mark != NULL ? *mark : start->value;
    }
    part->since_time_ms = start->value;
    return part;
}

void part_destroy(struct part *part)
{
    struct source *source = part->source;
    part_enter(part, PART_IDLE);
    tail_leave(part);
    TAILQ_REMOVE(&source->parts, part, link);
    source->part_count--;
    source->unissued_count -= !part->issued;
    if (source->kind == &keyspace_source_kind) {
        buffer_free(&part->keyspace.cut_stopped_after);
    }
    buffer_free(&part->bounds);
    free(part);
}

struct part *part_split(struct part *part, struct slice at)
{
    struct part *upper = make_part(part->source, (struct key_span){at, part->range.end});
    TAILQ_INSERT_AFTER(&part->source->parts, part, upper, link);
    set_range(part, (struct key_span){part->range.start, at});
    upper->phase = part->phase;
    upper->mark = part->mark;
    upper->since_time_ms = part->since_time_ms;
    upper->has_goal = part->has_goal;
    upper->goal = part->goal;
    upper->nearby = part->nearby;
    upper->keyspace.former_group_id = part->keyspace.former_group_id;
    upper->keyspace.former_revision = part->keyspace.former_revision;
    return upper;
}

bool part_join_next(struct part *part)
{
    struct part *next = TAILQ_NEXT(part, link);
    if (next == NULL || part->state != PART_LIVE || next->state != PART_LIVE ||
        part->tail != next->tail || part_get_mark(part) != part_get_mark(next)) {
        return false;
    }
    part->mark = part_get_mark(part);
    set_range(part, (struct key_span){part->range.start, next->range.end});
    withdraw_name(next);
    part_destroy(next);
    return true;
}

/* ---- Deciding ---- */

bool part_can_take(const struct part *part)
{
    return part->source->running == NULL && stream_can_take(part->source->stream);
}

void part_fall_back(struct part *part)
{
    part->nearby = part->state == PART_LIVE && part_can_take(part);
    part_enter(part, PART_WAITING);
}

bool part_wants_segment(const struct part *part)
{
    const struct source *source = part->source;
    if (source->running == part && part->phase == PHASE_CHANGES) {
        return !source->running_rows;
    }
    return !part->nearby && !source->selection->history_as_rows;
}

bool part_try_settling(struct part *part)
{
    struct source *source = part->source;
    if (part->phase != PHASE_CHANGES || !part->has_goal || part->mark < part->goal ||
        source->running != NULL || source->kind->lacks(part) ||
        !(source->complete || tail_admits(part->tail, part->mark))) {
        return false;
    }
    part->trouble = (struct trouble){0};
    part_enter(part, source->complete ? PART_DONE : PART_LIVE);
    pulse_report_settled(part);
    return true;
}

void part_advance(struct part *part)
{
    struct source *source = part->source;
    part_enter(part, PART_IDLE);
    source->asked_ms = source->hub->now_ms;
    /* The rest of a transaction comes from where its start did, whatever has changed since. */
    if (source->running == part && part->phase == PHASE_CHANGES) {
        source->kind->read(part);
        return;
    }
    source->kind->route(part);
    if (part_try_settling(part)) {
        return;
    }
    /* Asking a group that its tail cannot reach would only hold slots until the deadline. */
    const struct tail *tail = part->tail;
    bool reachable = tail->placed && tail->trouble.count == 0;
    bool has_history = part->phase == PHASE_CHANGES && part->mark < tail->mark;
    if (reachable && !part->has_goal && tail->in_touch) {
        source->kind->ask_goal(part);
    } else if (reachable && (part->has_goal || has_history)) {
        source->kind->read(part);
    } else {
        part_rest(part, tail->trouble.count > 0 ? tail->trouble.reason : REASON_NO_QUORUM);
    }
}

/* ---- Reads ---- */

void part_ask(struct part *part, struct host_request request, size_t slots)
{
    struct source *source = part->source;
    source->asking = part;
    source->asked_slots = slots;
    source->stream->used_slots += slots;
    request.context = part;
    query_submit(source->hub, &source->query, request, slots);
}

void part_end_read(struct part *part)
{
    struct source *source = part->source;
    source->asking = NULL;
    source->stream->used_slots -= source->asked_slots;
    source_wake(source);
}

void part_cancel_read(struct source *source)
{
    if (source->asking != NULL) {
        query_cancel(&source->query);
        part_end_read(source->asking);
    }
}

void *part_take_reply(struct part *part, const struct host_reply *reply,
                      const ProtobufCMessageDescriptor *type)
{
    part_end_read(part);
    void *body = status_is_ok(reply->status)
                     ? message_unpack(type, reply->body, &part->source->hub->scratch)
                     : NULL;
    if (body == NULL) {
        part_rest(part, reply->status->reason);
    }
    return body;
}

void part_go_on(struct part *part)
{
    part->trouble = (struct trouble){0};
    /* At once, since by its next step the tail may have moved on. */
    if (!part_try_settling(part)) {
        part_enter(part, PART_WAITING);
    }
}

void part_rest(struct part *part, enum reason reason)
{
    struct source *source = part->source;
    part_enter(part, PART_RESTING);
    hub_set_timer(source->hub, &part->timer,
                  trouble_add(&part->trouble, source->hub, reason, source->asked_ms));
}

void part_reach_goal(struct part *part, uint64_t goal)
{
    struct source *source = part->source;
    part->has_goal = true;
    part->goal = goal;
    if (part->phase == PHASE_NOW) {
        part->phase = PHASE_CHANGES;
        part->mark = goal;
        part->nearby = true;
    }
    if (part->mark <= goal) {
        source->unreached_mark = 0;
    } else if (part->mark != source->unreached_mark) {
        struct status status;
        status_fail(&status, REASON_LINEAGE_MISMATCH,
                    "the cursor is ahead of all that the %s has committed, so it is from another "
                    "history; start again without it",
                    source->kind->noun);
        source_end_failed(source, &status);
        return;
    }
    part_go_on(part);
}
