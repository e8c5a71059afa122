/* Shows how a loop's copy of the catalog follows the announced changes. */
#include <stdio.h>

#include "base/macros.h"
#include "base/message.h"
#include "groups/machines/catalog/catalog_members.h"
#include "groups/routing/directory.h"
#include "tests/support/unit.h"
#include "tests/unit/routing/group_records.h"

static int set_up(void **state)
{
    *state = directory_create();
    return 0;
}

static int tear_down(void **state)
{
    directory_destroy(*state);
    return 0;
}

static void set_node(struct directory *directory, uint64_t id, char *name, bool retired)
{
    Flotilla__Disk__V1__CatalogNode node = FLOTILLA__DISK__V1__CATALOG_NODE__INIT;
    node.id = id;
    node.name = name;
    node.state = retired ? FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED
                         : FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE;
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE;
    change.node = &node;
    directory_apply(directory, &change);
}

static void remove_group(struct directory *directory, uint64_t id)
{
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID;
    change.removed_group_id = id;
    directory_apply(directory, &change);
}

/* Shard i starts at starts[i], and is group 100 * id + i. */
static void add_keyspace(struct directory *directory, uint64_t id, char *name,
                         const char *const *starts, size_t count)
{
    struct arena arena = {0};
    Flotilla__Disk__V1__CatalogKeyspace keyspace = FLOTILLA__DISK__V1__CATALOG_KEYSPACE__INIT;
    keyspace.id = id;
    keyspace.name = name;
    keyspace.spec = message_create(&flotilla__disk__v1__keyspace_spec__descriptor, &arena);
    keyspace.spec->layout = message_create(&flotilla__disk__v1__key_layout__descriptor, &arena);
    keyspace.spec->history = message_create(&flotilla__disk__v1__retention__descriptor, &arena);
    for (size_t i = count; i-- > 0;) {
        char shard_name[64];
        (void)snprintf(shard_name, sizeof(shard_name), "%s:%zu", name, i);
        add_shard(directory, 100 * id + i, shard_name, id, starts[i],
                  i + 1 < count ? starts[i + 1] : "");
    }
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE;
    change.keyspace = &keyspace;
    directory_apply(directory, &change);
    arena_free(&arena);
}

static void nodes_are_found_by_name_and_id_and_listed_in_order(void **state)
{
    struct directory *directory = *state;
    set_node(directory, 1, "n1", false);
    set_node(directory, 2, "n2", false);
    set_node(directory, 3, "n3", false);
    set_node(directory, 2, "n2", true);

    assert_int_equal(directory_find_node(directory, "n3")->id, 3);
    assert_null(directory_find_node(directory, "n2"));
    assert_int_equal(directory_find_slot(directory, "n2")->id, 2);
    assert_null(directory_get_node(directory, 4));
    assert_int_equal(directory_next_node(directory, 0)->id, 1);
    assert_int_equal(directory_next_node(directory, 1)->id, 3);
    assert_int_equal(directory_next_any_node(directory, 1)->id, 2);
    assert_null(directory_next_node(directory, 3));

    set_node(directory, 4, "n2", false);
    assert_int_equal(directory_find_node(directory, "n2")->id, 4);
    assert_string_equal(directory_get_node(directory, 2)->name, "n2");
}

static void a_plan_is_reached_once_its_generation_members_and_timing_are_committed(void **state)
{
    struct directory *directory = *state;
    add_keyspace(directory, 1, "k", (const char *[]){""}, 1);
    const struct directory_group *shard = directory_get_keyspace(directory, 1)->shards[0].group;
    assert_true(shard->plan_reached);

    struct arena arena = {0};
    Flotilla__Disk__V1__CatalogGroup *record = make_group_record(100, "k:0", &arena);
    record->plan->generation = 2;
    announce_group(directory, record);
    assert_false(shard->plan_reached);

    record->committed->plan_generation = 2;
    catalog_replace_member(record, 2, 3, &arena);
    announce_group(directory, record);
    assert_false(shard->plan_reached);
    assert_true(directory_find_planned_member(shard, 3)->voter);
    assert_null(directory_find_member(shard, 3));

    record->committed->members[0]->node_id = 3;
    record->plan->timing = raft_timing_to_message(&(struct raft_timing){.generation = 2}, &arena);
    announce_group(directory, record);
    assert_false(shard->plan_reached);

    record->committed->timing = record->plan->timing;
    announce_group(directory, record);
    assert_true(shard->plan_reached);
    arena_free(&arena);
}

static void a_group_is_listed_as_alarmed_until_it_is_cleared_or_removed(void **state)
{
    struct directory *directory = *state;
    struct arena arena = {0};
    char *names[] = {"c", "b", "a"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Flotilla__Disk__V1__CatalogGroup *record = make_group_record(2 + i, names[i], &arena);
        record->committed->alarm_id = 70 + i;
        announce_group(directory, record);
        announce_group(directory, record);
    }
    assert_int_equal(directory_count_alarmed_groups(directory), 3);

    add_group(directory, 3, "b");
    assert_int_equal(directory_next_alarmed_group(directory, "")->alarm_id, 72);
    assert_string_equal(directory_next_alarmed_group(directory, "a")->name, "c");
    remove_group(directory, 2);
    assert_null(directory_next_alarmed_group(directory, "a"));
    arena_free(&arena);
}

static void a_name_passes_to_a_new_group_once_the_old_one_is_removed(void **state)
{
    struct directory *directory = *state;
    add_group(directory, 5, "events");
    add_group(directory, 5, "events");
    const struct directory_group *group = directory_find_group(directory, "events");
    assert_ptr_equal(group, directory_get_group(directory, 5));
    assert_int_equal(group->lineage.epoch, 50);
    assert_true(directory_find_member(group, 2)->voter);
    assert_null(directory_find_member(group, 1));
    assert_int_equal(directory_count_groups(directory), 1);

    remove_group(directory, 5);
    assert_null(directory_find_group(directory, "events"));

    /* A repeat of the removal does not touch the namesake. */
    add_group(directory, 6, "events");
    remove_group(directory, 5);
    assert_null(directory_get_group(directory, 5));
    assert_int_equal(directory_find_group(directory, "events")->id, 6);
}

static void a_list_goes_on_after_a_name_that_is_gone(void **state)
{
    struct directory *directory = *state;
    add_group(directory, 2, "c");
    add_group(directory, 3, "a");
    add_group(directory, 4, "b");
    assert_string_equal(directory_next_group(directory, "")->name, "a");
    assert_string_equal(directory_next_group(directory, "a")->name, "b");

    remove_group(directory, 4);
    assert_string_equal(directory_next_group(directory, "b")->name, "c");
    assert_null(directory_next_group(directory, "c"));
}

static void each_key_finds_the_shard_whose_range_holds_it(void **state)
{
    struct directory *directory = *state;
    const char *starts[] = {"", "d", "m", "mm", "t"};
    add_keyspace(directory, 1, "words", starts, COUNT_OF(starts));
    const struct directory_keyspace *keyspace = directory_find_keyspace(directory, "words");

    const struct {
        const char *key;
        uint64_t group_id;
    } cases[] = {{"", 100},   {"czz", 100}, {"d", 101}, {"m", 102},
                 {"ml", 102}, {"mm", 103},  {"t", 104}, {"\xff\xff", 104}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(directory_find_shard(keyspace, slice_from_text(cases[i].key))->group->id,
                         cases[i].group_id);
    }
    assert_slice_equal(keyspace->shards[2].range_end, slice_from_text("mm"));
    assert_int_equal(keyspace->shards[4].range_end.size, 0);
}

static void keyspaces_and_groups_have_separate_names(void **state)
{
    struct directory *directory = *state;
    const char *starts[] = {""};
    add_keyspace(directory, 1, "orders", starts, 1);
    add_group(directory, 7, "orders");
    assert_ptr_equal(directory_next_keyspace(directory, ""), directory_get_keyspace(directory, 1));

    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_KEYSPACE_ID;
    change.removed_keyspace_id = 1;
    directory_apply(directory, &change);
    assert_null(directory_find_keyspace(directory, "orders"));
    assert_int_equal(directory_count_keyspaces(directory), 0);
    assert_int_equal(directory_find_group(directory, "orders")->id, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(nodes_are_found_by_name_and_id_and_listed_in_order, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_plan_is_reached_once_its_generation_members_and_timing_are_committed, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_group_is_listed_as_alarmed_until_it_is_cleared_or_removed,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_name_passes_to_a_new_group_once_the_old_one_is_removed,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_list_goes_on_after_a_name_that_is_gone, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(each_key_finds_the_shard_whose_range_holds_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(keyspaces_and_groups_have_separate_names, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests_name("directory", tests, NULL, NULL);
}
