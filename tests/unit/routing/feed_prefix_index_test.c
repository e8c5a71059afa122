/* Shows that the index finds what comparing every key with every prefix would. */
#include "groups/routing/feed/prefix_index.h"

#include "base/macros.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"

enum { WATCHER_COUNT = 60, KEY_COUNT = 40, ROUND_COUNT = 200 };

struct watcher {
    struct prefix_watcher entry;
    struct slice prefix;
    bool added;
    uint64_t heard; /* A bit for each key. */
};

/* From so few bytes that prefixes nest and repeat. */
static struct slice draw_text(struct rng *rng, size_t max_size, struct arena *arena)
{
    static const uint8_t alphabet[] = {0, 'a', 0xFF};
    size_t size = rng_between(rng, 0, max_size);
    uint8_t *bytes = arena_bytes(arena, size + 1);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = alphabet[rng_below(rng, COUNT_OF(alphabet))];
    }
    return slice_make(bytes, size);
}

static void tell_watchers(const struct prefix_match *match)
{
    uint64_t keys = 0;
    size_t count = 0;
    for (const struct prefix_hit *hit = match->hits; hit != NULL; hit = hit->next, count++) {
        assert_true(hit->next == NULL || hit->key_number < hit->next->key_number);
        keys |= (uint64_t)1 << hit->key_number;
    }
    assert_true(count > 0);
    struct prefix_watcher *entry = NULL;
    LIST_FOREACH (entry, match->watchers, link) {
        struct watcher *watcher = CONTAINER_OF(entry, struct watcher, entry);
        assert_int_equal(watcher->heard, 0);
        watcher->heard = keys;
    }
}

static void check_matches(struct prefix_index *index, struct watcher *watchers, struct rng *rng,
                          struct arena *arena)
{
    struct slice keys[KEY_COUNT];
    for (size_t i = 0; i < KEY_COUNT; i++) {
        keys[i] = draw_text(rng, 6, arena);
    }
    for (const struct prefix_match *match = prefix_index_match(index, keys, KEY_COUNT, arena);
         match != NULL; match = match->next) {
        tell_watchers(match);
    }
    for (struct watcher *watcher = watchers; watcher < watchers + WATCHER_COUNT; watcher++) {
        uint64_t expected = 0;
        for (size_t i = 0; i < KEY_COUNT && watcher->added; i++) {
            expected |= (uint64_t)slice_starts_with(keys[i], watcher->prefix) << i;
        }
        assert_int_equal(watcher->heard, expected);
        watcher->heard = 0;
    }
}

static void each_watcher_gets_its_keys_once_and_in_order(void **state)
{
    (void)state;
    struct rng rng = {1};
    struct arena arena = {0};
    struct prefix_index index = {0};
    struct watcher watchers[WATCHER_COUNT] = {0};
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        check_matches(&index, watchers, &rng, &arena);
        for (size_t i = 0; i < 5; i++) {
            struct watcher *watcher = &watchers[rng_below(&rng, WATCHER_COUNT)];
            if (watcher->added) {
                prefix_index_remove(&index, &watcher->entry);
            } else {
                watcher->prefix = draw_text(&rng, 4, &arena);
                prefix_index_add(&index, &watcher->entry, watcher->prefix);
            }
            watcher->added = !watcher->added;
        }
    }
    for (size_t i = 0; i < WATCHER_COUNT; i++) {
        if (watchers[i].added) {
            prefix_index_remove(&index, &watchers[i].entry);
        }
    }
    assert_true(RB_EMPTY(&index.tree));
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_watcher_gets_its_keys_once_and_in_order),
    };
    return cmocka_run_group_tests_name("feed_prefix_index", tests, NULL, NULL);
}
