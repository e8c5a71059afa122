/* Shows how runs are found, replaced and trimmed, and how lost writes are noticed. */
#include <inttypes.h>

#include "base/fatal.h"
#include "storage/log_store.h"
#include "tests/support/memory_engine.h"
#include "tests/support/unit.h"
#include "tests/unit/storage/storage_support.h"

static const struct log_id ada = {2, false};
static const struct log_id ben = {3, false};

static struct engine *engine;
static struct log_store *store;
static struct log_batch *batch;

static int set_up(void **state)
{
    (void)state;
    engine = memory_engine_create(MEMORY_ENGINE_LOG);
    store = log_store_open(engine, 0);
    batch = log_batch_create();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    log_batch_destroy(batch);
    log_store_close(store);
    engine->ops->close(engine);
    return 0;
}

static void append(struct log_id log, uint64_t first_index, const char *run)
{
    log_batch_append_run(batch, log, first_index, slice_from_text(run));
}

static uint64_t write_batch(void)
{
    uint64_t number = log_store_write(store, &batch, 1);
    log_batch_destroy(batch);
    batch = log_batch_create();
    return number;
}

static bool describe_run(void *text, uint64_t first_index, uint64_t end_index, struct slice run)
{
    buffer_append(text, run);
    buffer_append_format(text,
                         end_index == UINT64_MAX ? "%" PRIu64 "-" : "%" PRIu64 "-%" PRIu64 " ",
                         first_index, end_index);
    return true;
}

static void expect_runs(struct log_id log, uint64_t from_index, const char *expected)
{
    struct buffer text = {0};
    log_store_visit_runs(store, log, from_index, describe_run, &text);
    assert_slice_equal(buffer_slice(&text), slice_from_text(expected));
    buffer_free(&text);
}

static void write_three_runs_and_a_neighbour(void)
{
    append(ada, 1, "a");
    append(ada, 5, "b");
    append(ada, 9, "c");
    append(ben, 1, "x");
    write_batch();
}

static void visit_starts_at_the_run_that_holds_the_index(void **state)
{
    (void)state;
    write_three_runs_and_a_neighbour();
    expect_runs(ada, 4, "a1-5 b5-9 c9-");
    expect_runs(ada, 5, "b5-9 c9-");
    expect_runs(ada, 100, "c9-");
    expect_runs((struct log_id){4, false}, 1, "");
    expect_runs((struct log_id){ada.group_id, true}, 1, "");
}

static void truncation_hides_old_runs_even_of_the_same_write(void **state)
{
    (void)state;
    write_three_runs_and_a_neighbour();
    append(ada, 12, "d");
    log_batch_truncate(batch, ada, 3, 12);
    append(ada, 3, "e");
    write_batch();
    expect_runs(ada, 1, "a1-3 e3-");
    expect_runs(ben, 1, "x1-");
}

static void trim_keeps_the_run_that_holds_the_floor(void **state)
{
    (void)state;
    write_three_runs_and_a_neighbour();
    log_batch_trim(batch, ada, 1, 4);
    write_batch();
    expect_runs(ada, 1, "a1-5 b5-9 c9-");

    log_batch_trim(batch, ada, 4, 8);
    write_batch();
    expect_runs(ada, 1, "b5-9 c9-");

    log_batch_trim(batch, ada, 8, 9);
    write_batch();
    expect_runs(ada, 1, "c9-");
    expect_runs(ben, 1, "x1-");
}

static void removed_log_does_not_show_through_a_new_one(void **state)
{
    (void)state;
    write_three_runs_and_a_neighbour();
    log_batch_trim(batch, ada, 1, 9);
    log_batch_remove_log(batch, ada);
    append(ada, 1, "n");
    write_batch();
    expect_runs(ada, 6, "n1-");
    expect_runs(ben, 1, "x1-");
}

static void describe_record(void *text, uint64_t group_id, struct slice record)
{
    buffer_append_format(text, "%" PRIu64, group_id);
    buffer_append(text, record);
}

static void records_are_visited_by_kind_in_order_of_group(void **state)
{
    (void)state;
    log_batch_put_record(batch, LOG_RECORD_HARD_STATE, 300, slice_from_text("a"));
    log_batch_put_record(batch, LOG_RECORD_HARD_STATE, 2, slice_from_text("b"));
    log_batch_put_record(batch, LOG_RECORD_HARD_STATE, 5, slice_from_text("c"));
    log_batch_put_record(batch, LOG_RECORD_REPLICA, 2, slice_from_text("d"));
    log_batch_delete_record(batch, LOG_RECORD_HARD_STATE, 5);
    write_batch();

    struct buffer text = {0};
    log_store_visit_records(store, LOG_RECORD_HARD_STATE, describe_record, &text);
    assert_slice_equal(buffer_slice(&text), slice_from_text("2b300a"));
    buffer_free(&text);
}

static void numbers_go_on_across_boots(void **state)
{
    (void)state;
    assert_int_equal(log_store_get_boot_id(store), 1);
    assert_int_equal(write_batch(), 2);
    log_store_close(store);
    store = log_store_open(engine, 2);
    assert_int_equal(log_store_get_boot_id(store), 3);
    assert_int_equal(write_batch(), 4);
}

static void lose_write(struct engine *lossy, const struct engine_change *changes, size_t count)
{
    (void)lossy;
    (void)changes;
    (void)count;
}

static void reopen(const char *unused)
{
    (void)unused;
    log_store_open(engine, 0);
}

static void write_lost_from_the_middle_is_damage(void **state)
{
    (void)state;
    write_batch();
    const struct engine_ops *sound = engine->ops;
    struct engine_ops lossy = *sound;
    lossy.write = lose_write;
    engine->ops = &lossy;
    write_batch();
    engine->ops = sound;
    assert_int_equal(run_in_child(reopen, NULL), 0);

    write_batch();
    assert_int_equal(run_in_child(reopen, NULL), FATAL_DAMAGED);
}

static void later_format_is_refused(void **state)
{
    (void)state;
    struct engine_change format = {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_make("\0", 1),
                                   slice_make("\0\0\0\2", 4)};
    engine->ops->write(engine, &format, 1);
    assert_int_equal(run_in_child(reopen, NULL), FATAL_VERSION);
}

static bool ignore_run(void *context, uint64_t first_index, uint64_t end_index, struct slice run)
{
    (void)context;
    (void)first_index;
    (void)end_index;
    (void)run;
    return true;
}

static void read_ada(const char *unused)
{
    (void)unused;
    log_store_visit_runs(store, ada, 5, ignore_run, NULL);
}

static void malformed_key_of_a_run_is_damage(void **state)
{
    (void)state;
    append(ada, 1, "run");
    write_batch();
    assert_int_equal(run_in_child(read_ada, NULL), 0);

    /* One byte too long, so that its last eight name another run; too short; and at index 0. */
    static const uint8_t keys[][17] = {
        {[7] = 2, [15] = 1, [16] = 9}, {[7] = 2, [14] = 1}, {[7] = 2}};
    static const size_t sizes[] = {17, 15, 16};
    for (size_t i = 0; i < 3; i++) {
        struct engine_change change = {ENGINE_PUT, ENGINE_COLUMN_ENTRIES,
                                       slice_make(keys[i], sizes[i]), slice_from_text("run")};
        engine->ops->write(engine, &change, 1);
        assert_int_equal(run_in_child(read_ada, NULL), FATAL_DAMAGED);
        log_batch_remove_log(batch, ada);
        write_batch();
    }
}

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(visit_starts_at_the_run_that_holds_the_index),
        STORE_TEST(truncation_hides_old_runs_even_of_the_same_write),
        STORE_TEST(trim_keeps_the_run_that_holds_the_floor),
        STORE_TEST(removed_log_does_not_show_through_a_new_one),
        STORE_TEST(records_are_visited_by_kind_in_order_of_group),
        STORE_TEST(numbers_go_on_across_boots),
        STORE_TEST(write_lost_from_the_middle_is_damage),
        STORE_TEST(later_format_is_refused),
        STORE_TEST(malformed_key_of_a_run_is_damage),
    };
    return cmocka_run_group_tests_name("log_store", tests, NULL, NULL);
}
