/* Shows how the catalog is founded, and which groups and keyspaces it accepts. */
#include <stdio.h>

#include "tests/unit/machines/catalog_fixture.h"

static const Change *get_change(const struct catalog *catalog, size_t position, int what)
{
    assert_true(position < catalog->changes.count);
    assert_int_equal(catalog->changes.items[position]->what_case, what);
    return catalog->changes.items[position];
}

static const Group *get_group(const struct catalog *catalog, size_t position)
{
    return get_change(catalog, position, WHAT(GROUP))->group;
}

static size_t count_voters(const Group *group)
{
    size_t count = 0;
    for (size_t i = 0; i < group->origin->n_members; i++) {
        count += group->origin->members[i]->voter;
    }
    return count;
}

static struct slice pack_changes(struct catalog *catalog)
{
    Flotilla__Disk__V1__CatalogNotice notice = FLOTILLA__DISK__V1__CATALOG_NOTICE__INIT;
    notice.changes = catalog->changes.items;
    notice.n_changes = catalog->changes.count;
    return message_pack(&notice.base, &catalog->arena);
}

static void a_new_catalog_holds_the_founders_itself_and_the_default_keyspace(void **state)
{
    (void)state;
    const size_t catalog_voters[] = {0, 1, 2, 3, 3, 5, 5, 5};
    for (size_t count = 1; count < COUNT_OF(catalog_voters); count++) {
        struct catalog *catalog = found(count);
        get_change(catalog, 0, WHAT(LOADING));
        assert_int_equal(get_change(catalog, count, WHAT(NODE))->node->id, count);

        const Group *itself = get_group(catalog, count + 1);
        assert_string_equal(itself->name, "catalog");
        assert_int_equal(itself->origin->n_members, count);
        assert_int_equal(count_voters(itself), catalog_voters[count]);

        const Group *shard = get_group(catalog, count + 2);
        assert_string_equal(shard->name, "default:0");
        assert_int_equal(count_voters(shard), MIN(count, 3));
        assert_int_equal(shard->origin->lineage->cluster_id, CLUSTER_ID);
        assert_int_equal(shard->plan->generation, 1);
        assert_int_equal(shard->plan->n_members, shard->origin->n_members);
        assert_int_equal(shard->committed->next_replica_id, shard->origin->n_members + 1);
        assert_true(
            get_change(catalog, count + 3, WHAT(KEYSPACE))->keyspace->spec->layout->no_split);
        assert_int_equal(get_change(catalog, count + 4, WHAT(LOADED))->loaded->next_group_id, 3);

        /* What was stored is what was announced. */
        struct slice at_founding = pack_changes(catalog);
        reopen(catalog);
        assert_slice_equal(pack_changes(catalog), at_founding);
        destroy(catalog);
    }
}

static void a_repeated_creation_succeeds_only_with_the_same_spec(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_int_equal(create_group(catalog, "events", make_group_spec(catalog, 0)), REASON_OK);
    assert_false(catalog->result->already_existed);
    uint64_t id = catalog->result->id;

    assert_int_equal(create_group(catalog, "events", make_group_spec(catalog, 3)), REASON_OK);
    assert_true(catalog->result->already_existed);
    assert_int_equal(catalog->result->id, id);
    assert_int_equal(catalog->changes.count, 0);

    GroupSpec *other = make_group_spec(catalog, 3);
    other->retention->max_bytes = 1;
    assert_int_equal(create_group(catalog, "events", other), REASON_ALREADY_EXISTS);
    assert_int_equal(create_group(catalog, "catalog", other), REASON_ALREADY_EXISTS);

    assert_int_equal(create_keyspace(catalog, "events", make_keyspace_spec(catalog, 2)), REASON_OK);
    assert_int_equal(create_keyspace(catalog, "events", make_keyspace_spec(catalog, 2)), REASON_OK);
    assert_true(catalog->result->already_existed);
    assert_int_equal(create_keyspace(catalog, "events", make_keyspace_spec(catalog, 3)),
                     REASON_ALREADY_EXISTS);
    destroy(catalog);
}

static void an_id_is_never_reused_and_a_late_removal_spares_a_namesake(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    create_group(catalog, "events", make_group_spec(catalog, 0));
    const Flotilla__Disk__V1__GroupOrigin *old = get_group(catalog, 0)->origin;
    assert_int_equal(remove_group(catalog, old->id), REASON_OK);
    assert_int_equal(get_change(catalog, 0, WHAT(REMOVED_GROUP_ID))->removed_group_id, old->id);

    reopen(catalog);
    create_group(catalog, "events", make_group_spec(catalog, 0));
    const Flotilla__Disk__V1__GroupOrigin *new = get_group(catalog, 0)->origin;
    assert_true(new->id > old->id);
    assert_int_not_equal(new->lineage->epoch, old->lineage->epoch);

    assert_int_equal(remove_group(catalog, old->id), REASON_OK);
    assert_int_equal(catalog->changes.count, 0);
    destroy(catalog);
}

static void placement_remembers_loads_and_avoids_silent_nodes(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    /* The catalog is led by node 1, and `default` by node 2. */
    create_group(catalog, "a", make_group_spec(catalog, 1));
    assert_int_equal(get_group(catalog, 0)->origin->members[0]->node_id, 3);

    remove_group(catalog, catalog->result->id);
    reopen(catalog);
    create_group(catalog, "b", make_group_spec(catalog, 1));
    assert_int_equal(get_group(catalog, 0)->origin->members[0]->node_id, 3);

    catalog->silent_node_id = 1;
    create_group(catalog, "c", make_group_spec(catalog, 1));
    assert_int_equal(get_group(catalog, 0)->origin->members[0]->node_id, 2);
    destroy(catalog);
}

static void named_members_must_be_distinct_nodes_of_the_cluster(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    uint64_t voters[] = {3, 1};
    uint64_t learner = 3;
    GroupSpec *spec = make_group_spec(catalog, 0);
    spec->voter_node_ids = voters;
    spec->n_voter_node_ids = COUNT_OF(voters);
    spec->learner_node_ids = &learner;
    spec->n_learner_node_ids = 1;
    assert_int_equal(create_group(catalog, "g", spec), REASON_INVALID_ARGUMENT);
    learner = 4;
    assert_int_equal(create_group(catalog, "g", spec), REASON_INVALID_ARGUMENT);

    learner = 2;
    assert_int_equal(create_group(catalog, "g", spec), REASON_OK);
    Flotilla__Disk__V1__Member **members = get_group(catalog, 0)->origin->members;
    assert_true(members[0]->node_id == 3 && members[0]->voter);
    assert_true(members[1]->node_id == 1 && members[1]->voter);
    assert_true(members[2]->node_id == 2 && !members[2]->voter);
    destroy(catalog);
}

static void shards_cover_every_key_and_come_before_their_keyspace(void **state)
{
    (void)state;
    const uint32_t counts[] = {1, 3, CATALOG_MAX_SHARDS};
    for (size_t c = 0; c < COUNT_OF(counts); c++) {
        struct catalog *catalog = found(3);
        size_t count = counts[c];
        assert_int_equal(create_keyspace(catalog, "k", make_keyspace_spec(catalog, counts[c])),
                         REASON_OK);
        assert_true(count < CATALOG_MAX_SHARDS || catalog->notice_count > 1);
        const Flotilla__Disk__V1__CatalogKeyspace *keyspace =
            get_change(catalog, count, WHAT(KEYSPACE))->keyspace;

        struct slice end = SLICE_EMPTY;
        for (size_t i = 0; i < count; i++) {
            const Group *group = get_group(catalog, i);
            const Flotilla__Disk__V1__GroupOrigin *origin = group->origin;
            const Flotilla__Disk__V1__KvSettings *settings =
                message_unpack(&flotilla__disk__v1__kv_settings__descriptor,
                               slice_from_field(origin->settings), &catalog->arena);
            struct slice start = slice_from_field(settings->range_start);
            assert_int_equal(group->keyspace_id, keyspace->id);
            assert_true(slice_equal(slice_from_field(group->shard->range_start), start));
            assert_int_equal(group->shard->start_fixed, i > 0);
            assert_true(slice_equal(start, end));
            end = slice_from_field(settings->range_end);
            assert_true(i + 1 == count ? end.size == 0 : slice_compare(start, end) < 0);
        }

        /* A removal goes the other way round. */
        assert_int_equal(remove_keyspace(catalog, keyspace->id), REASON_OK);
        get_change(catalog, 0, WHAT(REMOVED_KEYSPACE_ID));
        get_change(catalog, count, WHAT(REMOVED_GROUP_ID));
        assert_int_equal(machine_fixture_summarize(catalog->fixture).item_count, 2);
        destroy(catalog);
    }
}

static void split_keys_rise_and_fall_between_units(void **state)
{
    (void)state;
    const struct {
        const char *keys[2];
        enum reason reason;
    } cases[] = {
        {{"", "b"}, REASON_INVALID_ARGUMENT},  {{"b", "a"}, REASON_INVALID_ARGUMENT},
        {{"b", "b"}, REASON_INVALID_ARGUMENT}, {{"a", "b/c/d"}, REASON_INVALID_ARGUMENT},
        {{"a/b", "b/c/"}, REASON_OK},
    };
    struct catalog *catalog = found(1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ProtobufCBinaryData keys[] = {slice_to_field(slice_from_text(cases[i].keys[0])),
                                      slice_to_field(slice_from_text(cases[i].keys[1]))};
        KeyspaceSpec *spec = make_keyspace_spec(catalog, 0);
        spec->layout->unit_depth = 2;
        spec->split_at = keys;
        spec->n_split_at = COUNT_OF(keys);
        assert_int_equal(create_keyspace(catalog, "k", spec), cases[i].reason);
    }
    destroy(catalog);
}

static void nonsense_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    struct state_digest at_founding = machine_fixture_digest_state(catalog->fixture);
    GroupSpec *no_retention = make_group_spec(catalog, 1);
    no_retention->retention = NULL;

    const enum reason reasons[] = {
        apply_bytes(catalog, SLICE_EMPTY),
        apply_bytes(catalog, slice_from_text("\x0a\x7f")),
        create_group(catalog, "g", NULL),
        create_group(catalog, "g", no_retention),
        create_group(catalog, "g", make_group_spec(catalog, 4)),
        create_group(catalog, "default:1", make_group_spec(catalog, 1)),
        create_keyspace(catalog, "k", NULL),
        create_keyspace(catalog, "", make_keyspace_spec(catalog, 1)),
        create_keyspace(catalog, "k", make_keyspace_spec(catalog, CATALOG_MAX_SHARDS + 1)),
        remove_group(catalog, CATALOG_GROUP_ID),
        remove_group(catalog, CATALOG_GROUP_ID + 1),
        remove_keyspace(catalog, CATALOG_DEFAULT_KEYSPACE_ID),
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        assert_int_equal(reasons[i], REASON_INVALID_ARGUMENT);
    }
    assert_int_equal(machine_fixture_digest_state(catalog->fixture).hash, at_founding.hash);
    destroy(catalog);
}

static uint64_t hash_state_after_changes(bool reopening)
{
    struct catalog *catalog = found(4);
    for (uint32_t round = 0; round < 12; round++) {
        char name[] = {(char)('a' + round), '\0'};
        assert_int_equal(create_keyspace(catalog, name, make_keyspace_spec(catalog, round)),
                         REASON_OK);
        assert_int_equal(create_group(catalog, name, make_group_spec(catalog, round % 4)),
                         REASON_OK);
        if (round % 3 == 0) {
            remove_group(catalog, catalog->result->id);
            remove_keyspace(catalog, 2 + round / 2);
        }
        if (reopening) {
            reopen(catalog);
        }
    }
    uint64_t hash = machine_fixture_digest_state(catalog->fixture).hash;
    destroy(catalog);
    return hash;
}

static void the_state_does_not_depend_on_restarts(void **state)
{
    (void)state;
    assert_int_equal(hash_state_after_changes(true), hash_state_after_changes(false));
}

static void a_late_copy_of_a_command_with_a_request_id_changes_nothing(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    catalog->request_id = "first";
    create_group(catalog, "events", make_group_spec(catalog, 0));
    struct slice creation = catalog->last_command;
    uint64_t id = catalog->result->id;
    catalog->request_id = "second";
    remove_group(catalog, id);

    reopen(catalog);
    assert_int_equal(apply_bytes(catalog, creation), REASON_OK);
    assert_int_equal(catalog->result->id, id);
    assert_int_equal(catalog->changes.count, 0);

    machine_fixture_pass_time(catalog->fixture, 2 * LIMIT_REQUEST_ID_WINDOW_MS);
    assert_int_equal(machine_fixture_summarize(catalog->fixture).deadline_ms, MACHINE_NO_DEADLINE);
    destroy(catalog);
}

static void a_full_catalog_refuses_more(void **state)
{
    (void)state;
    struct catalog *catalog = found(1);
    pretend_group_count(catalog, CATALOG_MAX_GROUPS - 2);
    assert_int_equal(create_keyspace(catalog, "k", make_keyspace_spec(catalog, 3)),
                     REASON_NO_SPACE);
    assert_int_equal(create_keyspace(catalog, "k", make_keyspace_spec(catalog, 2)), REASON_OK);
    assert_int_equal(create_group(catalog, "g", make_group_spec(catalog, 1)), REASON_NO_SPACE);
    destroy(catalog);
}

static void a_large_catalog_reopens_whole(void **state)
{
    (void)state;
    struct catalog *catalog = found(1);
    assert_int_equal(create_keyspace(catalog, "k", make_keyspace_spec(catalog, CATALOG_MAX_SHARDS)),
                     REASON_OK);
    uint64_t last_id = DEFAULT_SHARD_ID + CATALOG_MAX_SHARDS;

    reopen(catalog);
    assert_true(catalog->notice_count > 1);
    assert_int_equal(get_group(catalog, last_id + 1)->origin->id, last_id);
    get_change(catalog, catalog->changes.count - 1, WHAT(LOADED));
    destroy(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_catalog_holds_the_founders_itself_and_the_default_keyspace),
        cmocka_unit_test(a_repeated_creation_succeeds_only_with_the_same_spec),
        cmocka_unit_test(an_id_is_never_reused_and_a_late_removal_spares_a_namesake),
        cmocka_unit_test(placement_remembers_loads_and_avoids_silent_nodes),
        cmocka_unit_test(named_members_must_be_distinct_nodes_of_the_cluster),
        cmocka_unit_test(shards_cover_every_key_and_come_before_their_keyspace),
        cmocka_unit_test(split_keys_rise_and_fall_between_units),
        cmocka_unit_test(nonsense_is_refused_and_changes_nothing),
        cmocka_unit_test(the_state_does_not_depend_on_restarts),
        cmocka_unit_test(a_late_copy_of_a_command_with_a_request_id_changes_nothing),
        cmocka_unit_test(a_full_catalog_refuses_more),
        cmocka_unit_test(a_large_catalog_reopens_whole),
    };
    return cmocka_run_group_tests_name("catalog", tests, NULL, NULL);
}
