/* All that one loop asks of a tenant's shard for its watches. At most three queries are out:
 *
 *   news     Held at a replica until more is applied. It wakes no quiet group.
 *   history  For the watches that are behind. Those that a page is next for share it, and go on
 *            together.
 *   round    A linearizable read of the revision. It is over once the mark has reached that, so a
 *            request that waits for a round sees every write that was answered before it. */
#pragma once

#include "etcd/rpc.pb-c.h"
#include "groups/routing/etcd/watch.h"
#include "groups/routing/etcd/watch_hub.h"
#include "groups/routing/etcd/watch_page.h"

struct router;

struct watch_query {
    struct watch_tail *tail;
    bool is_busy; /* It is out, or pauses after a failure. */
    unsigned failure_count;
    uint64_t due_ms; /* When a replica in good health would have answered. */
};

TAILQ_HEAD(watch_stream_queue, watch_stream);

/* It lasts while it has a stream or a busy query. */
struct watch_tail {
    struct router *router;
    struct watch_hub *hub;
    uint64_t keyspace_id;
    UT_hash_handle hh;

    struct watch_stream_queue streams;
    struct watch_stream_queue stirred;  /* They may be able to answer a request. */
    struct watch_stream_queue noticing; /* They send notices of progress, in this order. */
    struct prefix_index prefixes;
    size_t previous_count; /* Of the watches that want previous values. */
    size_t kept_bytes;
    uint64_t last_serial;

    struct watch_query news;
    struct watch_page news_page;
    uint64_t mark; /* Live watches have all up to this revision. Zero until the first answer. */
    uint64_t applied_index;
    Etcdserverpb__ResponseHeader header; /* For replies, which set its revision. */
    bool has_more;
    bool is_adrift; /* Its replica knows no leader, or gives no news. */
    uint64_t adrift_since_ms;

    struct watch_query history;
    struct watch_page history_page;
    struct watch_mark_tree behind;
    struct watch_queue turns; /* The same watches, the longest waiting first. */
    bool is_lowests_turn;
    /* This revision is too large for a shared page, so before it each watch reads alone. */
    uint64_t large_revision;
    struct watch *lone_reader; /* Unless NULL, the page is for it. */

    struct watch_query round;
    uint64_t wanted_round;
    uint64_t begun_round;
    uint64_t round_revision;  /* Unless zero, the mark has yet to reach it. */
    uint64_t ended_round;     /* Perhaps for want of a quorum. */
    uint64_t confirmed_round; /* The last that succeeded. */
};

/* These two set and clear `stream->tail`. The stream that leaves has no watches. */
void watch_tail_join(struct watch_stream *stream, struct router *router, uint64_t keyspace_id);
void watch_tail_leave(struct watch_stream *stream);

/* The number of a round that begins after this call. */
uint64_t watch_tail_want_round(struct watch_tail *tail);

/* Has watch_stream_attend() called after each of the tail's next answers, until that says no. */
void watch_tail_stir(struct watch_stream *stream);

/* Has watch_stream_send_notices() called once an interval. A repeat changes nothing. */
void watch_tail_start_notices(struct watch_stream *stream);

/* Submits the queries that are wanted and not yet out. */
void watch_tail_ask(struct watch_tail *tail);
