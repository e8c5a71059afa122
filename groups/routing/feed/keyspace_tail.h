/* Reads a whole shard's changes once, and hands each to the parts whose prefixes it has. */
#pragma once

#include "groups/machines/kv/kv_feed.h"
#include "groups/routing/feed/tail.h"

extern const struct tail_kind keyspace_tail_kind;

/* In the hub's scratch. It asks for previous values if any of the tail's parts wants them. */
struct slice keyspace_tail_ask_changes(const struct tail *tail, uint64_t after_revision,
                                       uint32_t next_sequence);

struct shared_page {
    const KvFeedReply *answer;
    enum part_state state; /* Of the parts that it is for. */
    uint64_t after_revision;
    bool has_previous;
    bool starts_inside; /* A transaction, whose start was in an earlier page. */
};

/* Parts that match nothing are not touched. The others are sent their rows, or fall back. */
void keyspace_tail_hand_out(struct tail *tail, const struct shared_page *page);
