/* Cursors, shard indexes and segments, which come from outside and so may hold anything. */
#include "base/checksum.h"
#include "groups/feed/segment_reader.h"
#include "tests/unit/feed/publisher.h"

#define TEXT(text) slice_from_text(text)

static void a_cursor_keeps_the_latest_of_each_part_in_a_fixed_form(void **state)
{
    struct feed_cursor cursor = {0};
    feed_cursor_advance(&cursor, make_position(*state, 9, "old"));
    feed_cursor_advance(&cursor, make_position(*state, 5, "merged"));
    feed_cursor_advance(&cursor, make_position(*state, 9, "b"));
    Flotilla__V1__Position *heir = make_position(*state, 2, "a");
    heir->replaces = (uint64_t[]){5, 6};
    heir->n_replaces = 2;
    feed_cursor_advance(&cursor, heir);

    static const char body[] = "\1\2\0\0\0\0\0\0\0\2\1a\0\0\0\0\0\0\0\11\1b";
    struct buffer bytes = {0};
    feed_cursor_encode(&cursor, &bytes);
    assert_slice_equal(slice_make(bytes.data, bytes.size - 4), slice_make(body, sizeof body - 1));
    feed_cursor_free(&cursor);

    struct status status = {0};
    for (size_t i = 0; i < bytes.size; i++) {
        assert_false(feed_cursor_decode(slice_make(bytes.data, i), &cursor, &status));
        bytes.data[i] ^= 1;
        assert_false(feed_cursor_decode(buffer_slice(&bytes), &cursor, &status));
        bytes.data[i] ^= 1;
    }
    assert_true(feed_cursor_decode(buffer_slice(&bytes), &cursor, &status));
    assert_int_equal(feed_cursor_count_parts(&cursor), 2);
    feed_cursor_free(&cursor);

    buffer_assign(&bytes, TEXT("\2"));
    buffer_append_u32(&bytes, checksum_crc32c(TEXT("\2")));
    assert_false(feed_cursor_decode(buffer_slice(&bytes), &cursor, &status));
    assert_int_equal(status.reason, REASON_VERSION_UNSUPPORTED);
    buffer_free(&bytes);
}

static void a_shard_index_hashes_as_the_contract_says(void **state)
{
    Flotilla__V1__ShardIndex *index = make_shards(*state, "am", "");
    index->hashed = true;
    index->unit_depth = 2;
    uint8_t hash[FEED_HASH_BYTES];
    shard_index_hash(index, hash);
    assert_memory_equal(hash, "\x83\xeb\xf3\x75\xe1\x50\xcd\x3c\xff\xbe\x5a\x82\x55\xce\x95\x9b",
                        sizeof hash);
}

static void a_delta_that_does_not_fit_is_refused(void **state)
{
    static const char *const misfits[][2] = {{"c", ""},  {"f", ""},  {"", "d"},
                                             {"ba", ""}, {"", "fc"}, {"zz", ""}};
    struct publisher *node = *state;
    for (size_t i = 0; i < COUNT_OF(misfits); i++) {
        assert_null(shard_index_apply(make_shards(node, "cf", ""),
                                      make_shards(node, misfits[i][0], misfits[i][1]),
                                      &node->arena));
    }
}

static struct slice open_sealed(struct segment_writer *writer, struct arena *arena)
{
    struct slice bytes;
    assert_null(segment_open(segment_seal(writer, KIND(HISTORY), arena), arena, &bytes));
    return bytes;
}

static struct slice write_changes(struct arena *arena)
{
    struct segment_version none = {0};
    struct segment_version made = {.value = TEXT("one"),
                                   .create_revision = 300,
                                   .mod_revision = 300,
                                   .version = 1,
                                   .lease = UINT64_MAX};
    struct segment_writer writer = {0};
    segment_add_change(&writer, &(struct segment_change){.key = TEXT("key"),
                                                         .current = made,
                                                         .previous = &none,
                                                         .time_ms = 5000,
                                                         .timeline_ms = 70,
                                                         .ttl_ms = 9});
    segment_add_change(&writer, &(struct segment_change){.key = TEXT("k"),
                                                         .current.mod_revision = 301,
                                                         .previous = &made,
                                                         .time_ms = 4000,
                                                         .timeline_ms = 71});
    return open_sealed(&writer, arena);
}

static void changes_come_back_as_they_were_written(void **state)
{
    struct arena *arena = &((struct publisher *)*state)->arena;
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    assert_null(segment_read_changes(write_changes(arena), arena, &rows));
    assert_int_equal(rows.n_changes, 2);
    const Flotilla__V1__Change *put = rows.changes[0];
    const Flotilla__V1__Change *deletion = rows.changes[1];
    assert_slice_equal(slice_from_field(put->key), TEXT("key"));
    assert_true(put->revision == 300 && put->time_ms == 5000 && put->timeline_ms == 70 &&
                put->ttl_ms == 9 && put->previous == NULL);
    assert_slice_equal(slice_from_field(put->current->value), TEXT("one"));
    assert_true(put->current->create_revision == 300 && put->current->mod_revision == 300 &&
                put->current->version == 1 && put->current->lease == UINT64_MAX);
    assert_true(deletion->revision == 301 && deletion->time_ms == 4000 &&
                deletion->current == NULL);
    assert_slice_equal(message_pack(&deletion->previous->base, arena),
                       message_pack(&put->current->base, arena));
}

static void records_come_back_as_they_were_written(void **state)
{
    struct arena *arena = &((struct publisher *)*state)->arena;
    struct segment_writer writer = {0};
    segment_add_record(&writer, 41, SLICE_EMPTY, 1000, 0);
    segment_add_record(&writer, 42, TEXT("data"), 999, 0);
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    assert_null(segment_read_records(open_sealed(&writer, arena), arena, &rows));
    assert_true(rows.n_records == 2 && rows.records[0]->data.len == 0);
    assert_true(rows.records[1]->offset == 42 && rows.records[1]->time_ms == 999);
    assert_slice_equal(slice_from_field(rows.records[1]->data), TEXT("data"));
}

static void a_segment_must_have_its_stated_size(void **state)
{
    struct arena *arena = &((struct publisher *)*state)->arena;
    Flotilla__V1__Segment *segment = segment_seal_bytes(TEXT("four"), KIND(CHECKPOINT), arena);
    static const uint32_t sizes[] = {0, 3, 5, UINT32_MAX};
    struct slice bytes;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        segment->decoded_bytes = sizes[i];
        assert_non_null(segment_open(segment, arena, &bytes));
    }
}

static void columns_that_do_not_fit_are_refused_and_never_overrun(void **state)
{
    struct arena *arena = &((struct publisher *)*state)->arena;
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    /* A value that is too short, one too long, and a time too many. */
    assert_non_null(segment_read_records(TEXT("\x0a\1\2\x12\1v"), arena, &rows));
    assert_non_null(segment_read_records(TEXT("\x0a\1\1\x12\2vv"), arena, &rows));
    assert_non_null(segment_read_records(TEXT("\x0a\1\1\x12\1v\x1a\2\2\2"), arena, &rows));
    /* Fields 100 and 101, of a later release. */
    assert_null(segment_read_records(TEXT("\x0a\1\1\x12\1v\xa0\6\1\xaa\6\1x"), arena, &rows));

    struct slice sound = write_changes(arena);
    for (size_t i = 0; i < 256 * sound.size; i++) {
        uint8_t *bytes = (uint8_t *)arena_copy(arena, sound).data;
        bytes[i / 256] = (uint8_t)i;
        if (segment_read_changes(slice_make(bytes, sound.size), arena, &rows) == NULL) {
            assert_non_null(message_pack(&rows.base, arena).data);
        }
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, publisher_set_up, publisher_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_cursor_keeps_the_latest_of_each_part_in_a_fixed_form),
        TEST(a_shard_index_hashes_as_the_contract_says),
        TEST(a_delta_that_does_not_fit_is_refused),
        TEST(changes_come_back_as_they_were_written),
        TEST(records_come_back_as_they_were_written),
        TEST(a_segment_must_have_its_stated_size),
        TEST(columns_that_do_not_fit_are_refused_and_never_overrun),
    };
    return cmocka_run_group_tests_name("formats", tests, NULL, NULL);
}
