/* Keeps a loop's table of groups in step with the catalog. */
#include "groups/host/group.h"

#include "groups/host/parts.h"
#include "groups/host/removal.h"
#include "groups/host/replica.h"

struct group *group_find(const struct host *host, uint64_t id)
{
    struct group *group = NULL;
    HASH_FIND_U64(host->groups, &id, group);
    return group;
}

struct group *group_find_or_add(struct host *host, uint64_t id)
{
    struct group *group = group_find(host, id);
    if (group == NULL) {
        group = ALLOC(struct group);
        group->id = id;
        HASH_ADD_U64(host->groups, id, group);
    }
    return group;
}

void group_forget(struct host *host, struct group *group)
{
    HASH_DEL(host->groups, group);
    VECTOR_FREE(&group->node_ids);
    free(group);
}

struct replica *group_get_running_replica(const struct group *group)
{
    bool running = group != NULL && group->replica != NULL && group->replica->raft != NULL;
    return running ? group->replica : NULL;
}

bool group_has_node(const struct group *group, uint64_t node_id)
{
    VECTOR_FOREACH (member, &group->node_ids) {
        if (*member == node_id) {
            return true;
        }
    }
    return false;
}

void host_set_group(struct host *host, const Flotilla__Disk__V1__CatalogGroup *record)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    struct group *group = group_find_or_add(host, origin->id);
    if (group->listed) {
        return;
    }
    host_read_clock(host);
    group->listed = true;
    group->lineage = (struct lineage){origin->lineage->cluster_id, origin->lineage->epoch};
    group->leader_node_id = origin->members[0]->node_id;

    bool may_create =
        group->replica == NULL && host_find_loop(host, group->id) == host->options.loop;
    for (size_t i = 0; i < origin->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = origin->members[i];
        VECTOR_PUSH(&group->node_ids, member->node_id);
        if (may_create && member->node_id == host->options.node_id) {
            replica_create(host, group, origin, member->replica_id);
        }
    }
}

static void remove_group(struct host *host, struct group *group)
{
    group->listed = false;
    if (group->replica == NULL) {
        group_forget(host, group);
    } else {
        removal_begin(group->replica);
    }
}

void host_remove_group(struct host *host, uint64_t group_id)
{
    struct group *group = group_find(host, group_id);
    if (group != NULL) {
        remove_group(host, group);
    }
}

void host_remove_unlisted_groups(struct host *host, uint64_t next_group_id)
{
    struct group *group = NULL;
    struct group *next = NULL;
    HASH_ITER (hh, host->groups, group, next) {
        if (!group->listed && group->id < next_group_id) {
            remove_group(host, group);
        }
    }
}
