/* Shows which shard gets which keys after a recovery. */
#include "groups/routing/recovery/tiling.h"

#include <stdio.h>

#include "base/macros.h"
#include "tests/support/unit.h"

/* Bounds are single letters, with `-` for none. A range of NULL is no range. */
struct shard {
    enum claim_standing standing;
    const char *listed;
    const char *own; /* A third letter is the end of the child's range. */
    uint64_t reshaping_id;
    bool frozen;
    const char *outcome;
};

static struct slice get_bound(const char *letter)
{
    return *letter == '-' ? SLICE_EMPTY : slice_make(letter, 1);
}

static void append_range(char *text, struct key_span range)
{
    sprintf(text + strlen(text), "%c%c", range.start.size > 0 ? range.start.data[0] : '-',
            range.end.size > 0 ? range.end.data[0] : '-');
}

static KvShape *make_shape(const struct shard *shard, struct arena *arena)
{
    KvShape *shape = KV_NEW(arena, shape);
    shape->range_start = slice_to_field(get_bound(shard->own));
    shape->range_end = slice_to_field(get_bound(shard->own + 1));
    shape->reshaping_id = shard->reshaping_id;
    shape->phase = shard->frozen ? KV_PHASE(FROZEN) : KV_PHASE(DONE);
    if (shard->own[2] != '\0') {
        shape->phase = KV_PHASE(HANDING_OVER);
        shape->child_range_end = slice_to_field(get_bound(shard->own + 2));
    }
    return shape;
}

static void check(const struct shard *shards, size_t count, const char *expected_gaps)
{
    struct arena arena = {0};
    struct claim *claims = ARENA_ARRAY(&arena, struct claim, count);
    for (size_t i = 0; i < count; i++) {
        const struct shard *shard = &shards[i];
        claims[i] = (struct claim){i + 2, shard->standing, shard->listed != NULL,
                                   .shape = shard->own != NULL ? make_shape(shard, &arena) : NULL};
        if (shard->listed != NULL) {
            claims[i].listed_range =
                (struct key_span){get_bound(shard->listed), get_bound(shard->listed + 1)};
        }
    }
    struct gaps gaps = tiling_settle(claims, count, &arena);
    char text[16] = "";
    for (size_t i = 0; i < gaps.count; i++) {
        append_range(text, gaps.items[i]);
    }
    assert_string_equal(text, expected_gaps);
    for (size_t i = 0; i < count; i++) {
        text[0] = '\0';
        if (claims[i].wins) {
            append_range(text, claims[i].range);
        }
        assert_string_equal(text, shards[i].outcome);
    }
    arena_free(&arena);
}

#define CHECK(gaps, ...)                              \
    do {                                              \
        const struct shard shards_[] = {__VA_ARGS__}; \
        check(shards_, COUNT_OF(shards_), gaps);      \
    } while (0)

static void a_parent_that_missed_its_split_is_clipped(void **state)
{
    (void)state;
    CHECK("", {CLAIM_RECOVERED, "-m", "--", 0, false, "-m"},
          {CLAIM_RECOVERED, "m-", "m-", 1, false, "m-"});
    CHECK("", {CLAIM_RECOVERED, "-m", "-m-", 1, false, "-m"},
          {CLAIM_RECOVERED, "m-", "m-", 1, false, "m-"});
    CHECK("", {CLAIM_RECOVERED, "-m", "--", 0, false, "-m"}, {CLAIM_FIXED, "m-", .outcome = "m-"});
}

static void it_keeps_what_a_lost_child_had_if_it_still_holds_that(void **state)
{
    (void)state;
    CHECK("", {CLAIM_RECOVERED, "-m", "--", 0, false, "--"}, {CLAIM_GONE, "m-", .outcome = ""});
    CHECK("", {CLAIM_LIVE, "-m", "-m-", 1, false, "--"}, {CLAIM_GONE, "m-", .outcome = ""});
    CHECK("m-", {CLAIM_RECOVERED, "-m", "-m", 1, false, "-m"}, {CLAIM_GONE, "m-", .outcome = ""});
}

static void a_shard_has_one_range_and_prefers_the_catalogs(void **state)
{
    (void)state;
    CHECK("-c", {CLAIM_GONE, "-c", .outcome = ""}, {CLAIM_FIXED, "cm", .outcome = "cm"},
          {CLAIM_RECOVERED, "m-", "--", 0, false, "m-"});
}

static void a_merge_stands_if_the_keeper_has_the_keys(void **state)
{
    (void)state;
    CHECK("", {CLAIM_RECOVERED, "-m", "--", 5, false, "--"}, {CLAIM_LIVE, "m-", "m-", 5, true, ""});
    CHECK("", {CLAIM_LIVE, "-m", "--", 5, false, "--"},
          {CLAIM_RECOVERED, "m-", "m-", 1, false, ""});
}

static void and_otherwise_the_donor_goes_on_even_if_it_had_merged(void **state)
{
    (void)state;
    CHECK("", {CLAIM_RECOVERED, "--", "-m", 1, false, "-m"},
          {CLAIM_LIVE, NULL, "m-", 5, true, "m-"});
    /* The keeper is so far behind that it has not even split the donor off. */
    CHECK("", {CLAIM_RECOVERED, "--", "--", 0, false, "-m"},
          {CLAIM_LIVE, NULL, "m-", 5, true, "m-"});
}

static void an_adopted_merge_that_was_aborted_takes_no_keys(void **state)
{
    (void)state;
    CHECK("", {CLAIM_RECOVERED, "-m", "--", 5, false, "-m"},
          {CLAIM_RECOVERED, "m-", "m-", 5, false, "m-"});
    CHECK("", {CLAIM_RECOVERED, "-m", "--", 5, false, "-m"},
          {CLAIM_LIVE, "m-", "m-", 1, false, "m-"});
}

static void a_keyspace_without_survivors_is_one_gap(void **state)
{
    (void)state;
    CHECK("--", {CLAIM_GONE, "-m", .outcome = ""}, {CLAIM_GONE, "m-", .outcome = ""});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parent_that_missed_its_split_is_clipped),
        cmocka_unit_test(it_keeps_what_a_lost_child_had_if_it_still_holds_that),
        cmocka_unit_test(a_shard_has_one_range_and_prefers_the_catalogs),
        cmocka_unit_test(a_merge_stands_if_the_keeper_has_the_keys),
        cmocka_unit_test(and_otherwise_the_donor_goes_on_even_if_it_had_merged),
        cmocka_unit_test(an_adopted_merge_that_was_aborted_takes_no_keys),
        cmocka_unit_test(a_keyspace_without_survivors_is_one_gap),
    };
    return cmocka_run_group_tests_name("tiling", tests, NULL, NULL);
}
