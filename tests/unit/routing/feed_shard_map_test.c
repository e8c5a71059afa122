/* Shows that the frames of a shard map lead a subscriber to that map, and to its hash. */
#include "groups/routing/feed/shard_map.h"

#include "base/message.h"
#include "groups/common/limits.h"
#include "tests/support/unit.h"

enum { MAX_BOUNDARIES = 200 };

/* Its boundaries are the multiples of `step` up to `last`, each padded to `size` bytes. */
static struct shard_map *hold_map(size_t step, size_t last, size_t size)
{
    struct arena arena = {0};
    struct directory_shard shards[MAX_BOUNDARIES + 1] = {0};
    struct directory_keyspace keyspace = {
        .id = 1, .layout.unit_depth = 2, .shards = shards, .shard_count = 1};
    for (size_t number = step; number <= last; number += step) {
        uint8_t *bytes = arena_zeroed(&arena, size, 1);
        bytes[0] = (uint8_t)number;
        shards[keyspace.shard_count++].range_start = slice_make(bytes, size);
    }
    struct shard_map_cache cache = {0};
    struct shard_map *map = NULL;
    shard_map_hold(&map, shard_map_cache_get(&cache, &keyspace));
    assert_ptr_equal(shard_map_cache_get(&cache, &keyspace), map);
    assert_int_equal(map->index.n_boundaries, last / step);
    shard_map_cache_clear(&cache);
    arena_free(&arena);
    return map;
}

struct outcome {
    size_t frame_count;
    size_t added_count;
    size_t removed_count;
};

/* Lets go of both maps. */
static struct outcome follow(struct shard_map *base, struct shard_map *map)
{
    struct arena arena = {0};
    struct buffer joined = {0};
    Flotilla__V1__Index **frames = NULL;
    size_t count = shard_map_describe(base, map, &frames, &arena);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(frames[i]->continued, i + 1 < count);
        assert_slice_equal(slice_from_field(frames[i]->base_hash),
                           base != NULL ? slice_make(base->hash, FEED_HASH_BYTES) : SLICE_EMPTY);
        assert_true(protobuf_c_message_get_packed_size(&frames[i]->base) <
                    SHARD_MAP_FRAME_BYTES + 2 * LIMIT_KEY_BYTES);
        message_append(&frames[i]->shards->base, &joined);
    }
    const Flotilla__V1__ShardIndex *change =
        message_unpack(&flotilla__v1__shard_index__descriptor, buffer_slice(&joined), &arena);
    const Flotilla__V1__ShardIndex *result =
        shard_index_apply(base != NULL ? &base->index : NULL, change, &arena);
    assert_non_null(result);
    assert_int_equal(result->unit_depth, 2);
    uint8_t hash[FEED_HASH_BYTES];
    shard_index_hash(result, hash);
    assert_slice_equal(slice_from_field(frames[count - 1]->hash), slice_make(hash, sizeof hash));

    struct outcome outcome = {count, change->n_boundaries, change->n_removed_boundaries};
    shard_map_hold(&base, NULL);
    shard_map_hold(&map, NULL);
    buffer_free(&joined);
    arena_free(&arena);
    return outcome;
}

static void assert_outcome(struct outcome outcome, struct outcome expected)
{
    assert_int_equal(outcome.frame_count, expected.frame_count);
    assert_int_equal(outcome.added_count, expected.added_count);
    assert_int_equal(outcome.removed_count, expected.removed_count);
}

static void full_index_has_every_boundary(void **state)
{
    (void)state;
    assert_outcome(follow(NULL, hold_map(1, 0, 1)), (struct outcome){1, 0, 0});
    assert_outcome(follow(NULL, hold_map(1, 5, 1)), (struct outcome){1, 5, 0});
}

static void delta_has_only_what_differs(void **state)
{
    (void)state;
    assert_outcome(follow(hold_map(2, 12, 1), hold_map(3, 15, 1)), (struct outcome){1, 3, 4});
    assert_outcome(follow(hold_map(1, 3, 1), hold_map(1, 0, 1)), (struct outcome){1, 0, 3});
}

static void large_map_takes_several_frames(void **state)
{
    (void)state;
    assert_outcome(follow(NULL, hold_map(1, MAX_BOUNDARIES, LIMIT_KEY_BYTES)),
                   (struct outcome){4, MAX_BOUNDARIES, 0});
    assert_outcome(follow(hold_map(2, 198, LIMIT_KEY_BYTES), hold_map(3, 198, LIMIT_KEY_BYTES)),
                   (struct outcome){2, 33, 66});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_index_has_every_boundary),
        cmocka_unit_test(delta_has_only_what_differs),
        cmocka_unit_test(large_map_takes_several_frames),
    };
    return cmocka_run_group_tests_name("feed_shard_map", tests, NULL, NULL);
}
