/* Finds where to split a shard. */
#pragma once

#include "groups/machines/kv/kv_command.h"
#include "groups/routing/router.h"

struct split_key {
    struct slice at; /* A sort key between units, inside the range. Empty if there is none. */
    uint64_t lower_weight;
    uint64_t upper_weight;
};

/* The key that divides the samples' weight most evenly. It sorts them, and borrows from them. */
struct split_key reshape_key_choose(KvSample **samples, size_t count, bool hashed);

/* `key` is borrowed, and its weights are bytes. The status is a read's: see host_reply. */
typedef void reshape_key_handler(void *context, const struct status *status,
                                 const struct split_key *key);

enum { RESHAPE_KEY_STEP_MS = 60 * 1000 };

/* Either may be UINT64_MAX. Each step has RESHAPE_KEY_STEP_MS besides. */
struct search_bounds {
    uint64_t deadline_ms;
    uint64_t max_bytes; /* Of a shard that outgrows the search, only about this much is halved. */
};

/* Samples the shard in bounded steps, wherever it is, for the key that halves its size. Calls
 * `handler` exactly once, and never from inside this call. */
void reshape_key_find(struct router *router, uint64_t group_id, bool hashed,
                      struct search_bounds bounds, reshape_key_handler *handler, void *context);
