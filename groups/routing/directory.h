/* One loop's copy of the catalog, kept by its announcements. What a look-up returns lasts until the
 * next announcement, so a handler keeps ids, not pointers, while it waits. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/common/identity.h"
#include "groups/machines/catalog/catalog_selectors.h"
#include "groups/machines/kv/key_layout.h"
#include "groups/raft/config.h"

struct directory_node {
    uint64_t id;
    const char *name;
    const char *zone;
    const char *peer_address;
    const char *client_address;
    /* All the rest: state, pins, denial, draining and so on. Its `abilities` are never NULL. */
    const Flotilla__Disk__V1__CatalogNode *record;
};

struct directory_member {
    uint64_t replica_id;
    uint64_t node_id;
    bool voter;
};

struct directory_planned_member {
    uint64_t node_id;
    bool voter;
};

/* See flotilla.disk.v1.GroupPlan. */
struct directory_plan {
    uint64_t generation;
    const struct directory_planned_member *members;
    size_t member_count;
    struct raft_timing timing;
    uint64_t quota_bytes;
    uint64_t cleared_alarm_id;
    uint32_t replicas;
    const char *leader_zone; /* Empty for none. */
    bool manual;
};

/* In the order of flotilla.disk.v1.ReshapingRole. */
enum directory_role {
    DIRECTORY_AT_REST,
    DIRECTORY_SPLITTING, /* The parent. Its child has no mark. */
    DIRECTORY_DONATING,
    DIRECTORY_KEEPING,
    DIRECTORY_FITTING, /* After a recovery. The other group is itself. */
};

/* A split or a merge under way, or all zero. */
struct directory_reshaping {
    uint64_t id;
    enum directory_role role;
    uint64_t other_group_id; /* The child, the keeper or the donor. */
    struct slice at;         /* Of a split. The parent's range already ends there. */
    uint64_t floor_revision; /* For a fitting. */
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
    Flotilla__Disk__V1__Policy policy;
    struct lineage lineage;
    uint64_t keyspace_id;                      /* For a shard. */
    struct directory_retention retention;      /* For a log group. */
    const Flotilla__Disk__V1__GroupSpec *spec; /* Likewise. */
    struct directory_plan plan;
    uint64_t parent_group_id; /* Unless zero, it was split off that group, which may be gone. */
    struct directory_reshaping reshaping;
    /* Unless zero, it has merged into that group, which may be gone. It is then no shard, and
     * serves only its history. */
    uint64_t keeper_group_id;
    const Flotilla__Disk__V1__CatalogSource *source; /* NULL unless it is a log group. */
    bool oversized;                                  /* A shard that should split, and cannot. */

    /* Its ancestry, as in its origin: the last steps, the newest first, of `recovery_count`. */
    Flotilla__Disk__V1__Recovery *const *recoveries;
    size_t known_recovery_count;
    uint64_t recovery_count;
    /* These three are as in its record. */
    uint64_t recovery_attempt;
    Flotilla__Disk__V1__Doubt doubt;
    bool gap;
    const uint64_t *dropped_node_ids;
    size_t dropped_node_count;

    /* The last configuration that was reported as committed. The group's own log may be ahead. */
    uint64_t configuration_index;
    uint64_t followed_plan_generation;
    const struct directory_member *members;
    size_t member_count;
    struct raft_timing timing;
    uint64_t alarm_id;
    const Flotilla__Disk__V1__CatalogDamage *damage; /* NULL unless a scrub has found any. */
    bool plan_reached; /* It follows the plan, and has its members and its timing. */
    bool moving;       /* Its members are not those of the plan. */
};

struct directory_shard {
    const struct directory_group *group;
    /* Of sort keys: see key_layout.h. An empty end means no end. */
    struct slice range_start;
    struct slice range_end;
    bool start_fixed; /* No merge crosses its start. */
};

struct directory_keyspace {
    uint64_t id;
    const char *name;
    struct key_layout layout;
    Flotilla__Disk__V1__Policy policy;
    const struct directory_shard *shards; /* In order, and together covering every sort key. */
    size_t shard_count;
    uint32_t replicas; /* Both as last set for all its shards. */
    const char *leader_zone;
    struct directory_retention history;
    const Flotilla__Disk__V1__KeyspaceSpec *spec;
    uint64_t unsettled_id; /* Both as in its record. */
    uint64_t known_reshaping_id;
    const Flotilla__Disk__V1__CatalogSource *source;
    const StoredSelectors *selectors; /* NULL for none. */
};

struct directory *directory_create(void);
void directory_destroy(struct directory *directory);

/* Takes time in proportion to the change, but a split or a merge also shifts its keyspace's array.
 * Repeating one is harmless. A catalog that announces itself anew needs a new directory. */
void directory_apply(struct directory *directory, const Flotilla__Disk__V1__CatalogChange *change);

/* NULL if this copy has none. Of nodes, `find_node` gives the one of that name that is not retired,
 * `find_slot` the last that had the name, retired or not, and `get_node` any. */
const struct directory_node *directory_find_node(const struct directory *directory,
                                                 const char *name);
const struct directory_node *directory_find_slot(const struct directory *directory,
                                                 const char *name);
const struct directory_node *directory_get_node(const struct directory *directory, uint64_t id);
const struct directory_group *directory_get_group(const struct directory *directory, uint64_t id);
const struct directory_group *directory_find_group(const struct directory *directory,
                                                   const char *name);
const struct directory_keyspace *directory_find_keyspace(const struct directory *directory,
                                                         const char *name);
const struct directory_keyspace *directory_get_keyspace(const struct directory *directory,
                                                        uint64_t id);
const struct directory_keyspace *directory_select_keyspace(const struct directory *directory,
                                                           struct selector selector);

const struct directory_shard *directory_find_shard(const struct directory_keyspace *keyspace,
                                                   struct slice sort_key);
/* In its keyspace's array. NULL unless the group is a shard. */
const struct directory_shard *directory_get_shard(const struct directory *directory,
                                                  uint64_t group_id);

/* NULL if the group has no replica on the node. */
const struct directory_member *directory_find_member(const struct directory_group *group,
                                                     uint64_t node_id);
const struct directory_planned_member *
directory_find_planned_member(const struct directory_group *group, uint64_t node_id);

/* For lists: the first with a greater id or name, or NULL. Start from 0 or "". Only `any_node`
 * gives retired nodes, and an alarmed group is one that has an `alarm_id` or is oversized. */
const struct directory_node *directory_next_node(const struct directory *directory, uint64_t id);
const struct directory_node *directory_next_any_node(const struct directory *directory,
                                                     uint64_t id);
const struct directory_group *directory_next_alarmed_group(const struct directory *directory,
                                                           const char *name);
const struct directory_group *directory_next_damaged_group(const struct directory *directory,
                                                           const char *name);
const struct directory_group *directory_next_group(const struct directory *directory,
                                                   const char *name);
const struct directory_keyspace *directory_next_keyspace(const struct directory *directory,
                                                         const char *name);

size_t directory_count_groups(const struct directory *directory);
size_t directory_count_keyspaces(const struct directory *directory);
size_t directory_count_alarmed_groups(const struct directory *directory);
size_t directory_count_damaged_groups(const struct directory *directory);

/* A hash of all selectors and their keyspaces, by which to notice a change. Zero for none. */
uint64_t directory_get_selector_digest(const struct directory *directory);

/* What is under way. */
struct directory_work {
    size_t split_count;
    size_t merge_count;
    size_t move_count;
};
struct directory_work directory_count_work(const struct directory *directory);

/* The record of the catalog's own group, packed. */
struct slice directory_get_catalog_record(const struct directory *directory);

/* Never NULL. */
const Flotilla__Disk__V1__CatalogApplicants *
directory_get_applicants(const struct directory *directory);
const Flotilla__Disk__V1__CatalogWitnesses *
directory_get_witnesses(const struct directory *directory);
const Flotilla__Disk__V1__CatalogTenants *directory_get_tenants(const struct directory *directory);

uint32_t directory_get_cluster_version(const struct directory *directory);

bool directory_is_balancing_paused(const struct directory *directory);

/* Whether a restore has taken the place of this keyspace or, for keyspace zero, this log group. */
bool directory_is_replaced(const struct directory *directory, uint64_t keyspace_id,
                           uint64_t group_id);
/* The highest CatalogSource.restore_number so far. */
uint64_t directory_get_restore_count(const struct directory *directory);
/* See CatalogHeader. */
uint64_t directory_get_last_backup_ms(const struct directory *directory);

/* What new groups get. */
struct raft_timing directory_get_timing(const struct directory *directory);
