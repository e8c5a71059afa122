/* How the shard of an etcd tenant counts its size and bounds its history. */
#include "tests/unit/machines/kv_feed_support.h"

enum { VALUE_BYTES = 10000, LONG_MS = 5000, COPIER = 1 };

/* In values, rounded down. */
static uint64_t measure_later(struct shard *shard)
{
    machine_fixture_pass_time(shard->fixture, LONG_MS);
    machine_fixture_reopen(shard->fixture);
    return machine_fixture_summarize(shard->fixture).item_bytes / VALUE_BYTES;
}

static uint64_t put(struct shard *shard, const char *key)
{
    return shard_run(shard, op_put(shard, key, filler(shard, VALUE_BYTES)))->revision;
}

static void what_is_deleted_stops_counting_with_a_compaction_at_that_revision(void **state)
{
    (void)state;
    struct shard *shard =
        shard_create((struct shard_options){.layout.no_split = true, .counts_history = true});
    for (size_t i = 0; i < 5; i++) {
        put(shard, numbered(shard, "k", i));
    }
    assert_int_equal(measure_later(shard), 5 + 5);
    uint64_t revision =
        shard_run(shard, op_delete_span(shard, numbered(shard, "k", 1), "l"))->revision;
    assert_int_equal(measure_later(shard), 1 + 5 + 4);

    shard_ask(shard, request_compact(shard, revision));
    assert_int_equal(measure_later(shard), 1);
    put(shard, "next");
    revision = put(shard, "last");
    assert_int_equal(measure_later(shard), 3 + 2);

    /* The deletion goes at last, and takes its exemption along. */
    shard_ask(shard, request_compact(shard, revision - 1));
    assert_int_equal(measure_later(shard), 3 + 2);
    shard_ask(shard, request_compact(shard, revision));
    assert_int_equal(measure_later(shard), 3);
    shard_destroy(shard);
}

static void a_lease_counts_until_it_ends(void **state)
{
    (void)state;
    struct shard *shard =
        shard_create((struct shard_options){.layout.no_split = true, .counts_history = true});
    uint64_t lease = shard_grant(shard, LONG_MS);
    assert_int_equal(machine_fixture_summarize(shard->fixture).item_bytes, KV_ITEM_OVERHEAD_BYTES);
    shard_ask(shard, request_revoke(shard, lease));
    assert_int_equal(machine_fixture_summarize(shard->fixture).item_bytes, 0);
    shard_destroy(shard);
}

static void a_mirror_bounds_its_history_only_until_it_is_promoted(void **state)
{
    (void)state;
    struct shard *shard = shard_create((struct shard_options){.layout.no_split = true,
                                                              .counts_history = true,
                                                              .mirror = true,
                                                              .mirror_history_ms = LONG_MS + 1000});
    Flotilla__V1__KeyVersion version = FLOTILLA__V1__KEY_VERSION__INIT;
    version.value = field_of(shard, filler(shard, VALUE_BYTES));
    version.version = 1;
    KvCopiedChange change = FLOTILLA__V1__CHANGE__INIT;
    change.key = field_of(shard, "copied");
    change.current = &version;
    KvControl *control = CONTROL_OF(shard, COPY, COPIER);
    control->copy->changes = (KvCopiedChange *[]){&change};
    control->copy->n_changes = control->copy->run = 1;
    control->copy->revision = change.revision = version.create_revision = version.mod_revision = 2;
    assert_non_null(shard_control(shard, control));
    assert_int_equal(measure_later(shard), 1 + 1);
    assert_int_equal(measure_later(shard), 1);

    assert_non_null(shard_control(shard, CONTROL_OF(shard, PROMOTE, 0)));
    put(shard, "own");
    measure_later(shard);
    assert_int_equal(measure_later(shard), 2 + 1);
    shard_destroy(shard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_deleted_stops_counting_with_a_compaction_at_that_revision),
        cmocka_unit_test(a_lease_counts_until_it_ends),
        cmocka_unit_test(a_mirror_bounds_its_history_only_until_it_is_promoted),
    };
    return cmocka_run_group_tests_name("kv_tenant", tests, NULL, NULL);
}
