/* The edges of a shard's answers to the feed. kv_feed_model_test.c covers the usual run. */
#include "groups/machines/kv/kv_arrivals.h"
#include "tests/unit/machines/reshape_support.h"
#include "tests/unit/machines/shard_set.h"

static const struct key_span all = {0};

static uint64_t put(struct shard *shard, const char *key)
{
    return shard_do(shard, op_put(shard, key, "v"))->revision;
}

static void assert_refused(struct shard *shard, const KvFeedQuery *query, enum reason reason)
{
    assert_null(shard_feed(shard, query));
    assert_int_equal(shard_get_reason(shard), reason);
}

static uint64_t put_together(struct shard *shard, size_t count, size_t value_bytes)
{
    KvOperation **puts = ARENA_ARRAY(&shard->arena, KvOperation *, count);
    for (size_t i = 0; i < count; i++) {
        puts[i] = op_put(shard, numbered(shard, "x/", i), filler(shard, value_bytes));
    }
    return shard_ask(shard, request_txn(shard, puts, count))->revision;
}

SHARD_SET_TEST(a_page_grows_to_finish_a_transaction_and_cuts_only_a_larger_one)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){.layout.unit_depth = 1});
    uint64_t small = put_together(shard, 3, 1000);
    uint64_t large = put_together(shard, 5, 1000);
    put(shard, "y");
    KvFeedQuery *query = query_changes(shard, all, 1);
    query->max_bytes = 2000;
    const KvFeedReply *reply = shard_feed(shard, query);
    assert_true(reply->n_changes == 3 && reply->revision == small && reply->next_sequence == 0);

    query_continue(query, reply);
    reply = shard_feed(shard, query);
    assert_true(reply->n_changes == 3 && reply->revision == small && reply->next_sequence == 3);

    /* The rest comes from the same shard, though the keys have left it, and nothing after it. */
    shard_set_split(set, slice_from_text("m"));
    shard_set_pass_time(set, 1);
    query_continue(query, reply);
    reply = shard_feed(shard, query);
    assert_true(reply->n_changes == 2 && reply->revision == large && reply->next_sequence == 0);
    assert_true(reply->more);
    query_continue(query, reply);
    assert_refused(shard, query, REASON_STALE_ROUTE);
}

SHARD_SET_TEST(the_largest_change_fits_a_reply_with_its_previous_value)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){0});
    for (size_t i = 0; i < 3; i++) {
        shard_do(shard,
                 op_put(shard, filler(shard, LIMIT_KEY_BYTES), filler(shard, LIMIT_VALUE_BYTES)));
    }
    KvFeedQuery *query = query_changes(shard, all, 2);
    query->changes->previous_values = true;
    const KvFeedReply *reply = shard_feed(shard, query);
    assert_true(reply->n_changes == 1 && reply->more);
    assert_int_equal(reply->changes[0]->previous->value.len, LIMIT_VALUE_BYTES);
    assert_true(shard->fixture->result.body.size <= MACHINE_MAX_RESULT_BYTES);
    assert_int_equal(shard_feed(shard, query_contents(shard, all))->n_changes, 1);
}

SHARD_SET_TEST(a_query_that_matches_nothing_still_stops_for_its_work_and_moves_on)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){.layout.hashed = true});
    for (size_t i = 0; i < 6; i++) {
        shard_do(shard, op_put(shard, numbered(shard, "a", i), filler(shard, MIB)));
    }
    uint64_t last = put(shard, "b");
    put(shard, "c");
    KvFeedQuery *query = query_changes(shard, all, 1);
    query->key_start = field_of(shard, "b");
    query->key_end = field_of(shard, "c");
    query->changes->as_segment = true;
    const KvFeedReply *reply = shard_feed(shard, query);
    assert_true(reply->more && reply->segment == NULL);
    assert_in_range(reply->revision, 2, last - 1);

    query_continue(query, reply);
    reply = shard_feed(shard, query);
    assert_true(!reply->more && reply->n_changes == 1 && reply->revision == last + 1);
    assert_field_equal(reply->changes[0]->key, "b");
}

SHARD_SET_TEST(reading_stops_at_last_revision_and_waits_for_a_revision_to_come)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){0});
    uint64_t first = put(shard, "a");
    uint64_t second = put(shard, "b");
    KvFeedQuery *query = query_changes(shard, all, 0);
    query->last_revision = first;
    const KvFeedReply *reply = shard_feed(shard, query);
    assert_true(reply->n_changes == 1 && reply->revision == first && !reply->more);
    assert_int_equal(reply->shard_revision, second);

    assert_false(shard_feed(shard, query_changes(shard, all, second))->behind);
    assert_true(shard_feed(shard, query_changes(shard, all, UINT64_MAX))->behind);
    query->last_revision = second + 1;
    assert_true(shard_feed(shard, query)->behind);
    query = query_contents(shard, all);
    query->contents->revision = second + 1;
    assert_true(shard_feed(shard, query)->behind);
}

SHARD_SET_TEST(compaction_refuses_just_those_who_would_miss_a_change)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){0});
    put(shard, "a");
    uint64_t given_up = put(shard, "b");
    shard_ask(shard, request_compact(shard, put(shard, "c")));
    /* Before the rows are swept, and after. */
    for (size_t pass = 0; pass < 2; pass++) {
        assert_refused(shard, query_changes(shard, all, given_up - 1), REASON_COMPACTED);
        assert_refused(shard, query_locate(shard, all, 1), REASON_COMPACTED);
        assert_int_equal(shard_feed(shard, query_changes(shard, all, given_up))->n_changes, 1);
        shard_set_pass_time(set, 1000);
    }
}

SHARD_SET_TEST(a_time_since_which_nothing_has_expired_is_found)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){.history_ms = 1000});
    uint64_t expired = put(shard, "a");
    shard_set_pass_time(set, 5000);
    uint64_t after_it_ms = MACHINE_FIXTURE_WALL_MS + 1;
    assert_int_equal(shard_feed(shard, query_locate(shard, all, after_it_ms))->revision, expired);
    put(shard, "b");
    assert_int_equal(shard_feed(shard, query_locate(shard, all, after_it_ms))->revision, expired);
    assert_refused(shard, query_locate(shard, all, after_it_ms - 1), REASON_COMPACTED);
}

SHARD_SET_TEST(a_wall_clock_that_steps_back_hides_no_change_from_a_search_by_time)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){0});
    const uint64_t times_ms[] = {100, 900, 200, 200, 200, 200, 200, 950};
    for (size_t i = 0; i < COUNT_OF(times_ms); i++) {
        shard->fixture->wall_origin_ms = times_ms[i];
        put(shard, "a");
    }
    assert_int_equal(shard_feed(shard, query_locate(shard, all, 500))->revision, 2);
    assert_int_equal(shard_feed(shard, query_locate(shard, all, 901))->revision, 8);
    assert_int_equal(shard_feed(shard, query_changes(shard, all, 3))->changes[0]->time_ms, 200);
}

SHARD_SET_TEST(later_pages_of_a_cut_are_as_of_its_first_until_that_is_compacted)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){0});
    put(shard, "a");
    shard_do(shard, op_put_timed(shard, "b", 0, 1000));
    uint64_t cut = put(shard, "d");
    shard_set_pass_time(set, 400);
    KvFeedQuery *query = query_contents(shard, all);
    query->max_bytes = 1;
    query_continue(query, shard_feed(shard, query));

    shard_set_pass_time(set, 1000);
    uint64_t later = put(shard, "c");
    query->max_bytes = 0;
    const KvFeedReply *reply = shard_feed(shard, query);
    assert_true(reply->n_changes == 2 && reply->revision == cut && !reply->more);
    assert_int_equal(reply->changes[0]->ttl_ms, 600);
    assert_field_equal(reply->changes[1]->key, "d");
    shard_ask(shard, request_compact(shard, later));
    assert_refused(shard, query, REASON_COMPACTED);
}

SHARD_SET_TEST(only_a_reader_that_lacks_changes_is_referred_to_the_parent)
{
    struct shard *parent = shard_set_open(set, (struct shard_options){0});
    KvRequest *grant = request_grant(parent, 7, 5000);
    grant->unit = field_of(parent, "x");
    shard_ask(parent, grant);
    uint64_t handed_over = shard_do(parent, op_put_timed(parent, "x", 7, 0))->revision;
    struct shard *child = shard_set_split(set, slice_from_text("m"));
    shard_set_pass_time(set, 1);
    put(parent, "a");
    struct key_span upper = span_of("m", "");
    assert_null(shard_feed(child, query_changes(child, upper, handed_over))->referral);

    KvFeedQuery *query = query_changes(child, upper, 1);
    query->last_revision = shard_feed(child, query)->referral->last_revision;
    const KvFeedReply *reply = shard_feed(parent, query);
    assert_true(reply->n_changes == 1 && reply->revision == handed_over);
    assert_int_equal(reply->changes[0]->ttl_ms, 5000);
}

SHARD_SET_TEST(a_merged_donor_answers_only_about_the_past)
{
    struct shard *keeper = shard_set_open(set, (struct shard_options){.history_ms = 1000});
    struct shard *donor = shard_set_split(set, slice_from_text("m"));
    put(donor, "x");
    assert_true(shard_set_merge(set, donor, keeper));
    shard_set_pass_time(set, 5000);

    const KvReferral *referral = shard_feed(keeper, query_changes(keeper, all, 1))->referral;
    assert_field_equal(referral->range_start, "m");
    assert_ptr_equal(shard_set_find_referred(set, keeper, referral), donor);
    KvFeedQuery *query = query_changes(donor, span_of("m", ""), 1);
    assert_refused(donor, query, REASON_STALE_ROUTE);
    query->last_revision = referral->last_revision;
    assert_int_equal(shard_feed(donor, query)->n_changes, 1);
}

static void absorb_nothing(struct shard *keeper, size_t number)
{
    const KvShape *shape = shard_describe(keeper);
    KvReshape *step = step_of(keeper, number, KV_STEP(ABSORB));
    step->absorb = KV_NEW(&keeper->arena, reshape__absorb);
    step->absorb->range_generation = shape->range_generation;
    step->absorb->range_start = shape->range_end;
    step->absorb->range_end = field_of(keeper, numbered(keeper, "b", number));
    assert_int_equal(shard_reshape(keeper, step)->shape->phase, KV_PHASE(DONE));
}

SHARD_SET_TEST(a_shard_that_forgets_a_merge_gives_up_the_history_before_it)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){.range = span_of("", "b")});
    for (size_t number = 1; number <= KV_MAX_ARRIVALS; number++) {
        absorb_nothing(shard, number);
    }
    assert_non_null(shard_feed(shard, query_changes(shard, shard_get_range(shard), 1)));
    absorb_nothing(shard, KV_MAX_ARRIVALS + 1);
    assert_refused(shard, query_changes(shard, shard_get_range(shard), 1), REASON_COMPACTED);
    assert_non_null(shard_feed(shard, query_changes(shard, shard_get_range(shard), 2)));
}

SHARD_SET_TEST(a_query_that_makes_no_sense_is_refused)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){0});
    assert_refused(shard, query_changes(shard, span_of("b", "a"), 1), REASON_INVALID_ARGUMENT);
    KvFeedQuery *query = query_contents(shard, all);
    machine_fixture_apply(shard->fixture, kv_feed_pack_query(query, &shard->arena));
    assert_int_equal(shard_get_reason(shard), REASON_INVALID_ARGUMENT);
    query->last_revision = 1;
    assert_refused(shard, query, REASON_INVALID_ARGUMENT);
    query->question_case = KV_QUESTION(_NOT_SET);
    assert_refused(shard, query, REASON_INVALID_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_page_grows_to_finish_a_transaction_and_cuts_only_a_larger_one),
        cmocka_unit_test(the_largest_change_fits_a_reply_with_its_previous_value),
        cmocka_unit_test(a_query_that_matches_nothing_still_stops_for_its_work_and_moves_on),
        cmocka_unit_test(reading_stops_at_last_revision_and_waits_for_a_revision_to_come),
        cmocka_unit_test(compaction_refuses_just_those_who_would_miss_a_change),
        cmocka_unit_test(a_time_since_which_nothing_has_expired_is_found),
        cmocka_unit_test(a_wall_clock_that_steps_back_hides_no_change_from_a_search_by_time),
        cmocka_unit_test(later_pages_of_a_cut_are_as_of_its_first_until_that_is_compacted),
        cmocka_unit_test(only_a_reader_that_lacks_changes_is_referred_to_the_parent),
        cmocka_unit_test(a_merged_donor_answers_only_about_the_past),
        cmocka_unit_test(a_shard_that_forgets_a_merge_gives_up_the_history_before_it),
        cmocka_unit_test(a_query_that_makes_no_sense_is_refused),
    };
    return cmocka_run_group_tests_name("kv_feed", tests, NULL, NULL);
}
