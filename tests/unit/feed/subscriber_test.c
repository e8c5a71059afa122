/* What the subscriber hands on, what it refuses, and where it resumes. */
#include "tests/unit/feed/publisher.h"

#define TARGET(name) FLOTILLA__V1__SELECTION__TARGET_##name
#define REFUSE(publisher, ordinal, body, fault) \
    assert_int_equal(publisher_send(publisher, ordinal, body), FEED_FAULT_##fault)

enum { ID = 7 };

static struct publisher *follow(void **state, Flotilla__V1__Selection__TargetCase target)
{
    publisher_select(*state, ID, target);
    publisher_connect(*state);
    publisher_introduce(*state, 0, ID, target == TARGET(KEYSPACE));
    return *state;
}

/* Also starts the next stream. */
static void expect_resumption(struct publisher *node, const char *position, bool is_keyspace)
{
    const Flotilla__V1__Selection *selection = publisher_connect(node)->add[0];
    assert_int_equal(selection->n_cursor, position != NULL);
    if (position != NULL) {
        assert_slice_equal(slice_from_field(selection->cursor[0]), slice_from_text(position));
    }
    publisher_introduce(node, 0, ID, is_keyspace);
}

static void nothing_after_a_lost_or_repeated_frame_is_handed_on(void **state)
{
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    for (int step = -1; step <= 1; step += 2) {
        SEND(node, 0, make_changes(node, "a", "1"));
        node->sequences[0] += (uint64_t)step;
        REFUSE(node, 0, make_changes(node, "b", "2"), GAP);
        assert_non_null(strstr(node->fault.message, "came in place of 3"));

        /* Not even the frame that was due. */
        node->sequences[0] = 3;
        SEND(node, 0, make_changes(node, "c", "3"));
        publisher_expect(node, "[a]");
        expect_resumption(node, "1", true);
    }
}

static void a_source_starts_with_a_handshake_under_the_next_ordinal(void **state)
{
    struct publisher *node = follow(state, TARGET(GROUP_PREFIX));
    REFUSE(node, 2, make_handshake(node, ID, false), GAP);
    expect_resumption(node, NULL, false);
    REFUSE(node, 1, make_records(node, 0, "a", "1"), GAP);
    expect_resumption(node, NULL, false);
    SEND(node, 0, make_end(node, REASON_OK));
    REFUSE(node, 0, make_records(node, 0, "a", "1"), GAP);
    publisher_expect(node, "(complete)");

    expect_resumption(node, NULL, false);
    Flotilla__V1__Handshake *other = make_handshake(node, ID, false);
    other->lineage = slice_to_field(slice_from_text("other"));
    REFUSE(node, 0, other, MALFORMED);

    expect_resumption(node, NULL, false);
    Flotilla__V1__Handshake *kindless = make_handshake(node, ID, false);
    kindless->kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_UNSPECIFIED;
    REFUSE(node, 1, kindless, MALFORMED);
}

static void offsets_follow_each_other_and_a_checkpoint(void **state)
{
    struct publisher *node = follow(state, TARGET(GROUP));
    SEND(node, 0, make_records(node, 5, "ab", "7"));
    SEND(node, 0, make_segment(node, KIND(CHECKPOINT), "sta", true, NULL));
    Flotilla__V1__Segment *last = make_segment(node, KIND(CHECKPOINT), "te", false, "20");
    last->next_offset = 20;
    SEND(node, 0, last);
    SEND(node, 0, make_records(node, 20, "c", "21"));
    REFUSE(node, 0, make_records(node, 22, "d", "23"), GAP);
    publisher_expect(node, "[ab]<state>[c]");
    expect_resumption(node, "21", false);
}

static void data_against_another_index_is_not_handed_on(void **state)
{
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    ProtobufCBinaryData other = make_index(node, NULL, "m")->hash;
    Flotilla__V1__Rows *rows = make_changes(node, "a", "1");
    rows->index_hash = other;
    REFUSE(node, 0, rows, INDEX);

    expect_resumption(node, NULL, true);
    Flotilla__V1__Segment *segment = make_segment(node, KIND(HISTORY), "a", true, "1");
    segment->index_hash = other;
    REFUSE(node, 0, segment, INDEX);

    /* Even the zero hash has to be announced. */
    publisher_connect(node);
    SEND(node, 0, make_handshake(node, ID, false));
    rows = make_records(node, 0, "a", "1");
    rows->index_hash = (ProtobufCBinaryData){FEED_HASH_BYTES, (uint8_t[FEED_HASH_BYTES]){0}};
    REFUSE(node, 0, rows, INDEX);
    publisher_expect(node, "");
}

static void a_shard_map_is_rebuilt_from_pieces_and_deltas_and_checked(void **state)
{
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    Flotilla__V1__Index *piece = make_index(node, make_shards(node, "cf", ""), "");
    piece->continued = true;
    SEND(node, 0, piece);
    SEND(node, 0, make_index(node, make_shards(node, "m", ""), "cfm"));
    Flotilla__V1__Index *delta = make_index(node, make_shards(node, "az", "f"), "acmz");
    delta->base_hash = node->hashes[0];
    SEND(node, 0, delta);
    SEND(node, 0, make_changes(node, "a", "1"));
    REFUSE(node, 0, delta, INDEX);

    expect_resumption(node, "1", true);
    REFUSE(node, 0, make_index(node, make_shards(node, "c", ""), "d"), INDEX);
    expect_resumption(node, "1", true);
    SEND(node, 0, piece);
    REFUSE(node, 0, make_changes(node, "b", "2"), INDEX);
    publisher_expect(node, "[a]");
}

static void a_logs_index_is_chained_by_its_hashes_and_only_none_has_zero(void **state)
{
    struct publisher *node = follow(state, TARGET(GROUP));
    ProtobufCBinaryData zero = node->hashes[0];
    Flotilla__V1__Index *full = make_index(node, NULL, "f");
    Flotilla__V1__Index *delta = make_index(node, NULL, "d");
    delta->base_hash = full->hash;
    SEND(node, 0, full);
    SEND(node, 0, delta);
    SEND(node, 0, make_records(node, 0, "a", "1"));
    REFUSE(node, 0, delta, INDEX);

    expect_resumption(node, "1", false);
    full->hash = zero;
    full->blob = slice_to_field(slice_from_text("schema"));
    REFUSE(node, 0, full, MALFORMED);
}

static void a_transaction_is_handed_on_whole_or_not_at_all(void **state)
{
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    SEND(node, 0, make_changes(node, "ab", NULL));
    SEND(node, 0, make_changes(node, "", NULL));
    SEND(node, 0, make_changes(node, "c", "1"));
    publisher_expect(node, "[][abc]");

    /* Its last part holds no selected key. */
    SEND(node, 0, make_segment(node, KIND(HISTORY), "d", true, NULL));
    SEND(node, 0, make_segment(node, KIND(HISTORY), "e", false, NULL));
    SEND(node, 0, make_changes(node, "", "2"));
    publisher_expect(node, "[de]");

    SEND(node, 0, make_changes(node, "f", NULL));
    expect_resumption(node, "2", true);
    SEND(node, 0, make_changes(node, "fg", "3"));
    publisher_expect(node, "[fg]");
}

static void a_run_that_is_started_again_is_discarded(void **state)
{
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    SEND(node, 0, make_segment(node, KIND(CONTENTS), "ab", true, NULL));
    SEND(node, 0, make_segment(node, KIND(CONTENTS), "b", true, NULL));
    SEND(node, 0, make_segment(node, KIND(CONTENTS), "c", false, "1"));
    publisher_expect(node, "{bc}");

    REFUSE(node, 0, make_segment(node, KIND(CONTENTS), "d", false, "2"), MALFORMED);
    expect_resumption(node, "1", true);
    SEND(node, 0, make_segment(node, KIND(CONTENTS), "d", true, NULL));
    REFUSE(node, 0, make_changes(node, "e", "2"), MALFORMED);
    expect_resumption(node, "1", true);
    SEND(node, 0, make_changes(node, "f", NULL));
    REFUSE(node, 0, make_end(node, REASON_OK), MALFORMED);
    publisher_expect(node, "");
}

static void cuts_come_in_parts_on_request_but_transactions_never(void **state)
{
    publisher_use_options(*state, (struct feed_subscriber_options){.takes_parts = true});
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    SEND(node, 0, make_segment(node, KIND(CONTENTS), "a", true, NULL));
    SEND(node, 0, make_segment(node, KIND(CONTENTS), "b", false, NULL));
    assert_int_equal(feed_cursor_count_parts(feed_subscriber_get_cursor(node->subscriber, ID)), 0);
    SEND(node, 0, make_segment(node, KIND(CONTENTS), "c", false, "1"));
    SEND(node, 0, make_segment(node, KIND(HISTORY), "d", true, NULL));
    SEND(node, 0, make_segment(node, KIND(HISTORY), "e", false, "2"));
    publisher_expect(node, "{a.}{.b.}{.c}[de]");
}

static void the_bound_is_on_all_unfinished_runs_together(void **state)
{
    publisher_use_options(*state, (struct feed_subscriber_options){.max_joined_bytes = 10});
    struct publisher *node = follow(state, TARGET(GROUP_PREFIX));
    publisher_introduce(node, 1, ID, false);
    for (uint32_t ordinal = 0; ordinal < 2; ordinal++) {
        SEND(node, ordinal, make_segment(node, KIND(CHECKPOINT), "123456", true, NULL));
        SEND(node, ordinal, make_segment(node, KIND(CHECKPOINT), "7890", false, "1"));
    }
    SEND(node, 0, make_segment(node, KIND(CHECKPOINT), "123456", true, NULL));
    REFUSE(node, 1, make_segment(node, KIND(CHECKPOINT), "123456", true, NULL), TOO_LARGE);
    publisher_expect(node, "<1234567890><1234567890>");
}

static void a_damaged_segment_is_not_handed_on(void **state)
{
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    Flotilla__V1__Segment *segment = make_segment(node, KIND(HISTORY), "abc", true, "1");
    segment->data.data[segment->data.len - 1] ^= 1;
    REFUSE(node, 0, segment, MALFORMED);
    assert_string_equal(node->fault.message, "name: a segment fails its checksum");
    publisher_expect(node, "");
    expect_resumption(node, NULL, true);
}

static enum feed_fault_kind refuse_selection(struct publisher *node, enum reason reason)
{
    Flotilla__V1__Refusal refusal = FLOTILLA__V1__REFUSAL__INIT;
    refusal.selection = ID;
    refusal.error = make_error(node, reason);
    Flotilla__V1__SubscribeResponse response = FLOTILLA__V1__SUBSCRIBE_RESPONSE__INIT;
    response.refusals = (Flotilla__V1__Refusal *[]){&refusal};
    response.n_refusals = 1;
    return publisher_respond(node, &response);
}

static void only_a_final_error_ends_a_selection(void **state)
{
    struct publisher *node = follow(state, TARGET(GROUP));
    REFUSE(node, 0, make_end(node, REASON_OVERLOADED), UNAVAILABLE);
    assert_non_null(publisher_connect(node));
    assert_int_equal(refuse_selection(node, REASON_NO_QUORUM), FEED_FAULT_UNAVAILABLE);
    assert_non_null(publisher_connect(node));
    assert_int_equal(refuse_selection(node, REASON_COMPACTED), FEED_FAULT_NONE);
    publisher_expect(node, "(7 COMPACTED)");
    assert_int_equal(feed_subscriber_count(node->subscriber).selections, 0);
    assert_null(publisher_connect(node));
}

static void a_prefix_outlives_its_groups_and_forgets_the_deleted(void **state)
{
    struct publisher *node = follow(state, TARGET(GROUP_PREFIX));
    publisher_introduce(node, 1, ID, false);
    Flotilla__V1__Rows *rows = make_records(node, 0, "b", "deleted");
    rows->position->part = 2;
    SEND(node, 0, make_records(node, 0, "a", "sealed"));
    SEND(node, 1, rows);
    SEND(node, 0, make_end(node, REASON_OK));
    SEND(node, 1, make_end(node, REASON_NOT_FOUND));
    publisher_expect(node, "[a][b](complete)(NOT_FOUND)");
    expect_resumption(node, "sealed", false);
}

static void a_prefix_that_matched_nothing_resumes_from_the_contents(void **state)
{
    struct publisher *node = *state;
    Flotilla__V1__SubscribeResponse acceptance = FLOTILLA__V1__SUBSCRIBE_RESPONSE__INIT;
    acceptance.accepted = (uint64_t[]){ID};
    acceptance.n_accepted = 1;
    publisher_select(node, ID, TARGET(GROUP_PREFIX));
    publisher_connect(node);
    assert_int_equal(publisher_connect(node)->add[0]->start_case, 0);
    assert_int_equal(feed_subscriber_count(node->subscriber).behind, 1);
    assert_int_equal(publisher_respond(node, &acceptance), FEED_FAULT_NONE);
    assert_int_equal(feed_subscriber_count(node->subscriber).behind, 0);
    assert_int_equal(publisher_connect(node)->add[0]->start_case,
                     FLOTILLA__V1__SELECTION__START_CONTENTS);
}

static void drop_selection(struct publisher *node)
{
    feed_subscriber_drop(node->subscriber, ID);
}

static void a_selection_that_is_dropped_in_a_callback_is_heard_no_more(void **state)
{
    struct publisher *node = follow(state, TARGET(GROUP_PREFIX));
    node->after_batch = drop_selection;
    SEND(node, 0, make_records(node, 0, "a", NULL));
    SEND(node, 0, make_records(node, 1, "b", "2"));
    SEND(node, 0, make_records(node, 2, "c", "3"));
    publisher_introduce(node, 1, ID, false);
    SEND(node, 1, make_end(node, REASON_NOT_FOUND));
    publisher_expect(node, "[ab]");

    publisher_select(node, ID + 1, TARGET(GROUP));
    const Flotilla__V1__SubscribeRequest *request =
        feed_subscriber_build_request(node->subscriber, &node->arena);
    assert_true(request->n_drop == 1 && request->drop[0] == ID);
    assert_true(request->n_add == 1 && request->add[0]->id == ID + 1);
    assert_null(feed_subscriber_build_request(node->subscriber, &node->arena));
    assert_int_equal(feed_subscriber_count(node->subscriber).sources, 0);
}

static void many_selections_take_several_requests(void **state)
{
    struct publisher *node = *state;
    for (uint64_t id = 0; id < 3000; id++) {
        publisher_select(node, id, TARGET(KEYSPACE));
    }
    uint64_t next_id = 0;
    for (const Flotilla__V1__SubscribeRequest *request = publisher_connect(node); request != NULL;
         request = feed_subscriber_build_request(node->subscriber, &node->arena)) {
        assert_in_range(request->n_add, 1, 1024);
        for (size_t i = 0; i < request->n_add; i++) {
            assert_int_equal(request->add[i]->id, next_id++);
        }
    }
    assert_int_equal(next_id, 3000);
    assert_int_equal(feed_subscriber_count(node->subscriber).behind, 3000);
}

static void a_keyspace_is_stalled_until_it_is_caught_up(void **state)
{
    struct publisher *node = follow(state, TARGET(KEYSPACE));
    Flotilla__V1__Stall stall = FLOTILLA__V1__STALL__INIT;
    stall.error = make_error(node, REASON_NO_QUORUM);
    SEND(node, 0, &stall);
    SEND(node, 0, make_changes(node, "a", "1"));
    struct feed_counts counts = feed_subscriber_count(node->subscriber);
    assert_true(counts.stalled == 1 && counts.behind == 1);

    Flotilla__V1__Rows *rows = make_changes(node, "", NULL);
    rows->caught_up = true;
    SEND(node, 0, rows);
    counts = feed_subscriber_count(node->subscriber);
    assert_true(counts.stalled == 0 && counts.behind == 0 && counts.sources == 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, publisher_set_up, publisher_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nothing_after_a_lost_or_repeated_frame_is_handed_on),
        TEST(a_source_starts_with_a_handshake_under_the_next_ordinal),
        TEST(offsets_follow_each_other_and_a_checkpoint),
        TEST(data_against_another_index_is_not_handed_on),
        TEST(a_shard_map_is_rebuilt_from_pieces_and_deltas_and_checked),
        TEST(a_logs_index_is_chained_by_its_hashes_and_only_none_has_zero),
        TEST(a_transaction_is_handed_on_whole_or_not_at_all),
        TEST(a_run_that_is_started_again_is_discarded),
        TEST(cuts_come_in_parts_on_request_but_transactions_never),
        TEST(the_bound_is_on_all_unfinished_runs_together),
        TEST(a_damaged_segment_is_not_handed_on),
        TEST(only_a_final_error_ends_a_selection),
        TEST(a_prefix_outlives_its_groups_and_forgets_the_deleted),
        TEST(a_prefix_that_matched_nothing_resumes_from_the_contents),
        TEST(a_selection_that_is_dropped_in_a_callback_is_heard_no_more),
        TEST(many_selections_take_several_requests),
        TEST(a_keyspace_is_stalled_until_it_is_caught_up),
    };
    return cmocka_run_group_tests_name("subscriber", tests, NULL, NULL);
}
