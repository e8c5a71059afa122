/* A keyspace as a source: lays its parts over a cursor and over the shards, and sends the map. */
#include "groups/routing/feed/frames.h"
#include "groups/routing/feed/keyspace_reads.h"
#include "groups/routing/feed/keyspace_tail.h"
#include "groups/routing/router_parts.h"

static const struct directory_keyspace *get_keyspace(const struct source *source)
{
    return directory_get_keyspace(hub_get_directory(source->hub), source->id);
}

static bool find(const struct feed_hub *hub, uint64_t id, struct source_view *view)
{
    const struct directory_keyspace *keyspace = directory_get_keyspace(hub_get_directory(hub), id);
    if (keyspace == NULL) {
        return false;
    }
    /* Its shards come and go, and differ in their epochs. Its id is never used again. */
    *view = (struct source_view){keyspace->name, keyspace->source, {hub->router->cluster_id, id}};
    return true;
}

/* The sort keys of all keys that have the prefix. */
static struct key_span find_reach(const struct key_layout *layout, struct slice prefix,
                                  struct arena *arena)
{
    struct key_span keys = key_span_of_prefix(prefix, arena);
    if (!layout->hashed) {
        return keys;
    }
    if (layout->no_split || !key_layout_is_one_unit(layout, keys, arena)) {
        return (struct key_span){0};
    }
    struct unit_hash *hash = ARENA_NEW(arena, struct unit_hash);
    struct slice start = key_layout_get_locator(layout, prefix, hash);
    /* The next hash, at the full width that shards' bounds have. */
    struct slice next = key_span_of_prefix(start, arena).end;
    struct unit_hash *end = ARENA_NEW(arena, struct unit_hash);
    slice_copy_to(next, end->bytes);
    return (struct key_span){start, slice_make(end->bytes, next.size > 0 ? sizeof end->bytes : 0)};
}

static size_t count_shards(const struct directory_keyspace *keyspace, struct key_span reach)
{
    const struct directory_shard *last = reach.end.size > 0
                                             ? directory_find_shard(keyspace, reach.end)
                                             : &keyspace->shards[keyspace->shard_count - 1];
    return (size_t)(last - directory_find_shard(keyspace, reach.start)) + 1;
}

static size_t begin(struct source *source, const struct start *start)
{
    struct arena *arena = &source->hub->scratch;
    const struct directory_keyspace *keyspace = get_keyspace(source);
    struct key_span reach = find_reach(&keyspace->layout, source->selection->key_prefix, arena);
    struct bookmark_stretch *stretches = NULL;
    size_t count =
        bookmarks_cover(start->bookmarks, start->bookmark_count, reach, &stretches, arena);
    for (size_t i = 0; i < count; i++) {
        const struct bookmark *bookmark = stretches[i].bookmark;
        part_create(source, stretches[i].range, start, bookmark != NULL ? &bookmark->mark : NULL);
    }
    for (size_t i = 0; i < start->bookmark_count; i++) {
        VECTOR_PUSH(&source->former_parts,
                    bookmark_name_part(source->fingerprint, start->bookmarks[i].range));
    }
    return MAX(count, count_shards(keyspace, reach));
}

static void update_index(struct source *source, bool again)
{
    const struct directory_keyspace *keyspace = get_keyspace(source);
    if (keyspace == NULL) {
        return;
    }
    struct shard_map *map = shard_map_cache_get(&source->hub->maps, keyspace);
    const struct shard_map *base = again ? NULL : source->map;
    if (base == NULL || memcmp(base->hash, map->hash, sizeof map->hash) != 0) {
        Flotilla__V1__Index **frames = NULL;
        size_t count = shard_map_describe(base, map, &frames, &source->hub->scratch);
        for (size_t i = 0; i < count; i++) {
            frames_send_index(source, frames[i]);
        }
    }
    shard_map_hold(&source->map, map);
}

static void route(struct part *part)
{
    const struct directory_shard *shard =
        directory_find_shard(get_keyspace(part->source), part->range.start);
    bool is_split = shard->range_end.size > 0 && key_span_contains(part->range, shard->range_end);
    if (is_split) {
        part_split(part, shard->range_end);
    }
    /* A cut is of one range in one group. */
    if (is_split || shard->group->id != part->keyspace.asked_group_id) {
        part->keyspace.cut_revision = 0;
    }
    tail_join(part, &keyspace_tail_kind, shard->group->id, shard);
}

static bool lacks(const struct part *part)
{
    return part->keyspace.former_group_id != 0;
}

const struct source_kind keyspace_source_kind = {
    .kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE,
    .noun = "keyspace",
    .find = find,
    .begin = begin,
    .update_index = update_index,
    .route = route,
    .ask_goal = keyspace_ask_goal,
    .read = keyspace_read,
    .lacks = lacks,
};
