/* Durations, sizes and numbers as text. */
#include "base/quantity.h"

#include "base/macros.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"

typedef bool parser(const char *text, uint64_t *value);

static uint64_t parse(parser *function, const char *text)
{
    uint64_t value = 0;
    assert_true(function(text, &value));
    return value;
}

static void assert_all_refused(parser *function, const char *const *texts)
{
    for (; *texts != NULL; texts++) {
        uint64_t value = 7;
        if (function(*texts, &value)) {
            fail_msg("'%s' was accepted", *texts);
        }
        assert_int_equal(value, 7);
    }
}

static void numbers_are_plain_digits_that_fit(void **state)
{
    (void)state;
    assert_int_equal(parse(quantity_parse_unsigned, "010"), 10);
    assert_int_equal(parse(quantity_parse_unsigned, "18446744073709551615"), UINT64_MAX);
    assert_all_refused(quantity_parse_unsigned,
                       (const char *[]){"", "-1", "+1", " 1", "1 ", "0x10", "1.0", "1e3",
                                        "18446744073709551616", NULL});
}

static void durations_need_a_unit_and_whole_milliseconds(void **state)
{
    (void)state;
    assert_int_equal(parse(quantity_parse_duration, "0"), 0);
    assert_int_equal(parse(quantity_parse_duration, "250ms"), 250);
    assert_int_equal(parse(quantity_parse_duration, "1.5s"), 1500);
    assert_int_equal(parse(quantity_parse_duration, "1h30m"), 5400000);
    assert_int_equal(parse(quantity_parse_duration, "7d"), 604800000);
    assert_all_refused(quantity_parse_duration,
                       (const char *[]){"", "5", "s", "1.s", ".5s", "-1s", "1M", "1h30", "0.5ms",
                                        "5 s", "18446744073709551615s", "18446744073709551615ms1ms",
                                        NULL});
}

static void sizes_tell_binary_from_decimal_units(void **state)
{
    (void)state;
    assert_int_equal(parse(quantity_parse_size, "4096"), 4096);
    assert_int_equal(parse(quantity_parse_size, "512MiB"), 512 * MIB);
    assert_int_equal(parse(quantity_parse_size, "1.5kib"), 1536);
    assert_int_equal(parse(quantity_parse_size, "2MB"), 2000000);
    assert_all_refused(quantity_parse_size, (const char *[]){"", "MiB", "1M", "1.5", "1,5MiB",
                                                             "16777216TiB", "1KiB1B", NULL});
}

static void formatting_is_short_and_exact(void **state)
{
    (void)state;
    assert_string_equal(quantity_format_duration(0).text, "0s");
    assert_string_equal(quantity_format_duration(20).text, "20ms");
    assert_string_equal(quantity_format_duration(61050).text, "1m1.05s");
    assert_string_equal(quantity_format_duration(5400000).text, "1h30m");
    assert_string_equal(quantity_format_size(0).text, "0B");
    assert_string_equal(quantity_format_size(1536 * KIB).text, "1536KiB");

    struct rng rng = {1};
    for (unsigned i = 0; i < 10000; i++) {
        uint64_t value = i == 0 ? UINT64_MAX : rng_next(&rng) >> i % 64 << i % 13;
        assert_int_equal(parse(quantity_parse_duration, quantity_format_duration(value).text),
                         value);
        assert_int_equal(parse(quantity_parse_size, quantity_format_size(value).text), value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_plain_digits_that_fit),
        cmocka_unit_test(durations_need_a_unit_and_whole_milliseconds),
        cmocka_unit_test(sizes_tell_binary_from_decimal_units),
        cmocka_unit_test(formatting_is_short_and_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
