/* Shows that a result is repeated for its whole window, and then forgotten. */
#include "groups/common/limits.h"
#include "groups/machines/request_ids.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/machine_fixture.h"

static struct machine_fixture *fixture;
static struct request_ids ids;
static struct machine_result answer;

static int set_up(void **state)
{
    (void)state;
    fixture = machine_fixture_create(SLICE_EMPTY);
    request_ids_open(&ids, &fixture->context);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    buffer_free(&answer.body);
    machine_fixture_destroy(fixture);
    return 0;
}

static void reopen(void)
{
    request_ids_save(&ids);
    machine_fixture_save(fixture);
    request_ids_open(&ids, &fixture->context);
}

/* Whether the request was new. Then it is recorded, with its id as the body. */
static bool submit(struct request_id request, uint64_t clock_ms)
{
    buffer_free(&answer.body);
    answer = (struct machine_result){.position = {2, clock_ms}};
    if (!request_ids_admit(&ids, &request, &answer)) {
        return false;
    }
    buffer_append(&answer.body, request.id);
    request_ids_record(&ids, &request, clock_ms, &answer);
    return true;
}

static struct request_id make_id(const char *scope, const char *id)
{
    return (struct request_id){slice_from_text(scope), slice_from_text(id), 1};
}

static void retry_gets_the_first_result_and_position(void **state)
{
    (void)state;
    assert_true(submit(make_id("", "a"), 10));
    reopen();
    assert_false(submit(make_id("", "a"), 20));
    assert_int_equal(answer.status.reason, REASON_OK);
    assert_int_equal(answer.position.index, 10);
    assert_slice_equal(buffer_slice(&answer.body), slice_from_text("a"));
}

static void refusal_is_repeated_too(void **state)
{
    (void)state;
    struct request_id request = make_id("", "a");
    struct machine_result refusal = {0};
    status_fail(&refusal.status, REASON_PRECONDITION_FAILED, "too late");
    request_ids_record(&ids, &request, 0, &refusal);

    assert_false(submit(request, 1));
    assert_int_equal(answer.status.reason, REASON_PRECONDITION_FAILED);
    assert_string_equal(answer.status.message, "too late");
}

static void id_is_for_one_request_in_one_scope(void **state)
{
    (void)state;
    assert_true(submit(make_id("a", "bc"), 0));
    assert_true(submit(make_id("ab", "c"), 0));
    struct request_id other = make_id("a", "bc");
    other.fingerprint++;
    assert_false(submit(other, 0));
    assert_int_equal(answer.status.reason, REASON_INVALID_ARGUMENT);
}

static void results_last_their_window_and_share_a_deadline(void **state)
{
    (void)state;
    assert_int_equal(request_ids_get_deadline(&ids), MACHINE_NO_DEADLINE);
    submit(make_id("", "a"), 1);
    submit(make_id("", "b"), REQUEST_IDS_DEADLINE_STEP_MS);
    submit(make_id("", "c"), REQUEST_IDS_DEADLINE_STEP_MS + 1);
    reopen();
    uint64_t deadline_ms = request_ids_get_deadline(&ids);
    assert_int_equal(deadline_ms, LIMIT_REQUEST_ID_WINDOW_MS + REQUEST_IDS_DEADLINE_STEP_MS);

    request_ids_expire(&ids, deadline_ms - 1);
    assert_false(submit(make_id("", "a"), deadline_ms - 1));

    request_ids_expire(&ids, deadline_ms);
    assert_int_equal(request_ids_get_deadline(&ids), deadline_ms + REQUEST_IDS_DEADLINE_STEP_MS);
    assert_true(submit(make_id("", "b"), deadline_ms));
    assert_false(submit(make_id("", "c"), deadline_ms));
}

static void expiry_takes_bounded_steps_and_leaves_only_the_header(void **state)
{
    (void)state;
    for (uint32_t i = 0; i <= REQUEST_IDS_MAX_EXPIRED; i++) {
        assert_true(submit((struct request_id){.id = slice_make(&i, sizeof i)}, 0));
    }
    request_ids_expire(&ids, LIMIT_REQUEST_ID_WINDOW_MS);
    assert_int_equal(request_ids_get_deadline(&ids), LIMIT_REQUEST_ID_WINDOW_MS);
    request_ids_expire(&ids, LIMIT_REQUEST_ID_WINDOW_MS);
    assert_int_equal(request_ids_get_deadline(&ids), MACHINE_NO_DEADLINE);
    reopen();
    assert_int_equal(ids.bytes, 0);
    assert_int_equal(machine_fixture_digest_state(fixture).key_count, 1);
}

static void full_table_refuses_new_ids_and_evicts_nothing(void **state)
{
    (void)state;
    ids.max_count = 1;
    assert_true(submit(make_id("", "a"), 0));
    assert_false(submit(make_id("", "b"), 0));
    assert_int_equal(answer.status.reason, REASON_OVERLOADED);
    assert_false(submit(make_id("", "a"), 0));
    assert_int_equal(answer.status.reason, REASON_OK);

    ids.max_count = REQUEST_IDS_MAX_COUNT;
    ids.max_bytes = ids.bytes;
    assert_false(submit(make_id("", "b"), 0));
    request_ids_expire(&ids, LIMIT_REQUEST_ID_WINDOW_MS);
    assert_true(submit(make_id("", "b"), LIMIT_REQUEST_ID_WINDOW_MS));
}

#define IDS_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IDS_TEST(retry_gets_the_first_result_and_position),
        IDS_TEST(refusal_is_repeated_too),
        IDS_TEST(id_is_for_one_request_in_one_scope),
        IDS_TEST(results_last_their_window_and_share_a_deadline),
        IDS_TEST(expiry_takes_bounded_steps_and_leaves_only_the_header),
        IDS_TEST(full_table_refuses_new_ids_and_evicts_nothing),
    };
    return cmocka_run_group_tests_name("request_ids", tests, NULL, NULL);
}
