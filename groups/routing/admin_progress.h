/* Waits for groups to get where a change has sent them, as this loop's directory tells it. */
#pragma once

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/route_call.h"

struct progress {
    struct route_call *call;
    /* The groups in question: this one, or else this keyspace's shards, or else all. */
    uint64_t group_id;
    uint64_t keyspace_id;
    bool no_wait;
    bool (*is_there)(const struct progress *progress, const struct directory_group *group);
    /* Runs once all are there or the call's deadline is near, with the counts filled. */
    void (*on_end)(struct progress *progress);

    uint32_t group_count;
    uint32_t pending_count;

    /* Its own: the groups up to this one have got there. */
    char last_name[CATALOG_MAX_SHARD_NAME_BYTES + 1];
};

/* `progress` lives in the call's arena. `on_end` may run before this returns. */
void progress_await(struct progress *progress);
