/* Keeps a loop's table of groups in step with the catalog. */
#include "groups/host/group.h"

#include "base/assert.h"
#include "base/message.h"
#include "groups/host/parts.h"
#include "groups/host/recovery.h"
#include "groups/host/removal.h"
#include "groups/host/replica.h"
#include "groups/host/scrub/alarm.h"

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

void group_learn_lineage(struct group *group, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    if (origin->recovery_count >= group->recovery_count) {
        group->lineage = (struct lineage){origin->lineage->cluster_id, origin->lineage->epoch};
        group->recovery_count = origin->recovery_count;
    }
}

void group_forget(struct host *host, struct group *group)
{
    HASH_DEL(host->groups, group);
    free(group->committed);
    free(group->plan);
    buffer_free(&group->awaited_origin);
    free(group);
}

struct replica *group_get_running_replica(const struct group *group)
{
    bool running = group != NULL && group->replica != NULL && group->replica->raft != NULL;
    return running ? group->replica : NULL;
}

bool group_has_node(const struct group *group, uint64_t node_id)
{
    return raft_config_find_node(group->committed, node_id) != NULL;
}

/* A start that finds a tombstone has no origin to go with it. */
static bool is_on_its_way_out(const struct replica *replica)
{
    return replica->being_removed || replica->origin.size == 0;
}

/* Only the catalog makes replicas, never a message, so no late one can bring a replica back. */
static void match_replica(struct host *host, struct group *group,
                          const Flotilla__Disk__V1__GroupOrigin *origin)
{
    const struct raft_member *own = raft_config_find_node(group->committed, host->options.node_id);
    struct replica *replica = group->replica;
    buffer_free(&group->awaited_origin);
    if (replica == NULL) {
        if (own != NULL && !salvaged_bars_creating(host, group->id)) {
            replica_create(host, group, origin, own->replica_id);
        }
    } else if (group->id != CATALOG_GROUP_ID &&
               raft_config_has_removed(group->committed, replica->id)) {
        removal_begin(replica);
        if (own != NULL) {
            message_append(&origin->base, &group->awaited_origin);
        }
    } else if (origin->recovery_count > replica->recovery_count && !is_on_its_way_out(replica)) {
        recovery_follow(replica, origin);
    } else {
        recovery_review(replica);
        replica_stir(replica);
    }
}

void group_report_replica_gone(struct host *host, struct group *group)
{
    if (!group->listed) {
        group_forget(host, group);
    } else if (group->awaited_origin.size > 0) {
        struct arena arena = {0};
        const Flotilla__Disk__V1__GroupOrigin *origin =
            message_unpack(&flotilla__disk__v1__group_origin__descriptor,
                           buffer_slice(&group->awaited_origin), &arena);
        ASSERT(origin != NULL);
        match_replica(host, group, origin);
        arena_free(&arena);
    }
}

/* A recovery may go back to an earlier index. */
static bool has_later_members(const struct group *group,
                              const Flotilla__Disk__V1__CatalogGroup *record)
{
    uint64_t recovery_count = record->origin->recovery_count;
    return group->committed == NULL || recovery_count > group->listed_recovery_count ||
           (recovery_count == group->listed_recovery_count &&
            record->committed->index > group->committed->index);
}

static void note_damage(struct group *group, const Flotilla__Disk__V1__CatalogDamage *damage)
{
    group->is_damaged = damage != NULL && damage->repair != REPAIR(MENDED);
    bool is_rebuilding =
        damage != NULL && damage->repair == REPAIR(REBUILDING) && damage->n_node_ids > 0;
    group->rebuilding_node_id = is_rebuilding ? damage->node_ids[0] : 0;
}

void host_set_group(struct host *host, const Flotilla__Disk__V1__CatalogGroup *record)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    struct group *group = group_find_or_add(host, origin->id);
    host_read_clock(host);
    if (!group->listed) {
        group->listed = true;
        group->leader_node_id = origin->members[0]->node_id;
    }
    group_learn_lineage(group, origin);
    note_damage(group, record->damage);
    group->recovery_attempt = MAX(group->recovery_attempt, record->recovery_attempt);
    if (has_later_members(group, record)) {
        group->listed_recovery_count = origin->recovery_count;
        free(group->committed);
        group->committed = raft_config_from_message(record->committed);
        ASSERT(group->committed != NULL);
    }
    if (group->plan == NULL || record->plan->generation > group->plan->generation) {
        free(group->plan);
        group->plan = plan_from_message(record->plan);
    }
    if (!host->closed && origin->recovery_count == group->recovery_count &&
        host_find_loop(host, group->id) == host->options.loop) {
        match_replica(host, group, origin);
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
