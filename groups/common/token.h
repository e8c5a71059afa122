/* A token: what a client keeps to name one committed entry.
 *
 *   u8 version | u64 cluster id | u64 epoch | varint group, term, index, keyspace, revision |
 *   sized range start | sized range end | u32 CRC-32C of all before it
 */
#pragma once

#include "base/arena.h"
#include "groups/common/identity.h"
#include "groups/common/status.h"

struct token {
    struct lineage lineage;
    uint64_t group_id;
    struct position position;
    /* For a shard: these let a token outlive splits and merges. An empty end means no end. A log
     * group's has only `revision`: the offset after the records that its call wrote or read. */
    uint64_t keyspace_id;
    uint64_t revision;
    struct slice range_start;
    struct slice range_end;
};

struct slice token_encode(const struct token *token, struct arena *arena);

/* The range borrows from `bytes`. Fails with INVALID_ARGUMENT or VERSION_UNSUPPORTED. */
bool token_decode(struct slice bytes, struct token *token, struct status *status);
