/* Segments are SegmentRows as any protobuf library reads them, with no help from our own reader. */
#include "groups/machines/segment.h"

#include "groups/feed/segment_reader.h"
#include "tests/support/unit.h"

#define HISTORY FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_HISTORY

#define assert_column(rows, name, ...)                                \
    do {                                                              \
        const __typeof__(*(rows)->name) expected[] = {__VA_ARGS__};   \
        assert_int_equal((rows)->n_##name, COUNT_OF(expected));       \
        assert_memory_equal((rows)->name, expected, sizeof expected); \
    } while (0)

static struct arena arena;

static const Flotilla__V1__SegmentRows *seal_and_unpack(struct segment_writer *writer)
{
    const Flotilla__V1__Segment *segment = segment_seal(writer, HISTORY, &arena);
    assert_int_equal(segment->kind, HISTORY);
    assert_int_equal(writer->row_count, 0);
    struct slice bytes;
    assert_null(segment_open(segment, &arena, &bytes));
    return message_unpack(&flotilla__v1__segment_rows__descriptor, bytes, &arena);
}

static void records_keep_their_offsets_and_times_that_step_back(void **state)
{
    (void)state;
    struct segment_writer writer = {0};
    segment_add_record(&writer, 300, slice_from_text("one"), 5000, 10);
    segment_add_record(&writer, 301, SLICE_EMPTY, 4000, 10);
    segment_add_record(&writer, 302, slice_from_text("3"), (uint64_t)1 << 62, 138);
    const Flotilla__V1__SegmentRows *rows = seal_and_unpack(&writer);
    assert_int_equal(rows->first_offset, 300);
    assert_column(rows, value_sizes, 3, 0, 1);
    assert_slice_equal(slice_from_field(rows->values), slice_from_text("one3"));
    assert_column(rows, time_steps, 5000, -1000, ((int64_t)1 << 62) - 4000);
    assert_column(rows, timeline_steps, 10, 0, 128);
    assert_int_equal(rows->n_key_sizes, 0);
}

static void changes_keep_every_column(void **state)
{
    (void)state;
    struct segment_version put = {slice_from_text("new"), 4, 9, 3, INT64_MAX};
    struct segment_version old = {slice_from_text("old"), 4, 6, 2, 0};
    struct segment_version none = {0};
    struct segment_change changes[] = {
        {.key = slice_from_text("a"), .current = put, .previous = &old, .ttl_ms = 700},
        {.key = slice_from_text("bb"), .current.mod_revision = 9, .previous = &put},
        {.key = slice_from_text("c"), .current = old, .previous = &none, .lag = 5},
    };
    struct segment_writer writer = {0};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        segment_add_change(&writer, &changes[i]);
    }
    const Flotilla__V1__SegmentRows *rows = seal_and_unpack(&writer);
    assert_column(rows, key_sizes, 1, 2, 1);
    assert_slice_equal(slice_from_field(rows->keys), slice_from_text("abbc"));
    assert_column(rows, revision_steps, 9, 0, 2);
    assert_column(rows, versions, 3, 0, 2);
    assert_column(rows, ages, 5, 0, 7);
    assert_column(rows, lags, 0, 0, 5);
    assert_column(rows, leases, INT64_MAX, 0, 0);
    assert_column(rows, ttls_ms, 700, 0, 0);
    assert_slice_equal(slice_from_field(rows->previous->values), slice_from_text("oldnew"));
    assert_column(rows->previous, revision_steps, 6, 3, -9);
    assert_column(rows->previous, versions, 2, 3, 0);
}

static void columns_of_zeros_are_left_out_but_the_rows_can_be_counted(void **state)
{
    (void)state;
    struct segment_writer writer = {0};
    assert_int_equal(seal_and_unpack(&writer)->n_value_sizes, 0);
    segment_add_record(&writer, 0, SLICE_EMPTY, 0, 0);
    segment_add_record(&writer, 1, SLICE_EMPTY, 0, 0);
    const Flotilla__V1__SegmentRows *rows = seal_and_unpack(&writer);
    assert_column(rows, value_sizes, 0, 0);
    assert_int_equal(rows->n_time_steps + rows->n_timeline_steps + rows->values.len, 0);
    assert_null(rows->previous);
}

static int free_arena(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_keep_their_offsets_and_times_that_step_back),
        cmocka_unit_test(changes_keep_every_column),
        cmocka_unit_test(columns_of_zeros_are_left_out_but_the_rows_can_be_counted),
    };
    return cmocka_run_group_tests_name("segment", tests, NULL, free_arena);
}
