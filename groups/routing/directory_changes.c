/* Keeps a directory by what the catalog announces. */
#include "groups/routing/directory_parts.h"

#include "base/assert.h"
#include "base/macros.h"
#include "groups/machines/catalog/catalog_members.h"

static struct directory_retention copy_retention(const Flotilla__Disk__V1__Retention *retention)
{
    return (struct directory_retention){retention->max_age_ms, retention->max_bytes};
}

/* Replaces all that `arena` holds. */
static void *keep_message(const ProtobufCMessage *message, struct arena *arena)
{
    struct buffer bytes = {0};
    message_append(message, &bytes);
    arena_reset(arena);
    void *copy = message_unpack(message->descriptor, buffer_slice(&bytes), arena);
    ASSERT(copy != NULL);
    buffer_free(&bytes);
    return copy;
}

/* On the heap, since an arena for each group would be mostly empty. `record` may be NULL. */
static void *replace_on_heap(void *old, const void *record)
{
    protobuf_c_message_free_unpacked(old, NULL);
    if (record == NULL) {
        return NULL;
    }
    const ProtobufCMessage *message = record;
    struct buffer bytes = {0};
    message_append(message, &bytes);
    void *kept = protobuf_c_message_unpack(message->descriptor, NULL, bytes.size, bytes.data);
    ASSERT(kept != NULL);
    buffer_free(&bytes);
    return kept;
}

static const Flotilla__Disk__V1__CatalogSource *
keep_source(Flotilla__Disk__V1__CatalogSource **kept,
            const Flotilla__Disk__V1__CatalogSource *record)
{
    *kept = replace_on_heap(*kept, record);
    return *kept;
}

static void note_restore(struct directory *directory, struct replaced_item **replaced,
                         const Flotilla__Disk__V1__CatalogSource *source)
{
    if (source == NULL) {
        return;
    }
    directory->restore_count = MAX(directory->restore_count, source->restore_number);
    for (size_t i = 0; i < source->n_former_ids; i++) {
        struct replaced_item *item = NULL;
        HASH_FIND_U64(*replaced, &source->former_ids[i], item);
        if (item == NULL) {
            item = ALLOC(struct replaced_item);
            item->id = source->former_ids[i];
            HASH_ADD_U64(*replaced, id, item);
        }
    }
}

static void free_replaced(struct replaced_item *items)
{
    struct replaced_item *item = items;
    HASH_CLEAR(hh, items);
    while (item != NULL) {
        struct replaced_item *next = item->hh.next;
        free(item);
        item = next;
    }
}

/* Lists it under the name, which only the end of a restore changes. */
static void set_name(struct listing_index *index, struct listing *listing, char **kept,
                     const char *name)
{
    if (*kept == NULL || strcmp(*kept, name) != 0) {
        listing_index_take(index, listing->id);
        free(*kept);
        listing->name = *kept = alloc_string(name);
        listing_index_add(index, listing);
    }
}

static void set_node(struct directory *directory, const Flotilla__Disk__V1__CatalogNode *announced)
{
    ASSERT(announced->id >= 1);
    while (announced->id > directory->nodes.count) {
        VECTOR_PUSH(&directory->nodes, (struct node_item){0});
    }
    struct node_item *item = &directory->nodes.items[announced->id - 1];
    const Flotilla__Disk__V1__CatalogNode *record = keep_message(&announced->base, &item->arena);
    item->node = (struct directory_node){.id = record->id,
                                         .name = record->name,
                                         .zone = record->zone,
                                         .peer_address = record->peer_address,
                                         .client_address = record->client_address,
                                         .record = record};
}

static struct group_item *make_group(const Flotilla__Disk__V1__CatalogGroup *record)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    struct group_item *item = ALLOC(struct group_item);
    item->spec = replace_on_heap(NULL, record->spec);
    item->group = (struct directory_group){
        .id = origin->id,
        .spec = item->spec,
        .kind = origin->kind,
        .policy = origin->policy,
        .keyspace_id = record->keyspace_id,
        .parent_group_id = origin->parent_group_id,
    };
    if (record->spec != NULL) {
        item->group.retention = copy_retention(record->spec->retention);
    }
    item->listing.id = origin->id;
    return item;
}

static void set_lineage(struct group_item *item, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    struct directory_group *group = &item->group;
    group->lineage = (struct lineage){origin->lineage->cluster_id, origin->lineage->epoch};
    if (origin->recovery_count == group->recovery_count) {
        return;
    }
    Flotilla__Disk__V1__GroupOrigin ancestry = FLOTILLA__DISK__V1__GROUP_ORIGIN__INIT;
    ancestry.recoveries = origin->recoveries;
    ancestry.n_recoveries = origin->n_recoveries;
    struct buffer bytes = {0};
    message_append(&ancestry.base, &bytes);
    flotilla__disk__v1__group_origin__free_unpacked(item->ancestry, NULL);
    item->ancestry = flotilla__disk__v1__group_origin__unpack(NULL, bytes.size, bytes.data);
    ASSERT(item->ancestry != NULL);
    buffer_free(&bytes);
    group->recoveries = item->ancestry->recoveries;
    group->known_recovery_count = item->ancestry->n_recoveries;
    group->recovery_count = origin->recovery_count;
}

static void set_dropped(struct group_item *item, const Flotilla__Disk__V1__CatalogGroup *record)
{
    size_t count = record->n_dropped_node_ids;
    free(item->dropped_node_ids);
    item->dropped_node_ids = count > 0 ? alloc_zeroed(count, sizeof(uint64_t)) : NULL;
    for (size_t i = 0; i < count; i++) {
        item->dropped_node_ids[i] = record->dropped_node_ids[i];
    }
    item->group.dropped_node_ids = item->dropped_node_ids;
    item->group.dropped_node_count = count;
}

static void set_plan(struct group_item *item, const Flotilla__Disk__V1__GroupPlan *plan)
{
    item->planned_members =
        alloc_resize(item->planned_members, plan->n_members, sizeof(*item->planned_members));
    for (size_t i = 0; i < plan->n_members; i++) {
        item->planned_members[i] =
            (struct directory_planned_member){plan->members[i]->node_id, plan->members[i]->voter};
    }
    free(item->leader_zone);
    item->leader_zone = plan->leader_zone[0] != '\0' ? alloc_string(plan->leader_zone) : NULL;
    item->group.plan =
        (struct directory_plan){.generation = plan->generation,
                                .members = item->planned_members,
                                .member_count = plan->n_members,
                                .timing = raft_timing_from_message(plan->timing),
                                .quota_bytes = plan->quota_bytes,
                                .cleared_alarm_id = plan->cleared_alarm_id,
                                .replicas = plan->replicas,
                                .leader_zone = item->leader_zone != NULL ? item->leader_zone : "",
                                .manual = plan->manual};
}

static void set_committed(struct group_item *item,
                          const Flotilla__Disk__V1__Configuration *committed)
{
    item->members = alloc_resize(item->members, committed->n_members, sizeof(*item->members));
    for (size_t i = 0; i < committed->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = committed->members[i];
        item->members[i] =
            (struct directory_member){member->replica_id, member->node_id, member->voter};
    }
    struct directory_group *group = &item->group;
    group->configuration_index = committed->index;
    group->followed_plan_generation = committed->plan_generation;
    group->members = item->members;
    group->member_count = committed->n_members;
    group->timing = raft_timing_from_message(committed->timing);
    group->alarm_id = committed->alarm_id;
}

static void set_shard(struct group_item *item, const Flotilla__Disk__V1__CatalogGroup *record)
{
    struct slice start = slice_from_field(record->shard->range_start);
    struct slice end = slice_from_field(record->shard->range_end);
    buffer_clear(&item->range_bounds);
    buffer_append(&item->range_bounds, start);
    buffer_append(&item->range_bounds, end);
    struct slice bounds = buffer_slice(&item->range_bounds);
    item->range_start = slice_make(bounds.data, start.size);

    struct directory_group *group = &item->group;
    group->oversized = record->shard->oversized;
    group->gap = record->shard->gap;
    group->keeper_group_id = 0;
    group->reshaping = (struct directory_reshaping){0};
    if (record->reshaping != NULL) {
        group->reshaping.id = record->reshaping->id;
        group->reshaping.role = (enum directory_role)record->reshaping->role;
        group->reshaping.other_group_id = record->reshaping->other_group_id;
        group->reshaping.floor_revision = record->reshaping->floor_revision;
    }
    if (group->reshaping.role == DIRECTORY_SPLITTING) {
        group->reshaping.at = slice_make(bounds.data + start.size, end.size);
    }
}

/* Makes an unnamed one if there is none. */
static struct keyspace_item *get_keyspace_item(struct directory *directory, uint64_t id)
{
    struct listing *listing = listing_index_get(&directory->keyspaces, id);
    if (listing == NULL) {
        HASH_FIND_U64(directory->unnamed_keyspaces, &id, listing);
    }
    if (listing != NULL) {
        return CONTAINER_OF(listing, struct keyspace_item, listing);
    }
    struct keyspace_item *item = ALLOC(struct keyspace_item);
    item->listing.id = id;
    HASH_ADD_U64(directory->unnamed_keyspaces, id, &item->listing);
    return item;
}

static void place_shard(struct directory *directory, const struct directory_group *group,
                        const Flotilla__Disk__V1__CatalogShard *record)
{
    struct keyspace_item *item = get_keyspace_item(directory, group->keyspace_id);
    struct directory_shard shard = {.group = group,
                                    .range_start = slice_from_field(record->range_start),
                                    .range_end = slice_from_field(record->range_end),
                                    .start_fixed = record->start_fixed};
    if (item->name == NULL) {
        shard_list_gather(&item->shards, shard);
        return;
    }
    shard_list_assign(&item->shards, shard);
    item->keyspace.shards = item->shards.items;
    item->keyspace.shard_count = item->shards.count;
}

/* `step` is 1 for a group's new state, and -1 for its old. */
static void tally_work(struct directory *directory, const struct directory_group *group, int step)
{
    directory->work.split_count += group->reshaping.role == DIRECTORY_SPLITTING ? (size_t)step : 0;
    directory->work.merge_count += group->reshaping.role == DIRECTORY_DONATING ? (size_t)step : 0;
    directory->work.move_count += group->moving ? (size_t)step : 0;
}

static void set_damage(struct directory *directory, struct group_item *item,
                       const Flotilla__Disk__V1__CatalogDamage *damage)
{
    free(listing_index_take(&directory->damaged_groups, item->group.id));
    arena_free(&item->damage_arena);
    item->group.damage = NULL;
    if (damage != NULL) {
        item->group.damage = keep_message(&damage->base, &item->damage_arena);
        struct listing *listing = ALLOC(struct listing);
        *listing = (struct listing){.id = item->group.id, .name = item->name};
        listing_index_add(&directory->damaged_groups, listing);
    }
}

static void set_group(struct directory *directory, const Flotilla__Disk__V1__CatalogGroup *record)
{
    uint64_t id = record->origin->id;
    struct listing *listing = listing_index_get(&directory->groups, id);
    struct group_item *item =
        listing != NULL ? CONTAINER_OF(listing, struct group_item, listing) : make_group(record);
    set_name(&directory->groups, &item->listing, &item->name, record->name);
    item->group.name = item->name;
    note_restore(directory, &directory->replaced_groups, record->source);
    tally_work(directory, &item->group, -1);
    set_lineage(item, record->origin);
    set_dropped(item, record);
    item->group.recovery_attempt = record->recovery_attempt;
    item->group.doubt = record->doubt;
    set_plan(item, record->plan);
    set_committed(item, record->committed);
    set_damage(directory, item, record->damage);
    item->group.source = keep_source(&item->source, record->source);
    item->group.plan_reached = catalog_is_plan_reached(record);
    item->group.moving = !catalog_has_planned_members(record);
    if (record->shard != NULL) {
        set_shard(item, record);
        place_shard(directory, &item->group, record->shard);
    } else if (record->merged != NULL) {
        item->group.keeper_group_id = record->merged->keeper_group_id;
        item->group.reshaping = (struct directory_reshaping){0};
        item->group.oversized = false;
    }
    tally_work(directory, &item->group, 1);

    free(listing_index_take(&directory->alarmed_groups, id));
    if (item->group.alarm_id != 0 || item->group.oversized) {
        struct listing *alarm = ALLOC(struct listing);
        *alarm = (struct listing){.id = id, .name = item->name};
        listing_index_add(&directory->alarmed_groups, alarm);
    }
    if (id == CATALOG_GROUP_ID) {
        buffer_clear(&directory->catalog_record);
        message_append(&record->base, &directory->catalog_record);
    }
}

static void set_header(struct directory *directory, const Flotilla__Disk__V1__CatalogHeader *header)
{
    directory->cluster_version = header->cluster_version;
    directory->timing = raft_timing_from_message(header->timing);
    directory->balancing_paused = header->balancing_paused;
    directory->last_backup_ms = header->last_backup_ms;
}

static void set_keyspace(struct directory *directory,
                         const Flotilla__Disk__V1__CatalogKeyspace *record)
{
    struct keyspace_item *item = get_keyspace_item(directory, record->id);
    if (item->name == NULL) {
        HASH_DEL(directory->unnamed_keyspaces, &item->listing);
        item->spec = replace_on_heap(NULL, record->spec);
        shard_list_arrange(&item->shards);
    }
    set_name(&directory->keyspaces, &item->listing, &item->name, record->name);
    note_restore(directory, &directory->replaced_keyspaces, record->source);
    free(item->leader_zone);
    item->leader_zone = alloc_string(record->leader_zone);
    directory_drop_selectors(directory, item);
    item->selectors = replace_on_heap(item->selectors, record->selectors);
    directory_add_selectors(directory, item);
    const Flotilla__Disk__V1__KeyLayout *layout = record->spec->layout;
    item->keyspace = (struct directory_keyspace){
        .id = record->id,
        .name = item->name,
        .layout = {.hashed = layout->hashed,
                   .no_split = layout->no_split,
                   .unit_depth = layout->unit_depth},
        .shards = item->shards.items,
        .shard_count = item->shards.count,
        .replicas = record->replicas,
        .leader_zone = item->leader_zone,
        .history = copy_retention(record->spec->history),
        .spec = item->spec,
        .policy = record->spec->policy,
        .unsettled_id = record->unsettled_id,
        .known_reshaping_id = record->known_reshaping_id,
        .source = keep_source(&item->source, record->source),
        .selectors = item->selectors,
    };
}

static void remove_group(struct directory *directory, uint64_t id)
{
    ASSERT(directory_get_shard(directory, id) == NULL);
    struct listing *listing = listing_index_take(&directory->groups, id);
    if (listing != NULL) {
        struct group_item *item = CONTAINER_OF(listing, struct group_item, listing);
        free(listing_index_take(&directory->alarmed_groups, id));
        tally_work(directory, &item->group, -1);
        set_damage(directory, item, NULL);
        free(item->members);
        free(item->planned_members);
        free(item->dropped_node_ids);
        flotilla__disk__v1__group_origin__free_unpacked(item->ancestry, NULL);
        free(item->leader_zone);
        buffer_free(&item->range_bounds);
        keep_source(&item->source, NULL);
        replace_on_heap(item->spec, NULL);
        free(item->name);
        free(item);
    }
}

static void free_keyspace(struct listing *listing)
{
    struct keyspace_item *item = CONTAINER_OF(listing, struct keyspace_item, listing);
    shard_list_free(&item->shards);
    replace_on_heap(item->selectors, NULL);
    replace_on_heap(item->spec, NULL);
    keep_source(&item->source, NULL);
    free(item->name);
    free(item->leader_zone);
    free(item);
}

static void remove_keyspace(struct directory *directory, uint64_t id)
{
    struct listing *listing = listing_index_take(&directory->keyspaces, id);
    if (listing != NULL) {
        directory_drop_selectors(directory, CONTAINER_OF(listing, struct keyspace_item, listing));
        free_keyspace(listing);
    }
}

void directory_apply(struct directory *directory, const Flotilla__Disk__V1__CatalogChange *change)
{
    switch (change->what_case) {
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE:
        set_node(directory, change->node);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP:
        set_group(directory, change->group);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE:
        set_keyspace(directory, change->keyspace);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID:
        remove_group(directory, change->removed_group_id);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_KEYSPACE_ID:
        remove_keyspace(directory, change->removed_keyspace_id);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_LOADED:
        set_header(directory, change->loaded);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_HEADER:
        set_header(directory, change->header);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_APPLICANTS:
        directory->applicants =
            keep_message(&change->applicants->base, &directory->applicant_arena);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_WITNESSES:
        directory->witnesses = keep_message(&change->witnesses->base, &directory->witness_arena);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_TENANTS:
        directory->tenants = keep_message(&change->tenants->base, &directory->tenant_arena);
        break;
    default:
        break;
    }
}

struct directory *directory_create(void)
{
    return ALLOC(struct directory);
}

void directory_destroy(struct directory *directory)
{
    while (directory->keyspaces.by_id != NULL) {
        remove_keyspace(directory, directory->keyspaces.by_id->id);
    }
    struct listing *unnamed = directory->unnamed_keyspaces;
    HASH_CLEAR(hh, directory->unnamed_keyspaces);
    while (unnamed != NULL) {
        struct listing *next = unnamed->hh.next;
        free_keyspace(unnamed);
        unnamed = next;
    }
    while (directory->groups.by_id != NULL) {
        remove_group(directory, directory->groups.by_id->id);
    }
    VECTOR_FOREACH (item, &directory->nodes) {
        arena_free(&item->arena);
    }
    VECTOR_FREE(&directory->nodes);
    free_replaced(directory->replaced_keyspaces);
    free_replaced(directory->replaced_groups);
    buffer_free(&directory->catalog_record);
    arena_free(&directory->applicant_arena);
    arena_free(&directory->witness_arena);
    arena_free(&directory->tenant_arena);
    free(directory);
}
