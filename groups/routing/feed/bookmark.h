/* The value of a feed's Position, and what a whole cursor says of a keyspace.
 *
 *   u8 version | u64 cluster id | u64 epoch | u64 source | u32 filter | varint mark |
 *   sized range start | sized range end | u32 CRC-32C of all before it
 *
 * It names no shard: a key's revision never falls, so a range and a revision stay true through
 * splits and merges. */
#pragma once

#include "base/buffer.h"
#include "groups/common/identity.h"
#include "groups/common/status.h"
#include "groups/machines/kv/key_span.h"

struct bookmark {
    struct lineage lineage;
    uint64_t source;       /* A hash of its identity and its name. */
    uint32_t filter;       /* A checksum of the key prefix. */
    uint64_t mark;         /* The last revision that was sent, or the next offset to send. */
    struct key_span range; /* Of sort keys. */
};

void bookmark_encode(const struct bookmark *bookmark, struct buffer *bytes);

/* Borrows from `bytes`. Fails with INVALID_ARGUMENT or VERSION_UNSUPPORTED. */
bool bookmark_decode(struct slice bytes, struct bookmark *bookmark, struct status *status);

/* Position.part. */
uint64_t bookmark_name_part(uint64_t source, struct key_span range);

struct bookmark_stretch {
    struct key_span range;
    const struct bookmark *bookmark; /* The furthest of those that cover it, or NULL. */
};

/* Cuts `reach`, which is not empty, into stretches, in order and in `arena`. Returns how many. */
size_t bookmarks_cover(const struct bookmark *bookmarks, size_t count, struct key_span reach,
                       struct bookmark_stretch **stretches, struct arena *arena);
