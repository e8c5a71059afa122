/* What operators ask of the balancer, and the members that it assigns. */
#include "groups/machines/catalog/catalog_actions.h"

#include "groups/raft/config.h"

typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__CatalogCommand__Assignment Assignment;

/* ---- Assignments ---- */

static bool is_among(const Assignment *assignment, size_t member_count, uint64_t node_id)
{
    for (size_t i = 0; i < member_count; i++) {
        if (assignment->members[i]->node_id == node_id) {
            return true;
        }
    }
    return false;
}

static bool check_assigned_nodes(struct catalog_action *action, const Group *group,
                                 const Assignment *assignment)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < assignment->n_members; i++) {
        const Flotilla__Disk__V1__PlannedMember *member = assignment->members[i];
        if (is_among(assignment, i, member->node_id)) {
            return status_fail(action->status, REASON_INVALID_ARGUMENT,
                               "a node is assigned to group '%s' twice", group->name);
        }
        const Flotilla__Disk__V1__PlannedMember *old =
            catalog_find_planned_member(group, member->node_id);
        kept_count += old != NULL;
        if (old != NULL && (old->voter || !member->voter)) {
            continue;
        }
        const struct roster_node *node = catalog_require_node(action, member->node_id);
        if (node == NULL ||
            !roster_check_fit(node, old == NULL ? assignment->group_bytes : 0, action->status)) {
            return false;
        }
    }
    return group->origin->id != CATALOG_GROUP_ID || kept_count == group->plan->n_members ||
           status_fail(action->status, REASON_INVALID_ARGUMENT,
                       "the catalog has a replica on every node");
}

/* Returns whether the plan has changed. */
static bool take_members(Group *group, const Assignment *assignment, struct arena *arena)
{
    bool changed = false;
    for (size_t i = group->plan->n_members; i-- > 0;) {
        uint64_t node_id = group->plan->members[i]->node_id;
        if (!is_among(assignment, assignment->n_members, node_id)) {
            catalog_drop_member(group, node_id, arena);
            changed = true;
        }
    }
    for (size_t i = 0; i < assignment->n_members; i++) {
        const Flotilla__Disk__V1__PlannedMember *member = assignment->members[i];
        const Flotilla__Disk__V1__PlannedMember *old =
            catalog_find_planned_member(group, member->node_id);
        if (old == NULL || !old->voter != !member->voter) {
            catalog_plan_member(group, member->node_id, member->voter, arena);
            changed = true;
        }
    }
    return changed;
}

static bool assign(struct catalog_action *action, const Assignment *assignment)
{
    if (assignment->plan_generation == 0 || assignment->n_members > LIMIT_NODES) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "an assignment has a generation, and at most %d members", LIMIT_NODES);
    }
    Flotilla__Disk__V1__GroupPrecondition precondition =
        FLOTILLA__DISK__V1__GROUP_PRECONDITION__INIT;
    precondition.plan_generation = assignment->plan_generation;
    Group *group = catalog_require_group(action, assignment->group_id, &precondition);
    if (group == NULL || !check_assigned_nodes(action, group, assignment)) {
        return false;
    }
    if (assignment->optional && (group->plan->manual || action->store->header.balancing_paused)) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "group '%s' is manual, or balancing is paused", group->name);
    }
    if (!take_members(group, assignment, action->store->arena)) {
        return true;
    }
    if (!catalog_check_changed_members(action, group)) {
        return false;
    }
    catalog_issue_plan(action, group);
    return true;
}

bool catalog_assign_members(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__AssignMembers *batch =
        action->command->assign_members;
    if (batch->n_assignments > CATALOG_MAX_ASSIGNMENTS) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "a command has at most %d assignments", CATALOG_MAX_ASSIGNMENTS);
    }
    Flotilla__Disk__V1__CatalogResult *result = action->result;
    result->refused_group_ids = ARENA_ARRAY(action->store->arena, uint64_t, batch->n_assignments);
    for (size_t i = 0; i < batch->n_assignments; i++) {
        struct status refusal = {0};
        struct catalog_action part = *action;
        part.status = &refusal;
        if (assign(&part, batch->assignments[i])) {
            continue;
        }
        if (result->n_refused_group_ids == 0) {
            result->refusal = arena_string(action->store->arena, refusal.message);
        }
        result->refused_group_ids[result->n_refused_group_ids++] = batch->assignments[i]->group_id;
    }
    return true;
}

/* ---- Replica counts, leader zones and manual groups ---- */

static bool edit_placement(struct catalog_action *action, Group *group, bool *changed)
{
    const Flotilla__Disk__V1__CatalogCommand__SetPlacement *change = action->command->set_placement;
    Flotilla__Disk__V1__GroupPlan *plan = group->plan;
    size_t min_count = catalog_get_min_voters(group->origin->policy);
    if (change->replicas != 0 && change->replicas < min_count) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "group '%s' needs %zu voters for its policy", group->name, min_count);
    }
    Flotilla__Disk__V1__GroupPlan old = *plan;
    plan->replicas = change->replicas != 0 ? change->replicas : old.replicas;
    plan->leader_zone = change->sets_leader_zone ? change->leader_zone : old.leader_zone;
    plan->manual = change->sets_manual ? change->manual != 0 : old.manual;
    *changed = plan->replicas != old.replicas || strcmp(plan->leader_zone, old.leader_zone) != 0 ||
               plan->manual != old.manual;
    return true;
}

static bool has_zone(const struct roster *roster, const char *zone)
{
    for (size_t i = 0; i < roster->count; i++) {
        if (strcmp(roster->nodes[i].record->zone, zone) == 0) {
            return true;
        }
    }
    return false;
}

static bool check_placement(const struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__SetPlacement *change = action->command->set_placement;
    if (change->groups->cluster) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT, "name groups, or a keyspace");
    }
    if (change->replicas > RAFT_MAX_VOTERS) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "a group has at most %d voters, not %u", RAFT_MAX_VOTERS,
                           change->replicas);
    }
    size_t node_count = 0;
    (void)roster_list_placeable(&action->roster, action->store->arena, &node_count);
    if (change->replicas > node_count) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "%u replicas need as many nodes, and %zu take replicas; add nodes first",
                           change->replicas, node_count);
    }
    return !change->sets_leader_zone || change->leader_zone[0] == '\0' ||
           has_zone(&action->roster, change->leader_zone) ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "no node is in that zone; list the nodes to see theirs");
}

bool catalog_set_placement(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__SetPlacement *change = action->command->set_placement;
    if (!catalog_check_selection(change->groups, action->status) || !check_placement(action) ||
        !catalog_edit_plans(action, change->groups, edit_placement)) {
        return false;
    }
    Flotilla__Disk__V1__CatalogKeyspace *keyspace =
        catalog_store_get_keyspace(action->store, change->groups->keyspace_id);
    if (keyspace != NULL) {
        keyspace->replicas = change->replicas != 0 ? change->replicas : keyspace->replicas;
        keyspace->leader_zone =
            change->sets_leader_zone ? change->leader_zone : keyspace->leader_zone;
        catalog_store_update_keyspace(action->store, keyspace);
    }
    return true;
}

/* ---- Draining and pausing ---- */

struct drain {
    struct catalog_action *action;
    uint64_t node_id;
    size_t other_node_count; /* That take replicas. */
};

static bool check_group_has_room(void *context, Group *group)
{
    const struct drain *drain = context;
    if (group->origin->id == CATALOG_GROUP_ID ||
        catalog_find_planned_member(group, drain->node_id) == NULL) {
        return true;
    }
    size_t voter_count = catalog_count_planned_voters(group);
    size_t learner_count = group->plan->n_members - voter_count;
    return MIN(voter_count, group->plan->replicas) + learner_count <= drain->other_node_count ||
           status_fail(drain->action->status, REASON_PRECONDITION_FAILED,
                       "no other node can take its replica of group '%s'; add a node first, or "
                       "lower the group's replicas",
                       group->name);
}

bool catalog_drain_node(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__DrainNode *change = action->command->drain_node;
    const struct roster_node *node = catalog_require_node(action, change->node_id);
    if (node == NULL) {
        return false;
    }
    action->result->id = change->node_id;
    if (!node->record->draining == !change->draining) {
        return true;
    }
    node->record->draining = change->draining;
    if (change->draining) {
        struct drain drain = {.action = action, .node_id = change->node_id};
        (void)roster_list_placeable(&action->roster, action->store->arena, &drain.other_node_count);
        if (!catalog_store_walk_groups(action->store, check_group_has_room, &drain)) {
            return false;
        }
    }
    catalog_store_update_node(action->store, node->record);
    return true;
}

bool catalog_pause_balancing(struct catalog_action *action)
{
    Flotilla__Disk__V1__CatalogHeader *header = &action->store->header;
    if (!header->balancing_paused != !action->command->pause_balancing) {
        header->balancing_paused = action->command->pause_balancing;
        catalog_store_announce_header(action->store);
    }
    return true;
}
