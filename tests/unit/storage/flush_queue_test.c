/* Flushes of a log that wait in RocksDB's queue together, because its threads are taken away. */
#include <glob.h>
#include <pthread.h>
#include <rocksdb/c.h>
#include <unistd.h>

#include "base/macros.h"
#include "storage/folder.h"
#include "storage/rocks_engine.h"
#include "storage/rocks_parts.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

enum {
    FULL_MEMTABLE_MIB = 40,
    MANY_RANGE_DELETES = 300,
    MAX_WAIT_MS = 60000,
    HEAD_START_US = 200000
};

static void set_threads(int count)
{
    rocksdb_env_t *shared = rocksdb_create_default_env();
    rocksdb_env_set_low_priority_background_threads(shared, count);
    rocksdb_env_set_high_priority_background_threads(shared, count);
    rocksdb_env_destroy(shared);
}

static void fill(struct engine *engine, enum engine_column column, size_t memtable_count)
{
    static const uint8_t value[MIB];
    for (size_t i = 0; i < memtable_count * FULL_MEMTABLE_MIB; i++) {
        uint8_t key[] = {'k', i};
        struct engine_change put = {ENGINE_PUT, column, slice_make(key, sizeof key),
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
    fill(engine, ENGINE_COLUMN_ENTRIES, 1);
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

static void *reclaim_records(void *context)
{
    struct engine *engine = context;
    engine->ops->reclaim(engine, &(struct engine_range){.column = ENGINE_COLUMN_RECORDS,
                                                        .start = slice_from_text("k"),
                                                        .end = slice_from_text("l")});
    return NULL;
}

static bool is_flushed(struct engine *engine, enum engine_column column)
{
    struct rocks_engine *rocks = get_rocks(engine);
    uint64_t count = 0;
    assert_int_equal(rocksdb_property_int_cf(rocks->db, get_column(rocks, column),
                                             "rocksdb.num-entries-active-mem-table", &count),
                     0);
    return count == 0;
}

/* The reclaim chooses its columns while there are no entries, and then waits for two flushes. */
static void a_reclaim_flushes_no_marker_ahead_of_its_entries(void **state)
{
    struct engine *engine = rocks_engine_open_log(*state, ROCKS_CREATE_IF_MISSING);
    set_threads(0);
    put_text(engine, "marker", "1");
    fill(engine, ENGINE_COLUMN_RECORDS, 2);
    pthread_t reclaimer;
    assert_int_equal(pthread_create(&reclaimer, NULL, reclaim_records, engine), 0);
    usleep(HEAD_START_US);
    struct engine_change write[] = {
        {ENGINE_PUT, ENGINE_COLUMN_ENTRIES, slice_from_text("entry"), slice_from_text("2")},
        {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text("marker"), slice_from_text("2")},
    };
    engine->ops->write(engine, write, COUNT_OF(write));
    set_threads(1);
    assert_int_equal(pthread_join(reclaimer, NULL), 0);
    assert_true(is_flushed(engine, ENGINE_COLUMN_MAIN));
    assert_true(is_flushed(engine, ENGINE_COLUMN_ENTRIES));
    engine->ops->close(engine);
}

static bool declines_next_flush;

static void stop_writes_at(rocksdb_t *db, const char *files)
{
    const char *name = "level0_stop_writes_trigger";
    char *error = NULL;
    rocksdb_set_options(db, 1, &name, &files, &error);
    assert_null(error);
}

typedef void flusher(rocksdb_t *db, const rocksdb_flushoptions_t *options,
                     rocksdb_column_family_handle_t *column, char **error);
flusher real_flush __asm__("__real_rocksdb_flush_cf");
flusher flush_while_stopped __asm__("__wrap_rocksdb_flush_cf");

void flush_while_stopped(rocksdb_t *db, const rocksdb_flushoptions_t *options,
                         rocksdb_column_family_handle_t *column, char **error)
{
    if (!declines_next_flush) {
        real_flush(db, options, column, error);
        return;
    }
    stop_writes_at(db, "0");
    real_flush(db, options, column, error);
    assert_non_null(*error);
    stop_writes_at(db, "1000");
    declines_next_flush = false;
}

static void a_flush_that_is_declined_while_writes_are_stopped_is_no_failure(void **state)
{
    struct engine *engine = rocks_engine_open_log(*state, ROCKS_CREATE_IF_MISSING);
    declines_next_flush = true;
    trim_often(engine);
    assert_false(declines_next_flush);
    put_text(engine, "marker", "1");
    assert_true(holds_key(engine, "marker"));
    engine->ops->close(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(many_trims_beside_a_waiting_flush_abort_nothing,
                                        scratch_set_up, scratch_tear_down),
        cmocka_unit_test_setup_teardown(a_reclaim_flushes_no_marker_ahead_of_its_entries,
                                        scratch_set_up, scratch_tear_down),
        cmocka_unit_test_setup_teardown(
            a_flush_that_is_declined_while_writes_are_stopped_is_no_failure, scratch_set_up,
            scratch_tear_down),
    };
    return cmocka_run_group_tests_name("flush_queue", tests, NULL, NULL);
}
