/* Shows which boundary a set of samples gives, and when a search for them ends. */
#include "groups/routing/reshape_key.h"

#include "groups/routing/router_parts.h"
#include "tests/support/unit.h"

struct weighed {
    const char *sort_key;
    uint64_t weight;
};

static struct split_key choose(const struct weighed *given, size_t count, bool hashed)
{
    struct arena arena = {0};
    KvSample **samples = ARENA_ARRAY(&arena, KvSample *, count);
    for (size_t i = 0; i < count; i++) {
        samples[i] = KV_NEW(&arena, sample);
        samples[i]->sort_key = slice_to_field(slice_from_text(given[i].sort_key));
        samples[i]->weight = given[i].weight;
    }
    struct split_key key = reshape_key_choose(samples, count, hashed);
    arena_free(&arena);
    return key;
}

static void key_is_the_shortest_that_halves_the_weight(void **state)
{
    (void)state;
    const struct weighed samples[] = {{"pear/", 30}, {"apple/", 40}, {"peach/", 5}, {"plum/", 20}};
    struct split_key key = choose(samples, COUNT_OF(samples), false);
    assert_slice_equal(key.at, slice_from_text("pear"));
    assert_int_equal(key.lower_weight, 45);
    assert_int_equal(key.upper_weight, 50);

    const struct weighed nested[] = {{"a", 1}, {"abc", 1}};
    assert_slice_equal(choose(nested, COUNT_OF(nested), false).at, slice_from_text("ab"));
}

static void hash_stays_whole(void **state)
{
    (void)state;
    const struct weighed samples[] = {{"11111111", 1}, {"22222222", 1}};
    assert_slice_equal(choose(samples, COUNT_OF(samples), true).at, slice_from_text("22222222"));
}

static void unit_is_never_divided(void **state)
{
    (void)state;
    const struct weighed samples[] = {{"big/", 50}, {"big/", 50}, {"small/", 1}};
    struct split_key key = choose(samples, COUNT_OF(samples), false);
    assert_slice_equal(key.at, slice_from_text("s"));
    assert_int_equal(key.upper_weight, 1);

    key = choose(samples, 2, false);
    assert_int_equal(key.at.size, 0);
    assert_int_equal(key.lower_weight, 100);
    assert_int_equal(choose(samples, 0, false).at.size, 0);
}

/* ---- Searches. The test stands in for the host, and for a shard that has no end. ---- */

enum { STEP_BYTES = 100 };

static uint64_t now_ms;
static struct host_request asked;
static struct split_key found;

void host_submit(struct host *host, const struct host_request *request)
{
    (void)host;
    asked = *request;
}

struct host *router_get_host(const struct router *router)
{
    return router->host;
}

static uint64_t read_clock(struct platform *platform)
{
    (void)platform;
    return now_ms;
}

static void take_key(void *context, const struct status *status, const struct split_key *key)
{
    (void)context;
    assert_true(status_is_ok(status));
    found = *key;
}

static void answer_step(uint8_t number)
{
    struct arena arena = {0};
    KvSample *sample = KV_NEW(&arena, sample);
    sample->sort_key = slice_to_field(slice_make(&number, 1));
    sample->weight = STEP_BYTES;
    KvReshapeReply *reply = KV_NEW(&arena, reshape_reply);
    reply->shape = KV_NEW(&arena, shape);
    reply->position = sample->sort_key;
    reply->samples = &sample;
    reply->n_samples = 1;
    asked.on_reply(asked.context, &(struct host_reply){.status = &(struct status){0},
                                                       .body = message_pack(&reply->base, &arena)});
    arena_free(&arena);
}

static void slow_search_goes_on_until_it_has_seen_enough(void **state)
{
    (void)state;
    enum { STEP_COUNT = 10 };
    struct router router = {.platform = &(struct platform){.now_ms = read_clock}};
    struct search_bounds bounds = {UINT64_MAX, (uint64_t)STEP_COUNT * STEP_BYTES};
    reshape_key_find(&router, 1, false, bounds, take_key, NULL);
    for (int step = 0; step < STEP_COUNT; step++) {
        assert_int_equal(found.lower_weight, 0);
        assert_int_equal(asked.deadline_ms, now_ms + RESHAPE_KEY_STEP_MS);
        now_ms += RESHAPE_KEY_STEP_MS / 2;
        answer_step(step);
    }
    assert_int_equal(found.lower_weight, bounds.max_bytes / 2);
    assert_int_equal(found.upper_weight, bounds.max_bytes / 2);

    bounds = (struct search_bounds){now_ms + 1, 1};
    reshape_key_find(&router, 1, false, bounds, take_key, NULL);
    assert_int_equal(asked.deadline_ms, bounds.deadline_ms);
    answer_step(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(key_is_the_shortest_that_halves_the_weight),
        cmocka_unit_test(hash_stays_whole),
        cmocka_unit_test(unit_is_never_divided),
        cmocka_unit_test(slow_search_goes_on_until_it_has_seen_enough),
    };
    return cmocka_run_group_tests_name("reshape_key", tests, NULL, NULL);
}
