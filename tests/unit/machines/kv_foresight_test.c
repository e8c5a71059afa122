/* Shows which rows a shard reads ahead, by counting what it then still asks its engine for. */
#include "base/macros.h"
#include "tests/unit/machines/kv_support.h"

static const struct engine_ops *plain_ops;
static size_t single_get_count;

static bool count_get(struct engine *engine, enum engine_column column, struct slice key,
                      struct buffer *value)
{
    single_get_count++;
    return plain_ops->get(engine, column, key, value);
}

static size_t count_single_gets(struct shard *shard, KvRequest *request)
{
    struct engine *engine = shard->fixture->state_engine;
    plain_ops = engine->ops;
    struct engine_ops counting_ops = *plain_ops;
    counting_ops.get = count_get;
    engine->ops = &counting_ops;
    single_get_count = 0;
    assert_int_equal(shard_ask(shard, request)->reason, 0);
    engine->ops = plain_ops;
    return single_get_count;
}

static void keys_of_operations_and_transactions_are_read_ahead(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    KvOperation *operations[] = {op_put(shard, "a", "1"), op_get(shard, "b", 0),
                                 op_delete(shard, "c")};
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        assert_int_equal(count_single_gets(shard, request_for(shard, operations[i])), 0);
    }
    KvOperation *together[] = {op_put(shard, "d", "1"), op_get(shard, "e", 0),
                               op_get(shard, "d", 0), op_delete(shard, "f")};
    assert_int_equal(count_single_gets(shard, request_txn(shard, together, COUNT_OF(together))), 0);
    shard_destroy(shard);
}

static void value_too_large_to_keep_is_read_again(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    shard_do(shard, op_put(shard, "k", filler(shard, 20 * KIB)));
    machine_fixture_save(shard->fixture);
    assert_int_equal(count_single_gets(shard, request_for(shard, op_get(shard, "k", 0))), 1);
    shard_destroy(shard);
}

static void key_beyond_the_limit_is_left_to_be_refused(void **state)
{
    (void)state;
    struct shard *shard = shard_create_plain();
    shard_do(shard, op_put(shard, filler(shard, LIMIT_KEY_BYTES), "1"));
    assert_int_not_equal(
        shard_run(shard, op_put(shard, filler(shard, LIMIT_KEY_BYTES + 1), "1"))->reason, 0);
    shard_destroy(shard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_of_operations_and_transactions_are_read_ahead),
        cmocka_unit_test(value_too_large_to_keep_is_read_again),
        cmocka_unit_test(key_beyond_the_limit_is_left_to_be_refused),
    };
    return cmocka_run_group_tests_name("kv_foresight", tests, NULL, NULL);
}
