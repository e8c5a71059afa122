/* How far a copy of an etcd has come. The mirror stores it as its cursor.
 *
 *   u8 version | varint revision | u8 loading | sized loaded key |
 *   sized key | varint revision | u64 digest, of the latest change
 *
 * etcd's cluster id comes from its members' addresses, so one that was restored or made anew may
 * have the same. The latest change that was copied tells such another history from the first. */
#pragma once

#include "server/cli/etcd/etcd_client.h"

/* Zero is a copy that has nothing. */
struct standpoint {
    uint64_t revision;
    bool is_loading; /* It has the keys of that revision only up to `loaded_key`. */
    struct buffer loaded_key;

    struct buffer changed_key; /* Empty if there is no change to look for. */
    uint64_t changed_revision;
    uint64_t changed_digest; /* Zero for a deletion. */
};

/* Leaves it zero. */
void standpoint_free(struct standpoint *point);

struct slice standpoint_encode(const struct standpoint *point, struct arena *arena);
bool standpoint_decode(struct slice bytes, struct standpoint *point, struct failure *failure);

/* Keeps it if it is the first of the latest revision. A deletion's version is zero. */
void standpoint_note_change(struct standpoint *point, const Mvccpb__KeyValue *change);

/* Fails with LINEAGE_MISMATCH if etcd, now at `head`, did not come by this point; or else with
 * COMPACTED if it no longer has that revision. */
bool standpoint_check(const struct standpoint *point, struct etcd_client *etcd, uint64_t head);
