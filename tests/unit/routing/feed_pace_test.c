/* Shows when the feed lets changes gather. */
#include "groups/routing/feed/pace.h"

#include "tests/support/unit.h"

static uint64_t run(struct pace *pace, uint64_t now_ms, uint64_t step_ms, size_t frames_per_step)
{
    for (size_t step = 0; step < 100; step++) {
        now_ms += step_ms;
        for (size_t i = 0; i < frames_per_step; i++) {
            pace_count_frame(pace, now_ms);
        }
    }
    return now_ms;
}

static void only_many_frames_slow_the_pace_and_only_while_they_last(void **state)
{
    (void)state;
    struct pace pace = {0};

    /* One subscriber of a busy group. */
    uint64_t now_ms = run(&pace, 5000, 2, 1);
    assert_int_equal(pace_get_query_ms(&pace, now_ms), 2);
    assert_int_equal(pace_get_response_ms(&pace, now_ms), 0);

    now_ms = run(&pace, now_ms, 10, 500);
    assert_int_equal(pace_get_query_ms(&pace, now_ms), 10);
    assert_int_equal(pace_get_response_ms(&pace, now_ms), 5);

    now_ms += 5000;
    assert_int_equal(pace_get_query_ms(&pace, now_ms), 2);
    assert_int_equal(pace_get_response_ms(&pace, now_ms), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_many_frames_slow_the_pace_and_only_while_they_last),
    };
    return cmocka_run_group_tests_name("feed_pace", tests, NULL, NULL);
}
