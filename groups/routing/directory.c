/* Hash tables for the look-ups of every request, and trees for the lists. */
#include "groups/routing/directory.h"

#include "base/assert.h"
#include "base/containers.h"
#include "base/macros.h"
#include "base/message.h"
#include "base/vector.h"

/* The part of a group or keyspace by which an index finds it. */
struct listing {
    uint64_t id;
    const char *name;
    UT_hash_handle hh; /* By id. */
    UT_hash_handle name_handle;
    RB_ENTRY(listing) order_link;
};

RB_HEAD(listing_tree, listing);

struct index {
    struct listing *by_id;
    struct listing *by_name;
    struct listing_tree in_order;
};

struct group_item {
    struct listing listing;
    struct directory_group group;
    struct directory_member members[]; /* The name follows them. */
};

struct keyspace_item {
    struct listing listing;
    struct directory_keyspace keyspace;
    struct arena arena; /* Its name, shards and bounds. */
};

struct directory {
    VECTOR(struct directory_node) nodes; /* In order of id. */
    struct arena node_texts;
    struct index groups;
    struct index keyspaces;
};

/* ---- An index ---- */

static int compare_names(const struct listing *a, const struct listing *b)
{
    return strcmp(a->name, b->name);
}

TREE_GENERATE(listing_tree, listing, order_link, compare_names)

static struct listing *index_get(const struct index *index, uint64_t id)
{
    struct listing *listing = NULL;
    HASH_FIND_U64(index->by_id, &id, listing);
    return listing;
}

static struct listing *index_find(const struct index *index, const char *name)
{
    struct listing *listing = NULL;
    unsigned size = (unsigned)strlen(name);
    HASH_FIND(name_handle, index->by_name, name, size, listing);
    return listing;
}

static struct listing *index_next(const struct index *index, const char *name)
{
    struct listing_tree tree = index->in_order;
    struct listing *listing = RB_NFIND(listing_tree, &tree, &(struct listing){.name = name});
    if (listing != NULL && strcmp(listing->name, name) == 0) {
        return RB_NEXT(listing_tree, &tree, listing);
    }
    return listing;
}

static void index_add(struct index *index, struct listing *listing)
{
    const struct listing *namesake = RB_INSERT(listing_tree, &index->in_order, listing);
    ASSERT(namesake == NULL);
    HASH_ADD_U64(index->by_id, id, listing);
    unsigned size = (unsigned)strlen(listing->name);
    HASH_ADD_KEYPTR(name_handle, index->by_name, listing->name, size, listing);
}

/* Returns what was taken out, or NULL. */
static struct listing *index_take(struct index *index, uint64_t id)
{
    struct listing *listing = index_get(index, id);
    if (listing != NULL) {
        RB_REMOVE(listing_tree, &index->in_order, listing);
        HASH_DEL(index->by_id, listing);
        HASH_DELETE(name_handle, index->by_name, listing);
    }
    return listing;
}

/* ---- Look-ups ---- */

static const struct directory_group *as_group(struct listing *listing)
{
    return listing == NULL ? NULL : &CONTAINER_OF(listing, struct group_item, listing)->group;
}

static const struct directory_keyspace *as_keyspace(struct listing *listing)
{
    return listing == NULL ? NULL : &CONTAINER_OF(listing, struct keyspace_item, listing)->keyspace;
}

const struct directory_node *directory_find_node(const struct directory *directory,
                                                 const char *name)
{
    for (size_t i = 0; i < directory->nodes.count; i++) {
        const struct directory_node *node = &directory->nodes.items[i];
        if (strcmp(node->name, name) == 0) {
            return node;
        }
    }
    return NULL;
}

const struct directory_node *directory_next_node(const struct directory *directory, uint64_t id)
{
    for (size_t i = 0; i < directory->nodes.count; i++) {
        const struct directory_node *node = &directory->nodes.items[i];
        if (node->id > id) {
            return node;
        }
    }
    return NULL;
}

const struct directory_node *directory_get_node(const struct directory *directory, uint64_t id)
{
    for (size_t i = 0; i < directory->nodes.count; i++) {
        const struct directory_node *node = &directory->nodes.items[i];
        if (node->id == id) {
            return node;
        }
    }
    return NULL;
}

const struct directory_group *directory_get_group(const struct directory *directory, uint64_t id)
{
    return as_group(index_get(&directory->groups, id));
}

const struct directory_group *directory_find_group(const struct directory *directory,
                                                   const char *name)
{
    return as_group(index_find(&directory->groups, name));
}

const struct directory_group *directory_next_group(const struct directory *directory,
                                                   const char *name)
{
    return as_group(index_next(&directory->groups, name));
}

size_t directory_count_groups(const struct directory *directory)
{
    return HASH_COUNT(directory->groups.by_id);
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
    return as_keyspace(index_get(&directory->keyspaces, id));
}

const struct directory_keyspace *directory_find_keyspace(const struct directory *directory,
                                                         const char *name)
{
    return as_keyspace(index_find(&directory->keyspaces, name));
}

const struct directory_keyspace *directory_next_keyspace(const struct directory *directory,
                                                         const char *name)
{
    return as_keyspace(index_next(&directory->keyspaces, name));
}

size_t directory_count_keyspaces(const struct directory *directory)
{
    return HASH_COUNT(directory->keyspaces.by_id);
}

const struct directory_shard *directory_find_shard(const struct directory_keyspace *keyspace,
                                                   struct slice sort_key)
{
    /* The shard at `low` starts at or below the key, and the one at `high` above it. */
    size_t low = 0;
    size_t high = keyspace->shard_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(keyspace->shards[middle].range_start, sort_key) <= 0) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return &keyspace->shards[low];
}

/* ---- Changes ---- */

static struct directory_retention copy_retention(const Flotilla__Disk__V1__Retention *retention)
{
    return (struct directory_retention){retention->max_age_ms, retention->max_bytes};
}

static void add_node(struct directory *directory, const Flotilla__Disk__V1__CatalogNode *record)
{
    if (directory_get_node(directory, record->id) != NULL) {
        return;
    }
    struct arena *texts = &directory->node_texts;
    struct directory_node node = {
        .id = record->id,
        .name = arena_string(texts, record->name),
        .zone = arena_string(texts, record->zone),
        .peer_address = arena_string(texts, record->peer_address),
        .client_address = arena_string(texts, record->client_address),
    };
    VECTOR_PUSH(&directory->nodes, node);
}

static void add_group(struct directory *directory, const Flotilla__Disk__V1__CatalogGroup *record)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    if (index_get(&directory->groups, origin->id) != NULL) {
        return;
    }
    size_t members_bytes = origin->n_members * sizeof(struct directory_member);
    size_t name_bytes = strlen(record->name) + 1;
    struct group_item *item = alloc_zeroed(1, sizeof(*item) + members_bytes + name_bytes);
    for (size_t i = 0; i < origin->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = origin->members[i];
        item->members[i] =
            (struct directory_member){member->replica_id, member->node_id, member->voter};
    }
    const char *name = memcpy(item->members + origin->n_members, record->name, name_bytes);
    item->group = (struct directory_group){
        .id = origin->id,
        .name = name,
        .kind = origin->kind,
        .lineage = {origin->lineage->cluster_id, origin->lineage->epoch},
        .keyspace_id = record->keyspace_id,
        .members = item->members,
        .member_count = origin->n_members,
    };
    if (record->spec != NULL) {
        item->group.retention = copy_retention(record->spec->retention);
    }
    item->listing = (struct listing){.id = origin->id, .name = name};
    index_add(&directory->groups, &item->listing);
}

static void add_keyspace(struct directory *directory,
                         const Flotilla__Disk__V1__CatalogKeyspace *record)
{
    if (index_get(&directory->keyspaces, record->id) != NULL) {
        return;
    }
    struct keyspace_item *item = ALLOC(struct keyspace_item);
    struct directory_shard *shards =
        ARENA_ARRAY(&item->arena, struct directory_shard, record->n_shards);
    for (size_t i = 0; i < record->n_shards; i++) {
        shards[i].group = directory_get_group(directory, record->shards[i]->group_id);
        ASSERT(shards[i].group != NULL);
        if (i > 0) {
            shards[i].range_start =
                arena_copy(&item->arena, slice_from_field(record->shards[i]->range_start));
            shards[i - 1].range_end = shards[i].range_start;
        }
    }
    const Flotilla__Disk__V1__KeyLayout *layout = record->spec->layout;
    item->keyspace = (struct directory_keyspace){
        .id = record->id,
        .name = arena_string(&item->arena, record->name),
        .layout = {.hashed = layout->hashed,
                   .no_split = layout->no_split,
                   .unit_depth = layout->unit_depth},
        .shards = shards,
        .shard_count = record->n_shards,
        .replicas = record->spec->replicas,
        .history = copy_retention(record->spec->history),
    };
    item->listing = (struct listing){.id = record->id, .name = item->keyspace.name};
    index_add(&directory->keyspaces, &item->listing);
}

static void remove_group(struct directory *directory, uint64_t id)
{
    struct listing *listing = index_take(&directory->groups, id);
    if (listing != NULL) {
        struct group_item *item = CONTAINER_OF(listing, struct group_item, listing);
        ASSERT(index_get(&directory->keyspaces, item->group.keyspace_id) == NULL);
        free(item);
    }
}

static void remove_keyspace(struct directory *directory, uint64_t id)
{
    struct listing *listing = index_take(&directory->keyspaces, id);
    if (listing != NULL) {
        struct keyspace_item *item = CONTAINER_OF(listing, struct keyspace_item, listing);
        arena_free(&item->arena);
        free(item);
    }
}

void directory_apply(struct directory *directory, const Flotilla__Disk__V1__CatalogChange *change)
{
    switch (change->what_case) {
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_NODE:
        add_node(directory, change->node);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP:
        add_group(directory, change->group);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE:
        add_keyspace(directory, change->keyspace);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_GROUP_ID:
        remove_group(directory, change->removed_group_id);
        break;
    case FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_REMOVED_KEYSPACE_ID:
        remove_keyspace(directory, change->removed_keyspace_id);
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
    while (directory->groups.by_id != NULL) {
        remove_group(directory, directory->groups.by_id->id);
    }
    VECTOR_FREE(&directory->nodes);
    arena_free(&directory->node_texts);
    free(directory);
}
