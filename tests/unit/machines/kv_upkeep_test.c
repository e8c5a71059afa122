/* Shows what a shard does as time passes: expiry, retention and clean-up. */
#include "tests/unit/machines/kv_support.h"

enum { SECOND_MS = 1000, HOUR_MS = 3600 * SECOND_MS };

static size_t count_rows(struct shard *shard)
{
    return machine_fixture_digest_state(shard->fixture).key_count;
}

static uint64_t get_deadline(const struct shard *shard)
{
    return machine_fixture_summarize(shard->fixture).deadline_ms;
}

static void put_many(struct shard *shard, size_t first, size_t count, uint64_t lease,
                     uint64_t ttl_ms)
{
    for (size_t i = first; i < first + count; i++) {
        shard_do(shard, op_put_timed(shard, numbered(shard, "k", i), lease, ttl_ms));
        arena_reset(&shard->arena);
    }
}

static void lease_ends_a_full_ttl_after_its_last_renewal(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    uint64_t lease = shard_grant(shard, SECOND_MS);
    put_many(shard, 0, 3, lease, 0);

    machine_fixture_pass_time(shard->fixture, SECOND_MS - 1);
    assert_int_equal(shard_ask(shard, request_keep_alive(shard, lease))->revision, 4);
    machine_fixture_reopen(shard->fixture);
    machine_fixture_pass_time(shard->fixture, SECOND_MS - 1);
    machine_fixture_tick(shard->fixture);
    assert_int_equal(machine_fixture_summarize(shard->fixture).item_count, 3);

    machine_fixture_pass_time(shard->fixture, 100);
    const KvResult *left = shard_do(shard, op_scan(shard, "", ""));
    assert_int_equal(left->n_items, 0);
    assert_int_equal(left->revision, 5);
    assert_int_equal(shard_ask(shard, request_keep_alive(shard, lease))->reason, REASON_NOT_FOUND);
    assert_true(get_deadline(shard) == MACHINE_NO_DEADLINE);
    shard_destroy(shard);
}

static void full_lease_takes_no_more_keys_but_may_replace_one(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    uint64_t many = shard_grant(shard, HOUR_MS);
    put_many(shard, 0, KV_MAX_LEASE_KEYS, many, 0);
    assert_int_equal(shard_run(shard, op_put_timed(shard, "x", many, 0))->reason, REASON_TOO_LARGE);
    put_many(shard, 0, 1, many, 0);
    assert_int_equal(shard_ask(shard, request_revoke(shard, many))->results[0]->count,
                     KV_MAX_LEASE_KEYS);

    KvOperation *put = op_put(shard, "", filler(shard, LIMIT_VALUE_BYTES));
    put->put->lease = shard_grant(shard, HOUR_MS);
    size_t fitting = KV_MAX_LEASE_BYTES / LIMIT_VALUE_BYTES - 1;
    for (size_t i = 0; i <= fitting; i++) {
        put->put->key = field_of(shard, numbered(shard, "big", i));
        assert_int_equal(shard_run(shard, put)->reason, i < fitting ? REASON_OK : REASON_TOO_LARGE);
    }
    shard_destroy(shard);
}

static void many_keys_expire_over_several_ticks_and_leave_nothing(void **state)
{
    (void)state;
    struct shard *shard = shard_create((struct shard_options){.history_ms = 10 * SECOND_MS});
    size_t rows = count_rows(shard);
    put_many(shard, 0, 5000, 0, SECOND_MS);

    assert_int_equal(machine_fixture_pass_time(shard->fixture, SECOND_MS - 1), 0);
    assert_in_range(machine_fixture_pass_time(shard->fixture, 100), 2, 10);
    assert_int_equal(machine_fixture_summarize(shard->fixture).item_count, 0);

    machine_fixture_pass_time(shard->fixture, HOUR_MS);
    assert_int_equal(count_rows(shard), rows);
    assert_true(get_deadline(shard) == MACHINE_NO_DEADLINE);
    shard_destroy(shard);
}

static void revision_can_be_read_until_what_replaced_it_is_too_old(void **state)
{
    (void)state;
    struct shard *shard = shard_create((struct shard_options){.history_ms = HOUR_MS});
    shard_do(shard, op_put(shard, "k", "old"));
    machine_fixture_pass_time(shard->fixture, 5ULL * HOUR_MS);
    shard_do(shard, op_put(shard, "k", "new"));

    machine_fixture_pass_time(shard->fixture, HOUR_MS - 1);
    assert_field_equal(shard_get(shard, "k", 2)->value, "old");
    machine_fixture_pass_time(shard->fixture, SECOND_MS);
    assert_int_equal(shard_run(shard, op_get(shard, "k", 2))->reason, REASON_COMPACTED);
    assert_field_equal(shard_get(shard, "k", 3)->value, "new");
    shard_destroy(shard);
}

static void compact_refuses_reads_at_once_and_frees_rows_later(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    size_t rows = count_rows(shard);
    for (size_t i = 0; i < 40; i++) {
        put_many(shard, 0, 1, 0, 0);
    }
    assert_true(get_deadline(shard) == MACHINE_NO_DEADLINE);
    assert_int_equal(shard_ask(shard, request_compact(shard, 42))->reason,
                     REASON_PRECONDITION_FAILED);

    assert_int_equal(shard_ask(shard, request_compact(shard, 40))->oldest_revision, 40);
    assert_int_equal(shard_run(shard, op_get(shard, "k", 39))->reason, REASON_COMPACTED);
    assert_int_equal(count_rows(shard), rows + 1 + 3);

    /* The changes of revisions 40 and 41 stay in their bundle, beside the key. */
    machine_fixture_pass_time(shard->fixture, SECOND_MS);
    assert_int_equal(count_rows(shard), rows + 1 + 1);
    assert_int_equal(shard_get(shard, "k000000", 40)->version, 39);
    shard_destroy(shard);
}

static void busy_shard_at_its_size_bound_ticks_a_few_times_a_second(void **state)
{
    (void)state;
    struct shard *shard = shard_create((struct shard_options){.history_bytes = 4 * KIB});
    size_t ticks = 0;
    for (size_t ms = 0; ms < 3 * SECOND_MS; ms++) {
        put_many(shard, 0, 1, 0, 0);
        ticks += machine_fixture_pass_time(shard->fixture, 1);
    }
    assert_in_range(ticks, 3, 15);
    machine_fixture_pass_time(shard->fixture, SECOND_MS);
    assert_in_range(count_rows(shard), 5, 16);
    assert_true(get_deadline(shard) == MACHINE_NO_DEADLINE);
    shard_destroy(shard);
}

static void clean_up_keeps_pace_with_more_writes_than_one_tick_undoes(void **state)
{
    (void)state;
    enum { WRITES_PER_TICK = 100, ROUNDS = 6 };
    struct shard *shard = shard_create((struct shard_options){.history_bytes = MIB});
    KvOperation *put = op_put(shard, "k", filler(shard, 32 * KIB));
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < WRITES_PER_TICK; i++) {
            shard_do(shard, put);
        }
        machine_fixture_tick(shard->fixture);
        assert_in_range(count_rows(shard), 1, WRITES_PER_TICK);
    }
    shard_destroy(shard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lease_ends_a_full_ttl_after_its_last_renewal),
        cmocka_unit_test(full_lease_takes_no_more_keys_but_may_replace_one),
        cmocka_unit_test(many_keys_expire_over_several_ticks_and_leave_nothing),
        cmocka_unit_test(revision_can_be_read_until_what_replaced_it_is_too_old),
        cmocka_unit_test(compact_refuses_reads_at_once_and_frees_rows_later),
        cmocka_unit_test(busy_shard_at_its_size_bound_ticks_a_few_times_a_second),
        cmocka_unit_test(clean_up_keeps_pace_with_more_writes_than_one_tick_undoes),
    };
    return cmocka_run_group_tests_name("kv_upkeep", tests, NULL, NULL);
}
