/* Shows when an upload becomes a log group's checkpoint, what it allows, and what a seal ends. */
#include "base/message.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/log_support.h"

static uint64_t begin(struct machine_fixture *log, uint64_t offset)
{
    struct log_outcome outcome = APPLY_LOG(log, LOG_BEGIN(offset));
    assert_log_outcome(outcome, OK);
    return outcome.effect.first_offset;
}

static uint64_t write_checkpoint(struct machine_fixture *log, uint64_t offset, const char *text,
                                 bool trimming)
{
    uint64_t number = begin(log, offset);
    APPLY_LOG(log, LOG_PIECE(number, 0, text));
    assert_log_outcome(APPLY_LOG(log, LOG_FINISH(number, 1, trimming)), OK);
    return number;
}

static void assert_checkpoint(struct machine_fixture *log, uint64_t offset, const char *text)
{
    struct buffer whole = {0};
    const LogAnswer *answer = ask_log_piece(log, 0, 0, false);
    buffer_append(&whole, slice_from_field(answer->piece));
    while (answer->continued) {
        answer = ask_log_piece(log, answer->checkpoint_number, answer->piece_number + 1, false);
        buffer_append(&whole, slice_from_field(answer->piece));
    }
    assert_slice_equal(buffer_slice(&whole), slice_from_text(text));
    assert_int_equal(answer->checkpoint->next_offset, offset);
    assert_int_equal(answer->checkpoint->size_bytes, whole.size);
    assert_slice_equal(slice_from_field(answer->checkpoint->sha256),
                       log_hash_of('s', LOG_CHECKPOINT_HASH_BYTES));
    buffer_free(&whole);
}

static void upload_is_unseen_until_it_is_whole_and_any_step_may_be_repeated(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_proposal_of("a b c"));
    write_checkpoint(log, 1, "old", false);
    uint64_t number = begin(log, 2);
    assert_log_outcome(APPLY_LOG(log, LOG_PIECE(number, 0, "ne")), OK);
    assert_log_outcome(APPLY_LOG(log, LOG_PIECE(number, 2, "gap")), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, LOG_FINISH(number, 2, true)), PRECONDITION_FAILED);
    machine_fixture_reopen(log);
    assert_log_outcome(APPLY_LOG(log, LOG_PIECE(number, 1, "w")), OK);
    assert_log_outcome(APPLY_LOG(log, LOG_PIECE(number, 0, "ne")), OK);
    assert_checkpoint(log, 1, "old");
    assert_int_equal(ask_log_where(log)->oldest_offset, 0);

    for (size_t i = 0; i < 2; i++) {
        struct log_outcome finished = APPLY_LOG(log, LOG_FINISH(number, 2, true));
        assert_log_outcome(finished, OK);
        assert_int_equal(finished.effect.first_offset, 2);
    }
    /* These come late, from a node that had given up. */
    APPLY_LOG(log, LOG_PIECE(number, 2, "late"));
    APPLY_LOG(log, {.kind = LOG_ABANDON_UPLOAD, .upload = number});
    machine_fixture_reopen(log);
    assert_checkpoint(log, 2, "new");
    assert_int_equal(machine_fixture_summarize(log).item_bytes, strlen("new") + strlen("c"));
}

static void checkpoint_that_was_overtaken_during_its_upload_is_refused(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_proposal_of("a b c d"));
    assert_log_outcome(APPLY_LOG(log, LOG_BEGIN(5)), PRECONDITION_FAILED);
    uint64_t early = begin(log, 1);
    uint64_t late = begin(log, 3);
    write_checkpoint(log, 2, "two", false);
    assert_log_outcome(APPLY_LOG(log, LOG_FINISH(early, 0, true)), PRECONDITION_FAILED);

    APPLY_LOG(log, {.kind = LOG_TRIM, .offset = 4, .forced = true});
    assert_log_outcome(APPLY_LOG(log, LOG_FINISH(late, 0, true)), COMPACTED);
    assert_log_outcome(APPLY_LOG(log, LOG_BEGIN(3)), COMPACTED);
    assert_checkpoint(log, 2, "two");
}

/* A feed waits for a replica whose number is lower than one that it has seen. */
static void checkpoints_number_rises_even_if_an_earlier_upload_ends_later(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_proposal_of("a b c"));
    uint64_t slow = begin(log, 2);
    write_checkpoint(log, 1, "quick", false);
    uint64_t quick_number = ask_log_where(log)->checkpoint_number;
    machine_fixture_reopen(log);
    assert_log_outcome(APPLY_LOG(log, LOG_FINISH(slow, 0, false)), OK);
    assert_true(ask_log_where(log)->checkpoint_number > quick_number);
}

static void reader_is_sent_to_the_checkpoint_only_while_no_record_after_it_is_gone(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_proposal_of("a b c d"));
    write_checkpoint(log, 2, "two", false);
    struct log_query from_the_start = {.allows_checkpoint = true};
    struct reader page;
    assert_int_equal(read_log_page(log, from_the_start, &page).checkpoint_hash.size, 0);

    assert_log_outcome(APPLY_LOG(log, {.kind = LOG_TRIM, .offset = 3}), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, {.kind = LOG_TRIM, .offset = 1}), OK);
    assert_int_equal(read_log_page(log, from_the_start, &page).checkpoint_offset, 2);
    assert_true(reader_is_done(&page));
    assert_int_equal(read_log_page(log, (struct log_query){0}, &page).first_offset, 1);

    APPLY_LOG(log, {.kind = LOG_TRIM, .offset = 3, .forced = true});
    from_the_start.has_offset = true;
    read_log_page(log, from_the_start, &page);
    assert_int_equal(log->result.status.reason, REASON_COMPACTED);
}

static void asker_of_a_replaced_checkpoint_gets_the_start_of_the_new_one(void **state)
{
    struct machine_fixture *log = *state;
    assert_null(ask_log_piece(log, 0, 0, true)->segment);
    APPLY_LOG(log, log_index_change_of("a", 0));
    APPLY_LOG(log, log_proposal_of("r"));
    uint64_t old = write_checkpoint(log, 1, "old", false);
    uint64_t number = begin(log, 1);
    APPLY_LOG(log, LOG_PIECE(number, 0, "first"));
    APPLY_LOG(log, LOG_PIECE(number, 1, "last"));
    APPLY_LOG(log, LOG_FINISH(number, 2, true));

    const Flotilla__V1__Segment *segment = ask_log_piece(log, old, 1, true)->segment;
    assert_true(segment->first && segment->continued);
    assert_int_equal(segment->decoded_bytes, strlen("first"));
    segment = ask_log_piece(log, number, 1, true)->segment;
    assert_false(segment->first || segment->continued);
    assert_int_equal(segment->next_offset, 1);
    assert_slice_equal(slice_from_field(segment->index_hash),
                       log_hash_of('a', LOG_INDEX_HASH_BYTES));
}

static void idle_uploads_give_up_their_places_and_every_piece(void **state)
{
    struct machine_fixture *log = *state;
    write_checkpoint(log, 0, "kept", false);
    size_t key_count = machine_fixture_digest_state(log).key_count;
    uint64_t numbers[LOG_MAX_UPLOADS];
    for (size_t i = 0; i < LOG_MAX_UPLOADS; i++) {
        numbers[i] = begin(log, 0);
        for (uint64_t piece = 0; piece < 600; piece++) {
            APPLY_LOG(log, LOG_PIECE(numbers[i], piece, "x"));
        }
    }
    assert_log_outcome(APPLY_LOG(log, LOG_BEGIN(0)), OVERLOADED);

    machine_fixture_pass_time(log, LOG_UPLOAD_IDLE_MS - 1);
    assert_log_outcome(APPLY_LOG(log, LOG_PIECE(numbers[0], 600, "x")), OK);
    machine_fixture_pass_time(log, 1);
    assert_log_outcome(APPLY_LOG(log, LOG_FINISH(numbers[1], 600, false)), PRECONDITION_FAILED);
    assert_int_equal(machine_fixture_summarize(log).item_bytes, strlen("kept") + 601);

    APPLY_LOG(log, {.kind = LOG_ABANDON_UPLOAD, .upload = numbers[0]});
    machine_fixture_reopen(log);
    machine_fixture_pass_time(log, 0);
    assert_int_equal(machine_fixture_digest_state(log).key_count, key_count);
    assert_int_equal(machine_fixture_summarize(log).deadline_ms, MACHINE_NO_DEADLINE);
    assert_checkpoint(log, 0, "kept");
}

static void seal_ends_records_indexes_and_claims_but_not_checkpoints_or_retries(void **state)
{
    struct machine_fixture *log = *state;
    struct log_operation last = log_proposal_of("a b");
    last.request_id = slice_from_text("id");
    APPLY_LOG(log, last);
    assert_false(ask_log_where(log)->sealed);
    assert_log_outcome(APPLY_LOG(log, {.kind = LOG_SEAL}), OK);
    machine_fixture_reopen(log);

    assert_log_outcome(APPLY_LOG(log, {.kind = LOG_SEAL}), OK);
    assert_log_outcome(APPLY_LOG(log, last), OK);
    assert_log_outcome(APPLY_LOG(log, log_proposal_of("c")), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, log_index_change_of("a", 0)), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, {.kind = LOG_CLAIM}), PRECONDITION_FAILED);
    write_checkpoint(log, 1, "one", true);
    const LogAnswer *rest = ask_log_records(log, 1, 0, false);
    assert_true(rest->sealed);
    assert_string_equal(describe_log_answer(rest), "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOG_TEST(upload_is_unseen_until_it_is_whole_and_any_step_may_be_repeated),
        LOG_TEST(checkpoint_that_was_overtaken_during_its_upload_is_refused),
        LOG_TEST(checkpoints_number_rises_even_if_an_earlier_upload_ends_later),
        LOG_TEST(reader_is_sent_to_the_checkpoint_only_while_no_record_after_it_is_gone),
        LOG_TEST(asker_of_a_replaced_checkpoint_gets_the_start_of_the_new_one),
        LOG_TEST(idle_uploads_give_up_their_places_and_every_piece),
        LOG_TEST(seal_ends_records_indexes_and_claims_but_not_checkpoints_or_retries),
    };
    return cmocka_run_group_tests_name("log checkpoints", tests, NULL, NULL);
}
