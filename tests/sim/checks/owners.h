/* Holds that each key has one owner at every moment, by what the shards have committed.
 *
 * A shard's committed entries are applied to a copy that belongs to no node, and only the outcome
 * is looked at, so none of the rules of splitting and merging is repeated here. A range that a
 * shard ceases to serve is in transit. A shard may begin to serve only such a range, and so only
 * one does, with the same keys and at no lower a revision. */
#pragma once

#include "groups/machines/kv/key_span.h"
#include "tests/sim/checks/ledger.h"

struct sim;

struct owners *owners_create(void);
void owners_destroy(struct owners *owners);

/* For any group, whenever it may have committed more. */
void owners_follow(struct sim *sim, const struct ledger *ledger);

/* A group that gave a range up which nobody has taken, in a keyspace that still exists; or zero. */
uint64_t owners_find_transit(const struct sim *sim);

/* A shard after all that it has committed. */
struct holding {
    struct key_span range;
    bool is_one_unit;
    bool serves;
    uint64_t key_bytes;
    size_t stray_count; /* Of keys, leases and request ids outside the range. */
};

/* For a shard of a keyspace that can split. False if it has no state yet. */
bool owners_describe(const struct sim *sim, uint64_t group_id, struct holding *holding);

/* The revision of the key's value after all that its owner has committed, or zero for none. */
uint64_t owners_read_revision(const struct sim *sim, uint64_t keyspace_id, struct slice key);
