/* Looks over a source's parts once an interval. */
#include "groups/routing/feed/pulse.h"

#include "groups/routing/feed/frames.h"
#include "groups/routing/feed/tail.h"

/* Parts with nothing to send take turns at a position, so that many shards cost few frames. */
enum { POSITIONS_PER_PULSE = 2, MAX_PULSES_PER_POSITION = 16 };

static bool explain(const struct part *part, enum reason reason, struct status *status)
{
    const struct source *source = part->source;
    const struct directory_group *group = directory_get_group(
        hub_get_directory(source->hub), part->tail != NULL ? part->tail->group_id : 0);
    const char *name = group != NULL ? group->name : "a shard";
    switch (reason) {
    case REASON_OVERLOADED:
        return status_fail(status, reason, "%s is too busy to be read; wait, or try another node",
                           name);
    case REASON_STALE_ROUTE:
        return status_fail(status, REASON_NO_QUORUM,
                           "%s is splitting or merging, or this node has not heard how that "
                           "ended; wait, or try another node",
                           name);
    case REASON_OK:
        return status_fail(status, REASON_NO_QUORUM,
                           "the replica of %s that this node reads is behind; wait, or try "
                           "another node",
                           name);
    default:
        return status_fail(status, REASON_NO_QUORUM,
                           "this node is not in touch with a leader of %s; wait, or try another "
                           "node",
                           name);
    }
}

static bool check_part(const struct part *part, struct status *status)
{
    const struct feed_hub *hub = part->source->hub;
    const struct tail *tail = part->tail;
    if (part->state == PART_DONE) {
        return true;
    }
    if (tail != NULL && trouble_has_lasted(&tail->trouble, hub)) {
        return explain(part, tail->trouble.reason, status);
    }
    if (tail != NULL &&
        ((tail->placed && !tail->in_touch) || tail_get_overdue_ms(tail) >= hub->tuning.stall_ms)) {
        return explain(part, REASON_NO_QUORUM, status);
    }
    if (part->source->asking == part &&
        hub->now_ms - part->source->asked_ms >= hub->tuning.stall_ms) {
        return explain(part, part->has_goal ? REASON_OVERLOADED : REASON_NO_QUORUM, status);
    }
    if (tail != NULL && part->state == PART_CROWDED && crowd_is_overdue(&tail->crowd, hub)) {
        return explain(part, REASON_OVERLOADED, status);
    }
    return !trouble_has_lasted(&part->trouble, hub) || explain(part, part->trouble.reason, status);
}

static bool is_level(const struct part *part)
{
    return part->state == PART_DONE || (part->state == PART_LIVE && tail_is_level(part->tail));
}

static bool is_caught_up(const struct source *source)
{
    if (source->settled_count < source->part_count) {
        return false;
    }
    const struct part *part = NULL;
    TAILQ_FOREACH (part, &source->parts, link) {
        if (!is_level(part)) {
            return false;
        }
    }
    return true;
}

void pulse_send_shared_rows(struct part *part, Flotilla__V1__Rows *rows, bool is_all)
{
    struct source *source = part->source;
    rows->caught_up =
        is_all && source->settled_count == source->part_count && !source->stalled && is_level(part);
    /* With one part, such rows tell all that a pulse would. */
    if (rows->caught_up && source->part_count == 1) {
        source->pulse_needless_until_ms = source->hub->now_ms + source->selection->interval_ms;
    }
    pace_count_frame(&source->hub->pace, source->hub->now_ms);
    frames_send_rows(part, rows);
}

void pulse_report_settled(struct part *part)
{
    struct source *source = part->source;
    if (!part->clock_sent) {
        frames_send_clock_offset(part);
    }
    bool caught_up = is_caught_up(source);
    bool moved = frames_has_moved(part);
    source->stalled = source->stalled && !caught_up;
    if (moved || caught_up) {
        frames_send_progress(source, moved ? part : NULL, caught_up);
    }
}

static void refresh(struct source *source)
{
    bool is_due = source->hub->now_ms >= source->refresh_ms && source->running == NULL;
    if (is_due) {
        source->refresh_ms = source->hub->now_ms + source->selection->refresh_interval_ms;
    }
    struct part *part = NULL;
    TAILQ_FOREACH (part, &source->parts, link) {
        while (part_join_next(part)) {
        }
        if (is_due || !part->clock_sent) {
            frames_send_clock_offset(part);
        }
    }
    if (is_due && source->has_index) {
        source->kind->update_index(source, true);
    }
}

/* Returns whether it sent any. */
static bool send_positions(struct source *source, bool caught_up)
{
    uint64_t period =
        MIN(howmany(source->part_count, POSITIONS_PER_PULSE), MAX_PULSES_PER_POSITION);
    uint64_t turn = source->pulse_count++;
    bool sent = false;
    struct part *part = NULL;
    TAILQ_FOREACH (part, &source->parts, link) {
        if ((turn++ % period == 0 || !part->issued) && frames_has_moved(part)) {
            frames_send_progress(source, part, caught_up);
            sent = true;
        }
    }
    return sent;
}

static bool check_source(const struct source *source, struct status *status)
{
    const struct part *part = NULL;
    TAILQ_FOREACH (part, &source->parts, link) {
        if (!check_part(part, status)) {
            return false;
        }
    }
    const struct feed_hub *hub = source->hub;
    return source->has_index || hub->now_ms < source->created_ms + hub->tuning.stall_ms ||
           explain(TAILQ_FIRST(&source->parts), REASON_OVERLOADED, status);
}

void pulse_send(struct source *source)
{
    source->pulse_due = false;
    struct status status;
    source->stalled = !check_source(source, &status);
    if (source->stalled) {
        frames_send_stall(source, &status);
    } else if (source->has_index) {
        bool caught_up = is_caught_up(source);
        if (source->running != NULL || !send_positions(source, caught_up)) {
            frames_send_progress(source, NULL, caught_up);
        }
        refresh(source);
    }
}

static void beat(struct host *host, struct timer *timer)
{
    (void)host;
    struct source *source = CONTAINER_OF(timer, struct source, timer);
    uint64_t due_ms = MIN(source->pulse_needless_until_ms, source->refresh_ms);
    if (source->hub->now_ms < due_ms) {
        timers_set(&source->hub->timers, timer, due_ms);
        return;
    }
    hub_set_timer(source->hub, timer, source->selection->interval_ms);
    if (source->sequence > 0 && stream_has_room(source->stream)) {
        pulse_send(source);
    } else {
        source->pulse_due = true;
        source_wake(source);
    }
}

void pulse_start(struct source *source)
{
    source->refresh_ms = source->hub->now_ms + source->selection->refresh_interval_ms;
    source->timer.fire = beat;
    hub_set_timer(source->hub, &source->timer, source->selection->interval_ms);
}
