/* Copies shard maps out of the directory, and cuts their differences into frames. */
#include "groups/routing/feed/shard_map.h"

#include "base/message.h"

enum { BOUNDARY_OVERHEAD_BYTES = 4 };

static struct shard_map *copy_map(const struct directory_keyspace *keyspace)
{
    struct shard_map *map = ALLOC(struct shard_map);
    Flotilla__V1__ShardIndex *index = &map->index;
    flotilla__v1__shard_index__init(index);
    index->hashed = keyspace->layout.hashed;
    index->no_split = keyspace->layout.no_split;
    index->unit_depth = keyspace->layout.unit_depth;
    index->boundaries = ARENA_ARRAY(&map->arena, ProtobufCBinaryData, keyspace->shard_count);
    for (size_t i = 1; i < keyspace->shard_count; i++) {
        index->boundaries[index->n_boundaries++] =
            slice_to_field(arena_copy(&map->arena, keyspace->shards[i].range_start));
    }
    shard_index_hash(index, map->hash);
    map->keyspace_id = keyspace->id;
    return map;
}

struct shard_map *shard_map_cache_get(struct shard_map_cache *cache,
                                      const struct directory_keyspace *keyspace)
{
    struct shard_map *map = NULL;
    HASH_FIND_U64(cache->by_keyspace, &keyspace->id, map);
    if (map == NULL) {
        map = copy_map(keyspace);
        map->hold_count = 1;
        HASH_ADD_U64(cache->by_keyspace, keyspace_id, map);
    }
    return map;
}

void shard_map_cache_clear(struct shard_map_cache *cache)
{
    struct shard_map *map = cache->by_keyspace;
    HASH_CLEAR(hh, cache->by_keyspace);
    while (map != NULL) {
        struct shard_map *next = map->hh.next;
        shard_map_hold(&map, NULL);
        map = next;
    }
}

void shard_map_hold(struct shard_map **holder, struct shard_map *map)
{
    struct shard_map *old = *holder;
    *holder = map;
    if (map != NULL) {
        map->hold_count++;
    }
    if (old != NULL && --old->hold_count == 0) {
        arena_free(&old->arena);
        free(old);
    }
}

/* ---- Frames. Each takes its boundaries from where the one before stopped, in the same arrays. */

static Flotilla__V1__Index *start_frame(const struct shard_map *base, const struct shard_map *map,
                                        struct arena *arena)
{
    Flotilla__V1__Index *frame = message_create(&flotilla__v1__index__descriptor, arena);
    frame->hash = slice_to_field(slice_make(map->hash, sizeof map->hash));
    if (base != NULL) {
        frame->base_hash = slice_to_field(slice_make(base->hash, sizeof base->hash));
    }
    frame->shards = ARENA_NEW(arena, Flotilla__V1__ShardIndex);
    *frame->shards = map->index;
    frame->shards->n_boundaries = 0;
    return frame;
}

/* Below zero if the next boundary is only in the old list, and above if only in the new. */
static int compare_next(const Flotilla__V1__ShardIndex *old, const Flotilla__V1__ShardIndex *new)
{
    if (old->n_boundaries == 0 || new->n_boundaries == 0) {
        return old->n_boundaries == 0 ? 1 : -1;
    }
    return slice_compare(slice_from_field(*old->boundaries), slice_from_field(*new->boundaries));
}

static ProtobufCBinaryData take_next(Flotilla__V1__ShardIndex *rest)
{
    rest->n_boundaries--;
    return *rest->boundaries++;
}

size_t shard_map_describe(const struct shard_map *base, const struct shard_map *map,
                          Flotilla__V1__Index ***frames, struct arena *arena)
{
    Flotilla__V1__ShardIndex old = base != NULL ? base->index : (Flotilla__V1__ShardIndex){0};
    Flotilla__V1__ShardIndex new = map->index;
    Flotilla__V1__Index **made =
        ARENA_ARRAY(arena, Flotilla__V1__Index *, old.n_boundaries + new.n_boundaries + 1);
    made[0] = start_frame(base, map, arena);
    Flotilla__V1__ShardIndex *shards = made[0]->shards;
    shards->boundaries = ARENA_ARRAY(arena, ProtobufCBinaryData, new.n_boundaries);
    shards->removed_boundaries = ARENA_ARRAY(arena, ProtobufCBinaryData, old.n_boundaries);
    size_t count = 1;
    size_t bytes = 0;
    while (old.n_boundaries + new.n_boundaries > 0) {
        int order = compare_next(&old, &new);
        if (order == 0) {
            take_next(&old);
            take_next(&new);
            continue;
        }
        if (bytes >= SHARD_MAP_FRAME_BYTES) {
            const Flotilla__V1__ShardIndex *full = shards;
            made[count - 1]->continued = true;
            made[count] = start_frame(base, map, arena);
            shards = made[count++]->shards;
            shards->boundaries = full->boundaries + full->n_boundaries;
            shards->removed_boundaries = full->removed_boundaries + full->n_removed_boundaries;
            bytes = 0;
        }
        ProtobufCBinaryData boundary = take_next(order < 0 ? &old : &new);
        bytes += boundary.len + BOUNDARY_OVERHEAD_BYTES;
        if (order < 0) {
            shards->removed_boundaries[shards->n_removed_boundaries++] = boundary;
        } else {
            shards->boundaries[shards->n_boundaries++] = boundary;
        }
    }
    *frames = made;
    return count;
}
