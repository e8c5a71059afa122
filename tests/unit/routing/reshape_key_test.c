/* Shows which boundary a set of samples gives. */
#include "groups/routing/reshape_key.h"

#include "tests/support/unit.h"

struct weighed {
    const char *sort_key;
    uint64_t weight;
};

static struct split_key choose(const struct weighed *given, size_t count, bool hashed)
{
    struct arena arena = {0};
    KvSample **samples = ARENA_ARRAY(&arena, KvSample *, count);
    for (size_t i = 0; i < count; i++) {
        samples[i] = KV_NEW(&arena, sample);
        samples[i]->sort_key = slice_to_field(slice_from_text(given[i].sort_key));
        samples[i]->weight = given[i].weight;
    }
    struct split_key key = reshape_key_choose(samples, count, hashed);
    arena_free(&arena);
    return key;
}

static void key_is_the_shortest_that_halves_the_weight(void **state)
{
    (void)state;
    const struct weighed samples[] = {{"pear/", 30}, {"apple/", 40}, {"peach/", 5}, {"plum/", 20}};
    struct split_key key = choose(samples, COUNT_OF(samples), false);
    assert_slice_equal(key.at, slice_from_text("pear"));
    assert_int_equal(key.lower_weight, 45);
    assert_int_equal(key.upper_weight, 50);

    const struct weighed nested[] = {{"a", 1}, {"abc", 1}};
    assert_slice_equal(choose(nested, COUNT_OF(nested), false).at, slice_from_text("ab"));
}

static void hash_stays_whole(void **state)
{
    (void)state;
    const struct weighed samples[] = {{"11111111", 1}, {"22222222", 1}};
    assert_slice_equal(choose(samples, COUNT_OF(samples), true).at, slice_from_text("22222222"));
}

static void unit_is_never_divided(void **state)
{
    (void)state;
    const struct weighed samples[] = {{"big/", 50}, {"big/", 50}, {"small/", 1}};
    struct split_key key = choose(samples, COUNT_OF(samples), false);
    assert_slice_equal(key.at, slice_from_text("s"));
    assert_int_equal(key.upper_weight, 1);

    key = choose(samples, 2, false);
    assert_int_equal(key.at.size, 0);
    assert_int_equal(key.lower_weight, 100);
    assert_int_equal(choose(samples, 0, false).at.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(key_is_the_shortest_that_halves_the_weight),
        cmocka_unit_test(hash_stays_whole),
        cmocka_unit_test(unit_is_never_divided),
    };
    return cmocka_run_group_tests_name("reshape_key", tests, NULL, NULL);
}
