/* A keyspace's shards in order, for the directory. The list owns the bytes of their bounds. */
#pragma once

#include "base/vector.h"
#include "groups/routing/directory.h"

typedef VECTOR(struct directory_shard) shard_list;

/* The first shards are gathered in any order, and then arranged once. */
void shard_list_gather(shard_list *list, struct directory_shard shard);
void shard_list_arrange(shard_list *list);

/* Gives the shard its range. Whoever had those keys loses
 * them in the same step, so each key always has one owner. */
void shard_list_assign(shard_list *list, struct directory_shard shard);

void shard_list_free(shard_list *list);
