/* Holds the union of ranges against asking each range about each key. */
#include "base/macros.h"
#include "groups/routing/etcd/span_set.h"
#include "tests/support/unit.h"

/* Bound 0 is the empty one: the least key as a start, and no end as an end. */
static const char *const bounds[] = {"", "a", "ab", "b", "c", "d"};

enum { BOUND_COUNT = COUNT_OF(bounds), SPAN_COUNT = BOUND_COUNT * (BOUND_COUNT + 1) / 2 };

static size_t list_spans(struct key_span spans[SPAN_COUNT])
{
    size_t count = 0;
    for (size_t start = 0; start < BOUND_COUNT; start++) {
        for (size_t end = start + 1; end <= BOUND_COUNT; end++) {
            spans[count++] = (struct key_span){slice_from_text(bounds[start]),
                                               slice_from_text(bounds[end % BOUND_COUNT])};
        }
    }
    return count;
}

/* Each bound stands for the keys up to the next. */
static bool is_covered(const struct key_span *given, size_t count, struct key_span asked)
{
    for (size_t i = 0; i < BOUND_COUNT; i++) {
        struct slice key = slice_from_text(bounds[i]);
        bool is_given = false;
        for (size_t j = 0; j < count; j++) {
            is_given |= key_span_contains(given[j], key);
        }
        if (key_span_contains(asked, key) && !is_given) {
            return false;
        }
    }
    return true;
}

static void any_three_ranges_cover_what_their_keys_do(void **state)
{
    (void)state;
    struct key_span all[SPAN_COUNT];
    assert_int_equal(list_spans(all), SPAN_COUNT);
    struct arena arena = {0};
    for (size_t i = 0; i < (size_t)SPAN_COUNT * SPAN_COUNT * SPAN_COUNT; i++) {
        const struct key_span given[] = {all[i % SPAN_COUNT], all[i / SPAN_COUNT % SPAN_COUNT],
                                         all[i / SPAN_COUNT / SPAN_COUNT]};
        struct key_span reordered[] = {given[0], given[1], given[2]};
        struct span_set set = span_set_make(reordered, COUNT_OF(reordered), &arena);
        struct span_set shared = span_set_intersect(
            span_set_make((struct key_span[]){given[0], given[1]}, 2, &arena),
            span_set_make((struct key_span[]){given[1], given[2]}, 2, &arena), &arena);
        for (size_t j = 0; j < SPAN_COUNT; j++) {
            assert_int_equal(span_set_covers(set, all[j]),
                             is_covered(given, COUNT_OF(given), all[j]));
            assert_int_equal(span_set_covers(shared, all[j]),
                             is_covered(given, 2, all[j]) && is_covered(given + 1, 2, all[j]));
        }
        arena_reset(&arena);
    }
    arena_free(&arena);
}

static void a_reversed_range_needs_its_start(void **state)
{
    (void)state;
    struct key_span given = {slice_from_text("b"), slice_from_text("d")};
    struct span_set set = {&given, 1};
    assert_true(
        span_set_covers(set, (struct key_span){slice_from_text("c"), slice_from_text("a")}));
    assert_false(span_set_covers(set, (struct key_span){given.end, given.start}));
    assert_false(span_set_covers((struct span_set){0}, given));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_three_ranges_cover_what_their_keys_do),
        cmocka_unit_test(a_reversed_range_needs_its_start),
    };
    return cmocka_run_group_tests_name("etcd_span_set", tests, NULL, NULL);
}
