/* Tokens, which come back from clients and so may hold anything. */
#include "groups/common/token.h"

#include "base/buffer.h"
#include "base/checksum.h"
#include "tests/support/unit.h"

static const struct token sample = {
    .lineage = {UINT64_MAX, 2},
    .group_id = 3,
    .position = {4, 500},
    .keyspace_id = 7,
    .revision = 6,
    .range_start = {(const uint8_t *)"a\0", 2},
};

static enum reason decode(struct slice bytes)
{
    struct token token;
    struct status status = {0};
    bool ok = token_decode(bytes, &token, &status);
    assert_int_equal(ok, status_is_ok(&status));
    return status.reason;
}

static void a_token_round_trips(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct token token;
    struct status status = {0};
    assert_true(token_decode(token_encode(&sample, &arena), &token, &status));
    assert_true(lineage_equal(token.lineage, sample.lineage));
    assert_int_equal(token.group_id, 3);
    assert_int_equal(token.position.term, 4);
    assert_int_equal(token.position.index, 500);
    assert_int_equal(token.keyspace_id, 7);
    assert_int_equal(token.revision, 6);
    assert_slice_equal(token.range_start, sample.range_start);
    assert_int_equal(token.range_end.size, 0);
    arena_free(&arena);
}

static void any_cut_or_flipped_bit_is_refused(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct slice good = token_encode(&sample, &arena);
    for (size_t bit = 0; bit < 8 * good.size; bit++) {
        assert_int_equal(decode(slice_make(good.data, bit / 8)), REASON_INVALID_ARGUMENT);
        struct slice flipped = arena_copy(&arena, good);
        ((uint8_t *)flipped.data)[bit / 8] ^= 1U << bit % 8;
        assert_int_equal(decode(flipped), REASON_INVALID_ARGUMENT);
    }
    arena_free(&arena);
}

static enum reason decode_sealed(struct slice body)
{
    struct buffer sealed = {0};
    buffer_append(&sealed, body);
    buffer_append_u32(&sealed, checksum_crc32c(body));
    enum reason reason = decode(buffer_slice(&sealed));
    buffer_free(&sealed);
    return reason;
}

static void a_good_checksum_does_not_excuse_the_contents(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct slice good = token_encode(&sample, &arena);
    assert_int_equal(decode_sealed(slice_make(good.data, good.size - 4)), REASON_OK);
    assert_int_equal(decode_sealed(slice_make(good.data, good.size - 5)), REASON_INVALID_ARGUMENT);
    assert_int_equal(decode_sealed(good), REASON_INVALID_ARGUMENT);
    assert_int_equal(decode_sealed(slice_from_text("\x02newer")), REASON_VERSION_UNSUPPORTED);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_round_trips),
        cmocka_unit_test(any_cut_or_flipped_bit_is_refused),
        cmocka_unit_test(a_good_checksum_does_not_excuse_the_contents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
