/* The one reader of a group's latest changes on a loop, for all the parts that follow the group.
 * Its query is held at a replica until more is applied, and wakes nothing. */
#pragma once

#include "groups/routing/feed/crowd.h"

struct tail_kind {
    /* Whether the group, which is in the directory, is still as the tail knows it. May be NULL. */
    bool (*is_current)(const struct tail *tail);
    /* In the hub's scratch: where the group stands, or once placed what follows the mark. */
    struct slice (*make_query)(struct tail *tail);
    const ProtobufCMessageDescriptor *answer_type;
    /* Hands the answer to the live parts, and moves the mark. False if the replica is behind. */
    bool (*take_answer)(struct tail *tail, const void *answer);
};

/* It lasts while it has parts. */
struct tail {
    struct feed_hub *hub;
    const struct tail_kind *kind;
    uint64_t group_id;
    struct lineage lineage; /* It takes no answer from another. */
    UT_hash_handle hh;

    struct part_list parts;
    struct prefix_index prefixes;
    size_t part_count;
    size_t live_count;
    size_t previous_count; /* Of the parts that want previous values. */
    struct crowd crowd;

    bool placed; /* It has a mark, and the fields from its last answer. */
    uint64_t mark;
    bool more;
    bool in_touch;
    uint64_t applied_index;
    uint64_t clock_ms;
    uint64_t wall_ms;

    struct query query;
    uint64_t asked_ms;
    uint64_t held_until_ms;
    struct trouble trouble;
    struct timer timer;

    /* Of a shard. */
    struct key_layout layout;
    struct key_span range;
    struct arena range_arena;
    uint32_t next_sequence; /* Unless zero, it is inside the transaction after the mark. */
    bool asked_previous;

    /* Of a log group: the index in force at the mark. */
    uint64_t index_number;
};

/* Makes the part follow this group, and no other. `shard` is NULL for a log group. */
void tail_join(struct part *part, const struct tail_kind *kind, uint64_t group_id,
               const struct directory_shard *shard);

/* The part is neither live nor crowded, and may have no tail. */
void tail_leave(struct part *part);

/* Whether a part at this mark would miss nothing as a live one. `tail` may be NULL. */
bool tail_admits(const struct tail *tail, uint64_t mark);

/* Whether it has read all that this node knows of, and would have heard of more. */
bool tail_is_level(const struct tail *tail);

/* How long its query has been unanswered beyond its hold. What it last heard is then out of date.
 */
uint64_t tail_get_overdue_ms(const struct tail *tail);

/* It cannot go on from its mark: its live parts read for themselves, and it starts from now. */
void tail_restart(struct tail *tail);

/* Dissolves those that are not current, so that their parts are routed again. */
void tails_review(struct feed_hub *hub);
