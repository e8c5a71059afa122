/* A sealed shard never changes again, whatever becomes of its range. */
#include "tests/unit/machines/reshape_support.h"
#include "tests/unit/machines/shard_set.h"

static void seal(struct shard *shard)
{
    assert_true(shard_control(shard, CONTROL_OF(shard, SEAL, 0))->mode->sealed);
}

static enum reason try_put(struct shard *shard, const char *key)
{
    return shard_run(shard, op_put(shard, key, "v"))->reason;
}

static KvRequest *with_id(struct shard *shard, KvRequest *request, const char *id)
{
    request->request_id = field_of(shard, id);
    return request;
}

SHARD_SET_TEST(it_refuses_every_kind_of_write_and_expires_nothing)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){.layout.no_split = true});
    uint64_t lease = shard_grant(shard, 1000);
    shard_do(shard, op_put_timed(shard, "leased", lease, 0));
    uint64_t revision = shard_do(shard, op_put_timed(shard, "timed", 0, 1000))->revision;
    seal(shard);
    seal(shard);
    machine_fixture_reopen(shard->fixture);

    KvOperation *deletion = op_delete(shard, "timed");
    KvRequest *writes[] = {request_for(shard, op_put(shard, "new", "v")),
                           request_for(shard, deletion),
                           request_for(shard, op_delete_span(shard, "", "")),
                           request_txn(shard, &deletion, 1),
                           request_grant(shard, 0, 1000),
                           request_keep_alive(shard, lease),
                           request_revoke(shard, lease)};
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        assert_int_equal(shard_ask(shard, writes[i])->reason, REASON_PRECONDITION_FAILED);
    }
    assert_int_equal(machine_fixture_pass_time(shard->fixture, 5000), 0);
    machine_fixture_tick(shard->fixture);
    const KvResult *found = shard_do(shard, op_scan(shard, "", ""));
    assert_true(found->n_items == 2 && found->revision == revision);
    assert_int_equal(shard_ask(shard, request_compact(shard, revision))->reason, REASON_OK);
}

SHARD_SET_TEST(a_retry_of_an_earlier_write_gets_its_result)
{
    struct shard *shard = shard_set_open(set, (struct shard_options){0});
    try_put(shard, "a");
    KvRequest *deletion = with_id(shard, request_for(shard, op_delete_span(shard, "", "")), "d");
    KvRequest *put = with_id(shard, request_for(shard, op_put(shard, "b", "v")), "p");
    put->unit = field_of(shard, "b");
    shard_ask(shard, deletion);
    uint64_t revision = shard_ask(shard, put)->revision;
    seal(shard);
    assert_int_equal(shard_ask(shard, put)->revision, revision);
    assert_int_equal(shard_ask(shard, deletion)->results[0]->count, 1);
    assert_int_equal(shard_ask(shard, with_id(shard, deletion, "e"))->reason,
                     REASON_PRECONDITION_FAILED);
}

SHARD_SET_TEST(a_child_is_sealed_if_its_parent_was_at_the_hand_over)
{
    struct shard *parent = shard_set_open(set, (struct shard_options){0});
    KvControl *by_old_route = CONTROL_OF(parent, SEAL, 0);
    struct shard *early = shard_set_split(set, slice_from_text("t"));
    assert_null(shard_control(parent, by_old_route));
    assert_int_equal(shard_get_reason(parent), REASON_STALE_ROUTE);
    seal(parent);

    /* A replica that is filled after the seal must agree with one that was filled before. */
    struct shard *late = shard_create(set->options);
    shard_inherit(late, shard_describe(parent)->child_group_id, parent);
    assert_int_equal(machine_fixture_digest_state(late->fixture).hash,
                     machine_fixture_digest_state(early->fixture).hash);
    assert_int_equal(try_put(late, "x"), REASON_OK);
    shard_destroy(late);
    assert_int_equal(try_put(shard_set_split(set, slice_from_text("m")), "p"),
                     REASON_PRECONDITION_FAILED);
}

SHARD_SET_TEST(shards_merge_only_if_both_or_neither_are_sealed)
{
    struct shard *lower = shard_set_open(set, (struct shard_options){0});
    struct shard *upper = shard_set_split(set, slice_from_text("m"));
    seal(lower);
    assert_false(shard_set_merge(set, lower, upper));
    assert_false(shard_set_merge(set, upper, lower));
    seal(upper);
    assert_true(shard_set_merge(set, upper, lower));
    assert_int_equal(try_put(lower, "x"), REASON_PRECONDITION_FAILED);
    assert_null(shard_control(upper, CONTROL_OF(upper, SEAL, 0)));
    assert_int_equal(shard_get_reason(upper), REASON_STALE_ROUTE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_refuses_every_kind_of_write_and_expires_nothing),
        cmocka_unit_test(a_retry_of_an_earlier_write_gets_its_result),
        cmocka_unit_test(a_child_is_sealed_if_its_parent_was_at_the_hand_over),
        cmocka_unit_test(shards_merge_only_if_both_or_neither_are_sealed),
    };
    return cmocka_run_group_tests_name("kv_seal", tests, NULL, NULL);
}
