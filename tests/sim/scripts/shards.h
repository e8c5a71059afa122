/* For scripts on splits and merges: the keyspace `s`, whose keys "00" to "39" have one value. */
#pragma once

#include "flotilla/v1/common.pb-c.h"
#include "tests/sim/scripts/script.h"

enum {
    PARENT = DEFAULT_GROUP_ID + 1,
    CHILD,
    KEY_COUNT = 40,
    SHARDS_VALUE_BYTES = 100,
    SHARDS_PATIENCE_MS = 30000,
};

extern const char shards_value[SHARDS_VALUE_BYTES];

/* Makes and fills it, as one shard that node 1 leads. Chunks become so small that every copy and
 * install takes many steps. */
void shards_make_parent(struct sim *sim);

/* Lasts until the next call. */
const char *shards_name_key(int number);

/* These start a call. A put has a request id, and a split goes through node 1. */
struct outcome *shards_put(struct sim *sim, uint64_t node, const char *key);
struct outcome *shards_get(struct sim *sim, uint64_t node, const char *key,
                           Flotilla__V1__Consistency consistency);
struct outcome *shards_split(struct sim *sim, const char *at, bool waits);

void shards_require_every_key(struct sim *sim, uint64_t node);

/* Until script_heal(), drops the frames with anything of the group that go to the node, or to any
 * for zero. */
void shards_block(struct sim *sim, uint64_t group_id, uint64_t node);
