/* Packs each response's own fields, and appends its events, which many watches share. */
#include "groups/routing/etcd/watch_replies.h"

#include <inttypes.h>
#include <stdio.h>

#include "groups/routing/etcd/call.h"
#include "groups/routing/etcd/watch_tail.h"

typedef Etcdserverpb__WatchResponse WatchResponse;

enum { MAX_OWN_FIELDS_BYTES = 64 };

static WatchResponse start_response(int64_t id)
{
    WatchResponse response = ETCDSERVERPB__WATCH_RESPONSE__INIT;
    response.watch_id = id;
    return response;
}

static void send(struct watch_stream *stream, WatchResponse response, uint64_t revision,
                 const struct slice *events, size_t event_count)
{
    struct watch_tail *tail = stream->tail;
    tail->header.revision = (int64_t)revision;
    response.header = &tail->header;
    size_t size = etcdserverpb__watch_response__get_packed_size(&response);
    for (size_t i = 0; i < event_count; i++) {
        size += events[i].size;
    }
    struct buffer packed = {0};
    buffer_reserve(&packed, size);
    message_append(&response.base, &packed);
    for (size_t i = 0; i < event_count; i++) {
        buffer_append(&packed, events[i]);
    }
    stream->owner->send(stream->owner, buffer_slice(&packed));
    buffer_free(&packed);
}

static void send_at_mark(struct watch_stream *stream, WatchResponse response)
{
    send(stream, response, stream->tail->mark, NULL, 0);
}

static WatchResponse start_cancellation(int64_t id, const char *reason)
{
    WatchResponse response = start_response(id);
    response.canceled = true;
    response.cancel_reason = (char *)(reason != NULL ? reason : "");
    return response;
}

void watch_reply_created(const struct watch *watch)
{
    WatchResponse response = start_response(watch->id);
    response.created = true;
    send_at_mark(watch->stream, response);
}

void watch_reply_refused(struct watch_stream *stream, const char *reason)
{
    WatchResponse response = start_cancellation(WATCH_NO_ID, reason);
    response.created = true;
    send_at_mark(stream, response);
}

void watch_reply_cancelled(const struct watch *watch, const char *reason)
{
    send_at_mark(watch->stream, start_cancellation(watch->id, reason));
}

void watch_reply_progress(struct watch_stream *stream, int64_t id)
{
    send_at_mark(stream, start_response(id));
}

/* As in etcd, the header has no revision. */
static void send_lost_history(const struct watch *watch, uint64_t oldest_revision,
                              const char *reason)
{
    WatchResponse response = start_cancellation(watch->id, reason);
    response.compact_revision = (int64_t)oldest_revision;
    send(watch->stream, response, 0, NULL, 0);
}

void watch_reply_compacted(const struct watch *watch, uint64_t oldest_revision)
{
    send_lost_history(watch, oldest_revision, NULL);
}

void watch_reply_too_large(const struct watch *watch, uint64_t revision)
{
    char reason[STATUS_MESSAGE_BYTES];
    snprintf(reason, sizeof reason,
             "revision %" PRIu64 " has more than %zu bytes of events for this watch; "
             "read the keys again, and watch from there",
             revision, watch->stream->tail->hub->tuning.revision_bytes);
    send_lost_history(watch, revision + 1, reason);
}

/* Nothing comes between the fragments, or Go's client would drop those that it has. */
void watch_reply_events(const struct watch *watch, const struct slice *events, size_t count,
                        uint64_t revision)
{
    size_t max_bytes =
        watch->wishes.takes_fragments ? watch->stream->tail->hub->tuning.fragment_bytes : SIZE_MAX;
    WatchResponse response = start_response(watch->id);
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t bytes = MAX_OWN_FIELDS_BYTES + events[end++].size;
        while (end < count && bytes + events[end].size < max_bytes) {
            bytes += events[end++].size;
        }
        response.fragment = end < count;
        send(watch->stream, response, revision, events + first, end - first);
    }
}

const char *watch_quote_failure(const struct status *status, struct arena *arena)
{
    static const char *const code_names[] = {
        [3] = "InvalidArgument",   [5] = "NotFound",     [7] = "PermissionDenied",
        [8] = "ResourceExhausted", [14] = "Unavailable", [16] = "Unauthenticated",
    };
    struct etcd_failure failure = etcd_explain(status);
    const char *name =
        (size_t)failure.grpc_code < COUNT_OF(code_names) ? code_names[failure.grpc_code] : NULL;
    size_t size = 2 * (size_t)STATUS_MESSAGE_BYTES;
    char *text = arena_bytes(arena, size);
    snprintf(text, size, "rpc error: code = %s desc = %s", name != NULL ? name : "Unknown",
             failure.text);
    return text;
}
