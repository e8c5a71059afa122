/* Holds RocksDB and the engine in memory to one contract. */
#include "base/macros.h"
#include "storage/rocks_engine.h"
#include "tests/support/memory_engine.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

static enum { ROCKS_LOG, ROCKS_STATE, MEMORY_LOG, MEMORY_STATE } kind;
static struct engine *engine;

static int set_up(void **state)
{
    if (scratch_set_up(state) != 0) {
        return -1;
    }
    if (kind == ROCKS_LOG) {
        engine = rocks_engine_open_log(*state, ROCKS_CREATE_IF_MISSING);
    } else if (kind == ROCKS_STATE) {
        engine = rocks_engine_open_state(*state, ROCKS_CREATE_IF_MISSING, MIB);
    } else {
        engine = memory_engine_create(kind == MEMORY_LOG ? MEMORY_ENGINE_LOG : MEMORY_ENGINE_STATE);
    }
    return 0;
}

static int tear_down(void **state)
{
    engine->ops->close(engine);
    return scratch_tear_down(state);
}

static struct engine_cursor *open_range(const char *start, const char *end, bool reverse)
{
    struct engine_range range = {ENGINE_COLUMN_MAIN, slice_from_text(start), slice_from_text(end),
                                 .reverse = reverse};
    return engine->ops->open_cursor(engine, &range);
}

/* Closes the cursor. */
static void expect_rows(struct engine_cursor *cursor, const char *expected)
{
    struct buffer rows = {0};
    struct slice key;
    struct slice value;
    while (engine->ops->next(cursor, &key, &value)) {
        buffer_append(&rows, key);
        buffer_append(&rows, value);
        buffer_append_u8(&rows, ' ');
    }
    assert_false(engine->ops->next(cursor, &key, &value));
    engine->ops->close_cursor(cursor);
    assert_slice_equal(buffer_slice(&rows), slice_from_text(expected));
    buffer_free(&rows);
}

static void cursor_skips_ahead_in_the_store_as_it_was_opened(void **state)
{
    (void)state;
    put_text(engine, "a", "1");
    put_text(engine, "c", "1");
    put_text(engine, "e", "1");
    const char *const cases[][2] = {{"c", "c1 e1 "}, {"d", "e1 "}, {"f", ""}};
    struct engine_cursor *cursors[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cursors[i] = open_range("", "z", false);
    }
    put_text(engine, "d", "2");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        engine->ops->skip_to(cursors[i], slice_from_text(cases[i][0]));
        expect_rows(cursors[i], cases[i][1]);
    }
}

static void changes_apply_in_order(void **state)
{
    (void)state;
    put_text(engine, "a", "1");
    put_text(engine, "d", "1");
    struct engine_change changes[] = {
        {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text("b"), slice_from_text("2")},
        {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text("c"), slice_from_text("2")},
        {ENGINE_DELETE_RANGE, ENGINE_COLUMN_MAIN, slice_from_text("b"), slice_from_text("d")},
        {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text("c"), SLICE_EMPTY},
        {ENGINE_DELETE, ENGINE_COLUMN_MAIN, slice_from_text("a"), SLICE_EMPTY},
    };
    engine->ops->write(engine, changes, COUNT_OF(changes));

    expect_rows(open_range("", "z", false), "c d1 ");
    assert_true(holds_key(engine, "c"));
    assert_false(holds_key(engine, "b"));
}

static void cursors_keep_their_bounds_both_ways(void **state)
{
    (void)state;
    put_text(engine, "a", "1");
    put_text(engine, "c", "3");
    engine->ops->flush(engine);
    put_text(engine, "b", "2");
    put_text(engine, "d", "4");

    expect_rows(open_range("b", "d", false), "b2 c3 ");
    expect_rows(open_range("b", "d", true), "c3 b2 ");
    expect_rows(open_range("aa", "z", true), "d4 c3 b2 ");
    expect_rows(open_range("b", "b", false), "");
    expect_rows(open_range("d", "a", true), "");
}

static void cursor_sees_the_store_as_it_was_opened(void **state)
{
    (void)state;
    put_text(engine, "a", "1");
    struct engine_cursor *cursor = open_range("", "z", false);
    put_text(engine, "a", "2");
    put_text(engine, "b", "2");
    engine->ops->flush(engine);

    expect_rows(cursor, "a1 ");
    expect_rows(open_range("", "z", false), "a2 b2 ");
}

static void many_range_deletes_remove_only_their_own_keys(void **state)
{
    (void)state;
    enum { COUNT = 700 };
    bool is_log = kind == ROCKS_LOG || kind == MEMORY_LOG;
    enum engine_column column = is_log ? ENGINE_COLUMN_RECORDS : ENGINE_COLUMN_MAIN;
    static const uint8_t large[2 * KIB] = {1};
    for (size_t i = 0; i < COUNT; i++) {
        uint8_t gone[] = {i >> 8, i, 0};
        uint8_t kept[] = {i >> 8, i, 1};
        struct engine_change changes[] = {
            {ENGINE_PUT, column, slice_make(gone, 3), slice_make(large, sizeof large)},
            {ENGINE_PUT, column, slice_make(kept, 3), slice_make(large, sizeof large)},
            {ENGINE_DELETE_RANGE, column, slice_make(gone, 3), slice_make(kept, 3)},
        };
        engine->ops->write(engine, changes, COUNT_OF(changes));
    }

    struct engine_range all = {column, SLICE_EMPTY, slice_from_text("z"), .reverse = false};
    struct engine_cursor *cursor = engine->ops->open_cursor(engine, &all);
    struct slice key;
    struct slice value;
    size_t count = 0;
    for (; engine->ops->next(cursor, &key, &value); count++) {
        assert_int_equal(key.data[2], 1);
        assert_slice_equal(value, slice_make(large, sizeof large));
    }
    engine->ops->close_cursor(cursor);
    assert_int_equal(count, COUNT);
    if (is_log) {
        expect_rows(open_range("", "z", false), "");
    }
}

static void loads_take_their_place_among_writes(void **state)
{
    (void)state;
    struct engine_change removal = {ENGINE_DELETE_RANGE, ENGINE_COLUMN_MAIN, slice_from_text("a"),
                                    slice_from_text("c")};
    load_rows(engine, 'a', '1');
    put_text(engine, "b-old", "1");
    engine->ops->write(engine, &removal, 1);
    put_text(engine, "b007", "1");
    struct engine_cursor *earlier = open_range("", "z", false);
    load_rows(engine, 'b', '2');
    load_rows(engine, 'c', '3');
    put_text(engine, "c007", "4");
    expect_rows(earlier, "b0071 ");

    struct engine_range all = {.end = slice_from_text("z")};
    for (int round = 0; round < 2; round++) {
        expect_rows(open_range("a", "b", false), "");
        assert_true(holds_loaded_rows(engine, 'b', '2'));
        assert_true(holds_key(engine, "c008"));
        expect_rows(open_range("c007", "c008", false), "c0074 ");
        engine->ops->reclaim(engine, &all);
    }
}

static char first_bytes[ENGINE_MAX_LOOKUPS + 1];

static void note_first_byte(struct engine_lookups *lookups, size_t place, const struct slice *value)
{
    (void)lookups;
    assert_int_equal(first_bytes[place], 0);
    first_bytes[place] = (char)(value == NULL ? '-' : value->size == 0 ? '0' : value->data[0]);
}

static void many_keys_are_found_in_every_layer(void **state)
{
    (void)state;
    struct engine_range all = {.end = slice_from_text("z")};
    load_rows(engine, 'a', '1');
    load_rows(engine, 'b', '1');
    engine->ops->reclaim(engine, &all);
    load_rows(engine, 'a', '2');
    struct engine_change changes[] = {
        {ENGINE_DELETE_RANGE, ENGINE_COLUMN_MAIN, slice_from_text("a100"), slice_from_text("b001")},
        {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text("a200"), slice_from_text("3")},
        {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text("a001"), SLICE_EMPTY},
        {ENGINE_DELETE, ENGINE_COLUMN_MAIN, slice_from_text("a002"), SLICE_EMPTY},
    };
    engine->ops->write(engine, changes, COUNT_OF(changes));

    const char *const keys[] = {"b299", "a000", "a299", "b000", "a200", "c", "a002", "a001"};
    struct engine_lookups lookups = {.take = note_first_byte};
    for (; lookups.count < COUNT_OF(keys); lookups.count++) {
        lookups.keys[lookups.count] = slice_from_text(keys[lookups.count]);
    }
    for (int round = 0; round < 3; round++) {
        memset(first_bytes, 0, sizeof first_bytes);
        engine->ops->get_many(engine, &lookups);
        assert_string_equal(first_bytes, "12--3--0");
        round == 0 ? engine->ops->flush(engine) : engine->ops->reclaim(engine, &all);
    }
}

static void load_deletes_too(void **state)
{
    (void)state;
    static const uint8_t worth_a_file[MIB];
    put_text(engine, "a", "1");
    put_text(engine, "b", "2");
    struct engine_change changes[] = {
        {ENGINE_DELETE, ENGINE_COLUMN_MAIN, slice_from_text("a"), SLICE_EMPTY},
        {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text("z"), slice_make(worth_a_file, MIB)},
    };
    engine->ops->load(engine, changes, COUNT_OF(changes), ENGINE_LOAD_AMONG_OTHERS);
    expect_rows(open_range("", "z", false), "b2 ");
    assert_true(holds_key(engine, "z"));
}

static void crash_in_memory_keeps_the_chosen_prefix(void **state)
{
    (void)state;
    engine = memory_engine_create(MEMORY_ENGINE_STATE);
    put_text(engine, "a", "1");
    engine->ops->flush(engine);
    put_text(engine, "b", "2");
    put_text(engine, "a", "3");
    assert_int_equal(memory_engine_count_unflushed(engine), 2);

    memory_engine_crash(engine, 1);
    expect_rows(open_range("", "z", false), "a1 b2 ");
    memory_engine_crash(engine, 0);
    expect_rows(open_range("", "z", false), "a1 b2 ");
    engine->ops->close(engine);
}

int main(void)
{
    static const char *const names[] = {"rocks log", "rocks state", "memory log", "memory state"};
    const struct CMUnitTest contract[] = {
        cmocka_unit_test_setup_teardown(changes_apply_in_order, set_up, tear_down),
        cmocka_unit_test_setup_teardown(cursors_keep_their_bounds_both_ways, set_up, tear_down),
        cmocka_unit_test_setup_teardown(cursor_sees_the_store_as_it_was_opened, set_up, tear_down),
        cmocka_unit_test_setup_teardown(cursor_skips_ahead_in_the_store_as_it_was_opened, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(many_range_deletes_remove_only_their_own_keys, set_up,
                                        tear_down),
    };
    const struct CMUnitTest loads[] = {
        cmocka_unit_test_setup_teardown(loads_take_their_place_among_writes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(many_keys_are_found_in_every_layer, set_up, tear_down),
        cmocka_unit_test_setup_teardown(load_deletes_too, set_up, tear_down),
    };
    const struct CMUnitTest crashes[] = {cmocka_unit_test(crash_in_memory_keeps_the_chosen_prefix)};
    int failures = cmocka_run_group_tests_name("memory crashes", crashes, NULL, NULL);
    for (kind = ROCKS_LOG; kind <= MEMORY_STATE; kind++) {
        failures += cmocka_run_group_tests_name(names[kind], contract, NULL, NULL);
        if (kind == ROCKS_STATE || kind == MEMORY_STATE) {
            failures += cmocka_run_group_tests_name(names[kind], loads, NULL, NULL);
        }
    }
    return failures;
}
