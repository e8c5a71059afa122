/* A short list, searched from end to end: that costs little beside sending a segment. */
#include "groups/routing/feed/shelf.h"

#include "base/message.h"
#include "groups/routing/feed/frames.h"
#include "groups/routing/router_parts.h"

enum {
    MAX_BYTES = 32 * MIB,
    MAX_SEGMENTS = 1024,
    LIFETIME_MS = 60000, /* So that what has been trimmed or deleted does not linger. */
};

struct shelved {
    struct buffer subject;
    uint64_t start_mark;
    uint64_t end_mark;
    uint64_t expires_ms;
    struct buffer data;
    uint32_t crc32;
    uint32_t decoded_bytes;
};

/* All that decides which rows follow a mark. */
static struct buffer make_subject(const struct part *part)
{
    const struct source *source = part->source;
    struct buffer subject = {0};
    buffer_append_u64(&subject, source->id);
    buffer_append_u64(&subject, source->history);
    buffer_append_u8(&subject, (uint8_t)source->kind->kind);
    if (source->kind == &log_source_kind) {
        buffer_append_u64(&subject, part->log.index_number);
        return subject;
    }
    buffer_append_u8(&subject, source->selection->previous_values);
    buffer_append_sized(&subject, source->selection->key_prefix);
    buffer_append_sized(&subject, part->range.start);
    buffer_append_sized(&subject, part->range.end);
    return subject;
}

/* The first that starts at the mark or after it, or NULL. */
static const struct shelved *find_next(const struct shelf *shelf, struct slice subject,
                                       uint64_t mark)
{
    const struct shelved *next = NULL;
    VECTOR_FOREACH (shelved, &shelf->segments) {
        if (shelved->start_mark >= mark &&
            (next == NULL || shelved->start_mark < next->start_mark) &&
            slice_equal(buffer_slice(&shelved->subject), subject)) {
            next = shelved;
        }
    }
    return next;
}

static void drop_oldest(struct shelf *shelf)
{
    struct shelved *oldest = shelf->segments.items;
    shelf->bytes -= oldest->subject.size + oldest->data.size;
    buffer_free(&oldest->subject);
    buffer_free(&oldest->data);
    memmove(oldest, oldest + 1, --shelf->segments.count * sizeof *oldest);
}

void shelf_empty(struct shelf *shelf)
{
    while (shelf->segments.count > 0) {
        drop_oldest(shelf);
    }
}

static void expire(void *context, bool closed)
{
    struct feed_hub *hub = context;
    struct shelf *shelf = &hub->shelf;
    uint64_t now_ms = hub->router->platform->now_ms(hub->router->platform);
    while (shelf->segments.count > 0 && (closed || shelf->segments.items->expires_ms <= now_ms)) {
        drop_oldest(shelf);
    }
    shelf->is_call_pending = shelf->segments.count > 0;
    if (shelf->is_call_pending) {
        host_call_later(hub->router->host, shelf->segments.items->expires_ms, expire, hub);
    } else {
        VECTOR_FREE(&shelf->segments);
    }
}

void shelf_keep(const struct part *part, const Flotilla__V1__Segment *segment, uint64_t end_mark)
{
    struct feed_hub *hub = part->source->hub;
    struct shelf *shelf = &hub->shelf;
    struct shelved kept = {.subject = make_subject(part),
                           .start_mark = part->mark,
                           .end_mark = end_mark,
                           .expires_ms = hub->now_ms + LIFETIME_MS,
                           .crc32 = segment->crc32,
                           .decoded_bytes = segment->decoded_bytes};
    const struct shelved *next = find_next(shelf, buffer_slice(&kept.subject), part->mark);
    if (next != NULL && next->start_mark == part->mark) {
        buffer_free(&kept.subject);
        return;
    }
    buffer_append(&kept.data, slice_from_field(segment->data));
    shelf->bytes += kept.subject.size + kept.data.size;
    VECTOR_PUSH(&shelf->segments, kept);
    while (shelf->bytes > MAX_BYTES || shelf->segments.count > MAX_SEGMENTS) {
        drop_oldest(shelf);
    }
    if (!shelf->is_call_pending) {
        shelf->is_call_pending = true;
        host_call_later(hub->router->host, kept.expires_ms, expire, hub);
    }
}

bool shelf_try_sending(struct part *part, uint64_t *next_start_mark)
{
    *next_start_mark = 0;
    if (!part_wants_segment(part) || part->source->running != NULL) {
        return false;
    }
    /* Its first read goes to the group, which alone knows whether the history is still retained. */
    uint64_t least_mark = part->has_read_history ? part->mark : part->mark + 1;
    struct buffer subject = make_subject(part);
    const struct shelved *next =
        find_next(&part->source->hub->shelf, buffer_slice(&subject), least_mark);
    buffer_free(&subject);
    if (next == NULL || next->start_mark > part->mark) {
        *next_start_mark = next != NULL ? next->start_mark : 0;
        return false;
    }
    Flotilla__V1__Segment segment = FLOTILLA__V1__SEGMENT__INIT;
    segment.kind = FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_HISTORY;
    segment.data = slice_to_field(buffer_slice(&next->data));
    segment.crc32 = next->crc32;
    segment.decoded_bytes = next->decoded_bytes;
    part->mark = next->end_mark;
    frames_send_segment(part, &segment);
    /* Its next step may follow at once, and must know whether the owner has room. */
    stream_hand_over(part->source->stream);
    part_go_on(part);
    return true;
}
