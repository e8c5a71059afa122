/* Shows how a log group cuts its records into answers for the feed, and finds a time. */
#include "base/message.h"
#include "groups/common/limits.h"
#include "groups/feed/segment_reader.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/log_support.h"

/* What a record of one letter counts for, as a row. */
enum { ROW_BYTES = 1 + LOG_RECORD_OVERHEAD_BYTES };

static const LogAnswer *expect_rows(struct machine_fixture *log, uint64_t offset,
                                    uint32_t max_bytes, const char *words)
{
    const LogAnswer *answer = ask_log_records(log, offset, max_bytes, false);
    assert_string_equal(describe_log_answer(answer), words);
    assert_int_equal(answer->next_offset, offset + answer->n_records);
    return answer;
}

static void answer_ends_between_proposals_or_says_that_it_does_not(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_proposal_of("a b"), log_proposal_of("c d e f g"));
    APPLY_LOG(log, log_proposal_of("h"));
    assert_false(expect_rows(log, 0, 0, "a b c d e f g h")->continued);
    assert_false(expect_rows(log, 0, 2 * ROW_BYTES, "a b")->continued);
    assert_true(expect_rows(log, 2, 2 * ROW_BYTES, "c d")->continued);
    assert_true(expect_rows(log, 4, 1, "e")->continued);
    assert_false(expect_rows(log, 5, 2 * ROW_BYTES, "f g")->continued);
    assert_false(expect_rows(log, 8, 0, "")->compacted);
    assert_false(expect_rows(log, UINT64_MAX, 0, "")->compacted);

    APPLY_LOG(log, {.kind = LOG_TRIM, .offset = 3});
    assert_true(expect_rows(log, 2, 0, "")->compacted);
    expect_rows(log, 3, 0, "d e f g h");
}

static void answer_holds_records_of_one_index_and_names_the_next(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_proposal_of("p"));
    APPLY_LOG(log, log_index_change_of("a", 0));
    APPLY_LOG(log, log_index_change_of("b", 'a'));
    APPLY_LOG(log, log_proposal_of("q"), log_proposal_of("r"));
    APPLY_LOG(log, log_index_change_of("c", 0));

    const LogAnswer *answer = expect_rows(log, 0, 0, "p");
    assert_int_equal(answer->index_number, 0);
    assert_int_equal(answer->next_index_number, 2);
    answer = expect_rows(log, 1, 1, "q");
    assert_slice_equal(slice_from_field(answer->index_hash),
                       log_hash_of('b', LOG_INDEX_HASH_BYTES));
    assert_int_equal(answer->next_index_number, 2);
    assert_int_equal(expect_rows(log, 2, 0, "r")->next_index_number, 3);
    assert_int_equal(expect_rows(log, 3, 0, "")->index_number, 3);
}

static void segment_holds_what_the_rows_do(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_index_change_of("a", 0));
    for (uint64_t step_ms = 0; step_ms < 300; step_ms++) {
        log->clock_ms += step_ms;
        APPLY_LOG(log, log_proposal_of(step_ms % 3 == 0 ? "one" : "two three"));
    }
    const LogAnswer *rows = ask_log_records(log, 7, 0, false);
    const LogAnswer *sealed = ask_log_records(log, 7, 0, true);
    assert_int_equal(sealed->next_offset, 500);
    assert_slice_equal(slice_from_field(sealed->segment->index_hash),
                       slice_from_field(rows->index_hash));

    struct arena arena = {0};
    struct slice bytes;
    Flotilla__V1__Rows decoded = FLOTILLA__V1__ROWS__INIT;
    assert_null(segment_open(sealed->segment, &arena, &bytes));
    assert_null(segment_read_records(bytes, &arena, &decoded));
    assert_int_equal(decoded.n_records, 493);
    for (size_t i = 0; i < decoded.n_records; i++) {
        assert_slice_equal(message_pack(&decoded.records[i]->base, &arena),
                           message_pack(&rows->records[i]->base, &arena));
    }
    arena_free(&arena);
    assert_null(ask_log_records(log, 500, 0, true)->segment);
}

/* Of `count` records of `size` bytes. */
static void propose_many(struct machine_fixture *log, size_t count, size_t size)
{
    struct buffer records = {0};
    struct slice record = log_hash_of('x', size);
    for (size_t i = 0; i < count; i++) {
        buffer_append_sized(&records, record);
    }
    assert_log_outcome(APPLY_LOG(log, {.kind = LOG_PROPOSE, .data = buffer_slice(&records)}), OK);
    buffer_free(&records);
}

static void answer_fits_a_reply_whatever_the_proposals_are(void **state)
{
    struct machine_fixture *log = *state;
    propose_many(log, 1, 500 * KIB);
    propose_many(log, LOG_MAX_RECORDS, 1);
    propose_many(log, 2, LIMIT_VALUE_BYTES);
    propose_many(log, 1, 1);
    uint64_t end_offset = ask_log_where(log)->end_offset;
    for (int as_segment = 0; as_segment < 2; as_segment++) {
        for (uint64_t offset = 0; offset < end_offset;) {
            const LogAnswer *answer = ask_log_records(log, offset, UINT32_MAX, as_segment);
            assert_in_range(answer->next_offset, offset + 1, end_offset);
            assert_in_range(log->result.body.size, 1, LIMIT_REPLY_BYTES - 512 * KIB);
            offset = answer->next_offset;
            bool is_between =
                offset == 1 || offset == 1 + LOG_MAX_RECORDS || offset + 1 >= end_offset;
            assert_int_equal(answer->continued, !is_between);
        }
    }
}

static void time_finds_the_first_record_since_then_or_that_it_is_gone(void **state)
{
    struct machine_fixture *log = *state;
    assert_int_equal(ask_log_time(log, 0)->next_offset, 0);
    for (uint64_t i = 0; i < 400; i++) {
        log->clock_ms = 10 * i;
        APPLY_LOG(log, log_proposal_of("a b"));
    }
    machine_fixture_reopen(log);
    for (uint64_t i = 0; i < 400; i++) {
        uint64_t time_ms = MACHINE_FIXTURE_WALL_MS + 10 * i;
        assert_int_equal(ask_log_time(log, time_ms)->next_offset, 2 * i);
        assert_int_equal(ask_log_time(log, time_ms + 1)->next_offset, 2 * i + 2);
    }
    APPLY_LOG(log, {.kind = LOG_TRIM, .offset = 201});
    assert_true(ask_log_time(log, MACHINE_FIXTURE_WALL_MS + 1000)->next_offset < 201);
    assert_int_equal(ask_log_time(log, MACHINE_FIXTURE_WALL_MS + 1001)->next_offset, 202);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOG_TEST(answer_ends_between_proposals_or_says_that_it_does_not),
        LOG_TEST(answer_holds_records_of_one_index_and_names_the_next),
        LOG_TEST(segment_holds_what_the_rows_do),
        LOG_TEST(answer_fits_a_reply_whatever_the_proposals_are),
        LOG_TEST(time_finds_the_first_record_since_then_or_that_it_is_gone),
    };
    return cmocka_run_group_tests_name("log questions", tests, NULL, NULL);
}
