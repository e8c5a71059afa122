/* The stamp's file: what is written is read, and nothing else passes for it. */
#include "storage/stamp.h"

#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/checksum.h"
#include "tests/support/unit.h"

enum { VERSION_LOW_BYTE = 11, MAX_TEST_FILE_BYTES = 4096 };

struct place {
    char directory[64];
    char *path;
    char *draft_path;
};

static int make_place(void **state)
{
    struct place *place = ALLOC(struct place);
    *place = (struct place){.directory = "/tmp/flotilla-stamp-XXXXXX"};
    assert_non_null(mkdtemp(place->directory));
    place->path = alloc_format("%s/" STAMP_FILE_NAME, place->directory);
    place->draft_path = alloc_format("%s/" STAMP_DRAFT_FILE_NAME, place->directory);
    *state = place;
    return 0;
}

static int remove_place(void **state)
{
    struct place *place = *state;
    unlink(place->path);
    unlink(place->draft_path);
    int outcome = rmdir(place->directory);
    free(place->path);
    free(place->draft_path);
    free(place);
    return outcome;
}

static void overwrite(const char *path, struct slice bytes)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    assert_int_equal(fclose(file), 0);
}

/* Returns the file's bytes. */
static struct buffer write_sample(const struct place *place)
{
    struct stamp stamp = {"n1",
                          .incarnation = 77,
                          .list_digest = {1, 2, 3},
                          .listed_address = "proxy:1",
                          .listed_listener = "host:2",
                          .cluster_version = 3,
                          .has_stores = true};
    buffer_append(&stamp.admission, slice_from_text("admission"));
    buffer_append(&stamp.agreement, slice_from_text("agreement"));
    stamp_write(place->directory, &stamp);
    stamp_free(&stamp);

    struct buffer bytes = {0};
    buffer_reserve(&bytes, MAX_TEST_FILE_BYTES);
    FILE *file = fopen(place->path, "rb");
    assert_non_null(file);
    bytes.size = fread(bytes.data, 1, MAX_TEST_FILE_BYTES, file);
    assert_int_equal(fclose(file), 0);
    return bytes;
}

static enum stamp_outcome judge(const struct place *place, struct slice bytes)
{
    overwrite(place->path, bytes);
    struct stamp stamp = {0};
    enum stamp_outcome outcome = stamp_read(place->directory, &stamp);
    stamp_free(&stamp);
    return outcome;
}

static void the_latest_stamp_is_read_back(void **state)
{
    const struct place *place = *state;
    stamp_write(place->directory, &(struct stamp){"n1", .incarnation = 77});
    struct buffer bytes = write_sample(place);

    struct stamp stamp;
    assert_int_equal(stamp_read(place->directory, &stamp), STAMP_FOUND);
    assert_string_equal(stamp.node_name, "n1");
    assert_int_equal(stamp.incarnation, 77);
    assert_int_equal(stamp.list_digest[2], 3);
    assert_string_equal(stamp.listed_address, "proxy:1");
    assert_string_equal(stamp.listed_listener, "host:2");
    assert_int_equal(stamp.cluster_version, 3);
    assert_true(stamp.has_stores);
    assert_slice_equal(buffer_slice(&stamp.admission), slice_from_text("admission"));
    assert_slice_equal(buffer_slice(&stamp.agreement), slice_from_text("agreement"));
    assert_int_not_equal(access(place->draft_path, F_OK), 0);
    stamp_free(&stamp);
    buffer_free(&bytes);
}

static void a_draft_left_by_a_crash_is_not_a_stamp(void **state)
{
    const struct place *place = *state;
    static const uint8_t junk[500] = {1};
    overwrite(place->draft_path, slice_make(junk, sizeof junk));
    struct stamp stamp;
    assert_int_equal(stamp_read(place->directory, &stamp), STAMP_ABSENT);

    struct buffer bytes = write_sample(place);
    assert_int_equal(judge(place, buffer_slice(&bytes)), STAMP_FOUND);
    buffer_free(&bytes);
}

static void every_changed_byte_and_every_cut_is_damage(void **state)
{
    const struct place *place = *state;
    struct buffer bytes = write_sample(place);
    for (size_t i = 0; i < bytes.size; i++) {
        assert_int_equal(judge(place, slice_make(bytes.data, i)), STAMP_DAMAGED);
        bytes.data[i] ^= 0x10;
        assert_int_equal(judge(place, buffer_slice(&bytes)), STAMP_DAMAGED);
        bytes.data[i] ^= 0x10;
    }
    buffer_free(&bytes);
}

static void a_later_version_is_told_from_damage(void **state)
{
    const struct place *place = *state;
    struct buffer bytes = write_sample(place);
    bytes.data[VERSION_LOW_BYTE] = STAMP_VERSION + 1;
    bytes.size = VERSION_LOW_BYTE + 1;
    buffer_append(&bytes, slice_from_text("any other layout"));
    buffer_append_u32(&bytes, checksum_crc32c(buffer_slice(&bytes)));
    assert_int_equal(judge(place, buffer_slice(&bytes)), STAMP_LATER_VERSION);
    buffer_free(&bytes);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_place, remove_place)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_latest_stamp_is_read_back),
        TEST(a_draft_left_by_a_crash_is_not_a_stamp),
        TEST(every_changed_byte_and_every_cut_is_damage),
        TEST(a_later_version_is_told_from_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
