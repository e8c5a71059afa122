/* Shows what the catalog keeps of a source: its identity, labels, metadata, seal and mirror mark.
 */
#include <stdio.h>

#include "flotilla/disk/v1/settings.pb-c.h"
#include "tests/unit/machines/catalog_fixture.h"

#define SEAL(name) FLOTILLA__DISK__V1__SEAL__SEAL_##name

typedef Flotilla__Disk__V1__CatalogCommand__ChangeSource ChangeSource;
typedef Flotilla__Disk__V1__CatalogSource Source;
typedef Flotilla__Disk__V1__SourceLabel Label;

enum { GROUP_ID = 3, KEYSPACE_ID = 2, LOWER_ID = 4, UPPER_ID = 5 };

static struct catalog *catalog;

static ProtobufCBinaryData field_of(const char *text)
{
    return slice_to_field(slice_from_text(text));
}

/* Two shards, which meet at "m". */
static KeyspaceSpec *make_two_shards(void)
{
    KeyspaceSpec *spec = make_keyspace_spec(catalog, 0);
    spec->split_at = ARENA_NEW(&catalog->arena, ProtobufCBinaryData);
    spec->split_at[spec->n_split_at++] = field_of("m");
    return spec;
}

static int set_up(void **state)
{
    (void)state;
    catalog = found(3);
    catalog->fixture->clock_ms = 500;
    assert_int_equal(create_group_on(catalog, "events", "123"), GROUP_ID);
    assert_int_equal(create_keyspace(catalog, "users", make_two_shards()), REASON_OK);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    destroy(catalog);
    return 0;
}

/* As it is stored, which a reopening announces. */
static const Source *load_keyspace_source(uint64_t id)
{
    reopen(catalog);
    VECTOR_FOREACH (change, &catalog->changes) {
        if ((*change)->what_case == WHAT(KEYSPACE) && (*change)->keyspace->id == id) {
            return (*change)->keyspace->source;
        }
    }
    fail();
    abort();
}

static ChangeSource *make_change(uint64_t group_id, uint64_t keyspace_id)
{
    ChangeSource *change = NEW(catalog, catalog_command__change_source);
    change->group_id = group_id;
    change->keyspace_id = keyspace_id;
    change->labels = ARENA_ARRAY(&catalog->arena, Label *, LIMIT_LABELS + 1);
    return change;
}

static ChangeSource *with_label(ChangeSource *change, const char *name, const char *value)
{
    Label *label = NEW(catalog, source_label);
    label->name = arena_string(&catalog->arena, name);
    label->value = arena_string(&catalog->arena, value);
    change->labels[change->n_labels++] = label;
    return change;
}

static enum reason send_change(ChangeSource *change)
{
    return apply_checked(catalog, COMMAND(CHANGE_SOURCE, .change_source = change));
}

static enum reason seal(uint64_t group_id, uint64_t keyspace_id, Flotilla__Disk__V1__Seal step)
{
    ChangeSource *change = make_change(group_id, keyspace_id);
    change->seal = step;
    return send_change(change);
}

static void assert_labels(const Source *source, const char *expected)
{
    char text[256] = "";
    for (size_t i = 0; i < source->n_labels; i++) {
        size_t used = strlen(text);
        (void)snprintf(text + used, sizeof(text) - used, "%s%s=%s", i > 0 ? " " : "",
                       source->labels[i]->name, source->labels[i]->value);
    }
    assert_string_equal(text, expected);
}

static void each_source_has_its_own_identity_and_the_time_of_its_making(void **state)
{
    (void)state;
    const Source *first = catalog->groups[GROUP_ID]->source;
    assert_int_equal(first->anchor_time_ms, MACHINE_FIXTURE_WALL_MS + 500);
    assert_int_equal(load_keyspace_source(CATALOG_DEFAULT_KEYSPACE_ID)->anchor_time_ms, 0);
    assert_null(catalog->groups[LOWER_ID]->source);

    /* Not even a namesake that is made with the same seed has it. */
    assert_int_equal(remove_group(catalog, GROUP_ID), REASON_OK);
    catalog->next_seed = 0;
    uint64_t namesake_id = create_group_on(catalog, "events", "123");
    const Source *sources[] = {first, catalog->groups[namesake_id]->source,
                               load_keyspace_source(KEYSPACE_ID),
                               load_keyspace_source(CATALOG_DEFAULT_KEYSPACE_ID)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        assert_int_equal(sources[i]->identity.len, CATALOG_IDENTITY_BYTES);
        for (size_t j = 0; j < i; j++) {
            assert_memory_not_equal(sources[i]->identity.data, sources[j]->identity.data,
                                    CATALOG_IDENTITY_BYTES);
        }
    }
}

static void labels_are_kept_in_order_and_only_a_difference_is_a_revision(void **state)
{
    (void)state;
    ChangeSource *change = with_label(with_label(make_change(GROUP_ID, 0), "z", "1"), "a", "2");
    change->sets_metadata = true;
    change->metadata = field_of("schema");
    assert_int_equal(send_change(change), REASON_OK);
    assert_labels(catalog->groups[GROUP_ID]->source, "a=2 z=1");
    assert_int_equal(send_change(change), REASON_OK);
    assert_int_equal(catalog->changes.count, 0);
    assert_int_equal(catalog->groups[GROUP_ID]->source->revision, 2);

    change = with_label(with_label(make_change(GROUP_ID, 0), "z", ""), "m", "3");
    change->removed_labels = (char *[]){"a", "absent", "m"};
    change->n_removed_labels = 3;
    assert_int_equal(send_change(change), REASON_OK);
    reopen(catalog);
    const Source *source = catalog->groups[GROUP_ID]->source;
    assert_labels(source, "m=3 z=");
    assert_slice_equal(slice_from_field(source->metadata), slice_from_text("schema"));

    change = with_label(make_change(GROUP_ID, 0), "only", "4");
    change->clears_labels = change->sets_metadata = true;
    assert_int_equal(send_change(change), REASON_OK);
    assert_labels(catalog->groups[GROUP_ID]->source, "only=4");
    assert_int_equal(catalog->groups[GROUP_ID]->source->metadata.len, 0);
}

static void change_beyond_a_bound_or_of_no_source_is_refused_whole(void **state)
{
    (void)state;
    ChangeSource *full = make_change(0, KEYSPACE_ID);
    for (size_t i = 0; i < LIMIT_LABELS; i++) {
        with_label(full, (char[]){'k', (char)('a' + i / 8), (char)('a' + i % 8), '\0'}, "v");
    }
    assert_int_equal(send_change(full), REASON_OK);
    assert_int_equal(send_change(with_label(make_change(0, KEYSPACE_ID), "kaa", "w")), REASON_OK);
    assert_int_equal(send_change(with_label(make_change(0, KEYSPACE_ID), "more", "")),
                     REASON_TOO_LARGE);

    static char large[LIMIT_METADATA_BYTES + 2];
    memset(large, 'x', LIMIT_LABEL_VALUE_BYTES + 1);
    assert_int_equal(send_change(with_label(make_change(GROUP_ID, 0), "a", large)),
                     REASON_TOO_LARGE);
    memset(large, 'x', LIMIT_METADATA_BYTES + 1);
    ChangeSource *change = with_label(make_change(GROUP_ID, 0), "a", "1");
    change->sets_metadata = true;
    change->metadata = field_of(large);
    assert_int_equal(send_change(change), REASON_TOO_LARGE);

    ChangeSource *invalid[] = {with_label(make_change(GROUP_ID, 0), "no spaces", ""),
                               with_label(make_change(GROUP_ID, 0), "a", "\xff"),
                               with_label(with_label(make_change(GROUP_ID, 0), "a", "1"), "a", "2"),
                               make_change(0, 0),
                               make_change(GROUP_ID, KEYSPACE_ID),
                               make_change(LOWER_ID, 0),
                               make_change(CATALOG_GROUP_ID, 0)};
    for (size_t i = 0; i < COUNT_OF(invalid); i++) {
        assert_int_equal(send_change(invalid[i]), REASON_INVALID_ARGUMENT);
    }
    assert_int_equal(seal(GROUP_ID, 0, SEAL(COMPLETE) + 1), REASON_INVALID_ARGUMENT);
    assert_int_equal(seal(0, CATALOG_DEFAULT_KEYSPACE_ID, SEAL(BEGUN)), REASON_INVALID_ARGUMENT);
    assert_int_equal(send_change(make_change(99, 0)), REASON_NOT_FOUND);
    assert_int_equal(send_change(make_change(0, 99)), REASON_NOT_FOUND);
}

static void seal_never_goes_back(void **state)
{
    (void)state;
    assert_int_equal(seal(GROUP_ID, 0, SEAL(COMPLETE)), REASON_OK);
    assert_int_equal(seal(GROUP_ID, 0, SEAL(BEGUN)), REASON_OK);
    assert_int_equal(send_change(with_label(make_change(GROUP_ID, 0), "a", "1")), REASON_OK);
    assert_int_equal(catalog->groups[GROUP_ID]->source->seal, SEAL(COMPLETE));
}

static void seal_lets_a_merge_end_before_it_is_complete_and_lets_none_begin(void **state)
{
    (void)state;
    assert_int_equal(set_boundary(catalog, UPPER_ID, false), REASON_OK);
    assert_int_equal(begin_merge(catalog, LOWER_ID, UPPER_ID), REASON_OK);
    uint64_t merge_id = catalog->result->reshaping_id;
    assert_int_equal(seal(0, KEYSPACE_ID, SEAL(BEGUN)), REASON_OK);
    assert_int_equal(seal(0, KEYSPACE_ID, SEAL(COMPLETE)), REASON_PRECONDITION_FAILED);

    assert_int_equal(end_reshaping(catalog, LOWER_ID, merge_id, true), REASON_OK);
    assert_int_equal(begin_merge(catalog, LOWER_ID, UPPER_ID), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "sealed");
    assert_int_equal(begin_split(catalog, LOWER_ID, "c"), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "sealed");
    assert_int_equal(seal(0, KEYSPACE_ID, SEAL(COMPLETE)), REASON_OK);
    assert_int_equal(load_keyspace_source(KEYSPACE_ID)->seal, SEAL(COMPLETE));
}

static Source *make_original(const char *identity)
{
    Source *original = NEW(catalog, catalog_source);
    original->identity = field_of(identity);
    original->anchor_time_ms = 42;
    original->metadata = field_of("theirs");
    original->labels = with_label(with_label(make_change(0, 0), "b", "1"), "a", "2")->labels;
    original->n_labels = 2;
    original->seal = SEAL(COMPLETE);
    return original;
}

static enum reason create_mirror(char *name, Source *original)
{
    Flotilla__Disk__V1__CatalogCommand__CreateGroup *create =
        NEW(catalog, catalog_command__create_group);
    create->name = name;
    create->spec = make_group_spec(catalog, 3);
    create->original = original;
    return apply_checked(catalog, COMMAND(CREATE_GROUP, .create_group = create));
}

static void mirror_is_like_its_original_and_changes_only_by_copies_until_promoted(void **state)
{
    (void)state;
    Source *original = make_original("0123456789abcdef");
    assert_int_equal(create_mirror("copy", original), REASON_OK);
    uint64_t id = catalog->result->id;
    const Source *source = catalog->groups[id]->source;
    assert_memory_equal(source->identity.data, "0123456789abcdef", CATALOG_IDENTITY_BYTES);
    assert_int_equal(source->anchor_time_ms, 42);
    assert_labels(source, "a=2 b=1");
    assert_slice_equal(slice_from_field(source->metadata), slice_from_text("theirs"));
    assert_int_equal(source->seal, SEAL(UNSPECIFIED));
    const Flotilla__Disk__V1__LogSettings *settings =
        message_unpack(&flotilla__disk__v1__log_settings__descriptor,
                       slice_from_field(catalog->groups[id]->origin->settings), &catalog->arena);
    assert_true(settings->mirror);

    ChangeSource *own = with_label(make_change(id, 0), "a", "own");
    ChangeSource *copied = with_label(make_change(id, 0), "a", "copied");
    copied->copied = true;
    copied->original_revision = 3;
    ChangeSource *late = with_label(make_change(id, 0), "a", "late");
    late->copied = true;
    late->original_revision = 2;
    assert_int_equal(send_change(own), REASON_PRECONDITION_FAILED);
    assert_int_equal(seal(id, 0, SEAL(BEGUN)), REASON_PRECONDITION_FAILED);
    assert_int_equal(send_change(copied), REASON_OK);
    assert_int_equal(send_change(late), REASON_OK);
    assert_labels(catalog->groups[id]->source, "a=copied b=1");

    ChangeSource *promotion = make_change(id, 0);
    promotion->promotes = true;
    assert_int_equal(send_change(promotion), REASON_OK);
    assert_int_equal(send_change(own), REASON_OK);
    assert_int_equal(send_change(copied), REASON_PRECONDITION_FAILED);
    assert_labels(catalog->groups[id]->source, "a=own b=1");
    assert_int_equal(create_mirror("copy", original), REASON_ALREADY_EXISTS);
}

static void mirror_is_never_taken_for_another_source_of_its_name(void **state)
{
    (void)state;
    assert_int_equal(create_mirror("copy", make_original("short")), REASON_INVALID_ARGUMENT);
    assert_int_equal(create_mirror("copy", make_original("0123456789abcdef")), REASON_OK);
    assert_int_equal(create_mirror("copy", make_original("0123456789abcdef")), REASON_OK);
    assert_true(catalog->result->already_existed);
    assert_int_equal(create_mirror("copy", make_original("fedcba9876543210")),
                     REASON_ALREADY_EXISTS);
    Source *twin = make_original("0123456789abcdef");
    twin->original_lineage = field_of("another history.");
    assert_int_equal(create_mirror("copy", twin), REASON_LINEAGE_MISMATCH);
    assert_int_equal(create_mirror("copy", NULL), REASON_ALREADY_EXISTS);
    assert_int_equal(create_mirror("plain", NULL), REASON_OK);
    assert_int_equal(create_mirror("plain", catalog->groups[catalog->result->id]->source),
                     REASON_ALREADY_EXISTS);
}

static void mirror_of_a_keyspace_merges_like_any_other(void **state)
{
    (void)state;
    Flotilla__Disk__V1__CatalogCommand__CreateKeyspace *create =
        NEW(catalog, catalog_command__create_keyspace);
    create->name = "copy";
    create->spec = make_two_shards();
    create->original = make_original("0123456789abcdef");
    assert_int_equal(apply(catalog, COMMAND(CREATE_KEYSPACE, .create_keyspace = create)),
                     REASON_OK);
    assert_true(load_keyspace_source(catalog->result->id)->mirror);
    assert_int_equal(set_boundary(catalog, UPPER_ID + 2, false), REASON_OK);
    assert_int_equal(begin_merge(catalog, LOWER_ID + 2, UPPER_ID + 2), REASON_OK);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(each_source_has_its_own_identity_and_the_time_of_its_making),
        TEST(labels_are_kept_in_order_and_only_a_difference_is_a_revision),
        TEST(change_beyond_a_bound_or_of_no_source_is_refused_whole),
        TEST(seal_never_goes_back),
        TEST(seal_lets_a_merge_end_before_it_is_complete_and_lets_none_begin),
        TEST(mirror_is_like_its_original_and_changes_only_by_copies_until_promoted),
        TEST(mirror_is_never_taken_for_another_source_of_its_name),
        TEST(mirror_of_a_keyspace_merges_like_any_other),
    };
    return cmocka_run_group_tests_name("catalog sources", tests, NULL, NULL);
}
