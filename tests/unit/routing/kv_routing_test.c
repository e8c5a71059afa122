/* Shows what no running cluster can easily be made to: page tokens across changes of shards, a
 * merge at awkward horizons, and refusals that follow a lost attempt. */
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_page.h"
#include "tests/support/unit.h"

#define TEXT(text) slice_from_text(text)
#define assert_field_equal(field, text) assert_slice_equal(slice_from_field(field), TEXT(text))

static struct directory_keyspace make_keyspace(bool hashed, const char *bounds, struct arena *arena)
{
    size_t count = strlen(bounds) + 1;
    struct directory_shard *shards = ARENA_ARRAY(arena, struct directory_shard, count);
    for (size_t i = 1; i < count; i++) {
        shards[i - 1].range_end = shards[i].range_start = slice_make(&bounds[i - 1], 1);
    }
    return (struct directory_keyspace){
        .id = 1, .layout.hashed = hashed, .shards = shards, .shard_count = count};
}

static struct kv_walk resume_in(const struct directory_keyspace *keyspace,
                                const struct kv_walk *old)
{
    struct kv_walk walk = kv_walk_start(keyspace, old->asked, old->reverse, 0, old->arena);
    struct status status;
    assert_true(kv_walk_resume(&walk, kv_walk_make_token(old), &status));
    return walk;
}

static void reverse_walk_goes_on_after_its_shard_has_split(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct directory_keyspace before = make_keyspace(false, "", &arena);
    struct directory_keyspace after = make_keyspace(false, "gm", &arena);
    struct kv_walk walk = kv_walk_start(&before, (struct key_span){0}, true, 0, &arena);
    kv_walk_pass_key(&walk, TEXT("m"));

    walk = resume_in(&after, &walk);
    KvSpan span;
    assert_ptr_equal(kv_walk_enter_piece(&walk, &after, &span), &after.shards[1]);
    assert_field_equal(span.start, "g");
    assert_field_equal(span.end, "m");
    kv_walk_leave_piece(&walk);
    assert_ptr_equal(kv_walk_enter_piece(&walk, &after, &span), &after.shards[0]);
    kv_walk_leave_piece(&walk);
    assert_true(kv_walk_is_done(&walk));
    arena_free(&arena);
}

static void hashed_walk_meets_each_key_once_after_a_split_or_a_merge(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct directory_keyspace before = make_keyspace(true, "8", &arena);
    struct kv_walk walk = kv_walk_start(&before, (struct key_span){0}, false, 0, &arena);
    KvSpan span;
    kv_walk_enter_piece(&walk, &before, &span);
    kv_walk_pass_key(&walk, TEXT("half"));

    const struct {
        const char *bounds;
        const char *first_piece_end;
    } changes[] = {{"48", "4"}, {"", "8"}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct directory_keyspace after = make_keyspace(true, changes[i].bounds, &arena);
        struct kv_walk resumed = resume_in(&after, &walk);
        kv_walk_enter_piece(&resumed, &after, &span);
        assert_slice_equal(slice_from_field(span.start), slice_make("half", sizeof "half"));
        assert_field_equal(span.hash_end, changes[i].first_piece_end);

        /* The other half of a split goes on from where it was parted, not from here. */
        kv_walk_pass_key(&resumed, TEXT("later"));
        resumed = resume_in(&after, &resumed);
        kv_walk_leave_piece(&resumed);
        if (after.shard_count > 2) {
            kv_walk_enter_piece(&resumed, &after, &span);
            assert_slice_equal(slice_from_field(span.start), slice_make("half", sizeof "half"));
            assert_field_equal(span.hash_start, "4");
            assert_field_equal(span.hash_end, "8");
            kv_walk_leave_piece(&resumed);
        }
        kv_walk_enter_piece(&resumed, &after, &span);
        assert_field_equal(span.start, "");
        assert_field_equal(span.hash_start, "8");
    }
    arena_free(&arena);
}

/* A name that ends in `/` is a common prefix. */
static void merge(struct kv_page *page, const char *const *names, size_t count, const char *stop)
{
    struct arena arena = {0};
    KvResult *result = KV_NEW(&arena, result);
    result->stopped_after = slice_to_field(TEXT(stop));
    result->items = ARENA_ARRAY(&arena, KvItem *, count);
    for (size_t i = 0; i < count; i++) {
        KvItem *item = result->items[result->n_items++] = KV_NEW(&arena, item);
        item->key = slice_to_field(TEXT(names[i]));
        item->common_prefix = names[i][item->key.len - 1] == '/';
    }
    kv_page_merge(page, result);
    arena_free(&arena);
}

static void reverse_page_keeps_a_common_prefix_that_its_horizon_lies_in(void **state)
{
    (void)state;
    struct kv_page page = {.reverse = true, .max_items = 10, .max_bytes = MIB};
    merge(&page, (const char *[]){"d/", "c", "b/", "a"}, 4, "");
    merge(&page, (const char *[]){"d/"}, 1, "b/deleted");

    assert_int_equal(page.count, 3);
    assert_field_equal(page.items[2]->key, "b/");
    kv_page_free(&page);
}

static void only_a_recorded_refusal_is_certain_after_a_lost_attempt(void **state)
{
    (void)state;
    struct status success = {0};
    struct host_reply reply = {.status = &success, .after_lost_attempt = true};
    KvRequest request = FLOTILLA__DISK__V1__KV_REQUEST__INIT;
    request.action_case = KV_ACTION(REVOKE_LEASE);
    KvOutcome outcome = FLOTILLA__DISK__V1__KV_OUTCOME__INIT;
    outcome.reason = REASON_TOO_LARGE;

    struct status status;
    assert_false(kv_check_outcome(&reply, &request, &outcome, &status));
    assert_int_equal(status.reason, REASON_OUTCOME_UNKNOWN);
    outcome.recorded = true;
    assert_false(kv_check_outcome(&reply, &request, &outcome, &status));
    assert_int_equal(status.reason, REASON_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reverse_walk_goes_on_after_its_shard_has_split),
        cmocka_unit_test(hashed_walk_meets_each_key_once_after_a_split_or_a_merge),
        cmocka_unit_test(reverse_page_keeps_a_common_prefix_that_its_horizon_lies_in),
        cmocka_unit_test(only_a_recorded_refusal_is_certain_after_a_lost_attempt),
    };
    return cmocka_run_group_tests_name("kv_routing", tests, NULL, NULL);
}
