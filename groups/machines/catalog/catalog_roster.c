/* Which nodes are live, which can take a replica, and which groups have a live quorum. */
#include "groups/machines/catalog/catalog_roster.h"

#include "groups/machines/catalog/catalog_members.h"

#include <inttypes.h>

struct roster roster_load(struct catalog_store *store,
                          const Flotilla__Disk__V1__CatalogCommand *command)
{
    /* The catalog's own plan has exactly the nodes that are not retired. */
    const Flotilla__Disk__V1__GroupPlan *plan =
        catalog_store_get_group(store, CATALOG_GROUP_ID)->plan;
    struct roster roster = {ARENA_ARRAY(store->arena, struct roster_node, plan->n_members),
                            plan->n_members};
    for (size_t i = 0; i < roster.count; i++) {
        struct roster_node *node = &roster.nodes[i];
        node->record = catalog_store_get_node(store, plan->members[i]->node_id);
        node->load = catalog_store_get_load(store, node->record->id);
        node->live = !node->record->denied;
    }
    for (size_t i = 0; i < MIN(command->n_silent_node_ids, LIMIT_NODES); i++) {
        struct roster_node *node = roster_find(&roster, command->silent_node_ids[i]);
        if (node != NULL) {
            node->live = false;
        }
    }
    return roster;
}

struct roster_node *roster_find(const struct roster *roster, uint64_t node_id)
{
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->nodes[i].record->id == node_id) {
            return &roster->nodes[i];
        }
    }
    return NULL;
}

static bool is_placeable(const Flotilla__Disk__V1__CatalogNode *node)
{
    return node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE && !node->denied &&
           !node->draining;
}

static const char *name_obstacle(const Flotilla__Disk__V1__CatalogNode *node)
{
    if (node->denied) {
        return "denied";
    }
    return node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE ? "draining"
                                                                            : "leaving";
}

struct placement_node *roster_list_placeable(const struct roster *roster, struct arena *arena,
                                             size_t *count)
{
    struct placement_node *nodes = ARENA_ARRAY(arena, struct placement_node, roster->count);
    *count = 0;
    for (size_t i = 0; i < roster->count; i++) {
        const struct roster_node *node = &roster->nodes[i];
        if (is_placeable(node->record)) {
            nodes[(*count)++] = (struct placement_node){.id = node->record->id,
                                                        .zone = node->record->zone,
                                                        .live = node->live,
                                                        .replica_count = node->load->replica_count,
                                                        .leader_count = node->load->leader_count};
        }
    }
    return nodes;
}

bool roster_check_fit(const struct roster_node *node, uint64_t group_bytes, struct status *status)
{
    const Flotilla__Disk__V1__CatalogNode *record = node->record;
    if (!is_placeable(record)) {
        return status_fail(status, REASON_PRECONDITION_FAILED, "node '%s' is %s; pick another",
                           record->name, name_obstacle(record));
    }
    if (!node->live) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "node '%s' is silent; start it, or pick another", record->name);
    }
    uint64_t max_bytes = record->abilities->max_snapshot_bytes;
    if (max_bytes != 0 && group_bytes > max_bytes) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "node '%s' takes snapshots of at most %" PRIu64
                           " bytes, and the group has %" PRIu64 "; raise that, or pick another",
                           record->name, max_bytes, group_bytes);
    }
    return true;
}

/* 1 for a live voter, and -1 for any other. */
static int weigh_voter(const struct roster *roster, uint64_t node_id, uint64_t absent_node_id)
{
    const struct roster_node *node = roster_find(roster, node_id);
    return node != NULL && node->live && node_id != absent_node_id ? 1 : -1;
}

bool roster_has_planned_quorum(const struct roster *roster,
                               const Flotilla__Disk__V1__CatalogGroup *group,
                               uint64_t absent_node_id)
{
    int balance = 0;
    for (size_t i = 0; i < group->plan->n_members; i++) {
        const Flotilla__Disk__V1__PlannedMember *member = group->plan->members[i];
        balance += member->voter ? weigh_voter(roster, member->node_id, absent_node_id) : 0;
    }
    return balance > 0;
}

bool roster_has_midway_quorum(const struct roster *roster,
                              const Flotilla__Disk__V1__CatalogGroup *group,
                              uint64_t absent_node_id)
{
    int balance = 0;
    for (size_t i = 0; i < group->committed->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = group->committed->members[i];
        const Flotilla__Disk__V1__PlannedMember *planned =
            catalog_find_planned_member(group, member->node_id);
        int weight = weigh_voter(roster, member->node_id, absent_node_id);
        balance += member->voter || (planned != NULL && planned->voter && weight < 0) ? weight : 0;
    }
    return balance > 0;
}

bool roster_has_committed_quorum(const struct roster *roster,
                                 const Flotilla__Disk__V1__CatalogGroup *group,
                                 uint64_t absent_node_id)
{
    int balance = 0;
    for (size_t i = 0; i < group->committed->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = group->committed->members[i];
        balance += member->voter ? weigh_voter(roster, member->node_id, absent_node_id) : 0;
    }
    return balance > 0;
}
