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

/* Samples the shard in bounded steps, wherever it is, for the key that halves its size. Calls
 * `handler` exactly once, by the deadline, and never from inside this call. */
void reshape_key_find(struct router *router, uint64_t group_id, bool hashed, uint64_t deadline_ms,
                      reshape_key_handler *handler, void *context);
