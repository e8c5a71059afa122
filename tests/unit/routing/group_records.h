/* Records of groups, for tests that fill a directory by hand. */
#pragma once

#include "groups/routing/directory.h"

/* A log group with one voter, on node 2, whose plan is reached. Its epoch is ten times its id. */
Flotilla__Disk__V1__CatalogGroup *make_group_record(uint64_t id, char *name, struct arena *arena);

void announce_group(struct directory *directory, Flotilla__Disk__V1__CatalogGroup *record);

/* Both in one. */
void add_group(struct directory *directory, uint64_t id, char *name);

/* Likewise for a shard from `start` to `end`. Announcing it again changes its range. */
Flotilla__Disk__V1__CatalogGroup *make_shard_record(uint64_t id, char *name, uint64_t keyspace_id,
                                                    const char *start, const char *end,
                                                    struct arena *arena);
void add_shard(struct directory *directory, uint64_t id, char *name, uint64_t keyspace_id,
               const char *start, const char *end);

/* Its shards come first. */
void announce_keyspace(struct directory *directory, uint64_t id, char *name, bool hashed);
