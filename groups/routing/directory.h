/* One loop's copy of the catalog, kept by its announcements. What a look-up returns lasts until the
 * next announcement, so a handler keeps ids, not pointers, while it waits. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/common/identity.h"
#include "groups/machines/kv/key_layout.h"

struct directory_node {
    uint64_t id;
    const char *name;
    const char *zone;
    const char *peer_address;
    const char *client_address;
};

struct directory_member {
    uint64_t replica_id;
    uint64_t node_id;
    bool voter;
};

/* Zero means no bound. */
struct directory_retention {
    uint64_t max_age_ms;
    uint64_t max_bytes;
};

struct directory_group {
    uint64_t id;
    const char *name;
    Flotilla__Disk__V1__GroupKind kind;
    struct lineage lineage;
    uint64_t keyspace_id;                 /* For a shard. */
    struct directory_retention retention; /* For a log group. */
    /* As the catalog intends them. The group's own log is the authority. */
    const struct directory_member *members;
    size_t member_count;
};

struct directory_shard {
    const struct directory_group *group;
    /* Of sort keys: see key_layout.h. An empty end means no end. */
    struct slice range_start;
    struct slice range_end;
};

struct directory_keyspace {
    uint64_t id;
    const char *name;
    struct key_layout layout;
    const struct directory_shard *shards; /* In order, and together covering every sort key. */
    size_t shard_count;
    uint32_t replicas;
    struct directory_retention history;
};

struct directory *directory_create(void);
void directory_destroy(struct directory *directory);

/* Takes time in proportion to the change. Repeating one is harmless. */
void directory_apply(struct directory *directory, const Flotilla__Disk__V1__CatalogChange *change);

/* NULL if this copy has none. */
const struct directory_node *directory_find_node(const struct directory *directory,
                                                 const char *name);
const struct directory_node *directory_get_node(const struct directory *directory, uint64_t id);
const struct directory_group *directory_get_group(const struct directory *directory, uint64_t id);
const struct directory_group *directory_find_group(const struct directory *directory,
                                                   const char *name);
const struct directory_keyspace *directory_find_keyspace(const struct directory *directory,
                                                         const char *name);
const struct directory_keyspace *directory_get_keyspace(const struct directory *directory,
                                                        uint64_t id);

const struct directory_shard *directory_find_shard(const struct directory_keyspace *keyspace,
                                                   struct slice sort_key);

/* NULL if the group has no replica on the node. */
const struct directory_member *directory_find_member(const struct directory_group *group,
                                                     uint64_t node_id);

/* For lists: the first with a greater id or name, or NULL. Start from 0 or "". */
const struct directory_node *directory_next_node(const struct directory *directory, uint64_t id);
const struct directory_group *directory_next_group(const struct directory *directory,
                                                   const char *name);
const struct directory_keyspace *directory_next_keyspace(const struct directory *directory,
                                                         const char *name);

size_t directory_count_groups(const struct directory *directory);
size_t directory_count_keyspaces(const struct directory *directory);
