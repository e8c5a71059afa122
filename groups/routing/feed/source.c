/* A source's life, from its handshake to its end. */
#include "groups/routing/feed/source.h"

#include "base/message.h"
#include "groups/routing/feed/frames.h"
#include "groups/routing/feed/pulse.h"

/* A part's range has two bounds, and the index of its tail has the prefix. */
enum { PREFIX_COPIES_PER_PART = 3 };

uint64_t source_make_fingerprint(const Flotilla__Disk__V1__CatalogSource *record, const char *name)
{
    /* With the name, since a mirror has the identity of its original. */
    return checksum_hash64(slice_from_text(name),
                           checksum_hash64(slice_from_field(record->identity), 0));
}

static bool check_bookmarks(const struct source *source, const struct start *start,
                            const char *name, struct status *status)
{
    for (size_t i = 0; i < start->bookmark_count; i++) {
        const struct bookmark *bookmark = &start->bookmarks[i];
        if (bookmark->source != source->fingerprint ||
            !lineage_equal(bookmark->lineage, source->lineage)) {
            return status_fail(status, REASON_LINEAGE_MISMATCH,
                               "the cursor is from another history than that of %s '%s'; start "
                               "again without it",
                               source->kind->noun, name);
        }
        if (bookmark->filter != source->selection->filter) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "the cursor was given for another key prefix; use that prefix, or "
                               "start again without it");
        }
    }
    return true;
}

/* What a source that has just begun keeps of its cursor. */
static size_t count_cursor_bytes(const struct source *source)
{
    size_t bytes = source->former_parts.count * sizeof *source->former_parts.items;
    const struct part *part = NULL;
    TAILQ_FOREACH (part, &source->parts, link) {
        bytes += part->bounds.size;
    }
    return bytes;
}

static uint64_t name_history(const struct source_view *view)
{
    size_t count = view->record->n_breaks;
    return view->lineage.epoch + (count > 0 ? view->record->breaks[count - 1]->revision : 0);
}

void source_begin(struct selection *selection, const struct source_kind *kind, uint64_t id,
                  const struct start *start)
{
    struct feed_stream *stream = selection->stream;
    struct feed_hub *hub = stream->hub;
    struct source_view view;
    kind->find(hub, id, &view);
    struct source *source = ALLOC(struct source);
    *source = (struct source){
        .hub = hub,
        .stream = stream,
        .selection = selection,
        .kind = kind,
        .id = id,
        .lineage = view.lineage,
        .history = name_history(&view),
        .fingerprint = source_make_fingerprint(view.record, view.name),
        .kept_bytes = sizeof *source,
        .unreached_mark =
            start->kind == START_MARK && start->bookmark_count == 0 ? start->value : 0,
        .created_ms = hub->now_ms,
    };
    TAILQ_INIT(&source->parts);
    TAILQ_INIT(&source->waiting);
    TAILQ_INSERT_TAIL(&stream->sources, source, link);
    LIST_INSERT_HEAD(&selection->sources, source, selection_link);
    stream->source_count++;
    selection->unintroduced_count++;
    source_wake(source);

    struct status status;
    if (check_bookmarks(source, start, view.name, &status)) {
        size_t part_bytes =
            sizeof(struct part) + PREFIX_COPIES_PER_PART * selection->key_prefix.size;
        source->kept_bytes += kind->begin(source, start) * part_bytes;
        source->kept_bytes += count_cursor_bytes(source);
        pulse_start(source);
    } else {
        source_end_failed(source, &status);
    }
    hub->kept_bytes += source->kept_bytes;
}

void source_wake(struct source *source)
{
    if (!source->woken) {
        source->woken = true;
        TAILQ_INSERT_TAIL(&source->stream->woken, source, woken_link);
    }
    stream_offer(source->stream);
}

static void leave_queue(struct source *source)
{
    if (source->woken) {
        source->woken = false;
        TAILQ_REMOVE(&source->stream->woken, source, woken_link);
    }
}

static void stop(struct source *source)
{
    part_cancel_read(source);
    source->running = NULL;
    while (!TAILQ_EMPTY(&source->parts)) {
        part_destroy(TAILQ_FIRST(&source->parts));
    }
    timers_cancel(&source->hub->timers, &source->timer);
}

void source_end(struct source *source, Flotilla__V1__EndCause cause)
{
    if (source->end_cause == END_CAUSE(UNSPECIFIED)) {
        source->end_cause = cause;
        stop(source);
        source_wake(source);
    }
}

void source_end_failed(struct source *source, const struct status *status)
{
    if (source->end_cause == END_CAUSE(UNSPECIFIED)) {
        source->failure = ALLOC(struct status);
        *source->failure = *status;
        source_end(source, END_CAUSE(FAILED));
    }
}

void source_destroy(struct source *source)
{
    stop(source);
    leave_queue(source);
    TAILQ_REMOVE(&source->stream->sources, source, link);
    LIST_REMOVE(source, selection_link);
    source->stream->source_count--;
    source->hub->kept_bytes -= source->kept_bytes;
    selection_notice_loss(source->selection);
    shard_map_hold(&source->map, NULL);
    VECTOR_FREE(&source->former_parts);
    free(source->failure);
    free(source);
}

void source_send(struct source *source, Flotilla__V1__Frame *frame)
{
    frame->ordinal = source->ordinal;
    frame->sequence = source->sequence++;
    Flotilla__V1__SubscribeResponse response = FLOTILLA__V1__SUBSCRIBE_RESPONSE__INIT;
    response.frames = &frame;
    response.n_frames = 1;
    stream_send(source->stream, &response);
}

/* ---- A step ---- */

/* Every group has committed its seal, so a goal that is asked for from now on is the end. */
static void aim_at_end(struct source *source)
{
    source->complete = true;
    part_cancel_read(source);
    struct part *part = NULL;
    TAILQ_FOREACH (part, &source->parts, link) {
        part->has_goal = false;
        part_enter(part, PART_WAITING);
    }
}

static void introduce(struct source *source, const struct source_view *view)
{
    bool is_first = source->sequence == 0;
    if (!is_first && view->record->revision == source->record_revision) {
        return;
    }
    if (is_first) {
        source->ordinal = source->stream->next_ordinal++;
    }
    source->record_revision = view->record->revision;
    source->anchor_time_ms = view->record->anchor_time_ms;
    if (!source->complete && view->record->seal == FLOTILLA__DISK__V1__SEAL__SEAL_COMPLETE) {
        aim_at_end(source);
    }
    frames_send_handshake(source, view);
    if (is_first) {
        selection_count_introduced(source->selection);
    }
}

static void conclude(struct source *source)
{
    struct selection *selection = source->selection;
    if (source->sequence > 0) {
        frames_send_end(source);
    } else if (selection->group_prefix != NULL) {
        selection_count_introduced(selection);
    } else if (selection->open) {
        selection_refuse(source->stream, selection->id, source->failure);
    }
    source_destroy(source);
}

static struct part *find_next_part(const struct source *source)
{
    if (query_is_out(&source->query)) {
        return NULL;
    }
    if (source->running != NULL) {
        return source->running->state == PART_WAITING ? source->running : NULL;
    }
    return TAILQ_FIRST(&source->waiting);
}

static bool is_all_sent(const struct source *source)
{
    return source->complete && source->settled_count == source->part_count;
}

static void end_vanished(struct source *source)
{
    bool is_keyspace = source->kind->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
    struct status status;
    if (directory_is_replaced(hub_get_directory(source->hub), is_keyspace ? source->id : 0,
                              source->id)) {
        status_fail(&status, REASON_LINEAGE_MISMATCH,
                    "the %s has been restored from a backup; start again from its contents",
                    source->kind->noun);
    } else {
        status_fail(&status, REASON_NOT_FOUND, "the %s has been deleted", source->kind->noun);
    }
    source_end_failed(source, &status);
}

void source_step(struct source *source)
{
    leave_queue(source);
    struct source_view view;
    struct status status;
    if (!source->kind->find(source->hub, source->id, &view)) {
        end_vanished(source);
    } else if (!lineage_equal(view.lineage, source->lineage)) {
        status_fail(&status, REASON_LINEAGE_MISMATCH,
                    "the %s has been recovered, and may have lost what you were sent; start again "
                    "from the contents",
                    source->kind->noun);
        source_end_failed(source, &status);
    } else {
        introduce(source, &view);
    }
    if (is_all_sent(source)) {
        source_end(source, END_CAUSE(COMPLETE));
    }
    if (source->end_cause != END_CAUSE(UNSPECIFIED)) {
        conclude(source);
        return;
    }
    if (source->running == NULL) {
        source->kind->update_index(source, false);
    }
    if (source->pulse_due) {
        pulse_send(source);
    }
    struct part *part = find_next_part(source);
    if (part != NULL) {
        part_advance(part);
    }
    if (find_next_part(source) != NULL) {
        source_wake(source);
    }
}
