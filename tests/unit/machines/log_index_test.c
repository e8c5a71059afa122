/* Shows which index each record of a log group has, and for how long it is kept. */
#include <inttypes.h>

#include "base/message.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/log_support.h"

#define TRIM(before) ((struct log_operation){.kind = LOG_TRIM, .offset = (before)})
#define assert_index(log, offset, known, blobs) \
    assert_string_equal(describe_log_answer(ask_log_index(log, offset, known)), blobs)

static struct log_operation built_against(char letter)
{
    struct log_operation proposal = log_proposal_of("r");
    proposal.hash = log_hash_of(letter, LOG_INDEX_HASH_BYTES);
    return proposal;
}

static void asker_gets_only_the_changes_that_it_lacks(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_proposal_of("r"));
    APPLY_LOG(log, log_index_change_of("a", 0));
    APPLY_LOG(log, log_index_change_of("b", 'a'));
    APPLY_LOG(log, log_proposal_of("r"));
    APPLY_LOG(log, log_index_change_of("c", 'b'));
    APPLY_LOG(log, log_proposal_of("r"));
    APPLY_LOG(log, log_index_change_of("d", 0));

    assert_index(log, 0, 0, "");
    assert_slice_equal(slice_from_field(ask_log_index(log, 0, 0)->index_hash),
                       log_hash_of(0, LOG_INDEX_HASH_BYTES));
    assert_index(log, 1, 0, "a b");
    assert_index(log, 2, 0, "a b c");
    assert_index(log, 2, 2, "c");
    assert_index(log, 2, 3, "");
    assert_index(log, 3, 1, "d");
    assert_index(log, UINT64_MAX, 0, "d");
    const Flotilla__V1__Index *delta = ask_log_index(log, 2, 2)->index_changes[0];
    assert_slice_equal(slice_from_field(delta->base_hash), log_hash_of('b', LOG_INDEX_HASH_BYTES));
    assert_slice_equal(slice_from_field(delta->hash), log_hash_of('c', LOG_INDEX_HASH_BYTES));
}

static void write_against_another_index_or_epoch_is_refused(void **state)
{
    struct machine_fixture *log = *state;
    assert_log_outcome(APPLY_LOG(log, log_index_change_of("b", 'a')), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, built_against('a')), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, built_against(0)), OK);
    assert_log_outcome(APPLY_LOG(log, log_index_change_of("", 0)), INVALID_ARGUMENT);
    assert_log_outcome(APPLY_LOG(log, log_index_change_of("a", 0)), OK);
    assert_log_outcome(APPLY_LOG(log, built_against(0)), PRECONDITION_FAILED);
    assert_log_outcome(APPLY_LOG(log, built_against('a')), OK);

    APPLY_LOG(log, {.kind = LOG_CLAIM});
    assert_log_outcome(APPLY_LOG(log, log_index_change_of("c", 0)), PRECONDITION_FAILED);
    assert_index(log, 2, 0, "a");
    assert_int_equal(ask_log_where(log)->end_offset, 2);
}

static void deltas_are_bounded_until_the_next_full_index(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_index_change_of("a", 0));
    for (size_t i = 0; i < LOG_MAX_DELTAS; i++) {
        assert_log_outcome(APPLY_LOG(log, log_index_change_of("a", 'a')), OK);
    }
    assert_log_outcome(APPLY_LOG(log, log_index_change_of("b", 'a')), PRECONDITION_FAILED);

    APPLY_LOG(log, log_index_change_of("a", 0));
    struct log_operation largest = log_index_change_of("b", 'a');
    largest.data = log_hash_of('b', LOG_MAX_INDEX_BYTES);
    assert_log_outcome(APPLY_LOG(log, largest), OK);
    machine_fixture_reopen(log);
    assert_log_outcome(APPLY_LOG(log, log_index_change_of("c", 'b')), PRECONDITION_FAILED);
}

static void trim_past_thousands_of_indexes_leaves_no_row_of_them(void **state)
{
    struct machine_fixture *log = *state;
    APPLY_LOG(log, log_index_change_of("a", 0));
    size_t key_count = machine_fixture_digest_state(log).key_count;
    APPLY_LOG(log, log_proposal_of("r"));
    for (size_t i = 0; i < 2500; i++) {
        APPLY_LOG(log, log_index_change_of("b", 0));
    }
    APPLY_LOG(log, TRIM(1));
    assert_index(log, 1, 0, "b");
    assert_true(ask_log_index(log, 0, 0)->compacted);

    machine_fixture_reopen(log);
    assert_int_equal(machine_fixture_pass_time(log, 0), 2);
    assert_int_equal(machine_fixture_digest_state(log).key_count, key_count);
    assert_int_equal(machine_fixture_summarize(log).item_bytes, 1);
}

/* ---- At random, against a list ---- */

enum { STEPS = 600, MAX_CHAIN_BYTES = 2 * STEPS + 1 };

struct model {
    char latest[MAX_CHAIN_BYTES];
    char of_record[STEPS][MAX_CHAIN_BYTES];
    uint64_t end_offset;
};

/* To both replicas. */
static void change_index(struct model *model, struct machine_fixture *logs[2], struct rng *rng)
{
    char blob[] = {(char)rng_between(rng, 'a', 'z'), '\0'};
    size_t size = rng_chance(rng, 70) ? strlen(model->latest) : 0;
    char base = '\0';
    if (size > 0) {
        base = model->latest[size - 1];
        model->latest[size++] = ' ';
    }
    memcpy(model->latest + size, blob, sizeof(blob));
    for (size_t i = 0; i < 2; i++) {
        assert_log_outcome(APPLY_LOG(logs[i], log_index_change_of(blob, base)), OK);
    }
}

static void check_every_record(const struct model *model, struct machine_fixture *log)
{
    for (uint64_t at = ask_log_where(log)->oldest_offset; at < model->end_offset; at++) {
        assert_index(log, at, 0, model->of_record[at]);
    }
    assert_index(log, model->end_offset, 0, model->latest);
}

static void run(uint64_t seed, uint64_t max_age_ms, uint64_t max_bytes)
{
    print_message("seed %" PRIu64 "\n", seed);
    struct rng rng = {seed};
    struct model *model = ALLOC(struct model);
    struct machine_fixture *logs[] = {open_log_fixture(max_age_ms, max_bytes),
                                      open_log_fixture(max_age_ms, max_bytes)};
    for (size_t step = 0; step < STEPS; step++) {
        uint64_t choice = rng_below(&rng, 100);
        uint64_t before = rng_between(&rng, 0, model->end_offset + 1);
        if (choice < 45) {
            memcpy(model->of_record[model->end_offset++], model->latest, MAX_CHAIN_BYTES);
            APPLY_LOG(logs[0], log_proposal_of("r"));
            APPLY_LOG(logs[1], log_proposal_of("r"));
        } else if (choice < 80) {
            change_index(model, logs, &rng);
        } else if (choice < 94) {
            for (size_t i = 0; i < 2; i++) {
                APPLY_LOG(logs[i], TRIM(before));
                machine_fixture_pass_time(logs[i], 1000);
            }
            check_every_record(model, logs[0]);
        } else {
            machine_fixture_reopen(logs[0]);
        }
    }
    assert_true(ask_log_where(logs[0])->oldest_offset > 0);
    assert_int_equal(machine_fixture_digest_state(logs[0]).hash,
                     machine_fixture_digest_state(logs[1]).hash);
    machine_fixture_destroy(logs[0]);
    machine_fixture_destroy(logs[1]);
    free(model);
}

static void no_trim_or_retention_drops_an_index_that_a_record_needs(void **state)
{
    (void)state;
    run(1, 0, 0);
    run(2, 0, 5);
    run(3, 3000, 0);
    run(4, 1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOG_TEST(asker_gets_only_the_changes_that_it_lacks),
        LOG_TEST(write_against_another_index_or_epoch_is_refused),
        LOG_TEST(deltas_are_bounded_until_the_next_full_index),
        LOG_TEST(trim_past_thousands_of_indexes_leaves_no_row_of_them),
        cmocka_unit_test(no_trim_or_retention_drops_an_index_that_a_record_needs),
    };
    return cmocka_run_group_tests_name("log index", tests, NULL, NULL);
}
