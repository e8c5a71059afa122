/* Shows which tokens outlive recoveries. */
#include "groups/routing/token_fate.h"

#include "base/macros.h"
#include "base/message.h"
#include "groups/machines/catalog/catalog_breaks.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__Recovery Recovery;

enum { GROUP_ID = 5, GONE_GROUP_ID = 6, KEYSPACE_ID = 2, FIRST_EPOCH = 10 * GROUP_ID };

static struct arena arena;
static struct directory *directory;
static Group *record;

static int set_up(void **state)
{
    (void)state;
    directory = directory_create();
    record = make_group_record(GROUP_ID, "events", &arena);
    announce_group(directory, record);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    directory_destroy(directory);
    arena_free(&arena);
    return 0;
}

/* `starts` are the newest first. The epoch rises by one. */
static void recover(struct position kept, uint64_t committed_index, const struct position *starts,
                    size_t start_count)
{
    Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    Recovery *step = message_create(&flotilla__disk__v1__recovery__descriptor, &arena);
    step->predecessor = ARENA_NEW(&arena, Flotilla__Disk__V1__Lineage);
    *step->predecessor = *origin->lineage;
    step->kept_term = kept.term;
    step->kept_index = kept.index;
    step->committed_index = committed_index;
    step->term_starts = ARENA_ARRAY(&arena, Flotilla__Disk__V1__TermStart *, start_count);
    for (size_t i = 0; i < start_count; i++) {
        step->term_starts[i] = message_create(&flotilla__disk__v1__term_start__descriptor, &arena);
        step->term_starts[i]->term = starts[i].term;
        step->term_starts[i]->index = starts[i].index;
    }
    step->n_term_starts = start_count;

    Recovery **steps = ARENA_ARRAY(&arena, Recovery *, origin->n_recoveries + 1);
    steps[0] = step;
    for (size_t i = 0; i < origin->n_recoveries; i++) {
        steps[i + 1] = origin->recoveries[i];
    }
    origin->recoveries = steps;
    origin->recovery_count = ++origin->n_recoveries;
    origin->lineage->epoch++;
    announce_group(directory, record);
}

static struct token make_token(uint64_t epoch, uint64_t term, uint64_t index)
{
    return (struct token){.lineage = {record->origin->lineage->cluster_id, epoch},
                          .group_id = GROUP_ID,
                          .position = {term, index},
                          .keyspace_id = KEYSPACE_ID};
}

static enum token_fate find_fate(uint64_t epoch, uint64_t term, uint64_t index)
{
    struct token token = make_token(epoch, term, index);
    return token_find_fate(&token, directory_get_group(directory, GROUP_ID));
}

static void an_entry_must_be_kept_with_its_term(void **state)
{
    (void)state;
    recover((struct position){4, 20}, 10, (struct position[]){{4, 15}, {2, 10}}, 2);

    assert_int_equal(find_fate(FIRST_EPOCH, 1, 3), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH, 2, 14), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH, 4, 15), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH, 4, 20), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH, 4, 21), TOKEN_LOST);
    assert_int_equal(find_fate(FIRST_EPOCH, 2, 15), TOKEN_LOST);
    assert_int_equal(find_fate(FIRST_EPOCH, 3, 14), TOKEN_LOST);
    assert_int_equal(find_fate(FIRST_EPOCH, 5, 18), TOKEN_LOST);
    assert_int_equal(find_fate(FIRST_EPOCH + 1, 5, 21), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH + 2, 1, 3), TOKEN_FOREIGN);
}

static void an_entry_whose_term_is_forgotten_must_be_known_as_committed(void **state)
{
    (void)state;
    recover((struct position){40, 60}, 10, (struct position[]){{40, 50}}, 1);

    assert_int_equal(find_fate(FIRST_EPOCH, 2, 10), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH, 2, 11), TOKEN_LOST);
}

static void a_second_recovery_brings_nothing_back_and_may_keep_less(void **state)
{
    (void)state;
    recover((struct position){2, 20}, 20, (struct position[]){{2, 20}}, 1);
    /* The new lineage uses term 3 and index 21, as the lost voters had. */
    recover((struct position){3, 30}, 30, (struct position[]){{3, 30}}, 1);

    assert_int_equal(find_fate(FIRST_EPOCH, 2, 20), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH, 3, 25), TOKEN_LOST);
    assert_int_equal(find_fate(FIRST_EPOCH + 1, 3, 25), TOKEN_KEPT);

    recover((struct position){2, 18}, 17, (struct position[]){{2, 17}}, 1);
    assert_int_equal(find_fate(FIRST_EPOCH, 2, 18), TOKEN_KEPT);
    assert_int_equal(find_fate(FIRST_EPOCH, 2, 20), TOKEN_LOST);
    assert_int_equal(find_fate(FIRST_EPOCH + 1, 3, 25), TOKEN_LOST);
}

static struct key_span span(const char *start, const char *end)
{
    return (struct key_span){slice_from_text(start), slice_from_text(end)};
}

static void a_token_of_another_shard_is_judged_where_its_keys_were_recovered(void **state)
{
    (void)state;
    recover((struct position){2, 20}, 20, (struct position[]){{2, 20}}, 1);
    Flotilla__Disk__V1__CatalogSource source = FLOTILLA__DISK__V1__CATALOG_SOURCE__INIT;
    catalog_note_break(&source, (struct renewal){.range = span("", "g")}, 1000, &arena);
    catalog_note_break(&source, (struct renewal){.range = span("g", "m"), .is_gap = true}, 1000,
                       &arena);
    struct directory_keyspace keyspace = {.id = KEYSPACE_ID, .source = &source};
    struct token kept = make_token(FIRST_EPOCH, 2, 20);
    struct token lost = make_token(FIRST_EPOCH, 2, 21);
    struct token orphan = kept;
    orphan.group_id = GONE_GROUP_ID;

    assert_true(token_is_kept_in_range(&kept, directory, &keyspace, span("c", "d")));
    assert_false(token_is_kept_in_range(&lost, directory, &keyspace, span("c", "d")));
    assert_false(token_is_kept_in_range(&orphan, directory, &keyspace, span("c", "d")));
    assert_false(token_is_kept_in_range(&kept, directory, &keyspace, span("h", "")));

    /* These keys left before the loss, with all that was written to them. */
    assert_true(token_is_kept_in_range(&lost, directory, &keyspace, span("m", "")));
    assert_true(token_is_kept_in_range(&orphan, directory, &keyspace, span("m", "")));

    orphan.revision = 1000;
    assert_true(token_is_kept_in_range(&orphan, directory, &keyspace, span("", "")));

    /* A rival recovery on other survivors has leapt too, and may have leapt further. */
    struct token rival = make_token(FIRST_EPOCH + 2, 3, 22);
    rival.revision = 2000;
    assert_false(token_is_kept_in_range(&rival, directory, &keyspace, span("c", "d")));
}

static void keys_that_fell_back_to_a_shard_keep_only_its_own_tokens(void **state)
{
    (void)state;
    recover((struct position){2, 20}, 20, (struct position[]){{2, 20}}, 1);
    struct token kept = make_token(FIRST_EPOCH, 2, 20);
    Flotilla__Disk__V1__CatalogSource source = FLOTILLA__DISK__V1__CATALOG_SOURCE__INIT;
    catalog_note_break(&source, (struct renewal){span("", "g"), false, kept.group_id}, 1000,
                       &arena);
    catalog_note_break(&source, (struct renewal){span("g", ""), false, GONE_GROUP_ID}, 1000,
                       &arena);
    struct directory_keyspace keyspace = {.id = KEYSPACE_ID, .source = &source};
    assert_true(token_is_kept_in_range(&kept, directory, &keyspace, span("c", "d")));
    assert_false(token_is_kept_in_range(&kept, directory, &keyspace, span("h", "i")));

    /* Once the two are one record, it cannot tell whose they were. */
    for (int i = 1; i < CATALOG_MAX_BREAKS; i++) {
        catalog_note_break(&source, (struct renewal){.range = span("x", "y")}, 1000 + i, &arena);
    }
    assert_false(token_is_kept_in_range(&kept, directory, &keyspace, span("c", "d")));
}

static void breaks_are_bounded_and_none_is_forgotten(void **state)
{
    (void)state;
    Flotilla__Disk__V1__CatalogSource source = FLOTILLA__DISK__V1__CATALOG_SOURCE__INIT;
    catalog_note_break(&source, (struct renewal){.range = span("", "a")}, 7, &arena);
    catalog_note_break(&source, (struct renewal){.range = span("a", "b")}, 7, &arena);
    assert_int_equal(source.n_breaks, 1);

    for (int i = 0; i < 2 * CATALOG_MAX_BREAKS; i++) {
        catalog_note_break(&source, (struct renewal){.range = span("x", "y")}, 10 + i, &arena);
    }
    assert_int_equal(source.n_breaks, CATALOG_MAX_BREAKS);
    struct directory_keyspace keyspace = {.id = KEYSPACE_ID, .source = &source};
    struct token orphan = {.group_id = GONE_GROUP_ID, .keyspace_id = KEYSPACE_ID, .revision = 6};
    assert_false(token_is_kept_in_range(&orphan, directory, &keyspace, span("a", "b")));
    assert_true(token_is_kept_in_range(&orphan, directory, &keyspace, span("y", "")));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_entry_must_be_kept_with_its_term),
        TEST(an_entry_whose_term_is_forgotten_must_be_known_as_committed),
        TEST(a_second_recovery_brings_nothing_back_and_may_keep_less),
        TEST(a_token_of_another_shard_is_judged_where_its_keys_were_recovered),
        TEST(keys_that_fell_back_to_a_shard_keep_only_its_own_tokens),
        TEST(breaks_are_bounded_and_none_is_forgotten),
    };
    return cmocka_run_group_tests_name("token_fate", tests, NULL, NULL);
}
