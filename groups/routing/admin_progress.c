/* Each look goes on from the first group that was not there, so waiting for many is cheap. */
#include "groups/routing/admin_progress.h"

#include <stdio.h>

#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"

/* For what the caller still asks before it answers. */
enum { MAX_RESERVE_MS = 200 };

static const struct directory_group *find_next(const struct progress *progress, const char *name)
{
    const struct directory *directory = route_get_directory(progress->call);
    if (progress->group_id != 0) {
        return name[0] == '\0' ? directory_get_group(directory, progress->group_id) : NULL;
    }
    if (progress->keyspace_id == 0) {
        return directory_next_group(directory, name);
    }
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, progress->keyspace_id);
    if (keyspace == NULL) {
        return NULL;
    }
    /* The names of its shards, and no others, start with this. */
    char prefix[CATALOG_MAX_SHARD_NAME_BYTES + 1];
    (void)snprintf(prefix, sizeof prefix, "%s%c", keyspace->name, CATALOG_SHARD_SEPARATOR);
    const struct directory_group *group =
        directory_next_group(directory, name[0] != '\0' ? name : prefix);
    return group != NULL && group->keyspace_id == keyspace->id ? group : NULL;
}

static bool are_all_there(void *context)
{
    struct progress *progress = context;
    const struct directory_group *group = find_next(progress, progress->last_name);
    for (; group != NULL && progress->is_there(progress, group);
         group = find_next(progress, group->name)) {
        (void)snprintf(progress->last_name, sizeof progress->last_name, "%s", group->name);
    }
    return group == NULL;
}

/* A group that got there may have been sent further since. */
static void count_and_end(void *context, bool all_there)
{
    struct progress *progress = context;
    for (const struct directory_group *group = find_next(progress, ""); group != NULL;
         group = find_next(progress, group->name)) {
        progress->group_count++;
        progress->pending_count += !all_there && !progress->is_there(progress, group);
    }
    progress->on_end(progress);
}

void progress_await(struct progress *progress)
{
    struct route_call *call = progress->call;
    uint64_t now_ms = call->router->platform->now_ms(call->router->platform);
    uint64_t left_ms =
        progress->no_wait || now_ms > call->deadline_ms ? 0 : call->deadline_ms - now_ms;
    catalog_call_await(call, now_ms + left_ms - MIN(left_ms / 4, MAX_RESERVE_MS), are_all_there,
                       count_and_end, progress);
}
