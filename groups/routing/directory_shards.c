/* Each shard owns the bytes of its start, which are also the end of the one before it. */
#include "groups/routing/directory_shards.h"

#include "base/assert.h"

static size_t find_position(const struct directory_shard *shards, size_t count,
                            struct slice sort_key)
{
    /* The shard at `low` starts at or below the key, and the one at `high` above it. */
    size_t low = 0;
    size_t high = count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(shards[middle].range_start, sort_key) <= 0) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

const struct directory_shard *directory_find_shard(const struct directory_keyspace *keyspace,
                                                   struct slice sort_key)
{
    return &keyspace->shards[find_position(keyspace->shards, keyspace->shard_count, sort_key)];
}

static struct slice copy_bound(struct slice bound)
{
    uint8_t *bytes = alloc_bytes(bound.size + 1);
    slice_copy_to(bound, bytes);
    return slice_make(bytes, bound.size);
}

static void free_start(const struct directory_shard *shard)
{
    free((void *)shard->range_start.data);
}

static void link_end(shard_list *list, size_t position)
{
    list->items[position].range_end =
        position + 1 < list->count ? list->items[position + 1].range_start : SLICE_EMPTY;
}

void shard_list_gather(shard_list *list, struct directory_shard shard)
{
    if (list->count > 0 && list->items[list->count - 1].group == shard.group) {
        return;
    }
    shard.range_start = copy_bound(shard.range_start);
    VECTOR_PUSH(list, shard);
}

static int compare_starts(const void *a, const void *b)
{
    return slice_compare(((const struct directory_shard *)a)->range_start,
                         ((const struct directory_shard *)b)->range_start);
}

void shard_list_arrange(shard_list *list)
{
    ASSERT(list->count > 0);
    qsort(list->items, list->count, sizeof(*list->items), compare_starts);
    for (size_t i = 0; i < list->count; i++) {
        link_end(list, i);
    }
}

/* Only a recovery moves a boundary. The part above stays its owner's until that is assigned too. */
static void make_boundary(shard_list *list, struct slice at)
{
    size_t position = find_position(list->items, list->count, at);
    if (at.size == 0 || slice_equal(list->items[position].range_start, at)) {
        return;
    }
    struct directory_shard upper = {.group = list->items[position].group,
                                    .range_start = copy_bound(at)};
    VECTOR_PUSH(list, upper);
    memmove(&list->items[position + 2], &list->items[position + 1],
            (list->count - position - 2) * sizeof(upper));
    list->items[position + 1] = upper;
    link_end(list, position);
    link_end(list, position + 1);
}

void shard_list_assign(shard_list *list, struct directory_shard shard)
{
    make_boundary(list, shard.range_end);
    /* It replaces those from `first` to before `end`: none in a split, and two in a merge. */
    size_t first = find_position(list->items, list->count, shard.range_start);
    first += !slice_equal(list->items[first].range_start, shard.range_start);
    size_t end = list->count;
    if (shard.range_end.size > 0) {
        end = find_position(list->items, list->count, shard.range_end);
        ASSERT(end >= first && slice_equal(list->items[end].range_start, shard.range_end));
    }
    for (size_t i = first; i < end; i++) {
        free_start(&list->items[i]);
    }
    if (end != first + 1) {
        size_t later_count = list->count - end;
        VECTOR_PUSH(list, shard);
        memmove(&list->items[first + 1], &list->items[end], later_count * sizeof(shard));
        list->count = first + 1 + later_count;
    }
    shard.range_start = copy_bound(shard.range_start);
    list->items[first] = shard;
    link_end(list, first);
    if (first > 0) {
        link_end(list, first - 1);
    }
}

void shard_list_free(shard_list *list)
{
    VECTOR_FOREACH (shard, list) {
        free_start(shard);
    }
    VECTOR_FREE(list);
}
