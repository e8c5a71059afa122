/* Shows a shard's rules for keys, revisions, spans, transactions and request ids. */
#include "tests/unit/machines/kv_support.h"

static void assert_refused_without_change(struct shard *shard, KvRequest *request,
                                          enum reason reason)
{
    struct state_digest before = machine_fixture_digest_state(shard->fixture);
    assert_int_equal(shard_ask(shard, request)->reason, reason);
    assert_int_equal(machine_fixture_digest_state(shard->fixture).hash, before.hash);
}

static void plain_put_writes_two_rows_and_builds_no_unwanted_reply(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    size_t rows = machine_fixture_digest_state(shard->fixture).key_count;

    shard->fixture->wanted = false;
    shard_run(shard, op_put(shard, "key", "value"));
    assert_int_equal(shard->fixture->result.body.size, 0);
    assert_int_equal(machine_fixture_digest_state(shard->fixture).key_count, rows + 2);
    assert_int_equal(machine_fixture_summarize(shard->fixture).item_bytes, 8);
    shard_destroy(shard);
}

static void every_revision_of_a_much_changed_key_can_be_read(void **state)
{
    (void)state;
    enum { CHANGES = 4500, DELETE_EVERY = 7 };
    struct shard *shard = shard_create_plain();
    for (size_t revision = 2; revision < CHANGES; revision++) {
        shard_do(shard, revision % DELETE_EVERY == 0
                            ? op_delete(shard, "hot")
                            : op_put(shard, "hot", numbered(shard, "v", revision)));
    }
    assert_null(shard_get(shard, "hot", 1));
    for (size_t revision = 2; revision < CHANGES; revision++) {
        const KvItem *item = shard_get(shard, "hot", revision);
        if (revision % DELETE_EVERY == 0) {
            assert_null(item);
        } else {
            assert_field_equal(item->value, numbered(shard, "v", revision));
        }
    }
    shard_destroy(shard);
}

static void keys_of_another_shard_get_a_stale_route(void **state)
{
    (void)state;
    struct key_span range = {slice_from_text("b"), slice_from_text("d")};
    struct shard *shard = shard_create((struct shard_options){.range = range});
    shard_do(shard, op_put(shard, "b", "mine"));
    assert_int_equal(shard_do(shard, op_scan(shard, "b", "d"))->n_items, 1);

    KvOperation *strays[] = {op_put(shard, "d", ""), op_get(shard, "a", 0), op_delete(shard, "e"),
                             op_delete_span(shard, "a", "c"), op_scan(shard, "c", "")};
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        KvOperation *both[] = {op_put(shard, "c", ""), strays[i]};
        assert_refused_without_change(shard, request_for(shard, strays[i]), REASON_STALE_ROUTE);
        KvRequest *txn = request_txn(shard, both, 2);
        txn->request_id = field_of(shard, "not recorded here");
        assert_refused_without_change(shard, txn, REASON_STALE_ROUTE);
    }
    assert_refused_without_change(shard, request_grant(shard, 0, 5), REASON_STALE_ROUTE);
    shard_destroy(shard);
}

static void hashed_shard_lists_its_keys_in_key_order_and_by_hash(void **state)
{
    (void)state;
    struct slice half = slice_make("\x80\0\0\0\0\0\0\0", 8);
    struct shard *shard =
        shard_create((struct shard_options){.layout.hashed = true, .range.end = half});
    size_t owned = 0;
    for (size_t i = 0; i < 200; i++) {
        owned += shard_run(shard, op_put(shard, numbered(shard, "k", i), ""))->reason == REASON_OK;
    }
    assert_in_range(owned, 70, 130);

    KvOperation *scan = op_scan(shard, "", "");
    assert_int_equal(shard_run(shard, scan)->reason, REASON_STALE_ROUTE);
    scan->scan->span->hash_end = slice_to_field(half);
    const KvResult *all = shard_do(shard, scan);
    assert_int_equal(all->n_items, owned);
    for (size_t i = 1; i < owned; i++) {
        assert_true(memcmp(all->items[i - 1]->key.data, all->items[i]->key.data, 7) < 0);
    }

    /* A caller that knows the shard as two gets each key from one of them. */
    scan->scan->count_only = true;
    scan->scan->span->hash_end = field_of(shard, "\x40");
    uint64_t lower = shard_do(shard, scan)->count;
    scan->scan->span->hash_start = field_of(shard, "\x40");
    scan->scan->span->hash_end = slice_to_field(half);
    assert_in_range(lower, 1, owned - 1);
    assert_int_equal(lower + shard_do(shard, scan)->count, owned);
    shard_destroy(shard);
}

static void delimiter_rolls_keys_up_in_both_directions(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    const char *keys[] = {"r/a", "r/a/1", "r/a/2/x", "r/b/1", "r/c"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        shard_do(shard, op_put(shard, keys[i], ""));
    }
    shard_do(shard, op_delete(shard, "r/b/1"));

    KvOperation *scan = op_scan(shard, "r/", "r0");
    scan->scan->delimiter = field_of(shard, "/");
    scan->scan->delimiter_offset = 2;
    for (size_t reverse = 0; reverse < 2; reverse++) {
        scan->scan->reverse = reverse == 1;
        const KvResult *result = shard_do(shard, scan);
        assert_int_equal(result->n_items, 3);
        assert_field_equal(result->items[2 * reverse]->key, "r/a");
        assert_field_equal(result->items[1]->key, "r/a/");
        assert_true(result->items[1]->common_prefix);
    }
    shard_destroy(shard);
}

static void deletes_and_scans_of_much_data_go_in_steps(void **state)
{
    (void)state;
    enum { KEYS = 40 };
    struct shard *shard = shard_create_plain();
    const char *value = filler(shard, MIB / 2);
    for (size_t i = 0; i < KEYS; i++) {
        shard_do(shard, op_put(shard, numbered(shard, "k", i), value));
    }
    KvOperation *count = op_scan(shard, "k", "");
    count->scan->count_only = true;
    const KvResult *counted = shard_do(shard, count);
    assert_in_range(counted->count, 1, KEYS / 2);
    assert_field_equal(counted->stopped_after, numbered(shard, "k", counted->count - 1));

    /* A transaction cannot stop half way, so it is refused. */
    KvOperation *deletion = op_delete_span(shard, "", "");
    assert_refused_without_change(shard, request_txn(shard, &deletion, 1), REASON_TOO_LARGE);

    size_t deleted = 0;
    do {
        const KvResult *step = shard_do(shard, deletion);
        assert_in_range(step->count, 1, KEYS / 2);
        deleted += step->count;
        deletion->delete_span->span->start = step->stopped_after;
    } while (deletion->delete_span->span->start.len > 0);
    assert_int_equal(deleted, KEYS);
    assert_int_equal(machine_fixture_summarize(shard->fixture).item_bytes, 0);
    shard_destroy(shard);
}

static void scan_over_many_deleted_keys_stops_and_says_where(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    for (size_t i = 0; i < 300; i++) {
        char *key = (char *)filler(shard, LIMIT_KEY_BYTES);
        slice_copy_to(slice_from_text(numbered(shard, "k", i)), key);
        shard_do(shard, op_put(shard, key, ""));
        shard_do(shard, op_delete(shard, key));
    }
    shard_do(shard, op_put(shard, "z", ""));

    KvOperation *scan = op_scan(shard, "", "");
    const KvResult *first = shard_do(shard, scan);
    assert_int_equal(first->n_items, 0);
    scan->scan->span->start = first->stopped_after;
    assert_int_equal(shard_do(shard, scan)->n_items, 1);
    shard_destroy(shard);
}

static void transaction_with_too_large_a_reply_is_undone(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    uint64_t lease = shard_grant(shard, 1000);
    shard_do(shard, op_put(shard, "big", filler(shard, LIMIT_VALUE_BYTES)));
    shard_do(shard, op_put_timed(shard, "leased", lease, 0));

    KvOperation *operations[] = {op_delete(shard, "leased"), op_put_timed(shard, "new", 0, 5),
                                 op_get(shard, "big", 0), op_get(shard, "big", 0)};
    assert_refused_without_change(shard, request_txn(shard, operations, 4), REASON_TOO_LARGE);
    assert_int_equal(shard_ask(shard, request_txn(shard, operations, 3))->revision, 4);
    shard_destroy(shard);
}

static void repeated_request_gets_its_first_outcome_for_the_window(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    KvRequest *put = request_for(shard, op_put_timed(shard, "k", 9, 0));
    put->request_id = field_of(shard, "first");

    /* A refusal stands even when its cause is gone. */
    assert_int_equal(shard_ask(shard, put)->reason, REASON_NOT_FOUND);
    shard_ask(shard, request_grant(shard, 9, KV_MAX_TTL_MS));
    assert_int_equal(shard_ask(shard, put)->reason, REASON_NOT_FOUND);
    assert_true(shard_ask(shard, put)->recorded);

    put->request_id = field_of(shard, "second");
    assert_int_equal(shard_ask(shard, put)->revision, 2);
    uint64_t index = shard->fixture->applied.index;
    machine_fixture_pass_time(shard->fixture, LIMIT_REQUEST_ID_WINDOW_MS - 1);
    machine_fixture_reopen(shard->fixture);
    assert_int_equal(shard_ask(shard, put)->first_index, index);
    assert_int_equal(shard_get(shard, "k", 0)->version, 1);

    put->operation->put->value = field_of(shard, "another request");
    assert_refused_without_change(shard, put, REASON_INVALID_ARGUMENT);
    assert_false(shard_ask(shard, put)->recorded);
    machine_fixture_pass_time(shard->fixture, LIMIT_REQUEST_ID_WINDOW_MS);
    assert_int_equal(shard_ask(shard, put)->revision, 3);
    shard_destroy(shard);
}

static void senseless_commands_are_refused(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    assert_int_equal(machine_fixture_apply(shard->fixture, slice_from_text("\xff"))->status.reason,
                     REASON_INVALID_ARGUMENT);

    KvOperation *spanless = op_delete_span(shard, "", "");
    spanless->delete_span->span = NULL;
    KvRequest *requests[] = {
        KV_NEW(&shard->arena, request),
        request_for(shard, KV_NEW(&shard->arena, operation)),
        request_for(shard, spanless),
        request_for(shard, op_put(shard, "", "")),
        request_for(shard, op_put_timed(shard, "k", 0, UINT64_MAX)),
        request_grant(shard, 0, 0),
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        assert_refused_without_change(shard, requests[i], REASON_INVALID_ARGUMENT);
    }
    shard_destroy(shard);
}

static void unit_ends_with_its_last_shared_separator(void **state)
{
    (void)state;
    struct key_layout layout = {.unit_depth = 2};
    struct arena arena = {0};
    const struct {
        const char *key;
        const char *unit;
        bool pins_unit; /* As a prefix. */
    } cases[] = {{"a/b/c/d", "a/b/", true},
                 {"a/b/", "a/b/", true},
                 {"/a/b", "/a/", true},
                 {"a/b", "a/b", false},
                 {"", "", false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice key = slice_from_text(cases[i].key);
        assert_slice_equal(key_layout_get_unit(&layout, key), slice_from_text(cases[i].unit));
        assert_int_equal(key_layout_is_one_unit(&layout, key_span_of_prefix(key, &arena), &arena),
                         cases[i].pins_unit);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_put_writes_two_rows_and_builds_no_unwanted_reply),
        cmocka_unit_test(every_revision_of_a_much_changed_key_can_be_read),
        cmocka_unit_test(keys_of_another_shard_get_a_stale_route),
        cmocka_unit_test(hashed_shard_lists_its_keys_in_key_order_and_by_hash),
        cmocka_unit_test(delimiter_rolls_keys_up_in_both_directions),
        cmocka_unit_test(deletes_and_scans_of_much_data_go_in_steps),
        cmocka_unit_test(scan_over_many_deleted_keys_stops_and_says_where),
        cmocka_unit_test(transaction_with_too_large_a_reply_is_undone),
        cmocka_unit_test(repeated_request_gets_its_first_outcome_for_the_window),
        cmocka_unit_test(senseless_commands_are_refused),
        cmocka_unit_test(unit_ends_with_its_last_shared_separator),
    };
    return cmocka_run_group_tests_name("kv_machine", tests, NULL, NULL);
}
