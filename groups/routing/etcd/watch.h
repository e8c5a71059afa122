/* One watch, and how far it has been served.
 *
 *   hub ► tail ► stream ► watch
 *
 * A tail follows one tenant for all its streams on the loop. A watch that has reached the tail is
 * live: it is handed what the tail reads, and is not looked at while its keys do not change. Any
 * other is behind, and is served from history, but only while its stream has room. So nothing is
 * queued for a slow client, and nothing is skipped. */
#pragma once

#include "groups/machines/kv/key_span.h"
#include "groups/routing/feed/prefix_index.h"

struct watch_stream;
struct watch_tail;

enum watch_state {
    WATCH_LIVE,
    WATCH_BEHIND,    /* It waits for a page of history. */
    WATCH_PARKED,    /* It is behind, and waits for room in its stream. */
    WATCH_COMPACTED, /* It has ended. As in etcd, it stays until the client cancels it. */
};

struct watch_wishes {
    uint64_t start_revision; /* Zero means after the tail's mark. A negative one is refused. */
    bool skips_puts;
    bool skips_deletions;
    bool wants_previous;
    bool wants_notices;
    bool takes_fragments;
};

struct watch {
    struct watch_stream *stream;
    int64_t id;
    struct key_span keys;
    struct watch_wishes wishes;

    enum watch_state state;
    /* Its events up to this revision have been sent. While it is live, so have those up to the
     * tail's mark. */
    uint64_t mark;
    bool was_passed_over; /* By the page that is being handed out. */
    bool had_events;      /* Since its stream's last round of notices. */
    bool may_be_silent;   /* It is listed as such in its stream. */

    uint64_t serial; /* Orders equal marks. */
    struct prefix_watcher watcher;
    RB_ENTRY(watch) id_link;
    RB_ENTRY(watch) mark_link;
    TAILQ_ENTRY(watch) queue_link; /* Among those that are behind, or parked. */
    LIST_ENTRY(watch) silent_link;
    uint8_t key_bytes[];
};

TAILQ_HEAD(watch_queue, watch);
RB_HEAD(watch_id_tree, watch);
RB_HEAD(watch_mark_tree, watch);

/* NULL if the tenant's watches, or the loop's, take too much memory already. The tail is placed,
 * and the id is free. Copies `keys`. */
struct watch *watch_create(struct watch_stream *stream, int64_t id, struct key_span keys,
                           const struct watch_wishes *wishes);
void watch_destroy(struct watch *watch);

/* Either may give NULL. `watch_get_next()` starts from NULL. */
struct watch *watch_find(struct watch_stream *stream, int64_t id);
struct watch *watch_get_next(struct watch_stream *stream, struct watch *watch);

/* Of those that are behind, the first whose mark is at least this. May be NULL. */
struct watch *watch_find_behind(struct watch_tail *tail, uint64_t mark);
struct watch *watch_get_next_behind(struct watch *watch);

/* With a live watch's share of the tail's. */
uint64_t watch_get_mark(const struct watch *watch);

/* It is compacted, or starts in the future. etcd then tells of no progress, for its stream either.
 */
bool watch_is_silent(const struct watch *watch);
bool watch_is_any_silent(struct watch_stream *stream);

/* Keeps what watch_get_mark() gives. One that is behind goes to the end of the queue. */
void watch_set_state(struct watch *watch, enum watch_state state);

/* Moves a watch that is behind to `mark`, and makes it live if that has reached the tail's. */
void watch_advance(struct watch *watch, uint64_t mark);
