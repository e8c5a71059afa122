/* Kills processes that use RocksDB, damages their files, and shows what the next start does.
 * Every step is a child process, which checks with ASSERT. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/fatal.h"
#include "base/macros.h"
#include "storage/folder.h"
#include "storage/log_store.h"
#include "storage/rocks_engine.h"
#include "storage/torn_tail.h"
#include "storage/witness.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

enum { RUN_COUNT = 50, RUN_BYTES = 2000, LAST_NUMBER = RUN_COUNT + 1, SECOND_SLOT = 512 };

static const struct log_id records = {3, true};

static void write_state_and_die(const char *directory)
{
    struct engine *engine = rocks_engine_open_state(directory, ROCKS_CREATE_IF_MISSING, MIB);
    put_text(engine, "flushed", "1");
    engine->ops->flush(engine);
    put_text(engine, "unflushed", "2");
    raise(SIGKILL);
}

static void find_only_flushed_state(const char *directory)
{
    struct engine *engine = rocks_engine_open_state(directory, ROCKS_MUST_EXIST, MIB);
    ASSERT(holds_key(engine, "flushed") && !holds_key(engine, "unflushed"));
}

static void read_flushed_state(const char *directory)
{
    struct listing before;
    struct listing after;
    ASSERT(folder_list(directory, &before));
    struct engine *engine = rocks_engine_open_state(directory, ROCKS_READ_ONLY, MIB);
    ASSERT(holds_key(engine, "flushed"));
    engine->ops->close(engine);
    ASSERT(folder_list(directory, &after) && after.names.count == before.names.count);
}

static void a_store_that_is_only_read_gets_no_new_file(void **state)
{
    assert_int_equal(run_in_child(write_state_and_die, *state), CHILD_KILLED);
    assert_int_equal(run_in_child(read_flushed_state, *state), 0);
}

static void load_and_die(const char *directory)
{
    struct engine *engine = rocks_engine_open_state(directory, ROCKS_CREATE_IF_MISSING, MIB);
    put_text(engine, "earlier", "1");
    load_rows(engine, 'a', '1');
    raise(SIGKILL);
}

static void load_more_and_die(const char *directory)
{
    load_rows(rocks_engine_open_state(directory, ROCKS_MUST_EXIST, MIB), 'b', '2');
    raise(SIGKILL);
}

static void find_both_loads(const char *directory)
{
    struct engine *engine = rocks_engine_open_state(directory, ROCKS_MUST_EXIST, MIB);
    ASSERT(holds_key(engine, "earlier"));
    ASSERT(holds_loaded_rows(engine, 'a', '1') && holds_loaded_rows(engine, 'b', '2'));
}

static void write_log_and_die(const char *directory)
{
    struct witness *witness = witness_open(directory);
    struct log_store *store =
        log_store_open(rocks_engine_open_log(directory, ROCKS_CREATE_IF_MISSING), 0);
    static const uint8_t run[RUN_BYTES] = {1};
    for (uint64_t index = 1; index <= RUN_COUNT; index++) {
        struct log_batch *batch = log_batch_create();
        log_batch_append_run(batch, records, index, slice_make(run, sizeof run));
        witness_record(witness, log_store_write(store, &batch, 1));
        log_batch_destroy(batch);
    }
    raise(SIGKILL);
}

static struct log_store *open_log(const char *directory)
{
    torn_tail_drop(directory, ".");
    return log_store_open(rocks_engine_open_log(directory, ROCKS_MUST_EXIST),
                          witness_get_number(witness_open(directory)));
}

static void start(const char *directory)
{
    open_log(directory);
}

struct expected_run {
    uint64_t first_index;
    size_t bytes;
};

static bool check_run(void *context, uint64_t first_index, uint64_t end_index, struct slice run)
{
    (void)end_index;
    struct expected_run *expected = context;
    ASSERT(first_index == expected->first_index && run.size == expected->bytes);
    expected->first_index++;
    return true;
}

/* The log holds a run for each of these indexes, and no other. */
static void expect_runs(struct log_store *store, struct log_id log, uint64_t first_index,
                        uint64_t last_index, size_t run_bytes)
{
    struct expected_run expected = {first_index, run_bytes};
    log_store_visit_runs(store, log, 1, check_run, &expected);
    ASSERT(expected.first_index == last_index + 1);
}

static void find_whole_log(const char *directory)
{
    struct log_store *store = open_log(directory);
    expect_runs(store, records, 1, RUN_COUNT, RUN_BYTES);
    ASSERT(log_store_get_boot_id(store) > LAST_NUMBER);
}

static void find_all_but_the_last_write(const char *directory)
{
    expect_runs(open_log(directory), records, 1, RUN_COUNT - 1, RUN_BYTES);
}

enum { BUSY_WRITES = 600, BUSY_RUN_BYTES = 64 * KIB };

static const struct log_id entries = {4, false};

/* Enough for RocksDB to flush one column for its range deletes, and all of them for their size. */
static void write_and_trim_and_die(const char *directory)
{
    struct witness *witness = witness_open(directory);
    struct log_store *store =
        log_store_open(rocks_engine_open_log(directory, ROCKS_CREATE_IF_MISSING), 0);
    static const uint8_t run[BUSY_RUN_BYTES] = {1};
    for (uint64_t index = 1; index <= BUSY_WRITES; index++) {
        struct log_batch *batch = log_batch_create();
        log_batch_append_run(batch, records, index, slice_make(run, sizeof run));
        log_batch_append_run(batch, entries, index, slice_make(run, 1));
        if (index > 2) {
            log_batch_trim(batch, entries, index - 2, index - 1);
        }
        witness_record(witness, log_store_write(store, &batch, 1));
        log_batch_destroy(batch);
    }
    raise(SIGKILL);
}

static void find_trimmed_log(const char *directory)
{
    struct log_store *store = open_log(directory);
    expect_runs(store, records, 1, BUSY_WRITES, BUSY_RUN_BYTES);
    expect_runs(store, entries, BUSY_WRITES - 1, BUSY_WRITES, 1);
}

static char *find_newest_file(const char *directory, const char *extension)
{
    char *pattern = alloc_format("%s/*.%s", directory, extension);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    char *path = alloc_string(found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
    free(pattern);
    return path;
}

/* Leaves a killed node's files, and returns the path of its write-ahead log. */
static char *prepare_killed_log(const char *directory)
{
    assert_int_equal(run_in_child(write_log_and_die, directory), CHILD_KILLED);
    return find_newest_file(directory, "log");
}

static off_t get_size(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

static void cut_file(const char *path, off_t lost_bytes)
{
    assert_int_equal(truncate(path, get_size(path) - lost_bytes), 0);
}

static void spoil_byte(const char *path, off_t offset)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 0x55;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

static void killed_state_keeps_what_was_flushed(void **state)
{
    assert_int_equal(run_in_child(write_state_and_die, *state), CHILD_KILLED);
    assert_int_equal(run_in_child(find_only_flushed_state, *state), 0);
}

static void killed_load_keeps_earlier_writes_and_its_leftover_harms_nothing(void **state)
{
    assert_int_equal(run_in_child(load_and_die, *state), CHILD_KILLED);
    /* As if the kill had come before RocksDB removed the file's first name. */
    char *table = find_newest_file(*state, "sst");
    char *leftover = alloc_format("%s/load-0", (char *)*state);
    assert_int_equal(link(table, leftover), 0);
    free(table);
    free(leftover);
    assert_int_equal(run_in_child(load_more_and_die, *state), CHILD_KILLED);
    assert_int_equal(run_in_child(find_both_loads, *state), 0);
}

static struct listing list_torn_tails(const char *directory)
{
    struct listing copies;
    assert_true(folder_list(folder_join(directory, TORN_TAIL_FOLDER_NAME).text, &copies));
    return copies;
}

/* The last write went to the second slot: without it, the witness is one behind. */
static void set_witness_back(const char *directory)
{
    assert_int_equal(truncate(folder_join(directory, WITNESS_FILE_NAME).text, SECOND_SLOT), 0);
}

static void killed_log_keeps_every_write(void **state)
{
    char *path = prepare_killed_log(*state);
    assert_int_equal(truncate(path, get_size(path) + 100 * (off_t)KIB), 0);
    free(path);
    assert_int_equal(run_in_child(find_whole_log, *state), 0);
    assert_int_equal(run_in_child(find_whole_log, *state), 0);
    assert_false(folder_holds(*state, TORN_TAIL_FOLDER_NAME));
}

static void killed_log_is_whole_after_trims_and_flushes(void **state)
{
    assert_int_equal(run_in_child(write_and_trim_and_die, *state), CHILD_KILLED);
    assert_int_equal(run_in_child(find_trimmed_log, *state), 0);
}

static void reclaim_and_die(const char *directory)
{
    log_store_reclaim(open_log(directory), records, UINT64_MAX);
    raise(SIGKILL);
}

static void killed_log_is_whole_after_a_reclaim(void **state)
{
    free(prepare_killed_log(*state));
    assert_int_equal(run_in_child(reclaim_and_die, *state), CHILD_KILLED);
    assert_int_equal(run_in_child(find_whole_log, *state), 0);
}

static void log_shorter_than_its_witness_is_damaged(void **state)
{
    char *path = prepare_killed_log(*state);
    cut_file(path, 100);
    free(path);
    assert_int_equal(run_in_child(start, *state), FATAL_DAMAGED);
    assert_int_equal(run_in_child(start, *state), FATAL_DAMAGED);
}

static void missing_write_ahead_log_is_damage(void **state)
{
    char *path = prepare_killed_log(*state);
    assert_int_equal(unlink(path), 0);
    free(path);
    assert_int_equal(run_in_child(start, *state), FATAL_DAMAGED);
}

static void bad_byte_in_the_middle_is_damage(void **state)
{
    char *path = prepare_killed_log(*state);
    spoil_byte(path, 5000);
    free(path);
    assert_int_equal(run_in_child(start, *state), FATAL_DAMAGED);
}

static void require_row(struct engine_lookups *lookups, size_t place, const struct slice *value)
{
    (void)lookups;
    (void)place;
    ASSERT(value != NULL);
}

static void look_up_first_loaded_row(const char *directory)
{
    struct engine *engine = rocks_engine_open_state(directory, ROCKS_MUST_EXIST, MIB);
    engine->ops->get_many(engine,
                          &(struct engine_lookups){{slice_from_text("b000")}, 1, require_row});
}

static void row_in_a_bad_block_does_not_pass_for_a_missing_one(void **state)
{
    assert_int_equal(run_in_child(load_and_die, *state), CHILD_KILLED);
    assert_int_equal(run_in_child(load_more_and_die, *state), CHILD_KILLED);
    assert_int_equal(run_in_child(look_up_first_loaded_row, *state), 0);
    glob_t tables;
    assert_int_equal(glob(folder_join(*state, "*.sst").text, 0, NULL, &tables), 0);
    spoil_byte(tables.gl_pathv[tables.gl_pathc - 1], 20);
    globfree(&tables);
    assert_int_equal(run_in_child(look_up_first_loaded_row, *state), FATAL_DAMAGED);
}

static void torn_write_beyond_the_witness_is_dropped(void **state)
{
    char *path = prepare_killed_log(*state);
    cut_file(path, 100);
    free(path);
    set_witness_back(*state);
    assert_int_equal(run_in_child(find_all_but_the_last_write, *state), 0);
}

static void so_is_one_with_a_bad_checksum_and_a_copy_is_kept(void **state)
{
    char *path = prepare_killed_log(*state);
    spoil_byte(path, get_size(path) - 100);
    free(path);
    set_witness_back(*state);
    assert_int_equal(run_in_child(find_all_but_the_last_write, *state), 0);
    struct listing copies = list_torn_tails(*state);
    assert_int_equal(copies.names.count, 1);
    struct path folder = folder_join(*state, TORN_TAIL_FOLDER_NAME);
    assert_in_range(get_size(folder_join(folder.text, copies.names.items[0]).text), RUN_BYTES,
                    2 * RUN_BYTES);
    listing_free(&copies);
}

static void bad_last_write_that_was_witnessed_is_damage(void **state)
{
    char *path = prepare_killed_log(*state);
    spoil_byte(path, get_size(path) - 100);
    free(path);
    assert_int_equal(run_in_child(start, *state), FATAL_DAMAGED);
}

static void bad_write_before_the_last_is_damage_even_without_a_witness(void **state)
{
    char *path = prepare_killed_log(*state);
    off_t size = get_size(path);
    spoil_byte(path, size - RUN_BYTES - 1000);
    assert_int_equal(truncate(folder_join(*state, WITNESS_FILE_NAME).text, 0), 0);
    assert_int_equal(run_in_child(start, *state), FATAL_DAMAGED);
    assert_int_equal(get_size(path), size);
    free(path);
}

static void write_one_large_run_and_die(const char *directory)
{
    static uint8_t run[200 * KIB];
    memset(run, 1, sizeof run);
    struct log_batch *batch = log_batch_create();
    log_batch_append_run(batch, records, RUN_COUNT + 1, slice_make(run, sizeof run));
    log_store_write(open_log(directory), &batch, 1);
    raise(SIGKILL);
}

/* A disk may take the pages of one write in any order. */
static void large_write_with_a_hole_is_torn_and_old_copies_make_room(void **state)
{
    static const uint8_t page[4 * KIB];
    free(prepare_killed_log(*state));
    assert_true(folder_make(*state, TORN_TAIL_FOLDER_NAME));
    struct path folder = folder_join(*state, TORN_TAIL_FOLDER_NAME);
    for (int i = 1; i <= TORN_TAIL_MAX_COPIES; i++) {
        char *name = alloc_format("%d-old", i);
        assert_int_equal(symlink("old", folder_join(folder.text, name).text), 0);
        free(name);
    }
    assert_int_equal(run_in_child(write_one_large_run_and_die, *state), CHILD_KILLED);
    char *path = find_newest_file(*state, "log");
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, page, sizeof page, 64 * KIB), sizeof page);
    close(fd);
    free(path);

    assert_int_equal(run_in_child(find_whole_log, *state), 0);
    struct listing copies = list_torn_tails(*state);
    assert_int_equal(copies.names.count, TORN_TAIL_MAX_COPIES);
    assert_string_equal(copies.names.items[0], "2-old");
    listing_free(&copies);
}

static void torn_manifest_is_mended_too(void **state)
{
    free(prepare_killed_log(*state));
    char name[NAME_MAX];
    assert_true(folder_read_line(*state, "CURRENT", name, sizeof name));
    int fd = open(folder_join(*state, name).text, O_WRONLY | O_APPEND | O_CLOEXEC);
    assert_int_equal(write(fd, "crc!\4\0\1torn", 11), 11);
    close(fd);
    assert_int_equal(run_in_child(find_whole_log, *state), 0);
}

static void missing_store_does_not_pass_for_a_new_one(void **state)
{
    assert_int_equal(run_in_child(start, *state), FATAL_DAMAGED);
    assert_int_equal(run_in_child(find_only_flushed_state, *state), FATAL_DAMAGED);
}

static void spoilt_witness_slot_falls_back_to_the_other(void **state)
{
    struct witness *witness = witness_open(*state);
    assert_int_equal(witness_get_number(witness), 0);
    witness_record(witness, 8);
    witness_close(witness);
    witness = witness_open(*state);
    assert_int_equal(witness_get_number(witness), 8);
    witness_record(witness, 9);
    witness_close(witness);

    char *path = alloc_format("%s/" WITNESS_FILE_NAME, (char *)*state);
    spoil_byte(path, SECOND_SLOT + 6);
    free(path);
    witness = witness_open(*state);
    assert_int_equal(witness_get_number(witness), 8);
    witness_close(witness);
}

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_set_up, scratch_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(killed_state_keeps_what_was_flushed),
        SCRATCH_TEST(a_store_that_is_only_read_gets_no_new_file),
        SCRATCH_TEST(killed_load_keeps_earlier_writes_and_its_leftover_harms_nothing),
        SCRATCH_TEST(killed_log_keeps_every_write),
        SCRATCH_TEST(killed_log_is_whole_after_trims_and_flushes),
        SCRATCH_TEST(killed_log_is_whole_after_a_reclaim),
        SCRATCH_TEST(log_shorter_than_its_witness_is_damaged),
        SCRATCH_TEST(missing_write_ahead_log_is_damage),
        SCRATCH_TEST(bad_byte_in_the_middle_is_damage),
        SCRATCH_TEST(row_in_a_bad_block_does_not_pass_for_a_missing_one),
        SCRATCH_TEST(torn_write_beyond_the_witness_is_dropped),
        SCRATCH_TEST(so_is_one_with_a_bad_checksum_and_a_copy_is_kept),
        SCRATCH_TEST(bad_last_write_that_was_witnessed_is_damage),
        SCRATCH_TEST(bad_write_before_the_last_is_damage_even_without_a_witness),
        SCRATCH_TEST(large_write_with_a_hole_is_torn_and_old_copies_make_room),
        SCRATCH_TEST(torn_manifest_is_mended_too),
        SCRATCH_TEST(missing_store_does_not_pass_for_a_new_one),
        SCRATCH_TEST(spoilt_witness_slot_falls_back_to_the_other),
    };
    return cmocka_run_group_tests_name("recovery", tests, NULL, NULL);
}
