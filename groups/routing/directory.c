/* The directory's look-ups. */
#include "groups/routing/directory_parts.h"

#include "base/macros.h"

static const struct directory_group *as_group(struct listing *listing)
{
    return listing == NULL ? NULL : &CONTAINER_OF(listing, struct group_item, listing)->group;
}

static const struct directory_keyspace *as_keyspace(struct listing *listing)
{
    return listing == NULL ? NULL : &CONTAINER_OF(listing, struct keyspace_item, listing)->keyspace;
}

static bool is_retired(const struct directory_node *node)
{
    return node->record->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
}

const struct directory_node *directory_get_node(const struct directory *directory, uint64_t id)
{
    bool exists =
        id >= 1 && id <= directory->nodes.count && directory->nodes.items[id - 1].node.id != 0;
    return exists ? &directory->nodes.items[id - 1].node : NULL;
}

const struct directory_node *directory_find_slot(const struct directory *directory,
                                                 const char *name)
{
    for (uint64_t id = directory->nodes.count; id > 0; id--) {
        const struct directory_node *node = directory_get_node(directory, id);
        if (node != NULL && strcmp(node->name, name) == 0) {
            return node;
        }
    }
    return NULL;
}

const struct directory_node *directory_find_node(const struct directory *directory,
                                                 const char *name)
{
    const struct directory_node *node = directory_find_slot(directory, name);
    return node == NULL || is_retired(node) ? NULL : node;
}

const struct directory_node *directory_next_any_node(const struct directory *directory, uint64_t id)
{
    const struct directory_node *node = NULL;
    while (node == NULL && id < directory->nodes.count) {
        node = directory_get_node(directory, ++id);
    }
    return node;
}

const struct directory_node *directory_next_node(const struct directory *directory, uint64_t id)
{
    const struct directory_node *node = directory_next_any_node(directory, id);
    while (node != NULL && is_retired(node)) {
        node = directory_next_any_node(directory, node->id);
    }
    return node;
}

struct slice directory_get_catalog_record(const struct directory *directory)
{
    return buffer_slice(&directory->catalog_record);
}

const Flotilla__Disk__V1__CatalogApplicants *
directory_get_applicants(const struct directory *directory)
{
    static const Flotilla__Disk__V1__CatalogApplicants none =
        FLOTILLA__DISK__V1__CATALOG_APPLICANTS__INIT;
    return directory->applicants != NULL ? directory->applicants : &none;
}

const Flotilla__Disk__V1__CatalogWitnesses *
directory_get_witnesses(const struct directory *directory)
{
    static const Flotilla__Disk__V1__CatalogWitnesses none =
        FLOTILLA__DISK__V1__CATALOG_WITNESSES__INIT;
    return directory->witnesses != NULL ? directory->witnesses : &none;
}

const Flotilla__Disk__V1__CatalogTenants *directory_get_tenants(const struct directory *directory)
{
    static const Flotilla__Disk__V1__CatalogTenants none =
        FLOTILLA__DISK__V1__CATALOG_TENANTS__INIT;
    return directory->tenants != NULL ? directory->tenants : &none;
}

uint32_t directory_get_cluster_version(const struct directory *directory)
{
    return directory->cluster_version;
}

bool directory_is_balancing_paused(const struct directory *directory)
{
    return directory->balancing_paused;
}

bool directory_is_replaced(const struct directory *directory, uint64_t keyspace_id,
                           uint64_t group_id)
{
    struct replaced_item *items =
        keyspace_id != 0 ? directory->replaced_keyspaces : directory->replaced_groups;
    uint64_t id = keyspace_id != 0 ? keyspace_id : group_id;
    struct replaced_item *item = NULL;
    HASH_FIND_U64(items, &id, item);
    return item != NULL;
}

uint64_t directory_get_restore_count(const struct directory *directory)
{
    return directory->restore_count;
}

uint64_t directory_get_last_backup_ms(const struct directory *directory)
{
    return directory->last_backup_ms;
}

struct raft_timing directory_get_timing(const struct directory *directory)
{
    return directory->timing;
}

const struct directory_group *directory_get_group(const struct directory *directory, uint64_t id)
{
    return as_group(listing_index_get(&directory->groups, id));
}

const struct directory_group *directory_find_group(const struct directory *directory,
                                                   const char *name)
{
    return as_group(listing_index_find(&directory->groups, name));
}

const struct directory_group *directory_next_group(const struct directory *directory,
                                                   const char *name)
{
    return as_group(listing_index_next(&directory->groups, name));
}

size_t directory_count_groups(const struct directory *directory)
{
    return HASH_COUNT(directory->groups.by_id);
}

const struct directory_group *directory_next_alarmed_group(const struct directory *directory,
                                                           const char *name)
{
    const struct listing *listing = listing_index_next(&directory->alarmed_groups, name);
    return listing == NULL ? NULL : directory_get_group(directory, listing->id);
}

const struct directory_group *directory_next_damaged_group(const struct directory *directory,
                                                           const char *name)
{
    const struct listing *listing = listing_index_next(&directory->damaged_groups, name);
    return listing == NULL ? NULL : directory_get_group(directory, listing->id);
}

size_t directory_count_damaged_groups(const struct directory *directory)
{
    return HASH_COUNT(directory->damaged_groups.by_id);
}

size_t directory_count_alarmed_groups(const struct directory *directory)
{
    return HASH_COUNT(directory->alarmed_groups.by_id);
}

struct directory_work directory_count_work(const struct directory *directory)
{
    return directory->work;
}

const struct directory_planned_member *
directory_find_planned_member(const struct directory_group *group, uint64_t node_id)
{
    for (size_t i = 0; i < group->plan.member_count; i++) {
        if (group->plan.members[i].node_id == node_id) {
            return &group->plan.members[i];
        }
    }
    return NULL;
}

const struct directory_member *directory_find_member(const struct directory_group *group,
                                                     uint64_t node_id)
{
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].node_id == node_id) {
            return &group->members[i];
        }
    }
    return NULL;
}

const struct directory_keyspace *directory_get_keyspace(const struct directory *directory,
                                                        uint64_t id)
{
    return as_keyspace(listing_index_get(&directory->keyspaces, id));
}

const struct directory_keyspace *directory_find_keyspace(const struct directory *directory,
                                                         const char *name)
{
    return as_keyspace(listing_index_find(&directory->keyspaces, name));
}

const struct directory_keyspace *directory_next_keyspace(const struct directory *directory,
                                                         const char *name)
{
    return as_keyspace(listing_index_next(&directory->keyspaces, name));
}

size_t directory_count_keyspaces(const struct directory *directory)
{
    return HASH_COUNT(directory->keyspaces.by_id);
}

const struct directory_shard *directory_get_shard(const struct directory *directory,
                                                  uint64_t group_id)
{
    struct listing *listing = listing_index_get(&directory->groups, group_id);
    if (listing == NULL) {
        return NULL;
    }
    const struct group_item *item = CONTAINER_OF(listing, struct group_item, listing);
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, item->group.keyspace_id);
    const struct directory_shard *shard =
        keyspace == NULL ? NULL : directory_find_shard(keyspace, item->range_start);
    return shard != NULL && shard->group == &item->group ? shard : NULL;
}
