/* Founds a catalog, applies commands to it, and keeps what it announces. */
#include "tests/unit/machines/catalog_fixture.h"

#include <inttypes.h>
#include <stdio.h>

#include "groups/machines/catalog/catalog_members.h"

static struct catalog *listener;

/* Nodes ignore a plan unless its generation is higher, so two plans must never share one. */
static void check_generation(struct catalog *catalog, const Group *before, const Group *after)
{
    if (before != NULL && after->plan->generation <= before->plan->generation) {
        assert_slice_equal(message_pack(&after->plan->base, &catalog->arena),
                           message_pack(&before->plan->base, &catalog->arena));
    }
}

static void keep_change(struct catalog *catalog, Change *change)
{
    VECTOR_PUSH(&catalog->changes, change);
    if (change->what_case == WHAT(NODE) && change->node->id < MAX_KEPT_ID) {
        catalog->nodes[change->node->id] = change->node;
    } else if (change->what_case == WHAT(GROUP) && change->group->origin->id < MAX_KEPT_ID) {
        check_generation(catalog, catalog->groups[change->group->origin->id], change->group);
        catalog->groups[change->group->origin->id] = change->group;
    } else if (change->what_case == WHAT(REMOVED_GROUP_ID) &&
               change->removed_group_id < MAX_KEPT_ID) {
        catalog->groups[change->removed_group_id] = NULL;
    } else if (change->what_case == WHAT(LOADED)) {
        catalog->header = change->loaded;
    } else if (change->what_case == WHAT(HEADER)) {
        catalog->header = change->header;
    } else if (change->what_case == WHAT(APPLICANTS)) {
        catalog->applicants = change->applicants;
    }
}

static void hear(const struct machine_context *context, struct slice bytes)
{
    (void)context;
    struct catalog *catalog = listener;
    assert_in_range(bytes.size, 1, MACHINE_MAX_RESULT_BYTES);
    Flotilla__Disk__V1__CatalogNotice *notice =
        message_unpack(&flotilla__disk__v1__catalog_notice__descriptor, bytes, &catalog->arena);
    for (size_t i = 0; i < notice->n_changes; i++) {
        keep_change(catalog, notice->changes[i]);
    }
    catalog->notice_count++;
}

ProtobufCBinaryData make_pin(struct catalog *catalog, uint64_t key)
{
    uint8_t *pin = ARENA_ARRAY(&catalog->arena, uint8_t, CATALOG_PIN_BYTES);
    memcpy(pin, &key, sizeof(key));
    return (ProtobufCBinaryData){CATALOG_PIN_BYTES, pin};
}

Node *make_node(struct catalog *catalog, const char *name, uint64_t key)
{
    Node *node = NEW(catalog, catalog_node);
    node->name = arena_string(&catalog->arena, name);
    node->peer_address = node->name;
    node->incarnation = key;
    node->pins = ARENA_NEW(&catalog->arena, ProtobufCBinaryData);
    node->pins[node->n_pins++] = make_pin(catalog, key);
    node->abilities = NEW(catalog, abilities);
    node->abilities->payload_version = 1;
    return node;
}

struct catalog *found(size_t founder_count)
{
    struct catalog *catalog = ALLOC(struct catalog);
    Flotilla__Disk__V1__CatalogSettings settings = FLOTILLA__DISK__V1__CATALOG_SETTINGS__INIT;
    settings.cluster_id = CLUSTER_ID;
    settings.n_founders = founder_count;
    settings.founders = ARENA_ARRAY(&catalog->arena, Node *, founder_count);
    for (size_t i = 0; i < founder_count; i++) {
        char name[32];
        (void)snprintf(name, sizeof(name), "n%zu", i + 1);
        settings.founders[i] = make_node(catalog, name, i + 1);
    }
    const Group *itself = catalog_make_admission(&settings, 1, &catalog->arena)->catalog;
    catalog->fixture = machine_fixture_create(slice_from_field(itself->origin->settings));
    catalog->fixture->context.announce = hear;
    listener = catalog;
    machine_fixture_open(catalog->fixture, &catalog_machine_type);
    return catalog;
}

void reopen(struct catalog *catalog)
{
    catalog->changes.count = catalog->notice_count = 0;
    catalog->applicants = NULL;
    machine_fixture_reopen(catalog->fixture);
}

void pretend_group_count(struct catalog *catalog, uint64_t count)
{
    reopen(catalog);
    catalog->header->group_count = count;
    state_put(catalog->fixture->context.state, slice_from_text("\1"),
              message_pack(&catalog->header->base, &catalog->arena));
    reopen(catalog);
}

void destroy(struct catalog *catalog)
{
    machine_fixture_destroy(catalog->fixture);
    VECTOR_FREE(&catalog->changes);
    arena_free(&catalog->arena);
    free(catalog);
}

enum reason apply_bytes(struct catalog *catalog, struct slice body)
{
    catalog->changes.count = catalog->notice_count = 0;
    catalog->last_command = body;
    const struct machine_result *result = machine_fixture_apply(catalog->fixture, body);
    catalog->result = message_unpack(&flotilla__disk__v1__catalog_result__descriptor,
                                     buffer_slice(&result->body), &catalog->arena);
    if (!status_is_ok(&result->status)) {
        assert_int_equal(catalog->changes.count, 0);
    }
    return result->status.reason;
}

enum reason apply(struct catalog *catalog, Command command)
{
    uint64_t silent_node_ids[] = {catalog->silent_node_id, catalog->other_silent_node_id};
    command.silent_node_ids = silent_node_ids;
    command.n_silent_node_ids = COUNT_OF(silent_node_ids);
    command.epoch_seed = ++catalog->next_seed;
    if (catalog->request_id != NULL) {
        command.request_id = slice_to_field(slice_from_text(catalog->request_id));
    }
    return apply_bytes(catalog, message_pack(&command.base, &catalog->arena));
}

enum reason apply_checked(struct catalog *catalog, Command command)
{
    uint64_t hash = machine_fixture_digest_state(catalog->fixture).hash;
    enum reason reason = apply(catalog, command);
    if (reason == REASON_OK) {
        hash = machine_fixture_digest_state(catalog->fixture).hash;
        size_t change_count = catalog->changes.count;
        machine_fixture_apply(catalog->fixture, catalog->last_command);
        assert_int_equal(catalog->changes.count, change_count);
    }
    assert_int_equal(machine_fixture_digest_state(catalog->fixture).hash, hash);
    return reason;
}

GroupSpec *make_group_spec(struct catalog *catalog, uint32_t replicas)
{
    GroupSpec *spec = message_create(&flotilla__disk__v1__group_spec__descriptor, &catalog->arena);
    spec->replicas = replicas;
    spec->policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;
    spec->retention = message_create(&flotilla__disk__v1__retention__descriptor, &catalog->arena);
    return spec;
}

KeyspaceSpec *make_keyspace_spec(struct catalog *catalog, uint32_t hashed_shards)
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

enum reason create_group(struct catalog *catalog, char *name, GroupSpec *spec)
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

enum reason create_keyspace(struct catalog *catalog, char *name, KeyspaceSpec *spec)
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

enum reason remove_group(struct catalog *catalog, uint64_t id)
{
    Command command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = ACTION(REMOVE_GROUP_ID);
    command.remove_group_id = id;
    return apply(catalog, command);
}

uint64_t create_group_on(struct catalog *catalog, char *name, const char *voters)
{
    GroupSpec *spec = make_group_spec(catalog, 0);
    spec->voter_node_ids = ARENA_ARRAY(&catalog->arena, uint64_t, strlen(voters));
    for (const char *digit = voters; *digit != '\0'; digit++) {
        spec->voter_node_ids[spec->n_voter_node_ids++] = (uint64_t)(*digit - '0');
    }
    assert_int_equal(create_group(catalog, name, spec), REASON_OK);
    return catalog->result->id;
}

enum reason change_members(struct catalog *catalog, uint64_t group_id,
                           Flotilla__Disk__V1__MemberChange change, uint64_t node_id,
                           uint64_t to_node_id)
{
    Flotilla__Disk__V1__CatalogCommand__ChangeMembers *asked =
        NEW(catalog, catalog_command__change_members);
    asked->group_id = group_id;
    asked->change = change;
    asked->node_id = node_id;
    asked->to_node_id = to_node_id;
    return apply_checked(catalog, COMMAND(CHANGE_MEMBERS, .change_members = asked));
}

enum reason update_node(struct catalog *catalog, Node *node)
{
    Flotilla__Disk__V1__CatalogCommand__UpdateNode *update =
        NEW(catalog, catalog_command__update_node);
    update->node = node;
    return apply_checked(catalog, COMMAND(UPDATE_NODE, .update_node = update));
}

Node *copy_node(struct catalog *catalog, uint64_t id)
{
    return message_unpack(&flotilla__disk__v1__catalog_node__descriptor,
                          message_pack(&catalog->nodes[id]->base, &catalog->arena),
                          &catalog->arena);
}

Configuration *make_reached(struct catalog *catalog, uint64_t group_id)
{
    const Group *group = catalog->groups[group_id];
    Configuration *reached = NEW(catalog, configuration);
    reached->index = group->committed->index + 1;
    reached->next_replica_id = group->committed->next_replica_id;
    reached->plan_generation = group->plan->generation;
    reached->timing = group->plan->timing;
    reached->members =
        ARENA_ARRAY(&catalog->arena, Flotilla__Disk__V1__Member *, group->plan->n_members);
    for (size_t i = 0; i < group->plan->n_members; i++) {
        Flotilla__Disk__V1__Member *member = NEW(catalog, member);
        member->node_id = group->plan->members[i]->node_id;
        member->voter = group->plan->members[i]->voter;
        const Flotilla__Disk__V1__Member *old =
            catalog_find_committed_member(group, member->node_id);
        member->replica_id = old != NULL ? old->replica_id : reached->next_replica_id++;
        reached->members[reached->n_members++] = member;
    }
    return reached;
}

enum reason record(struct catalog *catalog, uint64_t group_id, Configuration *committed)
{
    Flotilla__Disk__V1__CatalogCommand__RecordConfiguration *report =
        NEW(catalog, catalog_command__record_configuration);
    report->group_id = group_id;
    report->committed = committed;
    return apply_checked(catalog, COMMAND(RECORD_CONFIGURATION, .record_configuration = report));
}

void reach_plan(struct catalog *catalog, uint64_t group_id)
{
    assert_int_equal(record(catalog, group_id, make_reached(catalog, group_id)), REASON_OK);
}

const char *describe_plan(struct catalog *catalog, uint64_t group_id)
{
    struct buffer text = {0};
    for (uint64_t id = 1; id < MAX_KEPT_ID; id++) {
        const Flotilla__Disk__V1__PlannedMember *member =
            catalog_find_planned_member(catalog->groups[group_id], id);
        if (member != NULL) {
            buffer_append_format(&text, member->voter ? " %" PRIu64 : " (%" PRIu64 ")", id);
        }
    }
    buffer_append_u8(&text, 0);
    const char *description = arena_string(&catalog->arena, (const char *)text.data + 1);
    buffer_free(&text);
    return description;
}

Flotilla__Disk__V1__CatalogCommand__BeginSplit *make_split(struct catalog *catalog,
                                                           uint64_t group_id, const char *at)
{
    Flotilla__Disk__V1__CatalogCommand__BeginSplit *split =
        NEW(catalog, catalog_command__begin_split);
    split->group_id = group_id;
    split->at = slice_to_field(arena_copy(&catalog->arena, slice_from_text(at)));
    const Group *group = catalog->groups[group_id];
    if (group != NULL && group->shard != NULL) {
        split->range_start = group->shard->range_start;
        split->range_end = group->shard->range_end;
    }
    return split;
}

enum reason begin_split(struct catalog *catalog, uint64_t group_id, const char *at)
{
    return apply(catalog, COMMAND(BEGIN_SPLIT, .begin_split = make_split(catalog, group_id, at)));
}

enum reason begin_merge(struct catalog *catalog, uint64_t donor_id, uint64_t keeper_id)
{
    Flotilla__Disk__V1__CatalogCommand__BeginMerge *merge =
        NEW(catalog, catalog_command__begin_merge);
    merge->donor_group_id = donor_id;
    merge->keeper_group_id = keeper_id;
    return apply(catalog, COMMAND(BEGIN_MERGE, .begin_merge = merge));
}

enum reason end_reshaping(struct catalog *catalog, uint64_t group_id, uint64_t reshaping_id,
                          bool aborted)
{
    Flotilla__Disk__V1__CatalogCommand__EndReshaping *end =
        NEW(catalog, catalog_command__end_reshaping);
    end->group_id = group_id;
    end->reshaping_id = reshaping_id;
    end->aborted = aborted;
    return apply_checked(catalog, COMMAND(END_RESHAPING, .end_reshaping = end));
}

enum reason set_boundary(struct catalog *catalog, uint64_t group_id, bool fixed)
{
    Flotilla__Disk__V1__CatalogCommand__SetBoundary *set =
        NEW(catalog, catalog_command__set_boundary);
    set->group_id = group_id;
    set->range_start = catalog->groups[group_id]->shard->range_start;
    set->fixed = fixed;
    return apply_checked(catalog, COMMAND(SET_BOUNDARY, .set_boundary = set));
}

enum reason remove_keyspace(struct catalog *catalog, uint64_t id)
{
    return apply(catalog, COMMAND(REMOVE_KEYSPACE_ID, .remove_keyspace_id = id));
}
