/* Denies, removes and retires nodes. */
#include "groups/machines/catalog/catalog_actions.h"

#include <inttypes.h>

#include "groups/machines/catalog/catalog_advice.h"

#define STATE(name) FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_##name

/* The roster's, unless the node is retired, so that the rest of the command sees a change to it. */
static Flotilla__Disk__V1__CatalogNode *require_record(struct catalog_action *action, uint64_t id)
{
    const struct roster_node *listed = roster_find(&action->roster, id);
    Flotilla__Disk__V1__CatalogNode *record =
        listed != NULL ? listed->record : catalog_store_get_node(action->store, id);
    if (record == NULL) {
        status_fail(action->status, REASON_NOT_FOUND, "there is no node with id %" PRIu64, id);
    }
    return record;
}

struct roster_node *catalog_require_node(struct catalog_action *action, uint64_t id)
{
    struct roster_node *node = roster_find(&action->roster, id);
    if (node == NULL && require_record(action, id) != NULL) {
        status_fail(action->status, REASON_NOT_FOUND, "the node with id %" PRIu64 " is retired",
                    id);
    }
    return node;
}

/* ---- Whether the groups can do without a node ---- */

struct absence {
    struct catalog_action *action;
    uint64_t node_id;
    enum reason reason;
    const char *advice;
};

static bool can_do_without(const struct roster *roster,
                           const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id)
{
    const Flotilla__Disk__V1__PlannedMember *planned = catalog_find_planned_member(group, node_id);
    const Flotilla__Disk__V1__Member *member = catalog_find_committed_member(group, node_id);
    /* The group's log may be anywhere between what it last reported and its plan. But the catalog
     * has just committed this command, so it needs no silent node's planned vote. */
    bool may_vote = (planned != NULL && planned->voter) || (member != NULL && member->voter) ||
                    catalog_has_dropped_node(group, node_id);
    bool proven = group->origin->id == CATALOG_GROUP_ID && !roster_find(roster, node_id)->live;
    return !may_vote || (roster_has_committed_quorum(roster, group, node_id) &&
                         (proven || (roster_has_planned_quorum(roster, group, node_id) &&
                                     roster_has_midway_quorum(roster, group, node_id))));
}

/* Until a group reports a step towards its latest plan, its log may be anywhere on the way to an
 * earlier one, of which nothing is known. */
static bool may_have_unknown_voters(const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id)
{
    return group->origin->id != CATALOG_GROUP_ID &&
           group->committed->plan_generation < group->plan->generation &&
           (catalog_find_planned_member(group, node_id) != NULL ||
            catalog_find_committed_member(group, node_id) != NULL ||
            catalog_has_dropped_node(group, node_id));
}

static bool check_group_survives(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    const struct absence *absence = context;
    if (may_have_unknown_voters(group, absence->node_id)) {
        return status_fail(
            absence->action->status, absence->reason,
            "group '%s' is changing, and may need node '%s'; try again, or %s", group->name,
            roster_find(&absence->action->roster, absence->node_id)->record->name, absence->advice);
    }
    return can_do_without(&absence->action->roster, group, absence->node_id) ||
           status_fail(absence->action->status, absence->reason,
                       "group '%s' has no live quorum without node '%s'; %s", group->name,
                       roster_find(&absence->action->roster, absence->node_id)->record->name,
                       absence->advice);
}

bool catalog_check_dispensable(struct catalog_action *action, uint64_t node_id, enum reason reason,
                               const char *advice)
{
    return catalog_store_walk_groups(action->store, check_group_survives,
                                     &(struct absence){action, node_id, reason, advice});
}

/* ---- Denial ---- */

bool catalog_deny_node(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__DenyNode *deny = action->command->deny_node;
    Flotilla__Disk__V1__CatalogNode *node = require_record(action, deny->node_id);
    if (node == NULL) {
        return false;
    }
    action->result->id = node->id;
    if (catalog_store_find_slot(action->store, node->name)->id != node->id) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "another node has taken the name '%s' meanwhile; look at it again",
                           node->name);
    }
    if (node->denied && !node->slot_reopened) {
        return true;
    }
    if (!deny->force && !node->denied && node->state != STATE(RETIRED) &&
        !catalog_check_dispensable(action, node->id, REASON_PRECONDITION_FAILED,
                                   ADVICE_FOR_DENIAL)) {
        return false;
    }
    node->denied = true;
    node->slot_reopened = false;
    catalog_store_update_node(action->store, node);
    return true;
}

bool catalog_reopen_slot(struct catalog_action *action)
{
    Flotilla__Disk__V1__CatalogNode *node =
        require_record(action, action->command->reopen_slot_node_id);
    if (node == NULL) {
        return false;
    }
    action->result->id = node->id;
    if (node->denied && !node->slot_reopened) {
        node->slot_reopened = true;
        catalog_store_update_node(action->store, node);
    }
    return true;
}

/* ---- Removal ---- */

/* One pass over the groups, which plans each replica of a leaving node elsewhere. */
struct evacuation {
    struct catalog_action *action;
    const Flotilla__Disk__V1__CatalogCommand__RemoveNode *removal;
    struct placement_node *nodes; /* Their loads grow as the pass goes. */
    size_t node_count;
    size_t next_size; /* Groups come in order of id, as their sizes do. */
    bool rehearsal;
};

static uint64_t take_group_bytes(struct evacuation *evacuation, uint64_t group_id)
{
    const Flotilla__Disk__V1__CatalogCommand__RemoveNode *removal = evacuation->removal;
    for (; evacuation->next_size < removal->n_sizes; evacuation->next_size++) {
        const Flotilla__Disk__V1__CatalogCommand__GroupSize *size =
            removal->sizes[evacuation->next_size];
        if (size->group_id >= group_id) {
            return size->group_id == group_id ? size->bytes : 0;
        }
    }
    return 0;
}

/* The node that takes the leaving one's part, or zero. In the catalog that is one of its learners.
 */
static uint64_t pick_heir(struct evacuation *evacuation,
                          const Flotilla__Disk__V1__CatalogGroup *group)
{
    bool is_catalog = group->origin->id == CATALOG_GROUP_ID;
    uint64_t group_bytes = is_catalog ? 0 : take_group_bytes(evacuation, group->origin->id);
    size_t taken[LIMIT_NODES];
    size_t taken_count = 0;
    for (size_t i = 0; i < evacuation->node_count; i++) {
        struct placement_node *node = &evacuation->nodes[i];
        const Flotilla__Disk__V1__PlannedMember *member =
            catalog_find_planned_member(group, node->id);
        if (member != NULL && (member->voter || !is_catalog)) {
            taken[taken_count++] = i;
        }
        /* Placement picks a node that is not live only if there is no other. */
        struct status misfit;
        node->live = roster_check_fit(roster_find(&evacuation->action->roster, node->id),
                                      group_bytes, &misfit);
    }
    if (taken_count == evacuation->node_count) {
        return 0;
    }
    struct placement_node *heir = &evacuation->nodes[placement_place_replica(
        evacuation->nodes, evacuation->node_count, taken, taken_count)];
    if (is_catalog || !heir->live) {
        heir->replica_count--;
    }
    return heir->live ? heir->id : 0;
}

static bool evacuate_group(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    struct evacuation *evacuation = context;
    struct catalog_action *action = evacuation->action;
    struct arena *arena = action->store->arena;
    uint64_t node_id = evacuation->removal->node_id;
    bool is_catalog = group->origin->id == CATALOG_GROUP_ID;
    Flotilla__Disk__V1__PlannedMember *member = catalog_find_planned_member(group, node_id);
    if (member == NULL || (is_catalog && !member->voter)) {
        return true;
    }
    bool voter = member->voter;
    uint64_t heir_id = pick_heir(evacuation, group);
    if (heir_id == 0 && !evacuation->removal->shrink) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "no other live node can take its replica of group '%s'; add a node "
                           "first, or let the groups shrink",
                           group->name);
    }
    if (heir_id != 0) {
        catalog_plan_member(group, heir_id, voter, arena);
    }
    /* It keeps a copy of the catalog for as long as it has other replicas. */
    if (is_catalog) {
        member->voter = false;
    } else {
        catalog_drop_member(group, node_id, arena);
    }
    /* Nothing that a denied node was needed for can be saved by keeping it. */
    bool given_up = roster_find(&action->roster, node_id)->record->denied &&
                    catalog_count_planned_voters(group) > 0;
    if (voter && !(given_up ? catalog_check_policy_voters(action, group)
                            : catalog_check_planned_voters(action, group))) {
        return false;
    }
    if (!evacuation->rehearsal) {
        catalog_issue_plan(action, group);
    }
    return true;
}

static bool evacuate(struct catalog_action *action, bool rehearsal)
{
    struct evacuation evacuation = {
        .action = action, .removal = action->command->remove_node, .rehearsal = rehearsal};
    evacuation.nodes =
        roster_list_placeable(&action->roster, action->store->arena, &evacuation.node_count);
    return catalog_store_walk_groups(action->store, evacuate_group, &evacuation);
}

static void retire(struct catalog_action *action, Flotilla__Disk__V1__CatalogNode *node)
{
    struct catalog_store *store = action->store;
    node->state = STATE(RETIRED);
    catalog_store_update_node(store, node);
    Flotilla__Disk__V1__CatalogGroup *catalog = catalog_store_get_group(store, CATALOG_GROUP_ID);
    catalog_drop_member(catalog, node->id, store->arena);
    catalog_issue_plan(action, catalog);
}

bool catalog_remove_node(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__RemoveNode *removal = action->command->remove_node;
    action->result->id = removal->node_id;
    const struct roster_node *listed = roster_find(&action->roster, removal->node_id);
    if (listed == NULL) {
        return require_record(action, removal->node_id) != NULL;
    }
    Flotilla__Disk__V1__CatalogNode *node = listed->record;
    if (removal->force && !node->denied &&
        !catalog_check_dispensable(action, node->id, REASON_PRECONDITION_FAILED,
                                   ADVICE_FOR_FORCED_REMOVAL)) {
        return false;
    }
    if (node->state == STATE(ACTIVE)) {
        node->state = STATE(LEAVING);
        if (!evacuate(action, true)) {
            return false;
        }
        catalog_store_update_node(action->store, node);
        evacuate(action, false);
    }
    if (removal->force) {
        retire(action, node);
    }
    return true;
}

void catalog_retire_departed(struct catalog_action *action)
{
    struct catalog_store *store = action->store;
    for (size_t i = 0; i < action->roster.count; i++) {
        Flotilla__Disk__V1__CatalogNode *node = action->roster.nodes[i].record;
        if (node->state != STATE(LEAVING) ||
            catalog_store_get_load(store, node->id)->tie_count > 0) {
            continue;
        }
        const Flotilla__Disk__V1__CatalogGroup *catalog =
            catalog_store_get_group(store, CATALOG_GROUP_ID);
        const Flotilla__Disk__V1__Member *member = catalog_find_committed_member(catalog, node->id);
        if (catalog->committed->plan_generation == catalog->plan->generation &&
            (member == NULL || !member->voter)) {
            retire(action, node);
        }
    }
}
