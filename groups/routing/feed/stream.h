/* The inside of a stream: requests that wait, responses that wait, and sources that wait. */
#pragma once

#include "groups/routing/feed/feed_stream.h"
#include "groups/routing/feed/hub.h"

struct feed_stream {
    struct feed_hub *hub;
    struct feed_stream_owner *owner; /* NULL once it is abandoned. */
    struct caller caller;
    struct status failure; /* Unless OK, it is about to finish. */
    TAILQ_ENTRY(feed_stream) link;
    TAILQ_ENTRY(feed_stream) stirred_link;
    TAILQ_ENTRY(feed_stream) ready_link;
    bool stirred;
    bool ready;

    struct backlog *backlog;
    struct selection *selections; /* The open ones, by id. */
    TAILQ_HEAD(, source) sources;
    TAILQ_HEAD(, source) woken;
    size_t source_count;
    uint32_t next_ordinal;
    size_t used_slots;
    struct query catalog_touch; /* While it has a group prefix, but no source. */

    TAILQ_HEAD(response_queue, response) responses;
    size_t queued_bytes;
    bool paused;
    uint64_t responded_ms;
    struct timer gathering;
};

/* Has the hub attend to it at the end of the event. */
void stream_stir(struct feed_stream *stream);

/* Has the hub give it steps, if it has woken sources, and room for what they would read. */
void stream_offer(struct feed_stream *stream);

/* The first failure counts. */
void stream_fail(struct feed_stream *stream, const struct status *status);

/* Whether it is worth reading for. */
bool stream_has_room(struct feed_stream *stream);

/* Whether it can take what has been read anyway. */
bool stream_can_take(struct feed_stream *stream);

/* Queues the fields of a response, which may leave together with others. */
void stream_send(struct feed_stream *stream, const Flotilla__V1__SubscribeResponse *response);

/* Gives the owner what has gathered now, unless it is paused. */
void stream_hand_over(struct feed_stream *stream);

/* In the hub's scratch. */
Flotilla__V1__Error *stream_make_error(const struct feed_stream *stream,
                                       const struct status *status);

/* ---- For the hub ---- */

void stream_step(struct feed_stream *stream);
/* May free the stream. */
void stream_attend(struct feed_stream *stream);
/* The directory has changed. */
void stream_review(struct feed_stream *stream);
/* Users or roles have changed. */
void stream_review_access(struct feed_stream *stream);
