/* Shows what a log group accepts, returns and removes. */
#include "groups/common/limits.h"
#include "groups/machines/log/log_retention.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/log_support.h"

#define PLAIN ((struct log_operation){.kind = LOG_PROPOSE})
#define AT(expected) \
    ((struct log_operation){.kind = LOG_PROPOSE, .has_offset = true, .offset = (expected)})
#define FROM(start) ((struct log_query){.has_offset = true, .offset = (start)})

static struct machine_fixture *fixture;
static struct buffer command;
static struct log_outcome outcomes[8];

static int set_up(void **state)
{
    (void)state;
    fixture = open_log_fixture(0, 0);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    buffer_free(&command);
    machine_fixture_destroy(fixture);
    return 0;
}

/* A record for each word. */
static void add(struct log_operation proposal, const char *words)
{
    struct slice records[8];
    size_t count = 0;
    while (*words != '\0') {
        size_t size = strcspn(words, " ");
        records[count++] = slice_make(words, size);
        words += size + (words[size] == ' ');
    }
    add_log_operation(&command, proposal, records, count);
}

/* Applies what was added as one entry, and fills `outcomes`. */
static enum reason commit(void)
{
    const struct machine_result *result = machine_fixture_apply(fixture, buffer_slice(&command));
    buffer_clear(&command);
    struct reader body = reader_make(buffer_slice(&result->body));
    for (size_t i = 0; i < COUNT_OF(outcomes) && body.rest.size > 0; i++) {
        assert_true(log_outcome_take(&body, &outcomes[i]));
    }
    return status_is_ok(&result->status) ? outcomes[0].status.reason : result->status.reason;
}

static enum reason propose(struct log_operation proposal, const char *words)
{
    add(proposal, words);
    return commit();
}

static struct log_outcome trim(uint64_t offset)
{
    return apply_log_operation(fixture, (struct log_operation){.kind = LOG_TRIM, .offset = offset});
}

static void expect_page(struct log_query query, const char *words)
{
    struct reader page;
    read_log_page(fixture, query, &page);
    assert_int_equal(fixture->result.status.reason, REASON_OK);
    struct buffer text = {0};
    while (page.rest.size > 0) {
        buffer_append(&text, slice_from_text(text.size > 0 ? " " : ""));
        buffer_append(&text, log_page_take_record(&page).data);
    }
    assert_slice_equal(buffer_slice(&text), slice_from_text(words));
    buffer_free(&text);
}

static size_t count_page(struct log_query query)
{
    struct reader page;
    read_log_page(fixture, query, &page);
    size_t count = 0;
    for (; page.rest.size > 0; count++) {
        log_page_take_record(&page);
    }
    return count;
}

static void refused_proposals_leave_no_gap(void **state)
{
    (void)state;
    add(AT(0), "a b");
    add(AT(0), "no");
    add(AT(2), "c");
    commit();
    assert_int_equal(outcomes[1].status.reason, REASON_PRECONDITION_FAILED);
    assert_int_equal(outcomes[2].effect.first_offset, 2);
    assert_int_equal(outcomes[2].effect.next_offset, 3);

    machine_fixture_tick(fixture);
    assert_int_equal(propose(AT(9), "no"), REASON_PRECONDITION_FAILED);
    assert_int_equal(propose(PLAIN, "d"), REASON_OK);
    expect_page(FROM(0), "a b c d");
    expect_page(FROM(1), "b c d");
    expect_page(FROM(4), "");
    expect_page(FROM(UINT64_MAX), "");
}

static void records_carry_the_leaders_time(void **state)
{
    (void)state;
    fixture->clock_ms = 42;
    propose(PLAIN, "a");
    fixture->clock_ms = 50;
    struct reader page;
    read_log_page(fixture, FROM(0), &page);
    assert_int_equal(log_page_take_record(&page).time_ms, MACHINE_FIXTURE_WALL_MS + 42);
}

static void claim_fences_every_earlier_writer(void **state)
{
    (void)state;
    propose(PLAIN, "a");
    struct log_operation claim = {.kind = LOG_CLAIM, .request_id = slice_from_text("mine")};
    assert_int_equal(apply_log_operation(fixture, claim).effect.next_offset, 1);
    assert_int_equal(apply_log_operation(fixture, claim).effect.writer_epoch, 1);
    machine_fixture_reopen(fixture);

    struct log_operation fenced = {.kind = LOG_PROPOSE, .writer_epoch = 1};
    assert_int_equal(propose(PLAIN, "no"), REASON_PRECONDITION_FAILED);
    assert_int_equal(propose(fenced, "b"), REASON_OK);
    apply_log_operation(fixture, (struct log_operation){.kind = LOG_CLAIM});
    assert_int_equal(propose(fenced, "no"), REASON_PRECONDITION_FAILED);
    expect_page(FROM(0), "a b");
}

static void recover_and_reopen(void)
{
    log_machine_type.recover(fixture->machine, &(struct raft_entry){0}, NULL);
    machine_fixture_reopen(fixture);
}

static void recovery_gives_no_epoch_twice_and_fences_the_last_writer(void **state)
{
    (void)state;
    struct log_operation claim = {.kind = LOG_CLAIM};
    recover_and_reopen();
    assert_int_equal(propose(PLAIN, "a"), REASON_OK);
    uint64_t first = apply_log_operation(fixture, claim).effect.writer_epoch;
    assert_true(first > UINT32_MAX);

    recover_and_reopen();
    struct log_operation last_known = {.kind = LOG_PROPOSE, .writer_epoch = first};
    assert_int_equal(propose(last_known, "no"), REASON_PRECONDITION_FAILED);
    assert_true(apply_log_operation(fixture, claim).effect.writer_epoch > first + UINT32_MAX);
    expect_page(FROM(0), "a");
}

static void request_id_takes_effect_once(void **state)
{
    (void)state;
    struct log_operation once = AT(0);
    once.request_id = slice_from_text("id");
    add(once, "a");
    add(once, "a");
    add(PLAIN, "b");
    commit();
    assert_int_equal(outcomes[1].status.reason, REASON_OK);

    assert_int_equal(propose(once, "a"), REASON_OK);
    assert_true(outcomes[0].remembered);
    assert_int_equal(outcomes[0].position.index, 1);
    assert_int_equal(outcomes[0].effect.next_offset, 1);
    assert_int_equal(propose(once, "other"), REASON_INVALID_ARGUMENT);
    assert_false(outcomes[0].remembered);
    expect_page(FROM(0), "a b");
}

static void slow_attempt_does_not_succeed_after_its_retry_was_refused(void **state)
{
    (void)state;
    struct log_operation early = AT(1);
    early.request_id = slice_from_text("id");
    assert_int_equal(propose(early, "b"), REASON_PRECONDITION_FAILED);
    propose(PLAIN, "a");
    assert_int_equal(propose(early, "b"), REASON_PRECONDITION_FAILED);
    assert_true(outcomes[0].remembered);

    assert_int_equal(machine_fixture_pass_time(fixture, LIMIT_REQUEST_ID_WINDOW_MS), 1);
    assert_int_equal(propose(early, "b"), REASON_OK);
}

static void page_keeps_its_bounds_but_is_never_empty(void **state)
{
    (void)state;
    propose(PLAIN, "aaa bb c");
    expect_page((struct log_query){.limit = 2}, "aaa bb");
    expect_page((struct log_query){.max_bytes = 5}, "aaa bb");
    expect_page((struct log_query){.max_bytes = 1}, "aaa");

    static const uint8_t largest[LIMIT_VALUE_BYTES];
    struct slice record = slice_make(largest, sizeof largest);
    for (int i = 0; i < 2; i++) {
        add_log_operation(&command, PLAIN, &record, 1);
        commit();
    }
    assert_int_equal(count_page(FROM(0)), 4);
    assert_int_equal(count_page(FROM(4)), 1);
}

static void page_of_tiny_records_allows_for_their_framing(void **state)
{
    (void)state;
    static struct slice records[LOG_MAX_RECORDS];
    for (size_t i = 0; i < LOG_MAX_RECORDS; i++) {
        records[i] = slice_from_text("x");
    }
    add_log_operation(&command, PLAIN, records, LOG_MAX_RECORDS);
    assert_int_equal(commit(), REASON_OK);
    assert_in_range(count_page(FROM(0)) * (1 + LOG_RECORD_OVERHEAD_BYTES), LIMIT_REPLY_BYTES / 2,
                    LIMIT_REPLY_BYTES - KIB);
}

static void trim_cuts_inside_a_proposal(void **state)
{
    (void)state;
    propose(PLAIN, "a");
    propose(PLAIN, "bb ccc dddd");
    assert_int_equal(trim(5).status.reason, REASON_PRECONDITION_FAILED);
    assert_int_equal(trim(2).effect.first_offset, 2);
    assert_int_equal(trim(1).effect.first_offset, 2);
    machine_fixture_reopen(fixture);

    struct machine_summary summary = machine_fixture_summarize(fixture);
    assert_int_equal(summary.retained_index, 2);
    assert_int_equal(summary.item_count, 2);
    assert_int_equal(summary.item_bytes, 7);
    expect_page((struct log_query){0}, "ccc dddd");
    count_page(FROM(1));
    assert_int_equal(fixture->result.status.reason, REASON_COMPACTED);
    assert_non_null(strstr(fixture->result.status.message, "oldest offset is 2"));

    trim(4);
    assert_int_equal(machine_fixture_summarize(fixture).retained_index, UINT64_MAX);
    assert_int_equal(propose(AT(4), "e"), REASON_OK);
    expect_page((struct log_query){0}, "e");
}

static void retention_by_age_follows_the_groups_clock(void **state)
{
    (void)state;
    machine_fixture_destroy(fixture);
    fixture = open_log_fixture(5000, 0);
    propose(PLAIN, "a b");
    machine_fixture_pass_time(fixture, 2000);
    propose(PLAIN, "c");

    assert_int_equal(machine_fixture_pass_time(fixture, 2999), 0);
    assert_int_equal(machine_fixture_pass_time(fixture, 1), 1);
    expect_page((struct log_query){0}, "c");
    machine_fixture_pass_time(fixture, 2000);
    expect_page((struct log_query){0}, "");
    assert_int_equal(machine_fixture_summarize(fixture).deadline_ms, MACHINE_NO_DEADLINE);
}

static void retention_by_size_keeps_the_newest_that_fit(void **state)
{
    (void)state;
    machine_fixture_destroy(fixture);
    fixture = open_log_fixture(0, 5);
    propose(PLAIN, "aa bb cc dd");
    assert_int_equal(machine_fixture_pass_time(fixture, 0), 1);
    expect_page((struct log_query){0}, "cc dd");

    propose(PLAIN, "eee");
    assert_int_equal(machine_fixture_pass_time(fixture, LOG_RETENTION_STEP_MS - 1), 0);
    assert_int_equal(machine_fixture_pass_time(fixture, 1), 1);
    expect_page((struct log_query){0}, "dd eee");
}

static void long_trim_is_swept_in_steps(void **state)
{
    (void)state;
    enum { ENTRIES = 64, PAIRS = LOG_MAX_OPERATIONS / 2 };
    for (size_t i = 0; i < (size_t)ENTRIES * PAIRS; i++) {
        add(PLAIN, "a");
        add(AT(0), "no");
        if ((i + 1) % PAIRS == 0) {
            commit();
        }
    }
    trim((uint64_t)ENTRIES * PAIRS);
    assert_true(machine_fixture_pass_time(fixture, 0) > 0);
    assert_int_equal(machine_fixture_digest_state(fixture).key_count, 1);
}

static void malformed_command_changes_nothing(void **state)
{
    (void)state;
    assert_int_equal(commit(), REASON_INVALID_ARGUMENT);
    assert_int_equal(propose(PLAIN, ""), REASON_INVALID_ARGUMENT);
    assert_int_equal(propose((struct log_operation){.kind = 99}, ""), REASON_INVALID_ARGUMENT);
    add(PLAIN, "a");
    assert_int_equal(propose((struct log_operation){.kind = LOG_CLAIM}, ""),
                     REASON_INVALID_ARGUMENT);
    add(PLAIN, "a");
    add(PLAIN, "bb");
    command.data[command.size - 3]++;
    assert_int_equal(commit(), REASON_INVALID_ARGUMENT);
    assert_int_equal(machine_fixture_digest_state(fixture).key_count, 0);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(refused_proposals_leave_no_gap),
        TEST(records_carry_the_leaders_time),
        TEST(claim_fences_every_earlier_writer),
        TEST(recovery_gives_no_epoch_twice_and_fences_the_last_writer),
        TEST(request_id_takes_effect_once),
        TEST(slow_attempt_does_not_succeed_after_its_retry_was_refused),
        TEST(page_keeps_its_bounds_but_is_never_empty),
        TEST(page_of_tiny_records_allows_for_their_framing),
        TEST(trim_cuts_inside_a_proposal),
        TEST(retention_by_age_follows_the_groups_clock),
        TEST(retention_by_size_keeps_the_newest_that_fit),
        TEST(long_trim_is_swept_in_steps),
        TEST(malformed_command_changes_nothing),
    };
    return cmocka_run_group_tests_name("log_machine", tests, NULL, NULL);
}
