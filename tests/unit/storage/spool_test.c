/* Spools in files, and the simulator's model of them, which must behave alike. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/vector.h"
#include "tests/support/memory_spools.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

static const struct spool_id in = {7, true, 0xFEDCBA9876543210};
static const struct spool_id out = {7, false, 0xFEDCBA9876543210};

static void append_text(struct spool_store *store, struct spool_id id, const char *text)
{
    assert_true(store->ops->append(store, id, slice_from_text(text)));
}

static void assert_reads(struct spool_store *store, struct spool_id id, uint64_t offset,
                         size_t size, const char *text)
{
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, '?');
    store->ops->read(store, id, offset, size, &bytes);
    assert_slice_equal(buffer_slice(&bytes), slice_from_text(text));
    buffer_free(&bytes);
}

static void check_operations(struct spool_store *store)
{
    assert_reads(store, in, 0, 10, "");
    store->ops->truncate(store, in, 0);
    store->ops->remove(store, in);

    append_text(store, in, "abc");
    append_text(store, out, "other");
    append_text(store, in, "def");
    assert_true(store->ops->sync(store, in));
    assert_reads(store, in, 1, 4, "bcde");
    assert_reads(store, in, 4, 10, "ef");
    assert_reads(store, in, 7, 10, "");

    store->ops->truncate(store, in, 2);
    append_text(store, in, "X");
    assert_reads(store, in, 0, 10, "abX");
    store->ops->remove(store, in);
    assert_reads(store, in, 0, 10, "");
    assert_reads(store, out, 0, 10, "other");
    store->ops->close(store);
}

static void files_and_memory_append_read_shorten_and_delete_alike(void **state)
{
    check_operations(spool_files_open(*state));
    check_operations(memory_spools_create());
}

typedef VECTOR(struct spool_id) id_list;

static void collect(void *context, struct spool_id id)
{
    VECTOR_PUSH((id_list *)context, id);
}

static void a_new_process_finds_its_spools_and_ignores_other_files(void **state)
{
    struct spool_store *store = spool_files_open(*state);
    append_text(store, in, "kept");
    store->ops->close(store);
    static const char *const others[] = {"notes", "7-", "7-1.in", "7-fedcba9876543210.in.bak"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        char *path = alloc_format("%s/" SPOOL_FOLDER_NAME "/%s", (const char *)*state, others[i]);
        assert_int_equal(fclose(fopen(path, "w")), 0);
        free(path);
    }

    store = spool_files_open(*state);
    id_list found = {0};
    store->ops->list(store, collect, &found);
    assert_int_equal(found.count, 1);
    assert_reads(store, found.items[0], 0, 10, "kept");
    VECTOR_FREE(&found);
    store->ops->close(store);
}

static void append_beyond_a_limit(const char *directory)
{
    struct spool_store *store = spool_files_open(directory);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4});
    bool fits = store->ops->append(store, in, slice_from_text("abc"));
    bool overflows = !store->ops->append(store, in, slice_from_text("def"));
    _Exit(fits && overflows ? 0 : 1);
}

static void running_out_of_room_is_an_answer(void **state)
{
    assert_int_equal(run_in_child(append_beyond_a_limit, *state), 0);
}

static void a_modelled_crash_spoils_only_what_was_not_synced(void **state)
{
    (void)state;
    size_t spoiled_count = 0;
    for (uint64_t seed = 1; seed <= 50; seed++) {
        struct spool_store *store = memory_spools_create();
        append_text(store, in, "synced");
        assert_true(store->ops->sync(store, in));
        append_text(store, in, " tail");
        memory_spools_crash(store, &(struct rng){seed});

        assert_reads(store, in, 0, 6, "synced");
        struct buffer bytes = {0};
        store->ops->read(store, in, 6, 10, &bytes);
        spoiled_count += !slice_equal(buffer_slice(&bytes), slice_from_text(" tail"));
        buffer_free(&bytes);
        store->ops->close(store);
    }
    assert_in_range(spoiled_count, 10, 45);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_set_up, scratch_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(files_and_memory_append_read_shorten_and_delete_alike),
        IN_SCRATCH(a_new_process_finds_its_spools_and_ignores_other_files),
        IN_SCRATCH(running_out_of_room_is_an_answer),
        cmocka_unit_test(a_modelled_crash_spoils_only_what_was_not_synced),
    };
    return cmocka_run_group_tests_name("spool", tests, NULL, NULL);
}
