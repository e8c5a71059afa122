/* One ProposeStream call: proposals for any groups come in, and one response each goes out, in
 * request order.
 *
 * A group has one write in flight at a time, which keeps its proposals in order through elections
 * and forwarding. All that gather meanwhile share the next entry. */
#pragma once

#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/router.h"

/* Of requests that have no response yet. Beyond either, the stream is full. */
enum { LOG_STREAM_MAX_REQUESTS = 8192, LOG_STREAM_MAX_BYTES = 8 * MIB };

/* Proposals share an entry up to this size; a larger one gets its own. */
enum { LOG_STREAM_MAX_ENTRY_BYTES = 1 * MIB };

/* Any of these may run inside log_stream_push() or log_stream_end_input(), and may abandon the
 * stream. What they are given is borrowed. */
struct log_stream_owner {
    void (*respond)(struct log_stream_owner *owner,
                    const Flotilla__V1__ProposeStreamResponse *response);
    /* Stop or go on pushing. Calls alternate, starting with a pause. */
    void (*set_paused)(struct log_stream_owner *owner, bool paused);
    /* The last call: the owner must forget the stream, which frees itself. Success means that the
     * input ended and every request was answered. */
    void (*finish)(struct log_stream_owner *owner, const struct status *status);
    /* Needs the write right for each proposal. When it loses that on the group of its latest write,
     * the stream takes no more, answers what it has, and fails. */
    struct caller caller;
};

/* `clock` is the loop's platform: each write waits for at most LIMIT_DEFAULT_TIMEOUT_MS. */
struct log_stream *log_stream_open(struct router *router, struct platform *clock,
                                   struct log_stream_owner *owner);

/* Copies the request. It is taken even while the stream is paused. */
void log_stream_push(struct log_stream *stream, const Flotilla__V1__ProposeStreamRequest *request);

/* No more requests come. */
void log_stream_end_input(struct log_stream *stream);

/* The owner goes away before `finish`, and hears nothing more. Writes in flight run their course,
 * no others start, and then the stream frees itself. */
void log_stream_abandon(struct log_stream *stream);
