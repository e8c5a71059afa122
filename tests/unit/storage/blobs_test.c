/* Records lie in blob files, which are copied only to get rid of dead ones. */
#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/macros.h"
#include "storage/rocks_engine.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

enum { FILE_COUNT = 8, RECORD_BYTES = 16 * KIB, LOG_COUNT = 4 };

struct blob_files {
    size_t bytes;
    uint64_t name_hash;
};

static struct blob_files find_blob_files(const char *directory)
{
    char *pattern = alloc_format("%s/*.blob", directory);
    glob_t paths;
    assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
    struct blob_files files = {0};
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct stat status;
        assert_int_equal(stat(paths.gl_pathv[i], &status), 0);
        files.bytes += (size_t)status.st_size;
        files.name_hash = checksum_hash64(slice_from_text(paths.gl_pathv[i]), files.name_hash);
    }
    globfree(&paths);
    free(pattern);
    return files;
}

static void reclaim_and_close(struct engine *engine)
{
    engine->ops->reclaim(engine, &(struct engine_range){.column = ENGINE_COLUMN_RECORDS,
                                                        .start = slice_from_text("a"),
                                                        .end = slice_from_text("z")});
    engine->ops->close(engine);
}

static void live_blobs_stay_where_they_are_and_dead_ones_go(void **state)
{
    static const uint8_t record[RECORD_BYTES];
    struct engine *engine = NULL;
    struct blob_files before = {0};
    for (int file = 0; file < FILE_COUNT; file++) {
        engine = rocks_engine_open_log(*state, ROCKS_CREATE_IF_MISSING);
        for (int log = 0; log < LOG_COUNT; log++) {
            char key[] = {(char)('a' + log), (char)('0' + file)};
            struct engine_change put = {ENGINE_PUT, ENGINE_COLUMN_RECORDS,
                                        slice_make(key, sizeof key),
                                        slice_make(record, sizeof record)};
            engine->ops->write(engine, &put, 1);
        }
        reclaim_and_close(engine);
        struct blob_files files = find_blob_files(*state);
        assert_int_equal(files.bytes / RECORD_BYTES, (size_t)(file + 1) * LOG_COUNT);
        before = files;
    }
    reclaim_and_close(rocks_engine_open_log(*state, ROCKS_CREATE_IF_MISSING));
    assert_int_equal(find_blob_files(*state).name_hash, before.name_hash);

    /* Every file keeps a live record. */
    engine = rocks_engine_open_log(*state, ROCKS_CREATE_IF_MISSING);
    struct engine_change trim = {ENGINE_DELETE_RANGE, ENGINE_COLUMN_RECORDS, slice_from_text("b"),
                                 slice_from_text("z")};
    engine->ops->write(engine, &trim, 1);
    reclaim_and_close(engine);
    size_t dead_count = FILE_COUNT / 4 * (LOG_COUNT - 1); /* In the oldest quarter of the files. */
    assert_int_equal(find_blob_files(*state).bytes / RECORD_BYTES,
                     before.bytes / RECORD_BYTES - dead_count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(live_blobs_stay_where_they_are_and_dead_ones_go,
                                        scratch_set_up, scratch_tear_down),
    };
    return cmocka_run_group_tests_name("blobs", tests, NULL, NULL);
}
