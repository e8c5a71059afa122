/* The inside of the feed's engine: its timers, its queries, and whose turn it is.
 *
 *   hub ► stream ► selection ► source ► part ◄ tail ◄ hub
 *
 * A part is a log group, or a range of a keyspace within one shard, with a mark of how far it has
 * been sent. A tail follows one group for all the parts on the loop. A part that has reached its
 * tail is live, and is handed what the tail reads. Any other reads for itself, and only while its
 * stream has room.
 *
 * Everything happens in an event, which is a timer or a reply. An event only queues the streams
 * that it gave work to, and the hub sees to them at its end, so nothing is freed under a caller. */
#pragma once

#include "base/vector.h"
#include "groups/host/host.h"
#include "groups/host/timers.h"
#include "groups/routing/feed/feed_hub.h"
#include "groups/routing/feed/pace.h"
#include "groups/routing/feed/shard_map.h"
#include "groups/routing/feed/shelf.h"

/* Reads in flight take slots, which bounds their replies and their share of the state worker. */
enum {
    SLOTS_OF_QUESTION = 1,
    SLOTS_OF_PAGE = 32,
    SLOTS_OF_STREAM = 4 * SLOTS_OF_PAGE,
    SLOTS_OF_HUB = 8 * SLOTS_OF_PAGE,
};

TAILQ_HEAD(stream_queue, feed_stream);

struct feed_hub {
    struct router *router;
    struct feed_tuning tuning;
    uint64_t now_ms;
    struct arena scratch; /* Lasts until the end of a timer, a reply or a step. */
    struct buffer bookmark;

    struct stream_queue streams;
    struct stream_queue stirred; /* They have responses to hand over, or requests, or must end. */
    struct stream_queue ready;   /* They have a source that can take a step. */
    struct tail *tails;          /* By group id. */
    struct shard_map_cache maps;
    struct shelf shelf;

    struct pace pace;
    size_t used_slots;
    size_t queued_bytes; /* Of all streams. */
    size_t event_bytes;  /* Queued since this event began. */
    size_t kept_bytes;   /* What selections and sources are reckoned to take. */

    struct timer review_timer;
    uint64_t reviewed_ms;

    struct timers timers;
    VECTOR(uint64_t) wakes_ms; /* The calls that the host has promised, the earliest last. */
};

const struct directory *hub_get_directory(const struct feed_hub *hub);

void hub_set_timer(struct feed_hub *hub, struct timer *timer, uint64_t delay_ms);

/* From outside an event: has the host start one soon. */
void hub_request_event(struct feed_hub *hub);

/* A read that can be taken back. Embedded in its owner; zero is none. */
struct query {
    struct flight *flight;
};

/* Sets the deadline unless the request has one. `on_reply` is an event, and finds `query` idle. */
void query_submit(struct feed_hub *hub, struct query *query, struct host_request request,
                  size_t slots);
void query_cancel(struct query *query);

static inline bool query_is_out(const struct query *query)
{
    return query->flight != NULL;
}

/* A request that is answered once this loop's directory has all that was committed before. */
struct host_request hub_make_catalog_read(const struct feed_hub *hub, host_reply_handler *on_reply,
                                          void *context);

/* A run of attempts that got nowhere. Zero is none. */
struct trouble {
    unsigned count;
    uint64_t since_ms;
    uint64_t until_ms;  /* Waiting for a turn after the last attempt does not count. */
    enum reason reason; /* OK for a replica that answered, but is behind. */
};

/* Counts an attempt that began at `asked_ms`, and returns how long to pause before the next. */
uint64_t trouble_add(struct trouble *trouble, const struct feed_hub *hub, enum reason reason,
                     uint64_t asked_ms);

/* Whether a subscriber should hear of it. */
bool trouble_has_lasted(const struct trouble *trouble, const struct feed_hub *hub);
