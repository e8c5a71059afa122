/* One Feed.Subscribe call, on the router's loop. docs/feed.md says what it sends. An owner that
 * does not take responses is not read for, so it costs bounded memory and holds nobody up. */
#pragma once

#include "flotilla/v1/feed.pb-c.h"
#include "groups/routing/router.h"

/* These run from a turn of the host, never inside a call below, and may abandon the stream. What
 * they are given is borrowed. */
struct feed_stream_owner {
    /* Takes a packed SubscribeResponse. Returns whether the owner can take another. If not, it
     * calls feed_stream_resume() once it can. */
    bool (*respond)(struct feed_stream_owner *owner, struct slice response);
    /* The last call, always with a failure: the owner must forget the stream, which frees itself.
     */
    void (*finish)(struct feed_stream_owner *owner, const struct status *status);
    /* May be NULL. Requests have been carried out, and this much of them is left. */
    void (*hear_backlog)(struct feed_stream_owner *owner, size_t bytes);
    /* May be NULL. As the result of `respond`, for an owner whose room other streams can use up. */
    bool (*has_room)(struct feed_stream_owner *owner);
    /* Needs the read right on each selection. The stream ends when it loses one. */
    struct caller caller;
};

/* Run a turn of the host after each of these. */
struct feed_stream *feed_stream_open(struct router *router, struct feed_stream_owner *owner);

/* Copies the request, and returns the size of all that wait to be carried out. A stream whose owner
 * pushes on without taking responses ends with OVERLOADED. */
size_t feed_stream_push(struct feed_stream *stream, const Flotilla__V1__SubscribeRequest *request);

void feed_stream_resume(struct feed_stream *stream);

/* The owner goes away before `finish`, and hears nothing more. */
void feed_stream_abandon(struct feed_stream *stream);
