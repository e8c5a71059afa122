/* The catalog: group 1, the directory of nodes, groups and keyspaces. This is what those who
 * propose to it need; the messages are in flotilla/disk/v1/catalog.proto. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/common/limits.h"
#include "groups/common/status.h"
#include "groups/machines/kv/key_layout.h"

#define CATALOG_GROUP_NAME "catalog"
#define CATALOG_DEFAULT_KEYSPACE_NAME "default"
/* Between a keyspace's name and its shard's number. No name that a user picks holds it. */
#define CATALOG_SHARD_SEPARATOR ':'
/* Before the name of what a restore is filling. No name that a user picks starts so. */
#define CATALOG_STAGED_PREFIX "_restore."

#define CATALOG_MAX_AGE_MS (UINT64_C(100) * 366 * 24 * 60 * 60 * 1000)

enum {
    CATALOG_DEFAULT_KEYSPACE_ID = 1, /* Only until a restore replaces it: find it by its name. */
    CATALOG_DEFAULT_REPLICAS = 3,
    CATALOG_DEFAULT_HISTORY_MS = 60 * 60 * 1000,
    CATALOG_DEFAULT_HISTORY_BYTES = 256 * MIB,
    /* How long a merged shard is kept if its keyspace's history has no bound on age. */
    CATALOG_MERGED_SHARD_MS = 24 * 60 * 60 * 1000,
    /* A split's child starts a generation behind this plan. So its leader commits and reports a
     * configuration, which shows that a majority has its keys. */
    CATALOG_CHILD_PLAN_GENERATION = 2,

    /* Shards count as groups. Nothing else bounds keyspaces, or how far one grows by splits. */
    CATALOG_MAX_GROUPS = 500000,
    CATALOG_MAX_SHARDS = 4096,      /* That a keyspace starts with. */
    CATALOG_MAX_ASSIGNMENTS = 1024, /* In one command. */
    CATALOG_MAX_UNIT_DEPTH = 64,
    CATALOG_MAX_SPLIT_KEY_BYTES = 1 * KIB, /* Every token of a shard carries its two bounds. */
    CATALOG_MAX_SPLIT_BYTES = 256 * KIB,   /* All the keys that a keyspace is pre-split at. */
    CATALOG_MAX_SHARD_NAME_BYTES = sizeof CATALOG_STAGED_PREFIX - 1 + LIMIT_NAME_BYTES + 21,
    CATALOG_MAX_BOUNDARY_BYTES = 1 * MIB, /* All those that a restored keyspace starts with. */

    CATALOG_IDENTITY_BYTES = 16, /* Of a source. */

    CATALOG_PIN_BYTES = 32,
    CATALOG_MAX_PINS = 2,         /* Of one node. */
    CATALOG_MAX_TEXT_BYTES = 300, /* A zone, an address or a release. */
    CATALOG_MAX_APPLICANTS = 64,
    CATALOG_MAX_WITNESSES = 8,
};

/* The admission of founder `node_id`, which follows from the settings alone. It is in `arena`, and
 * borrows from them. The founders need no id, revision or state; without a timing or a cluster
 * version, the cluster gets the default timing and version 1. */
Flotilla__Disk__V1__Admission *
catalog_make_admission(const Flotilla__Disk__V1__CatalogSettings *settings, uint64_t node_id,
                       struct arena *arena);

/* A node's details are what it says of itself: its zone, addresses, pins and abilities. These take
 * nodes that have abilities. The copy is in `arena`, and has no unknown fields. */
bool catalog_are_node_details_equal(const Flotilla__Disk__V1__CatalogNode *a,
                                    const Flotilla__Disk__V1__CatalogNode *b);
void catalog_copy_node_details(Flotilla__Disk__V1__CatalogNode *node,
                               const Flotilla__Disk__V1__CatalogNode *from, struct arena *arena);

bool catalog_has_pin(const Flotilla__Disk__V1__CatalogNode *node, struct slice pin);

/* NULL if there is none. */
Flotilla__Disk__V1__CatalogApplicant *
catalog_find_applicant(const Flotilla__Disk__V1__CatalogApplicants *list, const char *name,
                       struct slice pin);

size_t catalog_get_min_voters(Flotilla__Disk__V1__Policy policy);

/* These fail with INVALID_ARGUMENT. A name that passes is safe to show in a message. */

/* A name that a user may pick. `what` is "group", "keyspace", "node" or "label". */
bool catalog_check_name(const char *what, const char *name, struct status *status);
/* Also takes the name of a shard, and of what is staged. */
bool catalog_check_group_name(const char *name, struct status *status);

/* All that can be judged without the catalog's contents. The machine checks again. */
bool catalog_check_group_spec(const Flotilla__Disk__V1__GroupSpec *spec, struct status *status);
bool catalog_check_keyspace_spec(const Flotilla__Disk__V1__KeyspaceSpec *spec,
                                 struct status *status);
bool catalog_check_split_key(const struct key_layout *layout, struct slice at,
                             struct status *status);
bool catalog_check_timing(const Flotilla__Disk__V1__Timing *timing, struct status *status);
bool catalog_check_witness(const Flotilla__Disk__V1__CatalogWitness *witness,
                           struct status *status);
bool catalog_check_node_details(const Flotilla__Disk__V1__CatalogNode *node, struct status *status);

/* Likewise, but these may also fail with TOO_LARGE. The first is for what a mirror is made from. */
bool catalog_check_original(const Flotilla__Disk__V1__CatalogSource *original,
                            struct status *status);
bool catalog_check_staging(const Flotilla__Disk__V1__CatalogCommand__StageRestore *stage,
                           struct status *status);
bool catalog_check_source_change(const Flotilla__Disk__V1__CatalogCommand__ChangeSource *change,
                                 struct status *status);

/* Fails with ALREADY_EXISTS or LINEAGE_MISMATCH unless `existing` is a mirror of `original`, or for
 * NULL a source of its own. */
bool catalog_check_same_original(const Flotilla__Disk__V1__CatalogSource *existing,
                                 const Flotilla__Disk__V1__CatalogSource *original,
                                 const char *name, struct status *status);

/* Fails with OVERLOADED. */
bool catalog_check_applicant_room(const Flotilla__Disk__V1__CatalogApplicants *list,
                                  struct status *status);
