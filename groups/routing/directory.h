/* One loop's copy of the catalog, kept by its announcements. What a look-up returns lasts until the
 * next announcement, so a handler keeps ids, not pointers, while it waits. */
#pragma once

#include "flotilla/disk/v1/group.pb-c.h"
#include "groups/common/identity.h"
#include "groups/machines/kv/key_layout.h"

struct directory_group {
    uint64_t id;
    const char *name;
    Flotilla__Disk__V1__GroupKind kind;
    struct lineage lineage;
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
};

struct directory;

/* NULL if this copy has none. */
const struct directory_group *directory_find_group(const struct directory *directory,
                                                   const char *name);
const struct directory_keyspace *directory_find_keyspace(const struct directory *directory,
                                                         const char *name);
const struct directory_keyspace *directory_get_keyspace(const struct directory *directory,
                                                        uint64_t id);

const struct directory_shard *directory_find_shard(const struct directory_keyspace *keyspace,
                                                   struct slice sort_key);
