/* Mixes changes that share bundles with those that need rows of their own, and finds them all. */
#include "base/macros.h"
#include "groups/machines/kv/kv_history_rows.h"
#include "tests/support/rng.h"
#include "tests/unit/machines/kv_support.h"

enum { REVISIONS = 300, MAX_KEYS = 40 };

/* Each revision sets its first `key_count` keys to values of one size. */
struct revision {
    size_t key_count;
    size_t value_size;
};

static struct revision revisions[REVISIONS];

static KvRequest *make_puts(struct shard *shard, struct revision puts, bool fails)
{
    KvOperation **operations = ARENA_ARRAY(&shard->arena, KvOperation *, puts.key_count + 1);
    for (size_t i = 0; i < puts.key_count; i++) {
        operations[i] = op_put(shard, numbered(shard, "k", i), filler(shard, puts.value_size));
    }
    operations[puts.key_count] = op_get(shard, "k", UINT32_MAX);
    return request_txn(shard, operations, puts.key_count + fails);
}

static void expect_changes(struct shard *shard, struct kv_place first, uint64_t oldest,
                           uint64_t until)
{
    struct kv_run run =
        kv_run_start(CONTAINER_OF(shard->fixture->machine, struct kv_shard, machine), NULL, 0);
    struct kv_history_walk walk = kv_history_walk_open(&run, first, until);
    struct kv_change change;
    for (uint64_t revision = MAX(first.revision, oldest); revision <= until; revision++) {
        for (uint32_t i = revision == first.revision ? first.sequence : 0;
             i < revisions[revision].key_count; i++) {
            assert_true(kv_history_walk_next(&walk, &change));
            assert_int_equal(change.after.place.revision, revision);
            assert_int_equal(change.after.place.sequence, i);
            assert_int_equal(change.after.value.size, revisions[revision].value_size);
        }
    }
    assert_false(kv_history_walk_next(&walk, &change));
    kv_history_walk_close(&walk);
    kv_run_finish(&run);
}

static void every_change_is_found_until_it_is_swept(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 10, 10, 10, 300, 300, 2 * KIB, 13 * KIB};
    struct rng rng = {1};
    struct shard *shard = shard_create_plain();
    uint64_t oldest = 2;
    for (uint64_t latest = 2; latest < REVISIONS; latest++) {
        struct revision puts = {rng_chance(&rng, 90) ? 1 : rng_between(&rng, 2, MAX_KEYS),
                                sizes[rng_below(&rng, COUNT_OF(sizes))]};
        if (rng_chance(&rng, 20)) {
            assert_int_equal(shard_ask(shard, make_puts(shard, puts, true))->reason,
                             REASON_PRECONDITION_FAILED);
        }
        assert_int_equal(shard_ask(shard, make_puts(shard, puts, false))->revision, latest);
        revisions[latest] = puts;
        if (rng_chance(&rng, 20)) {
            machine_fixture_save(shard->fixture);
        }
        if (rng_chance(&rng, 5)) {
            oldest = rng_between(&rng, oldest, latest);
            assert_int_equal(shard_ask(shard, request_compact(shard, oldest))->reason, REASON_OK);
            machine_fixture_pass_time(shard->fixture, 1000);
        }

        uint64_t past = rng_between(&rng, oldest, latest);
        assert_int_equal(shard_get(shard, "k000000", past)->value.len, revisions[past].value_size);
        struct kv_place first = {rng_between(&rng, 2, past), (uint32_t)rng_below(&rng, 3)};
        expect_changes(shard, first, oldest, past);
        arena_reset(&shard->arena);
    }
    shard_destroy(shard);
}

static void bundle_that_was_swept_whole_takes_no_more_changes(void **state)
{
    (void)state;
    struct shard *shard = shard_create((struct shard_options){.history_ms = 1000});
    for (uint64_t revision = 2; revision < 40; revision++) {
        revisions[revision] = (struct revision){1, revision};
        shard_do(shard, op_put(shard, "k", filler(shard, revision)));
        expect_changes(shard, (struct kv_place){0}, revision, revision);
        machine_fixture_pass_time(shard->fixture, 2000);
        expect_changes(shard, (struct kv_place){0}, revision + 1, revision);
    }
    shard_destroy(shard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_change_is_found_until_it_is_swept),
        cmocka_unit_test(bundle_that_was_swept_whole_takes_no_more_changes),
    };
    return cmocka_run_group_tests_name("kv_history", tests, NULL, NULL);
}
