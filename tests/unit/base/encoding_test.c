/* Slices, buffers, readers and checksums: the parts that every stored format rests on. */
#include "base/buffer.h"
#include "base/checksum.h"
#include "base/reader.h"
#include "tests/support/unit.h"

#define BYTES(literal) slice_make(literal, sizeof(literal) - 1)

static void slices_order_as_unsigned_bytes_with_a_prefix_first(void **state)
{
    (void)state;
    assert_true(slice_compare(BYTES("\x7f"), BYTES("\x80")) < 0);
    assert_true(slice_compare(BYTES("a"), BYTES("a\0")) < 0);
    assert_true(slice_compare(BYTES("b"), BYTES("ab")) > 0);
    assert_true(slice_equal(SLICE_EMPTY, BYTES("")));
    assert_true(slice_starts_with(BYTES("ab"), SLICE_EMPTY));
    assert_false(slice_starts_with(BYTES("a"), BYTES("ab")));
    assert_slice_equal(slice_skip(BYTES("abc"), 1), BYTES("bc"));
}

static void write_sample(struct buffer *buffer)
{
    buffer_append_u8(buffer, 1);
    buffer_append_u32(buffer, 0x02030405);
    buffer_append_u64(buffer, 0x060708090a0b0c0d);
    buffer_append_varint(buffer, 300);
    buffer_append_sized(buffer, BYTES("xy"));
}

static bool read_sample(struct reader *reader)
{
    bool same = reader_take_u8(reader) == 1;
    same &= reader_take_u32(reader) == 0x02030405;
    same &= reader_take_u64(reader) == 0x060708090a0b0c0d;
    same &= reader_take_varint(reader) == 300;
    return slice_equal(reader_take_sized(reader), BYTES("xy")) && same;
}

static void the_encodings_are_fixed_and_every_truncation_is_noticed(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    write_sample(&buffer);
    assert_slice_equal(buffer_slice(&buffer),
                       BYTES("\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\xac\x02\x02xy"));
    size_t whole = buffer.size;
    buffer_append_u8(&buffer, 0);
    for (size_t size = 0; size <= buffer.size; size++) {
        struct reader reader = reader_make(slice_make(buffer.data, size));
        assert_int_equal(read_sample(&reader), size >= whole);
        assert_int_equal(reader.failed, size < whole);
        assert_int_equal(reader_is_done(&reader), size == whole);
    }
    buffer_free(&buffer);
}

static void varints_round_trip_at_every_width(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    for (unsigned shift = 0; shift < 64; shift++) {
        buffer_append_varint(&buffer, UINT64_MAX >> shift);
        buffer_append_varint(&buffer, UINT64_C(1) << shift);
    }
    struct reader reader = reader_make(buffer_slice(&buffer));
    for (unsigned shift = 0; shift < 64; shift++) {
        assert_int_equal(reader_take_varint(&reader), UINT64_MAX >> shift);
        assert_int_equal(reader_take_varint(&reader), UINT64_C(1) << shift);
    }
    assert_true(reader_is_done(&reader));
    buffer_free(&buffer);
}

static void an_oversized_varint_or_length_fails_the_reader(void **state)
{
    (void)state;
    struct reader reader = reader_make(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"));
    assert_int_equal(reader_take_varint(&reader), 0);
    assert_true(reader.failed);
    reader = reader_make(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01rest"));
    assert_int_equal(reader_take_sized(&reader).size, 0);
    assert_int_equal(reader_take_u8(&reader), 0);
    assert_true(reader.failed);
}

static void a_buffer_keeps_its_bytes_as_it_grows_and_shrinks(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    for (int i = 0; i < 1000; i++) {
        buffer_append_format(&buffer, "%04d", i);
    }
    assert_int_equal(strlen((const char *)buffer.data), 4000);
    buffer_drop_front(&buffer, 3992);
    assert_slice_equal(buffer_slice(&buffer), BYTES("09980999"));
    buffer_free(&buffer);
    buffer_assign(&buffer, BYTES("again"));
    assert_slice_equal(buffer_slice(&buffer), BYTES("again"));
    buffer_free(&buffer);
}

static void checksums_match_their_published_values(void **state)
{
    (void)state;
    assert_int_equal(checksum_crc32c(BYTES("123456789")), 0xe3069283);
    assert_int_equal(checksum_crc32c(SLICE_EMPTY), 0);
    uint32_t first_part = checksum_crc32c(BYTES("1234"));
    assert_int_equal(checksum_extend_crc32c(first_part, BYTES("56789")), 0xe3069283);
    assert_int_equal(checksum_extend_crc32c(first_part, SLICE_EMPTY), first_part);
    assert_int_equal(checksum_hash64(SLICE_EMPTY, 0), 0x2d06800538d394c2);
    assert_int_not_equal(checksum_hash64(BYTES("a"), 0), checksum_hash64(BYTES("a"), 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_order_as_unsigned_bytes_with_a_prefix_first),
        cmocka_unit_test(the_encodings_are_fixed_and_every_truncation_is_noticed),
        cmocka_unit_test(varints_round_trip_at_every_width),
        cmocka_unit_test(an_oversized_varint_or_length_fails_the_reader),
        cmocka_unit_test(a_buffer_keeps_its_bytes_as_it_grows_and_shrinks),
        cmocka_unit_test(checksums_match_their_published_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
