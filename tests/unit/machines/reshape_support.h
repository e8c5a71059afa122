/* Plays the host and the reshaper for shards under test. Steps and replies are in their arenas. */
#pragma once

#include "tests/unit/machines/kv_support.h"

/* For the steps that have no arguments. */
KvReshape *step_of(struct shard *shard, uint64_t id, Flotilla__Disk__V1__KvReshape__StepCase kind);
KvReshape *step_split(struct shard *shard, uint64_t id, struct slice at, uint64_t child_group_id);
/* Reads all the cargo of the frozen donor, and counts the reads in `*read_count` unless NULL. */
KvReshape *step_absorb(struct shard *keeper, struct shard *donor, size_t *read_count);

/* As an entry or a query, as the step needs. NULL if it fails: see the fixture's result. */
const KvReshapeReply *shard_reshape(struct shard *shard, KvReshape *step);
const KvShape *shard_describe(struct shard *shard);
struct key_span shard_get_range(struct shard *shard);

/* Fills `child`, which is new, from the parent as it is now. */
enum machine_inheritance shard_inherit(struct shard *child, uint64_t child_group_id,
                                       struct shard *parent);
