/* One version of one key, and its encoding. All numbers are varints.
 *
 *   place | lag | depth | create revision | number | lease | time | link count | links | value
 *
 * The time is the lease's ttl if there is a lease, and otherwise the expiry.
 *
 * A place is a revision and the number of a change within it, and names a row of the history.
 * Links make a key's versions a skip list: link k is the place of the latest earlier version whose
 * depth is a multiple of 16^k. They follow from the previous version alone, so a put reads nothing
 * more, and any earlier revision is found in at most 16 reads for each level. */
#pragma once

#include "base/buffer.h"

enum { KV_MAX_LINKS = 8 };

struct kv_place {
    uint64_t revision;
    uint32_t sequence;
};

/* Zero is a key that was never there. */
struct kv_version {
    struct kv_place place;
    uint64_t lag;   /* How far a copy's place is ahead of its original's mod_revision. */
    uint64_t depth; /* Counts the key's changes, deletions too, up to this one. */
    uint64_t create_revision;
    uint64_t number; /* What clients call the version. Zero for a deletion. */
    uint64_t lease;
    uint64_t lease_ttl_ms; /* For the feed, which may read it after the lease has moved away. */
    uint64_t expires_ms;   /* Zero without a ttl. */
    size_t link_count;
    struct kv_place links[KV_MAX_LINKS];
    struct slice value;
};

static inline bool kv_version_exists(const struct kv_version *version)
{
    return version->number > 0;
}

static inline uint64_t kv_version_get_mod_revision(const struct kv_version *version)
{
    return version->place.revision - version->lag;
}

/* Sets the depth and the links of `next`. */
void kv_version_link(struct kv_version *next, const struct kv_version *previous);

void kv_version_encode(const struct kv_version *version, struct buffer *bytes);

/* The value borrows from `bytes`. */
bool kv_version_decode(struct slice bytes, struct kv_version *version);
