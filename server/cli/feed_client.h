/* Keeps a subscriber supplied from a cluster. After an error, a fault, a stall or silence it says
 * so on standard error, and resumes from the subscriber's cursors at the next endpoint. */
#pragma once

#include "groups/feed/subscriber.h"
#include "server/cli/client.h"

/* Set the first four fields, and leave the rest zero. */
struct feed_client {
    struct client *client;
    struct feed_subscriber *subscriber;
    uint64_t interval_ms; /* The longest of its selections'. Zero is the feed's default. */
    bool never_gives_up;  /* Otherwise it does once no node has served it for the timeout. */

    struct rpc_stream *stream;
    struct failure ending; /* Of the stream. */
    bool has_news;
    bool has_heard; /* A sound response has come on this stream. */
    uint64_t heard_ms;
    uint64_t troubled_since_ms; /* Zero while all is well. */
    uint64_t stalled_since_ms;
    uint64_t reopen_ms;
    unsigned setback_count; /* Streams in a row that got nowhere. Each makes it more patient. */
};

/* Runs the client's loop until responses have been taken, or for at most `max_wait_ms`, or for up
 * to the client's timeout while it looks for a node. The subscriber's callbacks run inside. They
 * may block, which holds the stream back, but must not use this client. Adds and drops are sent by
 * the next call. Returns false if it has given up, or if no node would do better. */
bool feed_client_poll(struct feed_client *feed, uint64_t max_wait_ms, struct failure *failure);

/* Ends the stream and halts the subscriber. A further poll opens a new one. Not from a callback. */
void feed_client_close(struct feed_client *feed);
