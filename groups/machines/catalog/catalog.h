/* The catalog: group 1, the directory of nodes, groups and keyspaces. This is what those who
 * propose to it need; the messages are in flotilla/disk/v1/catalog.proto. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/common/limits.h"
#include "groups/common/status.h"

#define CATALOG_GROUP_NAME "catalog"
#define CATALOG_DEFAULT_KEYSPACE_NAME "default"
/* Between a keyspace's name and its shard's number. No name that a user picks holds it. */
#define CATALOG_SHARD_SEPARATOR ':'

#define CATALOG_MAX_AGE_MS (UINT64_C(100) * 366 * 24 * 60 * 60 * 1000)

enum {
    CATALOG_DEFAULT_KEYSPACE_ID = 1,
    CATALOG_DEFAULT_REPLICAS = 3,
    CATALOG_DEFAULT_HISTORY_MS = 60 * 60 * 1000,
    CATALOG_DEFAULT_HISTORY_BYTES = 256 * MIB,

    /* Shards count as groups, so this bounds keyspaces too. */
    CATALOG_MAX_GROUPS = 100000,
    CATALOG_MAX_SHARDS = 4096, /* Of one keyspace. */
    CATALOG_MAX_UNIT_DEPTH = 64,
    CATALOG_MAX_SPLIT_KEY_BYTES = 1 * KIB, /* Every token of a shard carries its two bounds. */
    CATALOG_MAX_SPLIT_BYTES = 256 * KIB,   /* All the split keys of one keyspace. */
    CATALOG_MAX_SHARD_NAME_BYTES = LIMIT_NAME_BYTES + 21,
};

/* The catalog's own group, which follows from the founders alone. In `arena`. */
Flotilla__Disk__V1__GroupOrigin *
catalog_make_origin(const Flotilla__Disk__V1__CatalogSettings *settings, struct arena *arena);

/* These fail with INVALID_ARGUMENT. A name that passes is safe to show in a message. */

/* A name that a user may pick. `what` is "group" or "keyspace". */
bool catalog_check_name(const char *what, const char *name, struct status *status);
/* Also takes the name of a shard. */
bool catalog_check_group_name(const char *name, struct status *status);

/* All that can be judged without the catalog's contents. The machine checks again. */
bool catalog_check_group_spec(const Flotilla__Disk__V1__GroupSpec *spec, struct status *status);
bool catalog_check_keyspace_spec(const Flotilla__Disk__V1__KeyspaceSpec *spec,
                                 struct status *status);
