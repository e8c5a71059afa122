/* Gives groups, and the catalog itself, new lineages, and retires the nodes that they have lost. */
#include "groups/machines/catalog/catalog_recovery.h"

#include "base/message.h"
#include "groups/machines/catalog/catalog_actions.h"
#include "groups/machines/catalog/catalog_origin.h"
#include "groups/raft/ancestry.h"
#include "groups/raft/config.h"

#define DOUBT(name) FLOTILLA__DISK__V1__DOUBT__DOUBT_##name

typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__CatalogCommand__Succession Succession;

void catalog_continue_origin(Flotilla__Disk__V1__GroupOrigin *origin,
                             Flotilla__Disk__V1__Recovery *recovery, uint64_t new_epoch,
                             struct arena *arena)
{
    size_t count = MIN(origin->n_recoveries + 1, CATALOG_MAX_RECOVERIES);
    Flotilla__Disk__V1__Recovery **steps =
        ARENA_ARRAY(arena, Flotilla__Disk__V1__Recovery *, count);
    steps[0] = recovery;
    for (size_t i = 1; i < count; i++) {
        steps[i] = ARENA_NEW(arena, Flotilla__Disk__V1__Recovery);
        *steps[i] = *origin->recoveries[i - 1];
        steps[i]->configuration = NULL;
    }
    recovery->predecessor = origin->lineage;
    origin->lineage = message_create(&flotilla__disk__v1__lineage__descriptor, arena);
    origin->lineage->cluster_id = recovery->predecessor->cluster_id;
    origin->lineage->epoch = new_epoch;
    origin->recoveries = steps;
    origin->n_recoveries = count;
    origin->recovery_count++;
}

/* The survivors are all its members, and those that were to vote soon do so again. */
static void keep_survivors(Group *group, Flotilla__Disk__V1__Configuration *survivors,
                           struct arena *arena)
{
    Flotilla__Disk__V1__PlannedMember **members =
        ARENA_ARRAY(arena, Flotilla__Disk__V1__PlannedMember *, survivors->n_members);
    size_t voter_count = 1;
    for (size_t i = 0; i < survivors->n_members; i++) {
        const Flotilla__Disk__V1__Member *survivor = survivors->members[i];
        const Flotilla__Disk__V1__PlannedMember *planned =
            catalog_find_planned_member(group, survivor->node_id);
        const Flotilla__Disk__V1__Member *member =
            catalog_find_committed_member(group, survivor->node_id);
        bool joins = !survivor->voter && voter_count < RAFT_MAX_VOTERS &&
                     ((planned != NULL && planned->voter) || (member != NULL && member->voter));
        voter_count += joins;
        members[i] =
            catalog_make_planned_member(survivor->node_id, survivor->voter || joins, arena);
    }
    group->plan->members = members;
    group->plan->n_members = survivors->n_members;
    group->plan->holds_voters = false;
    group->committed = survivors;
    group->n_dropped_node_ids = 0;
}

/* ---- Lost nodes ---- */

struct purge {
    struct catalog_store *store;
    const uint64_t *node_ids;
    size_t node_count;
    uint64_t jump; /* Of every group's generations. */
};

/* A group that was moving to the lost nodes stays where it is. */
static void plan_present_voters(struct catalog_store *store, Group *group)
{
    for (size_t i = 0; i < group->committed->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = group->committed->members[i];
        const Flotilla__Disk__V1__CatalogNode *node =
            catalog_store_get_node(store, member->node_id);
        if (member->voter && node != NULL &&
            node->state != FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED &&
            catalog_count_planned_voters(group) < RAFT_MAX_VOTERS) {
            catalog_plan_member(group, member->node_id, true, store->arena);
        }
    }
}

/* The balancer then finds too few voters. A plan keeps its last, which a recovery will replace. */
static bool purge_plan(void *context, Group *group)
{
    const struct purge *purge = context;
    bool changed = purge->jump > 0;
    for (size_t i = 0; i < purge->node_count; i++) {
        const Flotilla__Disk__V1__PlannedMember *member =
            catalog_find_planned_member(group, purge->node_ids[i]);
        if (member != NULL && member->voter && catalog_count_planned_voters(group) == 1) {
            plan_present_voters(purge->store, group);
        }
        if (member != NULL && (!member->voter || catalog_count_planned_voters(group) > 1)) {
            catalog_drop_member(group, purge->node_ids[i], purge->store->arena);
            changed = true;
        }
    }
    if (changed) {
        group->plan->generation += 1 + purge->jump;
        group->plan->timing->generation += purge->jump;
        catalog_store_update_group(purge->store, group);
    }
    return true;
}

static void retire_nodes(struct purge purge)
{
    for (size_t i = 0; i < purge.node_count; i++) {
        Flotilla__Disk__V1__CatalogNode *node =
            catalog_store_get_node(purge.store, purge.node_ids[i]);
        node->state = FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
        catalog_store_update_node(purge.store, node);
    }
    catalog_store_walk_groups(purge.store, purge_plan, &purge);
}

/* ---- Doubt about ranges ---- */

/* Returns the id under which the keyspace's shards are held. */
static uint64_t unsettle(struct catalog_store *store, uint64_t keyspace_id, uint64_t known_id)
{
    Flotilla__Disk__V1__CatalogKeyspace *keyspace = catalog_store_get_keyspace(store, keyspace_id);
    if (keyspace->unsettled_id == 0) {
        keyspace->known_reshaping_id = known_id;
    }
    keyspace->unsettled_id = ++store->header.last_reshaping_id;
    catalog_store_update_keyspace(store, keyspace);
    return keyspace->unsettled_id;
}

static void doubt_partner(struct catalog_store *store, const Group *group)
{
    Group *partners[] = {
        catalog_store_get_group(store, group->origin->parent_group_id),
        catalog_store_get_group(store,
                                group->reshaping != NULL ? group->reshaping->other_group_id : 0),
    };
    for (size_t i = 0; i < COUNT_OF(partners); i++) {
        Group *partner = partners[i];
        bool is_bound = partner != NULL && partner->origin->id != group->origin->id &&
                        (i == 1 || (partner->reshaping != NULL &&
                                    partner->reshaping->other_group_id == group->origin->id));
        if (is_bound && partner->doubt == DOUBT(UNSPECIFIED)) {
            partner->doubt = DOUBT(PARTNER);
            catalog_store_update_group(store, partner);
        }
    }
}

/* ---- Other groups ---- */

static bool check_recovery(const struct catalog_action *action,
                           const Flotilla__Disk__V1__Recovery *recovery, struct status *status)
{
    const Flotilla__Disk__V1__Configuration *config = recovery->configuration;
    bool sound = ancestry_can_begin_lineage(recovery) && config->next_replica_id < UINT64_MAX / 2;
    for (size_t i = 0; sound && i < config->n_members; i++) {
        sound = roster_find(&action->roster, config->members[i]->node_id) != NULL;
    }
    return sound ||
           status_fail(status, REASON_PRECONDITION_FAILED, "a survivor's node has been retired");
}

static bool check_succession(const struct catalog_action *action, const Succession *succession,
                             const Group *group, struct status *status)
{
    if (group == NULL || group->origin->id == CATALOG_GROUP_ID ||
        group->origin->lineage->epoch != succession->epoch ||
        group->recovery_attempt != succession->attempt) {
        status_fail(status, REASON_PRECONDITION_FAILED,
                    "the group was deleted, or another recovery came first");
        return false;
    }
    return succession->recovery == NULL || check_recovery(action, succession->recovery, status);
}

static void succeed(struct catalog_store *store, const Succession *succession, Group *group)
{
    uint64_t hold_id = 0;
    if (group->keyspace_id != 0) {
        hold_id = unsettle(store, group->keyspace_id, store->header.last_reshaping_id);
        group->doubt = DOUBT(LOST_QUORUM);
        doubt_partner(store, group);
    }
    Flotilla__Disk__V1__Recovery *recovery = succession->recovery;
    if (recovery != NULL) {
        Flotilla__Disk__V1__Configuration *config = recovery->configuration;
        config->next_replica_id = MAX(config->next_replica_id, group->committed->next_replica_id) +
                                  CATALOG_MEMBER_ID_JUMP;
        config->plan_generation = ++group->plan->generation;
        config->timing = group->plan->timing;
        recovery->hold_id = hold_id;
        catalog_continue_origin(group->origin, recovery, succession->new_epoch, store->arena);
        keep_survivors(group, config, store->arena);
    }
    catalog_store_update_group(store, group);
}

/* Each once. The catalog's plan, which lists the nodes, must keep a voter. */
static void note_lost_nodes(struct catalog_action *action, const Succession *succession,
                            Group *catalog, uint64_t *node_ids, size_t *count)
{
    for (size_t i = 0; i < succession->n_lost_node_ids; i++) {
        uint64_t node_id = succession->lost_node_ids[i];
        const Flotilla__Disk__V1__PlannedMember *member =
            catalog_find_planned_member(catalog, node_id);
        if (member != NULL && (!member->voter || catalog_count_planned_voters(catalog) > 1)) {
            catalog_drop_member(catalog, node_id, action->store->arena);
            node_ids[(*count)++] = node_id;
            roster_find(&action->roster, node_id)->record->state =
                FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
        }
    }
}

bool catalog_recover_groups(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    const Flotilla__Disk__V1__CatalogCommand__RecoverGroups *command =
        action->command->recover_groups;
    if (command->n_successions > CATALOG_MAX_SUCCESSIONS) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "one command recovers at most %d groups", CATALOG_MAX_SUCCESSIONS);
    }
    Flotilla__Disk__V1__CatalogResult *result = action->result;
    result->refused_group_ids = ARENA_ARRAY(store->arena, uint64_t, command->n_successions);
    Group *catalog = catalog_store_get_group(store, CATALOG_GROUP_ID);
    uint64_t *lost_ids = ARENA_ARRAY(store->arena, uint64_t, action->roster.count);
    size_t lost_count = 0;
    for (size_t i = 0; i < command->n_successions; i++) {
        const Succession *succession = command->successions[i];
        Group *group = catalog_store_get_group(store, succession->group_id);
        bool calls_off = succession->new_epoch == succession->epoch;
        struct status status;
        if (group != NULL && !calls_off && group->origin->lineage->epoch == succession->new_epoch) {
            continue;
        }
        if (!check_succession(action, succession, group, &status)) {
            if (result->n_refused_group_ids == 0) {
                result->refusal = arena_string(store->arena, status.message);
            }
            result->refused_group_ids[result->n_refused_group_ids++] = succession->group_id;
        } else if (calls_off) {
            group->recovery_attempt++;
            catalog_store_update_group(store, group);
        } else {
            succeed(store, succession, group);
            note_lost_nodes(action, succession, catalog, lost_ids, &lost_count);
        }
    }
    if (lost_count > 0) {
        retire_nodes((struct purge){store, lost_ids, lost_count, 0});
    }
    return true;
}

/* ---- The catalog ---- */

struct unsettling {
    struct catalog_store *store;
    uint64_t known_id;
    uint64_t first_new_id;
};

static bool unsettle_keyspace_of(void *context, Group *group)
{
    const struct unsettling *all = context;
    if (group->keyspace_id != 0 &&
        catalog_store_get_keyspace(all->store, group->keyspace_id)->unsettled_id <
            all->first_new_id) {
        unsettle(all->store, group->keyspace_id, all->known_id);
    }
    return true;
}

/* The plan lists the nodes that are not retired, and an entry that was adopted may retire one. */
static void drop_retired(Group *catalog, const Flotilla__Disk__V1__GroupPlan *before,
                         struct arena *arena)
{
    const Group listed = {.plan = (Flotilla__Disk__V1__GroupPlan *)before};
    for (size_t i = 0; i < catalog->committed->n_members; i++) {
        uint64_t node_id = catalog->committed->members[i]->node_id;
        if (catalog_find_planned_member(&listed, node_id) == NULL && catalog->plan->n_members > 1) {
            catalog_drop_member(catalog, node_id, arena);
        }
    }
    catalog->plan->members[0]->voter |= catalog_count_planned_voters(catalog) == 0;
}

void catalog_recover_itself(struct catalog_store *store, Flotilla__Disk__V1__GroupOrigin *origin)
{
    Group *catalog = catalog_store_get_group(store, CATALOG_GROUP_ID);
    Flotilla__Disk__V1__GroupPlan before = *catalog->plan;
    catalog->origin = origin;
    keep_survivors(catalog, origin->recoveries[0]->configuration, store->arena);
    drop_retired(catalog, &before, store->arena);
    catalog->plan->generation = MAX(before.generation, catalog->committed->plan_generation);
    catalog_store_update_group(store, catalog);

    uint64_t *lost_ids = ARENA_ARRAY(store->arena, uint64_t, before.n_members);
    size_t lost_count = 0;
    for (size_t i = 0; i < before.n_members; i++) {
        if (catalog_find_planned_member(catalog, before.members[i]->node_id) == NULL) {
            lost_ids[lost_count++] = before.members[i]->node_id;
        }
    }
    retire_nodes((struct purge){store, lost_ids, lost_count, CATALOG_NUMBER_JUMP});

    Flotilla__Disk__V1__CatalogHeader *header = &store->header;
    struct unsettling all = {store, header->last_reshaping_id,
                             header->last_reshaping_id + CATALOG_NUMBER_JUMP};
    header->next_node_id += CATALOG_MEMBER_ID_JUMP;
    header->next_group_id += CATALOG_NUMBER_JUMP;
    header->next_keyspace_id += CATALOG_NUMBER_JUMP;
    header->last_access_id += CATALOG_NUMBER_JUMP;
    header->last_reshaping_id = all.first_new_id;
    catalog_store_walk_groups(store, unsettle_keyspace_of, &all);
}
