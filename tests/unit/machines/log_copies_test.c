/* Shows what a log group's mirror takes from its copier, and from nobody else. */
#include "base/macros.h"
#include "base/message.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/log_support.h"

#define COPY(count, cursor) \
    ((struct log_operation){.kind = LOG_COPY, .offset = (count), .data = slice_from_text(cursor)})
#define SKIP(to) ((struct log_operation){.kind = LOG_SKIP, .offset = (to)})

static struct log_operation copied(uint64_t offset, uint64_t time_ms, const char *words)
{
    struct log_operation proposal = log_proposal_of(words);
    proposal.has_offset = true;
    proposal.offset = offset;
    proposal.time_ms = time_ms;
    return proposal;
}

static void assert_progress(struct machine_fixture *log, uint64_t count, const char *cursor,
                            uint64_t end_offset)
{
    const LogAnswer *answer = ask_log_mirror(log);
    assert_int_equal(answer->copy_count, count);
    assert_slice_equal(slice_from_field(answer->cursor), slice_from_text(cursor));
    assert_int_equal(answer->end_offset, end_offset);
}

static void copy_keeps_the_offsets_times_and_indexes_of_the_original(void **state)
{
    struct machine_fixture *log = *state;
    assert_log_outcome(APPLY_LOG(log, COPY(0, "one"), SKIP(10), log_index_change_of("a", 0),
                                 copied(10, 500, "p q"), copied(12, 400, "r"),
                                 log_index_change_of("b", 'a'), copied(13, 700, "s")),
                       OK);
    machine_fixture_reopen(log);
    assert_progress(log, 1, "one", 14);
    assert_true(ask_log_records(log, 9, 0, false)->compacted);
    const LogAnswer *answer = ask_log_records(log, 10, 0, false);
    assert_string_equal(describe_log_answer(answer), "p q r");
    assert_int_equal(answer->records[1]->time_ms, 500);
    assert_int_equal(answer->records[2]->time_ms, 400);
    assert_string_equal(describe_log_answer(ask_log_index(log, 12, 0)), "a");
    assert_string_equal(describe_log_answer(ask_log_index(log, 13, 0)), "a b");
    assert_int_equal(ask_log_time(log, 501)->next_offset, 13);
    assert_true(ask_log_time(log, 100)->next_offset < 10);
}

static void copy_takes_effect_with_its_cursor_or_not_at_all(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, COPY(0, "one"), copied(0, 1, "a"));
    uint64_t hash = machine_fixture_digest_state(log).hash;
    struct log_operation good = copied(1, 1, "b");
    struct log_operation faults[] = {copied(3, 1, "gap"), copied(1, 1, "repeat"), SKIP(1),
                                     log_index_change_of("b", 'a')};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), good, faults[i]), PRECONDITION_FAILED);
    }
    assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), {.kind = LOG_SEAL}, good),
                       PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, COPY(0, "two"), good), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), LOG_PIECE(9, 0, "x")), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), good, LOG_BEGIN(0)), INVALID_ARGUMENT);
    assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), log_proposal_of("b")), INVALID_ARGUMENT);
    assert_int_equal(machine_fixture_digest_state(log).hash, hash);
}

static void new_copier_shuts_out_the_old_and_finds_its_cursor(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, COPY(0, "one"), copied(0, 1, "a"));
    assert_log_outcome(APPLY_LOG(log, {.kind = LOG_COPY, .forced = true}), OK);
    assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), copied(1, 1, "b")), PRECONDITION_FAILED);
    assert_progress(log, 2, "one", 1);
}

static void checkpoint_beyond_the_end_takes_the_mirror_there_once_it_is_whole(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, COPY(0, "one"), copied(0, 1, "a"));
    uint64_t given_up = APPLY_LOG(log, COPY(1, "one"), LOG_BEGIN(40)).effect.first_offset;
    uint64_t number = APPLY_LOG(log, COPY(2, "one"), LOG_BEGIN(50)).effect.first_offset;
    assert_log_outcome(APPLY_LOG(log, COPY(3, "one"), LOG_PIECE(given_up, 0, "x")),
                       PRECONDITION_FAILED);
    APPLY_LOG(log, COPY(3, "one"), LOG_PIECE(number, 0, "state"));
    assert_progress(log, 4, "one", 1);

    APPLY_LOG(log, COPY(4, "two"), LOG_FINISH(number, 1, false));
    APPLY_LOG(log, COPY(5, "three"), copied(50, 1, "z"));
    machine_fixture_reopen(log);
    const LogAnswer *answer = ask_log_records(log, 50, 0, false);
    assert_int_equal(answer->oldest_offset, 50);
    assert_int_equal(answer->checkpoint->next_offset, 50);
    assert_string_equal(describe_log_answer(answer), "z");
}

static void mirror_takes_writes_instead_of_copies_once_it_is_promoted(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, COPY(0, "one"), copied(0, 1, "a"));
    struct log_operation own[] = {log_proposal_of("b"),
                                  log_index_change_of("a", 0),
                                  LOG_BEGIN(0),
                                  {.kind = LOG_CLAIM},
                                  {.kind = LOG_SEAL}};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        assert_log_outcome(APPLY_LOG(log, own[i]), PRECONDITION_FAILED);
    }
    APPLY_LOG(log, {.kind = LOG_PROMOTE, .forced = true});
    machine_fixture_reopen(log);
    assert_false(ask_log_mirror(log)->read_only);
    assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), copied(1, 1, "x")), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, SKIP(9)), INVALID_ARGUMENT);
    assert_log_outcome(APPLY_LOG(log, copied(1, 1, "backdated")), INVALID_ARGUMENT);
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        assert_log_outcome(APPLY_LOG(log, own[i]), OK);
    }
}

static void only_a_mirror_whose_last_copy_left_it_whole_is_promoted(void **state)
{
    struct machine_fixture *log = *state;
    struct log_operation promotion = {.kind = LOG_PROMOTE};
    assert_log_outcome(APPLY_LOG(log, promotion), PRECONDITION_FAILED);
    APPLY_LOG(log, {.kind = LOG_COPY, .whole = true});
    APPLY_LOG(log, COPY(1, "inside"), copied(0, 1, "a"));
    assert_log_outcome(APPLY_LOG(log, promotion), PRECONDITION_FAILED);

    APPLY_LOG(log, {.kind = LOG_COPY, .offset = 2, .whole = true}, copied(1, 1, "b"));
    APPLY_LOG(log, {.kind = LOG_COPY, .forced = true});
    machine_fixture_reopen(log);
    assert_log_outcome(APPLY_LOG(log, promotion), OK);
    assert_false(ask_log_mirror(log)->read_only);
}

static void copied_seal_outlasts_a_promotion(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, COPY(0, "one"), copied(0, 1, "a"), {.kind = LOG_SEAL});
    assert_log_outcome(APPLY_LOG(log, COPY(1, "two"), LOG_BEGIN(2)), PRECONDITION_FAILED);
    APPLY_LOG(log, {.kind = LOG_PROMOTE, .forced = true});
    assert_log_outcome(APPLY_LOG(log, log_proposal_of("b")), PRECONDITION_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MIRROR_TEST(copy_keeps_the_offsets_times_and_indexes_of_the_original),
        MIRROR_TEST(copy_takes_effect_with_its_cursor_or_not_at_all),
        MIRROR_TEST(new_copier_shuts_out_the_old_and_finds_its_cursor),
        MIRROR_TEST(checkpoint_beyond_the_end_takes_the_mirror_there_once_it_is_whole),
        MIRROR_TEST(mirror_takes_writes_instead_of_copies_once_it_is_promoted),
        MIRROR_TEST(only_a_mirror_whose_last_copy_left_it_whole_is_promoted),
        MIRROR_TEST(copied_seal_outlasts_a_promotion),
    };
    return cmocka_run_group_tests_name("log copies", tests, NULL, NULL);
}
