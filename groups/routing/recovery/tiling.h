/* Gives each key of a keyspace to the shard with the newest claim to it. Pure.
 *
 * A shard goes through its reshapings in order, and a key passes on only in a later one. So of two
 * shards that hold a key, the one that has heard of the later reshaping has it from later. After
 * the same reshaping, the one that serves it comes first, and then the one that the catalog names.
 *
 * A shard that has kept its quorum and serves a key cannot be out of date, and always keeps it. And
 * a shard has one range: what it wins apart from that becomes a gap. */
#pragma once

#include "groups/machines/kv/kv_command.h"

enum claim_standing {
    CLAIM_FIXED, /* It keeps its listed range, whatever others hold. */
    CLAIM_LIVE,
    CLAIM_RECOVERED,
    CLAIM_GONE, /* It holds nothing. */
};

struct claim {
    uint64_t group_id;
    enum claim_standing standing;
    bool listed; /* The catalog has it as a shard, with this range. */
    struct key_span listed_range;
    const KvShape *shape; /* Of one that is live or recovered. */

    /* The outcome, which borrows from the claims. */
    bool wins;
    struct key_span range;
};

struct gaps {
    struct key_span *items;
    size_t count;
};

/* Fills in each outcome, and returns the ranges that nobody gets, in order and in `arena`. */
struct gaps tiling_settle(struct claim *claims, size_t count, struct arena *arena);
