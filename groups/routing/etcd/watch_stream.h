/* One call of Watch: its watches, and the requests that wait for their round. */
#pragma once

#include "groups/routing/access/access_watch.h"
#include "groups/routing/etcd/stream.h"
#include "groups/routing/etcd/watch.h"

struct watch_stream {
    struct etcd_stream base;
    struct etcd_stream_owner *owner;
    struct etcd_visitor visitor;
    struct access_watch access;

    struct watch_id_tree watches;
    struct watch_queue parked;
    size_t lagging_count;            /* Of the watches that are not live. */
    uint64_t history_mark;           /* The furthest that a page of history has taken one. */
    LIST_HEAD(, watch) maybe_silent; /* All that are silent, and some whose start has come since. */
    int64_t next_id;

    STAILQ_HEAD(, watch_request) requests;
    size_t request_bytes;
    bool owes_progress;

    /* The tail's. */
    struct watch_tail *tail;
    bool is_stirred;
    uint64_t notice_ms; /* Zero unless it sends notices. */
    TAILQ_ENTRY(watch_stream) link;
    TAILQ_ENTRY(watch_stream) stirred_link;
    TAILQ_ENTRY(watch_stream) notice_link;
};

static inline bool watch_stream_has_room(struct watch_stream *stream)
{
    return stream->owner->has_room(stream->owner);
}

/* Answers what it can. Returns whether something waits for the tail. */
bool watch_stream_attend(struct watch_stream *stream);

/* Tells the watches that want it, and have had no event since the last time, how far they are. */
void watch_stream_send_notices(struct watch_stream *stream);

/* Frees it. */
void watch_stream_end(struct watch_stream *stream, const struct status *status);

/* True between the withdrawal of a right and the review that cancels the watch. */
bool watch_is_losing_its_right(const struct watch *watch);
