/* Hashes a shard index, and merges a delta into one. */
#include "groups/feed/shard_index.h"

#include <openssl/sha.h>

#include "base/message.h"

void shard_index_hash(const Flotilla__V1__ShardIndex *index, uint8_t hash[FEED_HASH_BYTES])
{
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, index->hashed != 0);
    buffer_append_u8(&bytes, index->no_split != 0);
    buffer_append_u32(&bytes, index->unit_depth);
    for (size_t i = 0; i < index->n_boundaries; i++) {
        buffer_append_u32(&bytes, (uint32_t)index->boundaries[i].len);
        buffer_append(&bytes, slice_from_field(index->boundaries[i]));
    }
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(bytes.data, bytes.size, digest);
    buffer_free(&bytes);
    memcpy(hash, digest, FEED_HASH_BYTES);
    hash[FEED_HASH_BYTES - 1] |= 1;
}

static int compare_boundaries(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return slice_compare(slice_from_field(a), slice_from_field(b));
}

static bool append_in_order(Flotilla__V1__ShardIndex *index, ProtobufCBinaryData boundary,
                            struct arena *arena)
{
    size_t count = index->n_boundaries++;
    index->boundaries[count] = slice_to_field(arena_copy(arena, slice_from_field(boundary)));
    return count == 0 || compare_boundaries(index->boundaries[count - 1], boundary) < 0;
}

Flotilla__V1__ShardIndex *shard_index_apply(const Flotilla__V1__ShardIndex *base,
                                            const Flotilla__V1__ShardIndex *delta,
                                            struct arena *arena)
{
    const Flotilla__V1__ShardIndex *layout = base != NULL ? base : delta;
    size_t base_count = base != NULL ? base->n_boundaries : 0;
    Flotilla__V1__ShardIndex *index = message_create(&flotilla__v1__shard_index__descriptor, arena);
    index->hashed = layout->hashed;
    index->no_split = layout->no_split;
    index->unit_depth = layout->unit_depth;
    index->boundaries = ARENA_ARRAY(arena, ProtobufCBinaryData, base_count + delta->n_boundaries);

    size_t passed = 0;
    size_t added = 0;
    size_t removed = 0;
    bool is_in_order = true;
    while (is_in_order && (passed < base_count || added < delta->n_boundaries)) {
        if (passed == base_count ||
            (added < delta->n_boundaries &&
             compare_boundaries(delta->boundaries[added], base->boundaries[passed]) < 0)) {
            is_in_order = append_in_order(index, delta->boundaries[added++], arena);
        } else if (removed < delta->n_removed_boundaries &&
                   compare_boundaries(delta->removed_boundaries[removed],
                                      base->boundaries[passed]) == 0) {
            removed++;
            passed++;
        } else {
            is_in_order = append_in_order(index, base->boundaries[passed++], arena);
        }
    }
    return is_in_order && removed == delta->n_removed_boundaries ? index : NULL;
}
