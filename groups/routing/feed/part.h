/* A log group, or a range of a keyspace, as one source follows it.
 *
 * It first learns its goal, by one linearizable read: how far its group was when it began. It reads
 * until it has passed that and its tail, and is then live until it cannot take what the tail has.
 */
#pragma once

#include "groups/routing/feed/hub.h"
#include "groups/routing/feed/prefix_index.h"

struct source;
struct start;

enum part_state {
    PART_IDLE,    /* Its source's read is for it, or it is between two other states. */
    PART_WAITING, /* For its source's next step. */
    PART_RESTING, /* After an attempt that got nowhere. */
    PART_CROWDED, /* Behind, and read for together with others: see crowd.h. */
    PART_LIVE,
    PART_DONE, /* Its source is complete, and all of it has been sent. */
};

enum part_phase {
    PHASE_NOW,        /* Its mark will be its goal. */
    PHASE_TIME,       /* Its mark is yet to be found from `since_time_ms`. */
    PHASE_CONTENTS,   /* It takes a cut, or a log from wherever that begins. */
    PHASE_CHECKPOINT, /* Its next record has been trimmed. */
    PHASE_CHANGES,    /* Only now does its mark make a position. */
};

struct keyspace_progress {
    /* Unless zero, the group that had the range after the mark, and until which revision. */
    uint64_t former_group_id;
    uint64_t former_revision;
    bool catalog_checked; /* Since the directory was found to lack that group. */
    uint64_t asked_group_id;
    uint32_t next_sequence; /* Unless zero, it is inside the transaction after the mark. */
    bool reads_alone;       /* A crowd could not take it past its mark. */

    uint64_t cut_revision; /* Zero before the first page. */
    uint64_t cut_timeline_ms;
    struct buffer cut_stopped_after;
    unsigned lost_cut_count;
};

struct log_progress {
    uint64_t index_number; /* The last change that was sent. */
    uint64_t goal_index_number;
    bool index_due;
    bool full_index_due;

    uint64_t checkpoint_number;
    uint64_t checkpoint_offset;
    uint64_t next_piece;
};

struct part {
    struct source *source;
    enum part_state state;
    enum part_phase phase;
    TAILQ_ENTRY(part) link;
    TAILQ_ENTRY(part) state_link; /* In its source's `waiting`, or its tail's crowd. */

    struct tail *tail; /* NULL until it is routed. Never while it is live or crowded. */
    TAILQ_ENTRY(part) tail_link;
    struct prefix_watcher watcher;

    struct key_span range; /* Of sort keys, in `bounds`. */
    struct buffer bounds;
    uint64_t mark; /* As in a bookmark. While it is live, see part_get_mark(). */
    uint64_t since_time_ms;
    bool has_goal;
    uint64_t goal;
    bool has_read_history;
    bool nearby; /* It is only a moment behind, so it reads rows and not segments. */

    uint64_t name; /* Position.part. */
    bool issued;   /* A position has had that name. */
    bool news;     /* Something besides the mark deserves a position. */
    uint64_t issued_mark;
    bool clock_sent;

    struct trouble trouble;
    struct timer timer;
    union {
        struct keyspace_progress keyspace;
        struct log_progress log;
    };
};

TAILQ_HEAD(part_list, part);

/* A waiting part at the end of the source's. It copies the range. `mark` may be NULL. */
struct part *part_create(struct source *source, struct key_span range, const struct start *start,
                         const uint64_t *mark);
void part_destroy(struct part *part);

/* Of a keyspace. The part keeps what is below `at`; the rest is returned, as far on and waiting. */
struct part *part_split(struct part *part, struct slice at);

/* Of a keyspace: takes in the next part if the two are live in one shard and as far on. */
bool part_join_next(struct part *part);

void part_enter(struct part *part, enum part_state state);

/* A live part that has nothing to send moves with its tail, untouched. */
uint64_t part_get_mark(const struct part *part);

/* ---- Reading ---- */

/* Does whatever a waiting part needs next. */
void part_advance(struct part *part);

/* Makes it live or done, if it has come far enough. */
bool part_try_settling(struct part *part);

/* Whether it can be sent what was read for others too. */
bool part_can_take(const struct part *part);

/* It cannot take what its tail or its crowd has, and will read that later. */
void part_fall_back(struct part *part);

/* Whether its next read of history should give a segment. */
bool part_wants_segment(const struct part *part);

/* Starts the source's read. The handler gets the part, and begins with part_take_reply(). */
void part_ask(struct part *part, struct host_request request, size_t slots);
void part_cancel_read(struct source *source);

/* Returns the unpacked body, in the hub's scratch, or NULL if the part now rests. */
void *part_take_reply(struct part *part, const struct host_reply *reply,
                      const ProtobufCMessageDescriptor *type);
/* The same, for a handler that does not want the body. */
void part_end_read(struct part *part);

/* Each handler ends with one of these, unless it ends the source. */
void part_go_on(struct part *part);
void part_rest(struct part *part, enum reason reason);
void part_reach_goal(struct part *part, uint64_t goal);
