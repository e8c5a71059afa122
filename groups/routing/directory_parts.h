/* The inside of a directory, which its look-ups and its changes share. */
#pragma once

#include "base/message.h"
#include "base/vector.h"
#include "groups/routing/directory.h"
#include "groups/routing/directory_index.h"
#include "groups/routing/directory_shards.h"

/* Shards point into it, so a change of the group leaves it in its place. */
struct group_item {
    struct listing listing;
    struct directory_group group;
    struct arena damage_arena;
    struct directory_member *members;
    struct directory_planned_member *planned_members;
    char *leader_zone;          /* NULL for none. */
    struct buffer range_bounds; /* Of a shard: its start, and then its end. */
    struct slice range_start;
    Flotilla__Disk__V1__CatalogSource *source;
    Flotilla__Disk__V1__GroupOrigin *ancestry; /* Only its recoveries. NULL without any. */
    uint64_t *dropped_node_ids;
    Flotilla__Disk__V1__GroupSpec *spec;
    char *name;
};

struct node_item {
    struct directory_node node;
    struct arena arena; /* Its record. */
};

struct keyspace_item {
    struct listing listing;
    struct directory_keyspace keyspace;
    shard_list shards;
    char *name; /* NULL until the keyspace is announced, which its first shards are before it. */
    char *leader_zone;
    Flotilla__Disk__V1__CatalogSource *source;
    Flotilla__Disk__V1__KeyspaceSpec *spec;
    StoredSelectors *selectors;
};

/* One selector of a keyspace. */
struct selector_item {
    const struct directory_keyspace *keyspace;
    uint64_t digest;
    UT_hash_handle hh;
    uint8_t key[];
};

/* A keyspace or a log group whose place a restore has taken. */
struct replaced_item {
    uint64_t id;
    UT_hash_handle hh;
};

struct directory {
    VECTOR(struct node_item)
    nodes; /* Node i + 1 is at i. A recovery leaves ids without a record. */
    struct listing_index groups;
    struct listing_index alarmed_groups;
    struct listing_index damaged_groups;
    struct listing_index keyspaces;
    struct listing *unnamed_keyspaces; /* By id. */
    struct selector_item *selectors;
    uint64_t selector_digest;
    struct buffer catalog_record;
    const Flotilla__Disk__V1__CatalogApplicants *applicants;
    struct arena applicant_arena;
    const Flotilla__Disk__V1__CatalogWitnesses *witnesses;
    struct arena witness_arena;
    const Flotilla__Disk__V1__CatalogTenants *tenants;
    struct arena tenant_arena;
    uint32_t cluster_version;
    struct raft_timing timing;
    bool balancing_paused;
    struct directory_work work;
    struct replaced_item *replaced_keyspaces;
    struct replaced_item *replaced_groups;
    uint64_t restore_count;
    uint64_t last_backup_ms;
};

/* For directory_changes.c: enters all of the keyspace's selectors, or takes them out. */
void directory_add_selectors(struct directory *directory, const struct keyspace_item *item);
void directory_drop_selectors(struct directory *directory, const struct keyspace_item *item);
