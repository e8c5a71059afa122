/* The percentiles that `bench` reports. */
#include "server/bench/histogram.h"

#include "tests/support/rng.h"
#include "tests/support/unit.h"

static void small_values_are_exact(void **state)
{
    (void)state;
    struct histogram histogram = {0};
    assert_int_equal(histogram_get_percentile(&histogram, 99), 0);
    for (uint64_t value = 1; value <= 100; value++) {
        histogram_add(&histogram, value);
    }
    assert_int_equal(histogram_get_percentile(&histogram, 50), 50);
    assert_int_equal(histogram_get_percentile(&histogram, 99), 99);
    assert_int_equal(histogram.max, 100);
}

static void a_percentile_is_never_low_and_at_most_a_64th_high(void **state)
{
    (void)state;
    struct rng rng = {1};
    for (unsigned i = 0; i < 1000; i++) {
        uint64_t value = rng_next(&rng) >> i % 64;
        struct histogram histogram = {0};
        histogram_add(&histogram, value);
        assert_int_equal(histogram_get_percentile(&histogram, 50), value);
        histogram_add(&histogram, UINT64_MAX);
        assert_true(histogram_get_percentile(&histogram, 50) - value <= value / 64);
        assert_int_equal(histogram_get_percentile(&histogram, 99), UINT64_MAX);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_values_are_exact),
        cmocka_unit_test(a_percentile_is_never_low_and_at_most_a_64th_high),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
