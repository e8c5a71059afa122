/* The public names and codes of reasons. */
#include "groups/common/status.h"

#include "tests/support/unit.h"

enum { GRPC_UNKNOWN = 2, GRPC_UNAVAILABLE = 14 };

static void every_reason_has_a_name_and_an_error_code(void **state)
{
    (void)state;
    for (enum reason reason = REASON_OK + 1; reason < REASON_COUNT; reason++) {
        assert_non_null(reason_get_name(reason));
        assert_in_range(reason_get_grpc_code(reason), 1, 16);
    }
    assert_string_equal(reason_get_name(REASON_STALE_ROUTE), "NOT_LEADER");
}

static void only_what_was_not_appended_gets_the_code_that_clients_retry(void **state)
{
    (void)state;
    for (enum reason reason = REASON_OK; reason < REASON_COUNT; reason++) {
        bool is_safe = reason == REASON_NOT_LEADER || reason == REASON_NO_QUORUM ||
                       reason == REASON_CLOSED || reason == REASON_STALE_ROUTE;
        assert_int_equal(reason_get_grpc_code(reason) == GRPC_UNAVAILABLE, is_safe);
    }
    assert_int_equal(reason_get_grpc_code(REASON_OUTCOME_UNKNOWN), GRPC_UNKNOWN);
    assert_int_equal(reason_get_grpc_code(REASON_STORAGE_FAILED), GRPC_UNKNOWN);
}

static void a_long_message_is_cut(void **state)
{
    (void)state;
    struct status status = {0};
    assert_true(status_is_ok(&status));
    assert_false(status_fail(&status, REASON_TOO_LARGE, "%1000d", 1));
    assert_int_equal(status.reason, REASON_TOO_LARGE);
    assert_int_equal(strlen(status.message), STATUS_MESSAGE_BYTES - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_reason_has_a_name_and_an_error_code),
        cmocka_unit_test(only_what_was_not_appended_gets_the_code_that_clients_retry),
        cmocka_unit_test(a_long_message_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
