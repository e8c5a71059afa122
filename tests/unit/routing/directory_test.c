/* Shows how a loop's copy of the catalog follows the announced changes. */
#include <stdio.h>

#include "base/macros.h"
#include "base/message.h"
#include "groups/routing/directory.h"
#include "tests/support/unit.h"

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

static void add_node(struct directory *directory, uint64_t id, char *name)
{
    Flotilla__Disk__V1__CatalogNode node = FLOTILLA__DISK__V1__CATALOG_NODE__INIT;
    node.id = id;
    node.name = name;
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE;
    change.node = &node;
    directory_apply(directory, &change);
}

/* Its one voter is on node 2, and its epoch is ten times its id. */
static void add_group(struct directory *directory, uint64_t id, char *name)
{
    Flotilla__Disk__V1__Lineage lineage = FLOTILLA__DISK__V1__LINEAGE__INIT;
    lineage.epoch = 10 * id;
    Flotilla__Disk__V1__Member member = FLOTILLA__DISK__V1__MEMBER__INIT;
    member.node_id = 2;
    member.voter = true;
    Flotilla__Disk__V1__Member *members[] = {&member};
    Flotilla__Disk__V1__GroupOrigin origin = FLOTILLA__DISK__V1__GROUP_ORIGIN__INIT;
    origin.id = id;
    origin.lineage = &lineage;
    origin.members = members;
    origin.n_members = COUNT_OF(members);
    Flotilla__Disk__V1__CatalogGroup group = FLOTILLA__DISK__V1__CATALOG_GROUP__INIT;
    group.name = name;
    group.origin = &origin;
    Flotilla__Disk__V1__CatalogChange change = FLOTILLA__DISK__V1__CATALOG_CHANGE__INIT;
    change.what_case = FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP;
    change.group = &group;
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
    keyspace.shards = ARENA_ARRAY(&arena, Flotilla__Disk__V1__CatalogShard *, count);
    keyspace.n_shards = count;
    for (size_t i = 0; i < count; i++) {
        char shard_name[64];
        (void)snprintf(shard_name, sizeof(shard_name), "%s:%zu", name, i);
        add_group(directory, 100 * id + i, shard_name);
        keyspace.shards[i] = message_create(&flotilla__disk__v1__catalog_shard__descriptor, &arena);
        keyspace.shards[i]->group_id = 100 * id + i;
        keyspace.shards[i]->range_start =
            slice_to_field(arena_copy(&arena, slice_from_text(starts[i])));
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
    add_node(directory, 1, "n1");
    add_node(directory, 3, "n3");
    add_node(directory, 1, "n1");

    assert_int_equal(directory_find_node(directory, "n3")->id, 3);
    assert_string_equal(directory_get_node(directory, 1)->name, "n1");
    assert_null(directory_find_node(directory, "n2"));
    assert_null(directory_get_node(directory, 2));
    assert_int_equal(directory_next_node(directory, 0)->id, 1);
    assert_int_equal(directory_next_node(directory, 1)->id, 3);
    assert_null(directory_next_node(directory, 3));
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
