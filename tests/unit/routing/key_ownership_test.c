/* Sends random commands to a catalog that feeds a directory. Each key must have exactly one owner
 * in both: in the directory after every single change, and in the catalog after every command. */
#include <stdio.h>

#include "groups/routing/directory.h"
#include "tests/support/rng.h"
#include "tests/unit/machines/catalog_fixture.h"

enum { SEEDS = 20, COMMANDS = 400, NODE_COUNT = 4, MAX_ID = MAX_KEPT_ID - 10 };

struct world {
    struct catalog *catalog;
    struct directory *directory;
    struct rng rng;
    uint64_t keyspace_id;
    uint64_t last_id; /* Of groups. */
    size_t split_count;
    size_t merge_count;
};

static void check_coverage(const struct directory *directory)
{
    const struct directory_keyspace *keyspace = directory_find_keyspace(directory, "k");
    struct slice end = SLICE_EMPTY;
    for (size_t i = 0; keyspace != NULL && i < keyspace->shard_count; i++) {
        const struct directory_shard *shard = &keyspace->shards[i];
        assert_slice_equal(shard->range_start, end);
        end = shard->range_end;
        assert_true(i + 1 == keyspace->shard_count ? end.size == 0
                                                   : slice_compare(shard->range_start, end) < 0);
        assert_ptr_equal(directory_find_shard(keyspace, shard->range_start), shard);
        assert_ptr_equal(directory_get_shard(directory, shard->group->id), shard);
    }
}

static void check_reshaping(const struct directory *directory, const struct directory_shard *shard)
{
    struct directory_reshaping reshaping = shard->group->reshaping;
    const struct directory_shard *other = directory_get_shard(directory, reshaping.other_group_id);
    if (reshaping.role == DIRECTORY_SPLITTING) {
        assert_ptr_equal(other, shard + 1);
        assert_slice_equal(reshaping.at, shard->range_end);
    } else if (reshaping.role != DIRECTORY_AT_REST) {
        assert_true(other == shard + 1 || other + 1 == shard);
        assert_int_equal(other->group->reshaping.id, reshaping.id);
        assert_int_not_equal(other->group->reshaping.role, reshaping.role);
        assert_false(MAX(shard, other)->start_fixed);
    }
}

/* As the directory covers each key once, records that equal its shards do too. */
static void check_agreement(const struct world *world)
{
    struct directory_work work = {0};
    size_t count = 0;
    for (uint64_t id = DEFAULT_SHARD_ID + 1; id <= world->last_id; id++) {
        const Group *record = world->catalog->groups[id];
        const struct directory_shard *shard = directory_get_shard(world->directory, id);
        assert_int_equal(shard != NULL, record != NULL && record->merged == NULL);
        work.move_count += record != NULL && directory_get_group(world->directory, id)->moving;
        if (shard == NULL || record == NULL) {
            continue;
        }
        assert_slice_equal(shard->range_start, slice_from_field(record->shard->range_start));
        assert_slice_equal(shard->range_end, slice_from_field(record->shard->range_end));
        assert_int_equal(shard->start_fixed, record->shard->start_fixed);
        check_reshaping(world->directory, shard);
        count++;
        work.split_count += record->plan->holds_voters != 0;
        work.merge_count += shard->group->reshaping.role == DIRECTORY_KEEPING;
    }
    const struct directory_keyspace *keyspace = directory_find_keyspace(world->directory, "k");
    assert_int_equal(count, keyspace != NULL ? keyspace->shard_count : 0);
    struct directory_work counted = directory_count_work(world->directory);
    assert_memory_equal(&counted, &work, sizeof(work));
}

static void pass_changes_on(struct world *world)
{
    VECTOR_FOREACH (item, &world->catalog->changes) {
        const Change *change = *item;
        if (change->what_case == WHAT(GROUP)) {
            world->last_id = MAX(world->last_id, change->group->origin->id);
        }
        for (uint64_t i = rng_between(&world->rng, 1, 2); i > 0; i--) {
            directory_apply(world->directory, change);
            check_coverage(world->directory);
        }
    }
    world->catalog->changes.count = 0;
    check_agreement(world);
}

static void create_anew(struct world *world)
{
    struct catalog *catalog = world->catalog;
    assert_int_equal(remove_keyspace(catalog, world->keyspace_id), REASON_OK);
    pass_changes_on(world);
    KeyspaceSpec *spec = make_keyspace_spec(catalog, 0);
    ProtobufCBinaryData keys[] = {slice_to_field(slice_from_text("3")),
                                  slice_to_field(slice_from_text("6"))};
    spec->split_at = keys;
    spec->n_split_at = rng_between(&world->rng, 0, COUNT_OF(keys));
    assert_int_equal(create_keyspace(catalog, "k", spec), REASON_OK);
    world->keyspace_id = catalog->result->id;
}

static void end_some_reshaping(struct world *world, const struct directory_group *group)
{
    uint64_t id = group->reshaping.id - rng_chance(&world->rng, 15);
    end_reshaping(world->catalog, group->id, id, rng_chance(&world->rng, 15));
    world->merge_count += world->catalog->groups[group->id]->merged != NULL;
}

static void send_some_command(struct world *world)
{
    struct catalog *catalog = world->catalog;
    struct rng *rng = &world->rng;
    char key[8];
    (void)snprintf(key, sizeof(key), "%u", (unsigned)rng_between(rng, 1, 99));
    const struct directory_keyspace *keyspace = directory_find_keyspace(world->directory, "k");
    size_t position =
        (size_t)(directory_find_shard(keyspace, slice_from_text(key)) - keyspace->shards);
    const struct directory_group *group = keyspace->shards[position].group;
    size_t neighbour = position + (rng_chance(rng, 50) ? 1 : keyspace->shard_count - 1);
    size_t other = rng_chance(rng, 80) ? neighbour : rng_next(rng);
    uint64_t other_id = keyspace->shards[other % keyspace->shard_count].group->id;

    uint64_t draw = rng_between(rng, 0, 199);
    if (draw < 25) {
        world->split_count +=
            begin_split(catalog, draw < 20 ? group->id : other_id, key) == REASON_OK;
    } else if (draw < 70) {
        begin_merge(catalog, group->id, other_id);
    } else if (draw < 125) {
        end_some_reshaping(world, group);
    } else if (draw < 180) {
        reach_plan(catalog, group->id);
        pass_changes_on(world);
        reach_plan(catalog, other_id);
    } else if (draw < 190) {
        set_boundary(catalog, group->id, draw < 183);
    } else if (draw < 196) {
        change_members(catalog, group->id, CHANGE(MOVE), rng_between(rng, 1, NODE_COUNT),
                       rng_between(rng, 1, NODE_COUNT));
    } else if (draw < 199) {
        reopen(catalog);
        directory_destroy(world->directory);
        world->directory = directory_create();
    } else {
        create_anew(world);
    }
}

static void every_key_has_one_owner_after_any_commands(void **state)
{
    (void)state;
    size_t split_count = 0;
    size_t merge_count = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world world = {
            .catalog = found(NODE_COUNT), .directory = directory_create(), .rng = {seed}};
        pass_changes_on(&world);
        create_anew(&world);
        pass_changes_on(&world);
        for (size_t i = 0; i < COMMANDS && world.last_id < MAX_ID; i++) {
            send_some_command(&world);
            pass_changes_on(&world);
        }
        split_count += world.split_count;
        merge_count += world.merge_count;
        directory_destroy(world.directory);
        destroy(world.catalog);
    }
    assert_in_range(split_count, 100, SIZE_MAX);
    assert_in_range(merge_count, 50, SIZE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_has_one_owner_after_any_commands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
