/* Shows what a position's value holds, and where a cursor of many resumes each key. */
#include "groups/routing/feed/bookmark.h"

#include "base/checksum.h"
#include "base/macros.h"
#include "groups/common/limits.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"

static const char letters[] = "abcdefghij";

static struct key_span span(const char *start, const char *end)
{
    return (struct key_span){slice_from_text(start), slice_from_text(end)};
}

static struct buffer encode_sample(struct key_span range)
{
    struct buffer bytes = {0};
    bookmark_encode(&(struct bookmark){{1, 2}, 3, 4, 300, range}, &bytes);
    return bytes;
}

static enum reason decode(struct slice bytes)
{
    struct bookmark bookmark;
    struct status status = {0};
    bookmark_decode(bytes, &bookmark, &status);
    return status.reason;
}

static void stored_form_does_not_change(void **state)
{
    (void)state;
    static const char body[] = "\1"
                               "\0\0\0\0\0\0\0\1"
                               "\0\0\0\0\0\0\0\2"
                               "\0\0\0\0\0\0\0\3"
                               "\0\0\0\4"
                               "\xAC\2"
                               "\1k\2mn";
    struct buffer expected = {0};
    buffer_append(&expected, slice_make(body, sizeof body - 1));
    buffer_append_u32(&expected, checksum_crc32c(buffer_slice(&expected)));
    struct buffer bytes = encode_sample(span("k", "mn"));
    assert_slice_equal(buffer_slice(&bytes), buffer_slice(&expected));

    struct bookmark bookmark;
    struct status status;
    assert_true(bookmark_decode(buffer_slice(&expected), &bookmark, &status));
    bookmark_encode(&bookmark, &bytes);
    assert_slice_equal(buffer_slice(&bytes), buffer_slice(&expected));
    buffer_free(&bytes);
    buffer_free(&expected);
}

static void damage_is_refused(void **state)
{
    (void)state;
    struct buffer bytes = encode_sample(span("k", "m"));
    for (size_t i = 0; i < bytes.size; i++) {
        assert_int_equal(decode(slice_make(bytes.data, i)), REASON_INVALID_ARGUMENT);
        bytes.data[i] ^= 4;
        assert_int_equal(decode(buffer_slice(&bytes)), REASON_INVALID_ARGUMENT);
        bytes.data[i] ^= 4;
    }
    buffer_free(&bytes);

    bytes = encode_sample(span("m", "k"));
    assert_int_equal(decode(buffer_slice(&bytes)), REASON_INVALID_ARGUMENT);
    buffer_free(&bytes);
}

static void a_range_is_no_larger_than_two_keys(void **state)
{
    (void)state;
    static const uint8_t zeros[2 * LIMIT_KEY_BYTES];
    struct slice key = slice_make(zeros, LIMIT_KEY_BYTES);
    struct buffer bytes = encode_sample((struct key_span){key, slice_make(zeros, key.size + 1)});
    assert_int_equal(decode(buffer_slice(&bytes)), REASON_OK);
    buffer_free(&bytes);

    bytes = encode_sample((struct key_span){key, slice_make(zeros, sizeof zeros)});
    assert_int_equal(decode(buffer_slice(&bytes)), REASON_INVALID_ARGUMENT);
    buffer_free(&bytes);
}

static void later_version_is_told_from_damage(void **state)
{
    (void)state;
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, 2);
    buffer_append_u32(&bytes, checksum_crc32c(buffer_slice(&bytes)));
    assert_int_equal(decode(buffer_slice(&bytes)), REASON_VERSION_UNSUPPORTED);
    buffer_free(&bytes);
}

static void parts_differ_by_source_and_by_either_bound(void **state)
{
    (void)state;
    uint64_t name = bookmark_name_part(1, span("a", "bc"));
    assert_int_not_equal(name, bookmark_name_part(2, span("a", "bc")));
    assert_int_not_equal(name, bookmark_name_part(1, span("a", "b")));
    assert_int_not_equal(name, bookmark_name_part(1, span("ab", "c")));
}

/* Bounds are single letters, or empty. */
static struct key_span draw_span(struct rng *rng)
{
    size_t count = strlen(letters);
    size_t start = rng_between(rng, 0, count);
    size_t end = rng_between(rng, start, count);
    return (struct key_span){start == 0 ? SLICE_EMPTY : slice_make(&letters[start - 1], 1),
                             end == count ? SLICE_EMPTY : slice_make(&letters[end], 1)};
}

static void check_key(const struct bookmark *bookmarks, size_t count, struct slice key,
                      const struct bookmark_stretch *stretch)
{
    uint64_t furthest = 0;
    for (size_t i = 0; i < count; i++) {
        if (key_span_contains(bookmarks[i].range, key)) {
            furthest = MAX(furthest, bookmarks[i].mark);
        }
    }
    assert_int_equal(stretch->bookmark != NULL ? stretch->bookmark->mark : 0, furthest);
}

static void each_key_resumes_at_the_furthest_position_that_covers_it(void **state)
{
    (void)state;
    struct rng rng = {1};
    for (size_t round = 0; round < 2000; round++) {
        struct arena arena = {0};
        struct bookmark bookmarks[8];
        size_t count = rng_between(&rng, 0, COUNT_OF(bookmarks));
        for (size_t i = 0; i < count; i++) {
            bookmarks[i] =
                (struct bookmark){.mark = rng_between(&rng, 1, 5), .range = draw_span(&rng)};
        }
        struct key_span reach = draw_span(&rng);
        struct bookmark_stretch *stretches = NULL;
        size_t stretch_count = bookmarks_cover(bookmarks, count, reach, &stretches, &arena);

        struct slice bound = reach.start;
        for (const struct bookmark_stretch *at = stretches; at < stretches + stretch_count; at++) {
            assert_slice_equal(at->range.start, bound);
            assert_false(key_span_is_empty(at->range));
            bound = at->range.end;
            check_key(bookmarks, count, at->range.start, at);
            for (const char *letter = letters; *letter != '\0'; letter++) {
                if (key_span_contains(at->range, slice_make(letter, 1))) {
                    check_key(bookmarks, count, slice_make(letter, 1), at);
                }
            }
        }
        assert_slice_equal(bound, reach.end);
        arena_free(&arena);
    }
}

static void replaced_position_does_not_cut_its_successor(void **state)
{
    (void)state;
    struct arena arena = {0};
    const struct bookmark bookmarks[] = {{.mark = 4, .range = span("c", "f")},
                                         {.mark = 9, .range = span("", "")}};
    struct bookmark_stretch *stretches = NULL;
    assert_int_equal(bookmarks_cover(bookmarks, 2, span("", ""), &stretches, &arena), 1);
    assert_ptr_equal(stretches[0].bookmark, &bookmarks[1]);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_form_does_not_change),
        cmocka_unit_test(damage_is_refused),
        cmocka_unit_test(a_range_is_no_larger_than_two_keys),
        cmocka_unit_test(later_version_is_told_from_damage),
        cmocka_unit_test(parts_differ_by_source_and_by_either_bound),
        cmocka_unit_test(each_key_resumes_at_the_furthest_position_that_covers_it),
        cmocka_unit_test(replaced_position_does_not_cut_its_successor),
    };
    return cmocka_run_group_tests_name("feed_bookmark", tests, NULL, NULL);
}
