/* Creates and removes groups and keyspaces. */
#include "groups/machines/catalog/catalog_actions.h"

#include <endian.h>
#include <stdio.h>

#include "base/message.h"
#include "groups/machines/catalog/catalog_etcd_actions.h"
#include "groups/machines/catalog/catalog_origin.h"
#include "groups/raft/raft.h"

/* What the groups that one command makes have in common. */
struct creation {
    struct catalog_store *store;
    struct arena *arena;
    uint64_t epoch_seed;
    struct placement_node *nodes;
    size_t node_count;
    uint32_t wanted_replicas;
    Flotilla__Disk__V1__Timing *timing;
};

static struct creation begin_creation(struct catalog_action *action)
{
    struct creation creation = {.store = action->store,
                                .arena = action->store->arena,
                                .epoch_seed = action->command->epoch_seed,
                                .timing = action->store->header.timing};
    creation.nodes = roster_list_placeable(&action->roster, creation.arena, &creation.node_count);
    return creation;
}

static bool is_placeable(const struct creation *creation, uint64_t node_id)
{
    for (size_t i = 0; i < creation->node_count; i++) {
        if (creation->nodes[i].id == node_id) {
            return true;
        }
    }
    return false;
}

/* With too few nodes for the default, a group starts smaller, if its policy allows, and grows as
 * nodes come. */
static void settle_replicas(struct creation *creation, Flotilla__Disk__V1__Policy policy,
                            uint32_t *replicas)
{
    creation->wanted_replicas = *replicas != 0 ? *replicas : CATALOG_DEFAULT_REPLICAS;
    if (*replicas == 0) {
        *replicas = (uint32_t)MAX(catalog_get_min_voters(policy),
                                  MIN(CATALOG_DEFAULT_REPLICAS, creation->node_count));
    }
}

static bool check_node_count(const struct creation *creation, uint32_t replicas,
                             struct status *status)
{
    return replicas <= creation->node_count ||
           status_fail(status, REASON_INVALID_ARGUMENT,
                       "%u replicas need as many nodes, and the cluster has %zu", replicas,
                       creation->node_count);
}

bool catalog_check_room(const struct catalog_action *action, size_t group_count)
{
    if (action->store->header.group_count + group_count > CATALOG_MAX_GROUPS) {
        return status_fail(action->status, REASON_NO_SPACE,
                           "a cluster holds at most %d groups and shards; delete some first",
                           CATALOG_MAX_GROUPS);
    }
    return true;
}

static bool are_specs_equal(const struct creation *creation, const ProtobufCMessage *a,
                            const ProtobufCMessage *b)
{
    return slice_equal(message_pack(a, creation->arena), message_pack(b, creation->arena));
}

static bool refuse_other_spec(const char *what, const char *name, struct status *status)
{
    return status_fail(status, REASON_ALREADY_EXISTS,
                       "%s '%s' exists with other settings; pick another name, or delete it first",
                       what, name);
}

static void place_voters(struct creation *creation, size_t count, struct origin_plan *plan)
{
    size_t chosen[RAFT_MAX_VOTERS];
    placement_place_group(creation->nodes, creation->node_count, count, chosen);
    uint64_t *node_ids = ARENA_ARRAY(creation->arena, uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        node_ids[i] = creation->nodes[chosen[i]].id;
    }
    plan->node_ids = node_ids;
    plan->node_count = count;
    plan->voter_count = count;
    plan->replicas = creation->wanted_replicas;
}

/* Completes the plan, and returns the group's record, which is not stored yet. */
static Flotilla__Disk__V1__CatalogGroup *build_group(const struct creation *creation,
                                                     struct origin_plan *plan, char *name)
{
    plan->group_id = creation->store->header.next_group_id;
    plan->cluster_id = creation->store->header.cluster_id;
    plan->epoch_seed = creation->epoch_seed;
    plan->timing = creation->timing;
    Flotilla__Disk__V1__CatalogGroup *group = catalog_build_group(plan, creation->arena);
    group->name = name;
    return group;
}

/* ---- Log groups ---- */

static bool take_named_members(const struct creation *creation,
                               const Flotilla__Disk__V1__GroupSpec *spec, struct origin_plan *plan,
                               struct status *status)
{
    size_t voter_count = spec->n_voter_node_ids;
    size_t count = voter_count + spec->n_learner_node_ids;
    uint64_t *node_ids = ARENA_ARRAY(creation->arena, uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        node_ids[i] =
            i < voter_count ? spec->voter_node_ids[i] : spec->learner_node_ids[i - voter_count];
        if (!is_placeable(creation, node_ids[i])) {
            return status_fail(
                status, REASON_INVALID_ARGUMENT,
                "a voter or learner is not a node of this cluster, or takes no replicas");
        }
    }
    plan->node_ids = node_ids;
    plan->node_count = count;
    plan->voter_count = voter_count;
    plan->replicas = (uint32_t)voter_count;
    return true;
}

bool catalog_create_group(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    struct status *status = action->status;
    char *name = action->command->create_group->name;
    Flotilla__Disk__V1__GroupSpec *spec = action->command->create_group->spec;
    const Flotilla__Disk__V1__CatalogSource *original = action->command->create_group->original;
    if (!catalog_check_name("group", name, status) || !catalog_check_group_spec(spec, status) ||
        (original != NULL && !catalog_check_original(original, status))) {
        return false;
    }
    Flotilla__Disk__V1__LogSettings settings = FLOTILLA__DISK__V1__LOG_SETTINGS__INIT;
    settings.retention = spec->retention;
    settings.mirror = original != NULL;
    struct origin_plan plan = {.kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG,
                               .policy = spec->policy,
                               .settings = &settings.base,
                               .quota_bytes = spec->quota_bytes};
    struct creation creation = begin_creation(action);
    bool named = spec->n_voter_node_ids > 0;
    if (!named) {
        settle_replicas(&creation, spec->policy, &spec->replicas);
    }

    const Flotilla__Disk__V1__CatalogGroup *existing = catalog_store_find_group(store, name);
    if (existing != NULL) {
        if (existing->spec == NULL) {
            return status_fail(status, REASON_ALREADY_EXISTS,
                               "'%s' is the cluster's own group; pick another name", name);
        }
        action->result->id = existing->origin->id;
        action->result->already_existed = true;
        return catalog_check_same_original(existing->source, original, name, status) &&
               (are_specs_equal(&creation, &existing->spec->base, &spec->base) ||
                refuse_other_spec("group", name, status));
    }
    bool has_nodes = named ? take_named_members(&creation, spec, &plan, status)
                           : check_node_count(&creation, spec->replicas, status);
    if (!has_nodes || !catalog_check_room(action, 1)) {
        return false;
    }

    if (!named) {
        place_voters(&creation, spec->replicas, &plan);
    }
    Flotilla__Disk__V1__CatalogGroup *group = build_group(&creation, &plan, name);
    group->spec = spec;
    group->source = catalog_build_source(action, original);
    group->plan->manual = named;
    catalog_store_add_group(store, group);
    action->result->id = plan.group_id;
    return true;
}

bool catalog_remove_group(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    struct status *status = action->status;
    uint64_t id = action->command->remove_group_id;
    action->result->id = id;
    const Flotilla__Disk__V1__CatalogGroup *group = catalog_store_get_group(store, id);
    if (group == NULL) {
        return true;
    }
    if (group->origin->kind != FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG &&
        group->merged == NULL) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "only a log group or a merged shard can be deleted");
    }
    if (!catalog_check_precondition(group, action->command->removal_precondition, status)) {
        return false;
    }
    catalog_store_remove_group(store, group);
    return true;
}

/* ---- Keyspaces ---- */

static size_t count_shards(const Flotilla__Disk__V1__KeyspaceSpec *spec)
{
    return spec->layout->hashed ? spec->hashed_shards : spec->n_split_at + 1;
}

/* Where shard `number` starts. Empty before the first shard and after the last. */
static struct slice get_bound(const Flotilla__Disk__V1__KeyspaceSpec *spec, size_t number,
                              struct arena *arena)
{
    size_t count = count_shards(spec);
    if (number == 0 || number >= count) {
        return SLICE_EMPTY;
    }
    if (!spec->layout->hashed) {
        return slice_from_field(spec->split_at[number - 1]);
    }
    uint64_t hash = htobe64((UINT64_MAX / count + 1) * number);
    return arena_copy(arena, slice_make(&hash, sizeof(hash)));
}

static void add_shard(struct creation *creation,
                      const Flotilla__Disk__V1__CatalogKeyspace *keyspace, size_t number,
                      struct key_span range, bool start_fixed)
{
    const Flotilla__Disk__V1__KeyspaceSpec *spec = keyspace->spec;
    Flotilla__Disk__V1__KvSettings settings = FLOTILLA__DISK__V1__KV_SETTINGS__INIT;
    settings.layout = spec->layout;
    settings.range_start = slice_to_field(range.start);
    settings.range_end = slice_to_field(range.end);
    settings.history = spec->history;
    settings.mirror = keyspace->source->mirror;
    settings.counts_history = spec->etcd;
    /* The original's compactions are not copied, so nothing else would bound it. */
    Flotilla__Disk__V1__Retention usual = FLOTILLA__DISK__V1__RETENTION__INIT;
    usual.max_age_ms = CATALOG_DEFAULT_HISTORY_MS;
    usual.max_bytes = CATALOG_DEFAULT_HISTORY_BYTES;
    if (spec->etcd && settings.mirror && spec->history->max_age_ms == 0 &&
        spec->history->max_bytes == 0) {
        settings.mirror_history = &usual;
    }
    struct origin_plan plan = {.kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV,
                               .policy = spec->policy,
                               .settings = &settings.base,
                               .quota_bytes = spec->quota_bytes};
    place_voters(creation, spec->replicas, &plan);

    char name[CATALOG_MAX_SHARD_NAME_BYTES + 1];
    (void)snprintf(name, sizeof(name), "%s%c%zu", keyspace->name, CATALOG_SHARD_SEPARATOR, number);
    Flotilla__Disk__V1__CatalogGroup *group = build_group(creation, &plan, name);
    group->keyspace_id = keyspace->id;
    group->shard = message_create(&flotilla__disk__v1__catalog_shard__descriptor, creation->arena);
    group->shard->range_start = settings.range_start;
    group->shard->range_end = settings.range_end;
    group->shard->start_fixed = start_fixed;
    group->plan->leader_zone = keyspace->leader_zone;
    catalog_store_add_group(creation->store, group);
}

bool catalog_create_keyspace(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    struct status *status = action->status;
    char *name = action->command->create_keyspace->name;
    Flotilla__Disk__V1__KeyspaceSpec *spec = action->command->create_keyspace->spec;
    const Flotilla__Disk__V1__CatalogSource *original = action->command->create_keyspace->original;
    const StoredSelectors *selectors = action->command->create_keyspace->selectors;
    struct creation creation = begin_creation(action);
    if (!catalog_check_name("keyspace", name, status) ||
        !catalog_check_keyspace_spec(spec, status) ||
        !catalog_check_selectors(selectors, true, status) ||
        (original != NULL && !catalog_check_original(original, status))) {
        return false;
    }
    settle_replicas(&creation, spec->policy, &spec->replicas);

    const Flotilla__Disk__V1__CatalogKeyspace *existing = catalog_store_find_keyspace(store, name);
    if (existing != NULL) {
        action->result->id = existing->id;
        action->result->already_existed = true;
        return catalog_check_same_original(existing->source, original, name, status) &&
               (are_specs_equal(&creation, &existing->spec->base, &spec->base) ||
                refuse_other_spec("keyspace", name, status)) &&
               catalog_check_has_selectors(existing, selectors, REASON_ALREADY_EXISTS, status);
    }
    size_t shard_count = count_shards(spec);
    if (!check_node_count(&creation, spec->replicas, status) ||
        !catalog_check_room(action, shard_count)) {
        return false;
    }

    Flotilla__Disk__V1__CatalogKeyspace keyspace = FLOTILLA__DISK__V1__CATALOG_KEYSPACE__INIT;
    keyspace.id = store->header.next_keyspace_id;
    keyspace.name = name;
    keyspace.spec = spec;
    if (!catalog_edit_selectors(action, &keyspace, NULL, selectors)) {
        return false;
    }
    keyspace.source = catalog_build_source(action, original);
    keyspace.replicas = creation.wanted_replicas;
    for (size_t i = 0; i < shard_count; i++) {
        struct key_span range = {get_bound(spec, i, creation.arena),
                                 get_bound(spec, i + 1, creation.arena)};
        add_shard(&creation, &keyspace, i, range, i > 0);
    }
    catalog_close_etcd_mirror(store, &keyspace);
    catalog_store_add_keyspace(store, &keyspace);
    action->result->id = keyspace.id;
    return true;
}

static bool remove_shard(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    catalog_store_remove_group(context, group);
    return true;
}

void catalog_discard_keyspace(struct catalog_store *store,
                              const Flotilla__Disk__V1__CatalogKeyspace *keyspace)
{
    catalog_store_remove_keyspace(store, keyspace);
    realm_store_remove(store, keyspace->id);
    catalog_store_walk_shards(store, keyspace->id, remove_shard, store);
}

bool catalog_remove_keyspace(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    struct status *status = action->status;
    uint64_t id = action->command->remove_keyspace_id;
    action->result->id = id;
    const Flotilla__Disk__V1__CatalogKeyspace *keyspace = catalog_store_get_keyspace(store, id);
    if (keyspace == NULL) {
        return true;
    }
    if (strcmp(keyspace->name, CATALOG_DEFAULT_KEYSPACE_NAME) == 0) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the default keyspace cannot be deleted");
    }
    catalog_discard_keyspace(store, keyspace);
    return true;
}

/* ---- What a restore fills ---- */

typedef Flotilla__Disk__V1__CatalogCommand__StageRestore StageRestore;

static uint32_t count_staged_voters(const struct creation *creation)
{
    return (uint32_t)MIN(creation->wanted_replicas, creation->node_count);
}

static uint64_t add_staged_group(struct creation *creation, const StageRestore *stage, char *name,
                                 Flotilla__Disk__V1__CatalogSource *source)
{
    Flotilla__Disk__V1__LogSettings settings = FLOTILLA__DISK__V1__LOG_SETTINGS__INIT;
    settings.retention = stage->group->retention;
    settings.mirror = true;
    struct origin_plan plan = {.kind = FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG,
                               .policy = stage->group->policy,
                               .settings = &settings.base};
    place_voters(creation, count_staged_voters(creation), &plan);
    Flotilla__Disk__V1__CatalogGroup *group = build_group(creation, &plan, name);
    group->spec = stage->group;
    group->source = source;
    group->plan->leader_zone = stage->leader_zone;
    catalog_store_add_group(creation->store, group);
    return plan.group_id;
}

static uint64_t add_staged_keyspace(struct creation *creation, const StageRestore *stage,
                                    char *name, Flotilla__Disk__V1__CatalogSource *source)
{
    Flotilla__Disk__V1__KeyspaceSpec first_spec = *stage->keyspace;
    first_spec.replicas = count_staged_voters(creation);
    first_spec.quota_bytes = 0;
    Flotilla__Disk__V1__CatalogKeyspace keyspace = FLOTILLA__DISK__V1__CATALOG_KEYSPACE__INIT;
    keyspace.id = creation->store->header.next_keyspace_id;
    keyspace.name = name;
    keyspace.spec = &first_spec;
    keyspace.source = source;
    keyspace.replicas = stage->replicas;
    keyspace.leader_zone = stage->leader_zone;
    struct key_span range = {0};
    for (size_t i = 0; i <= stage->n_boundaries; i++) {
        range.start = range.end;
        range.end = i < stage->n_boundaries ? slice_from_field(stage->boundaries[i]->range_start)
                                            : SLICE_EMPTY;
        add_shard(creation, &keyspace, i, range, i > 0 && stage->boundaries[i - 1]->start_fixed);
    }
    keyspace.spec = stage->keyspace;
    catalog_stage_etcd_auth(creation->store, keyspace.id, stage->etcd_accounts);
    catalog_store_add_keyspace(creation->store, &keyspace);
    return keyspace.id;
}

void catalog_create_staged(struct catalog_action *action, char *name,
                           Flotilla__Disk__V1__CatalogSource *source)
{
    const StageRestore *stage = action->command->stage_restore;
    struct creation creation = begin_creation(action);
    creation.wanted_replicas = stage->replicas;
    creation.timing = stage->timing != NULL ? stage->timing : creation.timing;
    action->result->id = (stage->group != NULL ? add_staged_group : add_staged_keyspace)(
        &creation, stage, name, source);
}
