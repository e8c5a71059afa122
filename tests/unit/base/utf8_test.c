/* Shows which bytes count as UTF-8. */
#include "base/utf8.h"

#include "base/macros.h"
#include "tests/support/unit.h"

static void only_well_formed_utf8_counts(void **state)
{
    (void)state;
    static const char good[] = "a\0é€\xf4\x8f\xbf\xbf";
    assert_true(utf8_is_valid(slice_make(good, sizeof good - 1)));
    static const char *const bad[] = {
        "\x80", "\xc0\xaf", "\xe2\x82", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(utf8_is_valid(slice_from_text(bad[i])));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_well_formed_utf8_counts),
    };
    return cmocka_run_group_tests_name("utf8", tests, NULL, NULL);
}
