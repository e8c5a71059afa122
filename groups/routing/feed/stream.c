/* A stream's life, and the queue of its responses. */
#include "groups/routing/feed/stream.h"

#include "base/message.h"
#include "groups/routing/access/access.h"
#include "groups/routing/feed/backlog.h"
#include "groups/routing/feed/selection.h"
#include "groups/routing/feed/source.h"
#include "groups/routing/router_parts.h"

enum {
    /* Reading stops at this share of the queue's bound, which leaves the rest to live rows. It is
     * also the size up to which frames share a response. */
    READING_SHARE = 8,
    /* One change may be for thousands of streams. The rest read it for themselves, in turn. */
    MAX_EVENT_BYTES = 32 * MIB,
};

/* Packed messages of one type, joined, are one message with the repeated fields of all. */
struct response {
    TAILQ_ENTRY(response) link;
    struct buffer bytes;
};

static bool is_over(const struct feed_stream *stream)
{
    return stream->owner == NULL || !status_is_ok(&stream->failure);
}

void stream_stir(struct feed_stream *stream)
{
    if (!stream->stirred) {
        stream->stirred = true;
        TAILQ_INSERT_TAIL(&stream->hub->stirred, stream, stirred_link);
    }
}

void stream_fail(struct feed_stream *stream, const struct status *status)
{
    if (!is_over(stream)) {
        stream->failure = *status;
        stream_stir(stream);
    }
}

/* ---- Responses ---- */

static bool is_below(struct feed_stream *stream, size_t max_bytes)
{
    if (is_over(stream)) {
        return false;
    }
    struct feed_stream_owner *owner = stream->owner;
    stream->paused = stream->paused || (owner->has_room != NULL && !owner->has_room(owner));
    /* Unless it is paused, at most one response is still gathering. */
    return !stream->paused || (stream->queued_bytes < max_bytes &&
                               stream->hub->queued_bytes < stream->hub->tuning.loop_queue_bytes);
}

static size_t get_reading_bytes(const struct feed_stream *stream)
{
    return stream->hub->tuning.queue_bytes / READING_SHARE;
}

bool stream_has_room(struct feed_stream *stream)
{
    return is_below(stream, get_reading_bytes(stream));
}

bool stream_can_take(struct feed_stream *stream)
{
    return stream->hub->event_bytes < MAX_EVENT_BYTES &&
           is_below(stream, stream->hub->tuning.queue_bytes);
}

static void drop_response(struct feed_stream *stream, struct response *response)
{
    TAILQ_REMOVE(&stream->responses, response, link);
    stream->queued_bytes -= response->bytes.size;
    stream->hub->queued_bytes -= response->bytes.size;
    buffer_free(&response->bytes);
    free(response);
}

void stream_hand_over(struct feed_stream *stream)
{
    struct response *response = NULL;
    struct response *next = NULL;
    TAILQ_FOREACH_SAFE (response, &stream->responses, link, next) {
        if (stream->paused || is_over(stream)) {
            break;
        }
        stream->paused = !stream->owner->respond(stream->owner, buffer_slice(&response->bytes));
        stream->responded_ms = stream->hub->now_ms;
        drop_response(stream, response);
    }
}

static void end_gathering(struct host *host, struct timer *timer)
{
    (void)host;
    stream_stir(CONTAINER_OF(timer, struct feed_stream, gathering));
}

static void hand_over_or_gather(struct feed_stream *stream)
{
    struct feed_hub *hub = stream->hub;
    uint64_t due_ms = stream->responded_ms + pace_get_response_ms(&hub->pace, hub->now_ms);
    if (hub->now_ms >= due_ms || stream->queued_bytes >= get_reading_bytes(stream)) {
        stream_hand_over(stream);
    } else if (!TAILQ_EMPTY(&stream->responses)) {
        timers_set(&hub->timers, &stream->gathering, due_ms);
    }
}

void stream_send(struct feed_stream *stream, const Flotilla__V1__SubscribeResponse *response)
{
    size_t size = protobuf_c_message_get_packed_size(&response->base);
    struct response *last = TAILQ_LAST(&stream->responses, response_queue);
    if (last == NULL || last->bytes.size + size > get_reading_bytes(stream)) {
        stream_hand_over(stream);
        last = ALLOC(struct response);
        TAILQ_INSERT_TAIL(&stream->responses, last, link);
    }
    if (size > 0) {
        protobuf_c_message_pack(&response->base, buffer_extend(&last->bytes, size));
    }
    stream->queued_bytes += size;
    stream->hub->queued_bytes += size;
    stream->hub->event_bytes += size;
    stream_stir(stream);
}

Flotilla__V1__Error *stream_make_error(const struct feed_stream *stream,
                                       const struct status *status)
{
    struct arena *arena = &stream->hub->scratch;
    Flotilla__V1__Error *error = message_create(&flotilla__v1__error__descriptor, arena);
    error->code = reason_get_grpc_code(status->reason);
    error->reason = arena_string(arena, reason_get_name(status->reason));
    error->message = arena_string(arena, status->message);
    return error;
}

/* ---- Turns ---- */

static bool can_step(struct feed_stream *stream)
{
    return !TAILQ_EMPTY(&stream->woken) && stream->used_slots < SLOTS_OF_STREAM &&
           stream_has_room(stream);
}

void stream_offer(struct feed_stream *stream)
{
    if (!stream->ready && can_step(stream)) {
        stream->ready = true;
        TAILQ_INSERT_TAIL(&stream->hub->ready, stream, ready_link);
    }
}

static void withdraw(struct feed_stream *stream)
{
    if (stream->ready) {
        stream->ready = false;
        TAILQ_REMOVE(&stream->hub->ready, stream, ready_link);
    }
}

void stream_step(struct feed_stream *stream)
{
    withdraw(stream);
    if (can_step(stream)) {
        source_step(TAILQ_FIRST(&stream->woken));
        stream_offer(stream);
    }
}

static void destroy(struct feed_stream *stream)
{
    backlog_destroy(stream->backlog);
    query_cancel(&stream->catalog_touch);
    while (!TAILQ_EMPTY(&stream->sources)) {
        source_destroy(TAILQ_FIRST(&stream->sources));
    }
    while (stream->selections != NULL) {
        selection_close(stream->selections);
    }
    struct response *response = NULL;
    struct response *next = NULL;
    TAILQ_FOREACH_SAFE (response, &stream->responses, link, next) {
        drop_response(stream, response);
    }
    withdraw(stream);
    timers_cancel(&stream->hub->timers, &stream->gathering);
    TAILQ_REMOVE(&stream->hub->streams, stream, link);
    if (stream->owner != NULL) {
        stream->owner->finish(stream->owner, &stream->failure);
    }
    free(stream);
}

void stream_attend(struct feed_stream *stream)
{
    hand_over_or_gather(stream);
    if (!is_over(stream)) {
        backlog_work(stream->backlog);
        hand_over_or_gather(stream);
    }
    /* Only now, since all of that stirs it. */
    TAILQ_REMOVE(&stream->hub->stirred, stream, stirred_link);
    stream->stirred = false;
    if (is_over(stream)) {
        destroy(stream);
    } else {
        stream_offer(stream);
    }
}

void stream_review(struct feed_stream *stream)
{
    struct source *source = NULL;
    TAILQ_FOREACH (source, &stream->sources, link) {
        source_wake(source);
    }
    for (struct selection *selection = stream->selections; selection != NULL;
         selection = selection->hh.next) {
        selection_take_new_groups(selection);
    }
}

void stream_review_access(struct feed_stream *stream)
{
    struct status status;
    bool allowed = access_check_caller(stream->hub->router, stream->caller, &status);
    for (const struct selection *selection = stream->selections; allowed && selection != NULL;
         selection = selection->hh.next) {
        allowed = selection_check_rights(selection, &status);
    }
    if (!allowed) {
        stream_fail(stream, &status);
        hub_request_event(stream->hub);
    }
}

/* ---- For the owner ---- */

static void stir_from_outside(struct feed_stream *stream)
{
    stream_stir(stream);
    hub_request_event(stream->hub);
}

struct feed_stream *feed_stream_open(struct router *router, struct feed_stream_owner *owner)
{
    struct feed_stream *stream = ALLOC(struct feed_stream);
    stream->hub = router->feed;
    stream->owner = owner;
    stream->caller = owner->caller;
    stream->gathering.fire = end_gathering;
    stream->backlog = backlog_create(stream);
    TAILQ_INIT(&stream->sources);
    TAILQ_INIT(&stream->woken);
    TAILQ_INIT(&stream->responses);
    TAILQ_INSERT_TAIL(&stream->hub->streams, stream, link);
    stir_from_outside(stream);
    return stream;
}

size_t feed_stream_push(struct feed_stream *stream, const Flotilla__V1__SubscribeRequest *request)
{
    stir_from_outside(stream);
    return backlog_add(stream->backlog, request);
}

void feed_stream_resume(struct feed_stream *stream)
{
    if (stream->paused) {
        stream->paused = false;
        stir_from_outside(stream);
    }
}

void feed_stream_abandon(struct feed_stream *stream)
{
    stream->owner = NULL;
    stir_from_outside(stream);
}
