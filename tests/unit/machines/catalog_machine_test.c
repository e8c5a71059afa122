/* Shows what the catalog accepts, stores and announces. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/machine_fixture.h"

typedef Flotilla__Disk__V1__CatalogChange Change;
typedef Flotilla__Disk__V1__CatalogCommand Command;
typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__GroupSpec GroupSpec;
typedef Flotilla__Disk__V1__KeyspaceSpec KeyspaceSpec;

#define WHAT(name) FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_##name
#define ACTION(name) FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_##name

enum { CLUSTER_ID = 77 };

/* A catalog machine, and all that it announced for the last command or opening. */
struct catalog {
    struct machine_fixture *fixture;
    struct arena arena;
    uint64_t next_seed;
    uint64_t silent_node_id;
    VECTOR(Change *) changes;
    size_t notice_count;
    Flotilla__Disk__V1__CatalogResult *result;
};

static struct catalog *listener;

static void hear(const struct machine_context *context, struct slice bytes)
{
    (void)context;
    struct catalog *catalog = listener;
    assert_in_range(bytes.size, 1, MACHINE_MAX_RESULT_BYTES);
    Flotilla__Disk__V1__CatalogNotice *notice =
        message_unpack(&flotilla__disk__v1__catalog_notice__descriptor, bytes, &catalog->arena);
    for (size_t i = 0; i < notice->n_changes; i++) {
        VECTOR_PUSH(&catalog->changes, notice->changes[i]);
    }
    catalog->notice_count++;
}

static void reopen(struct catalog *catalog)
{
    catalog->changes.count = catalog->notice_count = 0;
    machine_fixture_reopen(catalog->fixture);
}

static struct catalog *found(size_t founder_count)
{
    struct catalog *catalog = ALLOC(struct catalog);
    Flotilla__Disk__V1__CatalogSettings settings = FLOTILLA__DISK__V1__CATALOG_SETTINGS__INIT;
    settings.cluster_id = CLUSTER_ID;
    settings.n_founders = founder_count;
    settings.founders =
        ARENA_ARRAY(&catalog->arena, Flotilla__Disk__V1__CatalogNode *, founder_count);
    for (size_t i = 0; i < founder_count; i++) {
        settings.founders[i] =
            message_create(&flotilla__disk__v1__catalog_node__descriptor, &catalog->arena);
        settings.founders[i]->id = i + 1;
    }
    catalog->fixture = machine_fixture_create(
        slice_from_field(catalog_make_origin(&settings, &catalog->arena)->settings));
    catalog->fixture->context.announce = hear;
    listener = catalog;
    machine_fixture_open(catalog->fixture, &catalog_machine_type);
    return catalog;
}

static void destroy(struct catalog *catalog)
{
    machine_fixture_destroy(catalog->fixture);
    VECTOR_FREE(&catalog->changes);
    arena_free(&catalog->arena);
    free(catalog);
}

static enum reason apply_bytes(struct catalog *catalog, struct slice body)
{
    catalog->changes.count = catalog->notice_count = 0;
    const struct machine_result *result = machine_fixture_apply(catalog->fixture, body);
    catalog->result = message_unpack(&flotilla__disk__v1__catalog_result__descriptor,
                                     buffer_slice(&result->body), &catalog->arena);
    if (!status_is_ok(&result->status)) {
        assert_int_equal(catalog->changes.count, 0);
    }
    return result->status.reason;
}

static enum reason apply(struct catalog *catalog, Command command)
{
    command.epoch_seed = ++catalog->next_seed;
    command.silent_node_ids = &catalog->silent_node_id;
    command.n_silent_node_ids = catalog->silent_node_id != 0;
    return apply_bytes(catalog, message_pack(&command.base, &catalog->arena));
}

static GroupSpec *make_group_spec(struct catalog *catalog, uint32_t replicas)
{
    GroupSpec *spec = message_create(&flotilla__disk__v1__group_spec__descriptor, &catalog->arena);
    spec->replicas = replicas;
    spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
    spec->retention = message_create(&flotilla__disk__v1__retention__descriptor, &catalog->arena);
    return spec;
}

/* Ordered if `hashed_shards` is zero. */
static KeyspaceSpec *make_keyspace_spec(struct catalog *catalog, uint32_t hashed_shards)
{
    struct arena *arena = &catalog->arena;
    KeyspaceSpec *spec = message_create(&flotilla__disk__v1__keyspace_spec__descriptor, arena);
    spec->layout = message_create(&flotilla__disk__v1__key_layout__descriptor, arena);
    spec->layout->hashed = hashed_shards > 0;
    spec->hashed_shards = hashed_shards;
    spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
    spec->history = message_create(&flotilla__disk__v1__retention__descriptor, arena);
    return spec;
}

static enum reason create_group(struct catalog *catalog, char *name, GroupSpec *spec)
{
    Flotilla__Disk__V1__CatalogCommand__CreateGroup create =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CREATE_GROUP__INIT;
    create.name = name;
    create.spec = spec;
    Command command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = ACTION(CREATE_GROUP);
    command.create_group = &create;
    return apply(catalog, command);
}

static enum reason create_keyspace(struct catalog *catalog, char *name, KeyspaceSpec *spec)
{
    Flotilla__Disk__V1__CatalogCommand__CreateKeyspace create =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CREATE_KEYSPACE__INIT;
    create.name = name;
    create.spec = spec;
    Command command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = ACTION(CREATE_KEYSPACE);
    command.create_keyspace = &create;
    return apply(catalog, command);
}

static enum reason remove_group(struct catalog *catalog, uint64_t id)
{
    Command command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = ACTION(REMOVE_GROUP_ID);
    command.remove_group_id = id;
    return apply(catalog, command);
}

static enum reason remove_keyspace(struct catalog *catalog, uint64_t id)
{
    Command command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = ACTION(REMOVE_KEYSPACE_ID);
    command.remove_keyspace_id = id;
    return apply(catalog, command);
}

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
        assert_int_equal(get_change(catalog, count - 1, WHAT(NODE))->node->id, count);

        const Group *itself = get_group(catalog, count);
        assert_string_equal(itself->name, "catalog");
        assert_int_equal(itself->origin->n_members, count);
        assert_int_equal(count_voters(itself), catalog_voters[count]);

        const Group *shard = get_group(catalog, count + 1);
        assert_string_equal(shard->name, "default:0");
        assert_int_equal(count_voters(shard), MIN(count, 3));
        assert_int_equal(shard->origin->lineage->cluster_id, CLUSTER_ID);
        assert_true(
            get_change(catalog, count + 2, WHAT(KEYSPACE))->keyspace->spec->layout->no_split);
        assert_int_equal(get_change(catalog, count + 3, WHAT(LOADED))->loaded->next_group_id, 3);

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
            const Flotilla__Disk__V1__GroupOrigin *origin = get_group(catalog, i)->origin;
            const Flotilla__Disk__V1__KvSettings *settings =
                message_unpack(&flotilla__disk__v1__kv_settings__descriptor,
                               slice_from_field(origin->settings), &catalog->arena);
            struct slice start = slice_from_field(settings->range_start);
            assert_int_equal(keyspace->shards[i]->group_id, origin->id);
            assert_true(slice_equal(slice_from_field(keyspace->shards[i]->range_start), start));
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

static void a_full_catalog_refuses_more_and_reopens_whole(void **state)
{
    (void)state;
    struct catalog *catalog = found(1);
    for (size_t count = 2; count < CATALOG_MAX_GROUPS;) {
        uint32_t shards = (uint32_t)MIN(CATALOG_MAX_GROUPS - count, CATALOG_MAX_SHARDS);
        char name[32];
        (void)snprintf(name, sizeof(name), "k%zu", count);
        assert_int_equal(create_keyspace(catalog, name, make_keyspace_spec(catalog, shards)),
                         REASON_OK);
        count += shards;
    }
    assert_int_equal(create_group(catalog, "g", make_group_spec(catalog, 1)), REASON_NO_SPACE);
    assert_int_equal(create_keyspace(catalog, "k", make_keyspace_spec(catalog, 1)),
                     REASON_NO_SPACE);

    reopen(catalog);
    assert_int_equal(get_group(catalog, CATALOG_MAX_GROUPS)->origin->id, CATALOG_MAX_GROUPS);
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
        cmocka_unit_test(a_full_catalog_refuses_more_and_reopens_whole),
    };
    return cmocka_run_group_tests_name("catalog", tests, NULL, NULL);
}
