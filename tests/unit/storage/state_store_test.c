/* Compares the state store with a plain model under random work. */
#include <inttypes.h>
#include <pthread.h>

#include "base/macros.h"
#include "storage/rocks_engine.h"
#include "storage/state_store.h"
#include "tests/support/memory_engine.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

enum { GROUPS = 3, KEYS = 48, MAX_VALUE_BYTES = 200, STEPS = 4000, FIRST_GROUP_ID = 254 };

struct cell {
    bool present;
    size_t size;
    uint8_t bytes[MAX_VALUE_BYTES];
};

struct group {
    uint64_t id;
    struct state_view *view;
    struct cell now[KEYS];
    struct cell written_down[KEYS];
};

struct world {
    struct rng rng;
    struct state_store *store;
    struct group groups[GROUPS];
    uint8_t keys[KEYS][2];
    bool has_threads;
    bool has_writer;
    pthread_t writer;
};

/* In rising order: the empty key, then pairs of which the first is a prefix of the second. */
static struct slice get_key(struct world *world, size_t number)
{
    world->keys[number][0] = (uint8_t)(255 - KEYS / 2 + (number + 1) / 2);
    return slice_make(world->keys[number], number == 0 ? 0 : 2 - number % 2);
}

static void change_key(struct world *world, struct group *group, size_t number, struct slice key)
{
    struct cell *cell = &group->now[number];
    bool appends = rng_chance(&world->rng, 20);
    size_t kept = appends && cell->present ? cell->size : 0;
    cell->present = rng_chance(&world->rng, 65);
    if (!cell->present) {
        state_delete(group->view, key);
        return;
    }
    cell->size =
        kept + (rng_chance(&world->rng, 10) ? 0 : rng_below(&world->rng, MAX_VALUE_BYTES - kept));
    for (size_t i = kept; i < cell->size; i++) {
        cell->bytes[i] = (uint8_t)rng_next(&world->rng);
    }
    (appends ? state_append : state_put)(group->view, key,
                                         slice_make(cell->bytes + kept, cell->size - kept));
}

/* Sometimes puts back a part of the very bytes that the get returned. */
static void check_get(struct world *world, struct group *group, size_t number)
{
    struct cell *cell = &group->now[number];
    struct slice value;
    assert_int_equal(state_get(group->view, get_key(world, number), &value), cell->present);
    if (!cell->present) {
        return;
    }
    assert_slice_equal(value, slice_make(cell->bytes, cell->size));
    if (cell->size > 0 && rng_chance(&world->rng, 30)) {
        state_put(group->view, get_key(world, number), slice_skip(value, 1));
        cell->size--;
        memmove(cell->bytes, cell->bytes + 1, cell->size);
    }
}

/* Changes keys that it has reached, and opens other cursors, as it goes. */
static void check_cursor(struct world *world, struct group *group)
{
    size_t start = rng_below(&world->rng, KEYS);
    size_t end = rng_between(&world->rng, 1, KEYS);
    bool reverse = rng_chance(&world->rng, 50);
    struct state_cursor *cursor =
        state_cursor_open(group->view, get_key(world, start),
                          end < KEYS ? get_key(world, end) : SLICE_EMPTY, reverse);
    struct slice key;
    struct slice value;
    for (size_t i = start; i < end; i++) {
        size_t number = reverse ? end - 1 - (i - start) : i;
        const struct cell *cell = &group->now[number];
        if (!cell->present) {
            continue;
        }
        assert_true(state_cursor_next(cursor, &key, &value));
        assert_slice_equal(key, get_key(world, number));
        assert_slice_equal(value, slice_make(cell->bytes, cell->size));
        if (rng_chance(&world->rng, 10)) {
            change_key(world, group, number, key);
            state_cursor_close(state_cursor_open(group->view, SLICE_EMPTY, SLICE_EMPTY, false));
        }
    }
    assert_false(state_cursor_next(cursor, &key, &value));
    state_cursor_close(cursor);
}

/* Keys repeat, and at times there are more than it takes. */
static void read_ahead(struct world *world)
{
    size_t count = rng_below(&world->rng, rng_chance(&world->rng, 5) ? 400 : 10);
    for (size_t i = 0; i < count; i++) {
        state_expect(world->groups[rng_below(&world->rng, GROUPS)].view,
                     get_key(world, rng_below(&world->rng, KEYS)));
    }
    assert_int_equal(state_store_count_expected(world->store), MIN(count, STATE_MAX_EXPECTED_ROWS));
    state_store_read_ahead(world->store);
}

static void *write_sealed(void *store)
{
    state_store_write_sealed(store);
    return NULL;
}

static void await_writer(struct world *world)
{
    if (world->has_writer) {
        assert_int_equal(pthread_join(world->writer, NULL), 0);
        world->has_writer = false;
    }
}

/* Only RocksDB takes another thread. */
static void advance_sealed(struct world *world)
{
    await_writer(world);
    if (rng_chance(&world->rng, 50)) {
        state_store_settle(world->store);
    } else if (world->has_threads) {
        assert_int_equal(pthread_create(&world->writer, NULL, write_sealed, world->store), 0);
        world->has_writer = true;
    } else {
        state_store_write_sealed(world->store);
    }
}

static void write_group_down(struct group *group)
{
    state_view_write_down(group->view);
    memcpy(group->written_down, group->now, sizeof group->now);
}

static void write_down(struct world *world)
{
    (rng_chance(&world->rng, 75) ? state_store_seal : state_store_write_down)(world->store);
    assert_int_equal(state_store_get_gathered_bytes(world->store), 0);
    for (size_t i = 0; i < GROUPS; i++) {
        struct group *group = &world->groups[i];
        memcpy(group->written_down, group->now, sizeof group->now);
    }
}

static void reopen_view(struct world *world, struct group *group)
{
    state_view_close(group->view);
    if (rng_chance(&world->rng, 30)) {
        state_store_remove_group(world->store, group->id);
        memset(group->written_down, 0, sizeof group->written_down);
    }
    memcpy(group->now, group->written_down, sizeof group->now);
    group->view = state_view_open(world->store, group->id);
}

static void take_step(struct world *world)
{
    struct group *group = &world->groups[rng_below(&world->rng, GROUPS)];
    size_t number = rng_below(&world->rng, KEYS);
    uint64_t choice = rng_below(&world->rng, 200);
    if (choice < 10) {
        read_ahead(world);
    } else if (choice < 100) {
        change_key(world, group, number, get_key(world, number));
    } else if (choice < 160) {
        check_get(world, group, number);
    } else if (choice < 190) {
        check_cursor(world, group);
    } else if (choice < 194) {
        advance_sealed(world);
    } else if (choice < 195) {
        write_group_down(group);
    } else if (choice < 199) {
        write_down(world);
    } else {
        reopen_view(world, group);
    }
}

/* Closes the engine. */
static void compare_with_model(struct engine *engine, uint64_t seed, bool has_threads)
{
    print_message("seed %" PRIu64 "\n", seed);
    struct world world = {.rng = {seed},
                          .store = state_store_create(engine, seed % 3 * 2048),
                          .has_threads = has_threads};
    for (size_t i = 0; i < GROUPS; i++) {
        world.groups[i].id = FIRST_GROUP_ID + i;
        world.groups[i].view = state_view_open(world.store, world.groups[i].id);
    }
    for (size_t step = 0; step < STEPS; step++) {
        take_step(&world);
    }
    await_writer(&world);
    for (size_t i = 0; i < GROUPS; i++) {
        state_view_close(world.groups[i].view);
    }
    assert_int_equal(state_store_get_gathered_bytes(world.store), 0);
    state_store_destroy(world.store);
    engine->ops->close(engine);
}

static void agrees_with_the_model_in_memory(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 8; seed++) {
        compare_with_model(memory_engine_create(MEMORY_ENGINE_STATE), seed, false);
    }
}

static void agrees_with_the_model_on_rocksdb(void **state)
{
    compare_with_model(rocks_engine_open_state(*state, ROCKS_CREATE_IF_MISSING, MIB), 10, true);
}

static void all_groups_go_down_in_one_write_and_a_cut_holds_one(void **state)
{
    (void)state;
    struct engine *engine = memory_engine_create(MEMORY_ENGINE_STATE);
    struct state_store *store = state_store_create(engine, 4096);
    struct state_view *first = state_view_open(store, 1);
    struct state_view *second = state_view_open(store, 2);
    state_put(second, slice_from_text("k"), slice_from_text("two"));
    state_put(first, slice_from_text("k"), slice_from_text("one"));
    assert_true(state_store_get_gathered_bytes(store) > 0);
    assert_int_equal(memory_engine_count_unflushed(engine), 0);
    state_store_write_down(store);
    assert_int_equal(memory_engine_count_unflushed(engine), 1);

    struct engine_cursor *cut = state_store_cut_group(store, 1);
    struct slice key;
    struct slice value;
    assert_true(engine->ops->next(cut, &key, &value));
    assert_slice_equal(key, slice_make("\0\0\0\0\0\0\0\1k", 9));
    assert_slice_equal(value, slice_from_text("one"));
    assert_false(engine->ops->next(cut, &key, &value));
    engine->ops->close_cursor(cut);

    state_view_close(first);
    state_view_close(second);
    state_store_destroy(store);
    engine->ops->close(engine);
}

static void sealed_changes_go_down_as_they_were_sealed(void **state)
{
    (void)state;
    struct engine *engine = memory_engine_create(MEMORY_ENGINE_STATE);
    struct state_store *store = state_store_create(engine, 4096);
    struct state_view *view = state_view_open(store, 1);
    state_put(view, slice_from_text("a"), slice_from_text("old"));
    state_put(view, slice_from_text("b"), slice_from_text("old"));
    state_store_seal(store);
    state_put(view, slice_from_text("a"), slice_from_text("new"));
    state_delete(view, slice_from_text("b"));
    state_put(view, slice_from_text("c"), slice_from_text("new"));
    assert_int_equal(memory_engine_count_unflushed(engine), 0);
    state_store_write_sealed(store);

    struct engine_cursor *cut = state_store_cut_group(store, 1);
    struct slice key;
    struct slice value;
    for (int i = 0; i < 2; i++) {
        assert_true(engine->ops->next(cut, &key, &value));
        assert_slice_equal(value, slice_from_text("old"));
    }
    assert_false(engine->ops->next(cut, &key, &value));
    engine->ops->close_cursor(cut);

    state_view_close(view);
    state_store_destroy(store);
    engine->ops->close(engine);
}

static const struct engine_ops *plain_ops;
static size_t looked_up_count;

static void count_lookups(struct engine *engine, struct engine_lookups *lookups)
{
    looked_up_count += lookups->count;
    plain_ops->get_many(engine, lookups);
}

/* Returns how many of these one-byte keys the engine is asked for. */
static size_t read_range_ahead(struct engine *engine, struct state_store *store,
                               struct state_view *view, uint8_t first, uint8_t end)
{
    plain_ops = engine->ops;
    struct engine_ops counting_ops = *plain_ops;
    counting_ops.get_many = count_lookups;
    engine->ops = &counting_ops;
    looked_up_count = 0;
    for (uint8_t key = first; key < end; key++) {
        state_expect(view, slice_make(&key, 1));
    }
    state_store_read_ahead(store);
    engine->ops = plain_ops;
    return looked_up_count;
}

static void reading_ahead_gives_up_at_rows_too_large_to_keep(void **state)
{
    (void)state;
    static const uint8_t large[20 * KIB];
    struct engine *engine = memory_engine_create(MEMORY_ENGINE_STATE);
    struct state_store *store = state_store_create(engine, MIB);
    struct state_view *view = state_view_open(store, 1);
    state_put(view, slice_make("\0", 1), slice_make(large, sizeof large));
    state_store_write_down(store);
    assert_int_equal(read_range_ahead(engine, store, view, 0, 100), ENGINE_MAX_LOOKUPS);
    assert_int_equal(read_range_ahead(engine, store, view, 1, 100), 100 - ENGINE_MAX_LOOKUPS);
    state_view_close(view);
    state_store_destroy(store);
    engine->ops->close(engine);
}

static void row_that_is_read_again_outlasts_those_read_ahead_and_once(void **state)
{
    (void)state;
    struct engine *engine = memory_engine_create(MEMORY_ENGINE_STATE);
    struct state_store *store = state_store_create(engine, 4096);
    struct state_view *view = state_view_open(store, 1);
    struct slice value;
    assert_false(state_get(view, slice_make("\0", 1), &value));
    for (uint8_t key = 1; key < 200; key++) {
        assert_int_equal(read_range_ahead(engine, store, view, 0, 1), 0);
        assert_false(state_get(view, slice_make("\0", 1), &value));
        assert_int_equal(read_range_ahead(engine, store, view, key, key + 1), 1);
        assert_false(state_get(view, slice_make(&key, 1), &value));
    }
    state_view_close(view);
    state_store_destroy(store);
    engine->ops->close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_model_in_memory),
        cmocka_unit_test_setup_teardown(agrees_with_the_model_on_rocksdb, scratch_set_up,
                                        scratch_tear_down),
        cmocka_unit_test(all_groups_go_down_in_one_write_and_a_cut_holds_one),
        cmocka_unit_test(sealed_changes_go_down_as_they_were_sealed),
        cmocka_unit_test(reading_ahead_gives_up_at_rows_too_large_to_keep),
        cmocka_unit_test(row_that_is_read_again_outlasts_those_read_ahead_and_once),
    };
    return cmocka_run_group_tests_name("state_store", tests, NULL, NULL);
}
