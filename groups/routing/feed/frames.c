/* Fills frames in, in the hub's scratch. */
#include "groups/routing/feed/frames.h"

#include "base/message.h"
#include "groups/routing/feed/tail.h"

enum { MAX_REPLACED_PARTS = 16 };

static Flotilla__V1__Frame start_frame(Flotilla__V1__Frame__BodyCase body)
{
    Flotilla__V1__Frame frame = FLOTILLA__V1__FRAME__INIT;
    frame.body_case = body;
    return frame;
}

void frames_send_handshake(struct source *source, const struct source_view *view)
{
    struct arena *arena = &source->hub->scratch;
    const Flotilla__Disk__V1__CatalogSource *record = view->record;
    struct buffer lineage = {0};
    buffer_append_u64(&lineage, source->lineage.cluster_id);
    buffer_append_u64(&lineage, source->history);

    Flotilla__V1__Handshake handshake = FLOTILLA__V1__HANDSHAKE__INIT;
    handshake.selection = source->selection->id;
    handshake.kind = source->kind->kind;
    handshake.identity = record->identity;
    handshake.lineage = slice_to_field(buffer_slice(&lineage));
    handshake.name = (char *)view->name;
    handshake.n_labels = record->n_labels;
    handshake.labels = ARENA_ARRAY(arena, Flotilla__V1__Label *, record->n_labels);
    for (size_t i = 0; i < record->n_labels; i++) {
        handshake.labels[i] = message_create(&flotilla__v1__label__descriptor, arena);
        handshake.labels[i]->name = record->labels[i]->name;
        handshake.labels[i]->value = record->labels[i]->value;
    }
    handshake.metadata = record->metadata;
    handshake.anchor_time_ms = record->anchor_time_ms;
    handshake.revision = record->revision;
    handshake.complete = source->complete;

    Flotilla__V1__Frame frame = start_frame(FRAME_BODY(HANDSHAKE));
    frame.handshake = &handshake;
    source_send(source, &frame);
    buffer_free(&lineage);
}

void frames_send_index(struct source *source, Flotilla__V1__Index *index)
{
    source->has_index = true;
    memcpy(source->index_hash, index->hash.data, MIN(index->hash.len, sizeof source->index_hash));
    Flotilla__V1__Frame frame = start_frame(FRAME_BODY(INDEX));
    frame.index = index;
    source_send(source, &frame);
}

void frames_send_stall(struct source *source, const struct status *status)
{
    Flotilla__V1__Stall stall = FLOTILLA__V1__STALL__INIT;
    stall.error = stream_make_error(source->stream, status);
    Flotilla__V1__Frame frame = start_frame(FRAME_BODY(STALL));
    frame.stall = &stall;
    source_send(source, &frame);
}

void frames_send_end(struct source *source)
{
    Flotilla__V1__End end = FLOTILLA__V1__END__INIT;
    end.cause = source->end_cause;
    if (source->failure != NULL) {
        end.error = stream_make_error(source->stream, source->failure);
    }
    Flotilla__V1__Frame frame = start_frame(FRAME_BODY(END));
    frame.end = &end;
    source_send(source, &frame);
}

/* NULL for a log group. */
static Flotilla__V1__ShardRange *make_range(const struct part *part)
{
    if (part->source->kind != &keyspace_source_kind) {
        return NULL;
    }
    Flotilla__V1__ShardRange *range =
        message_create(&flotilla__v1__shard_range__descriptor, &part->source->hub->scratch);
    range->start = slice_to_field(part->range.start);
    range->end = slice_to_field(part->range.end);
    return range;
}

void frames_send_clock_offset(struct part *part)
{
    const struct tail *tail = part->tail;
    if (tail == NULL || !tail->placed || !part->source->has_index) {
        return;
    }
    part->clock_sent = true;
    Flotilla__V1__ClockOffset offset = FLOTILLA__V1__CLOCK_OFFSET__INIT;
    offset.range = make_range(part);
    offset.timeline_ms = tail->clock_ms;
    offset.offset_ms = (int64_t)(tail->wall_ms - part->source->anchor_time_ms - tail->clock_ms);
    Flotilla__V1__Frame frame = start_frame(FRAME_BODY(CLOCK_OFFSET));
    frame.clock_offset = &offset;
    source_send(part->source, &frame);
}

/* ---- Positions ---- */

bool frames_has_moved(const struct part *part)
{
    const struct source *source = part->source;
    uint64_t mark = part_get_mark(part);
    if (part->phase != PHASE_CHANGES || (mark == source->unreached_mark && mark != 0)) {
        return false;
    }
    return !part->issued || part->news || mark != part->issued_mark ||
           (source->former_parts.count > 0 && source->unissued_count == 0);
}

/* A range may come back, and with it a name that was about to be replaced. */
static void issue_name(struct part *part)
{
    struct source *source = part->source;
    part->issued = true;
    source->unissued_count--;
    for (size_t i = source->former_parts.count; i-- > 0;) {
        if (source->former_parts.items[i] == part->name) {
            source->former_parts.items[i] =
                source->former_parts.items[--source->former_parts.count];
        }
    }
}

static Flotilla__V1__Position *make_position(struct part *part)
{
    struct source *source = part->source;
    struct feed_hub *hub = source->hub;
    if (!part->issued) {
        issue_name(part);
    }
    part->news = false;
    part->issued_mark = part_get_mark(part);
    bookmark_encode(&(struct bookmark){source->lineage, source->fingerprint,
                                       source->selection->filter, part->issued_mark, part->range},
                    &hub->bookmark);

    Flotilla__V1__Position *position =
        message_create(&flotilla__v1__position__descriptor, &hub->scratch);
    position->part = part->name;
    position->value = slice_to_field(buffer_slice(&hub->bookmark));
    if (source->unissued_count == 0 && source->former_parts.count > 0) {
        position->n_replaces = MIN(source->former_parts.count, MAX_REPLACED_PARTS);
        source->former_parts.count -= position->n_replaces;
        position->replaces = source->former_parts.items + source->former_parts.count;
    }
    return position;
}

/* ---- Data ---- */

static ProtobufCBinaryData get_index_hash(const struct source *source)
{
    return slice_to_field(slice_make(source->index_hash, sizeof source->index_hash));
}

static void send_rows(struct source *source, Flotilla__V1__Rows *rows)
{
    rows->index_hash = get_index_hash(source);
    Flotilla__V1__Frame frame = start_frame(FRAME_BODY(ROWS));
    frame.rows = rows;
    source_send(source, &frame);
}

void frames_send_rows(struct part *part, Flotilla__V1__Rows *rows)
{
    struct source *source = part->source;
    source->running = rows->continued ? part : NULL;
    source->running_rows = rows->continued;
    rows->position = rows->continued ? NULL : make_position(part);
    rows->range = make_range(part);
    rows->revision = rows->range != NULL ? part_get_mark(part) : 0;
    send_rows(source, rows);
}

void frames_send_segment(struct part *part, Flotilla__V1__Segment *segment)
{
    struct source *source = part->source;
    if (segment->kind == FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_HISTORY) {
        segment->first = source->running == NULL;
    }
    source->running = segment->continued ? part : NULL;
    source->running_rows = false;
    segment->index_hash = get_index_hash(source);
    segment->position = segment->continued ? NULL : make_position(part);
    segment->range = make_range(part);
    segment->revision = segment->range != NULL ? part->mark : 0;
    Flotilla__V1__Frame frame = start_frame(FRAME_BODY(SEGMENT));
    frame.segment = segment;
    source_send(source, &frame);
}

void frames_send_progress(struct source *source, struct part *part, bool caught_up)
{
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    rows.caught_up = caught_up;
    if (part != NULL) {
        frames_send_rows(part, &rows);
    } else {
        rows.continued = source->running_rows;
        send_rows(source, &rows);
    }
}
