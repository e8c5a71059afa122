/* Flushes of a log that wait in RocksDB's queue together, because its threads are taken away. */
#include <glob.h>
#include <rocksdb/c.h>
#include <unistd.h>

#include "base/macros.h"
#include "storage/folder.h"
#include "storage/rocks_engine.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

enum { FULL_MEMTABLE_MIB = 40, MANY_RANGE_DELETES = 300, MAX_WAIT_MS = 60000 };

static void set_threads(int count)
{
    rocksdb_env_t *shared = rocksdb_create_default_env();
    rocksdb_env_set_low_priority_background_threads(shared, count);
    rocksdb_env_set_high_priority_background_threads(shared, count);
    rocksdb_env_destroy(shared);
}

static void fill_entries(struct engine *engine)
{
    static const uint8_t value[MIB];
    for (size_t i = 0; i < FULL_MEMTABLE_MIB; i++) {
        uint8_t key[] = {'k', i};
        struct engine_change put = {ENGINE_PUT, ENGINE_COLUMN_ENTRIES, slice_make(key, sizeof key),
                                    slice_make(value, sizeof value)};
        engine->ops->write(engine, &put, 1);
    }
}

static void trim_often(struct engine *engine)
{
    struct engine_change trims[MANY_RANGE_DELETES];
    for (size_t i = 0; i < COUNT_OF(trims); i++) {
        trims[i] = (struct engine_change){ENGINE_DELETE_RANGE, ENGINE_COLUMN_ENTRIES,
                                          slice_from_text("k"), slice_make("k\1", 2)};
    }
    engine->ops->write(engine, trims, COUNT_OF(trims));
}

static void await_table_file(const char *directory)
{
    glob_t tables;
    for (int ms = 0; glob(folder_join(directory, "*.sst").text, 0, NULL, &tables) != 0; ms++) {
        assert_true(ms < MAX_WAIT_MS);
        usleep(1000);
    }
    globfree(&tables);
}

static void many_trims_beside_a_waiting_flush_abort_nothing(void **state)
{
    struct engine *engine = rocks_engine_open_log(*state, ROCKS_CREATE_IF_MISSING);
    set_threads(0);
    put_text(engine, "marker", "1");
    fill_entries(engine);
    trim_often(engine);
    set_threads(1);
    await_table_file(*state);
    assert_true(holds_key(engine, "marker"));
    struct buffer value = {0};
    assert_false(engine->ops->get(engine, ENGINE_COLUMN_ENTRIES, slice_make("k\0", 2), &value));
    assert_true(engine->ops->get(engine, ENGINE_COLUMN_ENTRIES, slice_make("k\1", 2), &value));
    buffer_free(&value);
    engine->ops->close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(many_trims_beside_a_waiting_flush_abort_nothing,
                                        scratch_set_up, scratch_tear_down),
    };
    return cmocka_run_group_tests_name("flush_queue", tests, NULL, NULL);
}
