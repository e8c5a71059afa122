/* When the state engine holds a writer back. RocksDB is real, and falls behind because its threads
 * for compaction are taken away. Waits are counted in naps, not timed. */
#include <rocksdb/c.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"
#include "storage/rocks_engine.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

enum {
    BEHIND_FILES = 20,
    FAR_BEHIND_FILES = 40,
    NAPS_IN_A_SECOND = 100,
    STALLED_NAPS = 10 * NAPS_IN_A_SECOND,
    ENDLESS_NAPS = STALLED_NAPS + 60 * NAPS_IN_A_SECOND,
};

static _Thread_local bool is_pacing;
static size_t nap_count;

static void set_compaction_threads(int count)
{
    rocksdb_env_t *shared = rocksdb_create_default_env();
    rocksdb_env_set_low_priority_background_threads(shared, count);
    rocksdb_env_destroy(shared);
}

/* Replaces the C library's. The first naps take no time, and after them compaction goes on. */
int usleep(useconds_t useconds)
{
    if (is_pacing) {
        assert_true(++nap_count < ENDLESS_NAPS);
        if (nap_count < STALLED_NAPS) {
            return 0;
        }
        set_compaction_threads(1);
    }
    struct timespec duration = {useconds / 1000000, useconds % 1000000 * 1000L};
    return nanosleep(&duration, NULL);
}

static size_t count_naps(struct engine *engine)
{
    nap_count = 0;
    is_pacing = true;
    engine->ops->pace(engine);
    is_pacing = false;
    return nap_count;
}

static void add_files(struct engine *engine, int count)
{
    for (int i = 0; i < count; i++) {
        put_text(engine, "k", "v");
        engine->ops->flush(engine);
    }
}

static struct engine *open_stalled(const char *directory)
{
    struct engine *engine = rocks_engine_open_state(directory, ROCKS_CREATE_IF_MISSING, MIB);
    set_compaction_threads(0);
    return engine;
}

static void a_writer_waits_longer_the_further_compaction_is_behind(void **state)
{
    struct engine *engine = open_stalled(*state);
    add_files(engine, BEHIND_FILES - 1);
    assert_int_equal(count_naps(engine), 0);

    add_files(engine, 1);
    assert_int_equal(count_naps(engine), NAPS_IN_A_SECOND);
    add_files(engine, FAR_BEHIND_FILES - BEHIND_FILES - 1);
    assert_int_equal(count_naps(engine), NAPS_IN_A_SECOND);

    add_files(engine, 1);
    assert_true(count_naps(engine) >= STALLED_NAPS);
    assert_int_equal(count_naps(engine), 0);
    engine->ops->close(engine);
}

static void an_engine_that_never_compacts_does_not_wait(void **state)
{
    struct engine *engine = open_stalled(*state);
    add_files(engine, FAR_BEHIND_FILES);
    engine->ops->close(engine);

    const enum rocks_opening openings[] = {ROCKS_READ_ONLY, ROCKS_SALVAGE, ROCKS_REMAINS};
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        engine = rocks_engine_open_state(*state, openings[i], MIB);
        assert_int_equal(count_naps(engine), 0);
        engine->ops->close(engine);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_set_up, scratch_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_writer_waits_longer_the_further_compaction_is_behind),
        TEST(an_engine_that_never_compacts_does_not_wait),
    };
    return cmocka_run_group_tests_name("pace", tests, NULL, NULL);
}
