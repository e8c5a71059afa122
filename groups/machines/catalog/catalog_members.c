/* Searches and edits the lists of members in a group's record. */
#include "groups/machines/catalog/catalog_members.h"

#include "groups/machines/catalog/catalog_origin.h"
#include "groups/raft/config.h"

Flotilla__Disk__V1__PlannedMember *
catalog_find_planned_member(const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id)
{
    for (size_t i = 0; i < group->plan->n_members; i++) {
        if (group->plan->members[i]->node_id == node_id) {
            return group->plan->members[i];
        }
    }
    return NULL;
}

const Flotilla__Disk__V1__Member *
catalog_find_committed_member(const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id)
{
    for (size_t i = 0; i < group->committed->n_members; i++) {
        if (group->committed->members[i]->node_id == node_id) {
            return group->committed->members[i];
        }
    }
    return NULL;
}

bool catalog_has_dropped_node(const Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id)
{
    for (size_t i = 0; i < group->n_dropped_node_ids; i++) {
        if (group->dropped_node_ids[i] == node_id) {
            return true;
        }
    }
    return false;
}

size_t catalog_count_planned_voters(const Flotilla__Disk__V1__CatalogGroup *group)
{
    size_t count = 0;
    for (size_t i = 0; i < group->plan->n_members; i++) {
        count += group->plan->members[i]->voter != 0;
    }
    return count;
}

bool catalog_has_planned_members(const Flotilla__Disk__V1__CatalogGroup *group)
{
    const Flotilla__Disk__V1__Configuration *committed = group->committed;
    bool equal = committed->n_members == group->plan->n_members;
    for (size_t i = 0; equal && i < committed->n_members; i++) {
        const Flotilla__Disk__V1__PlannedMember *planned =
            catalog_find_planned_member(group, committed->members[i]->node_id);
        equal = planned != NULL && !planned->voter == !committed->members[i]->voter;
    }
    return equal;
}

bool catalog_is_plan_reached(const Flotilla__Disk__V1__CatalogGroup *group)
{
    struct raft_timing timing = raft_timing_from_message(group->committed->timing);
    return group->committed->plan_generation == group->plan->generation &&
           timing.generation == raft_timing_from_message(group->plan->timing).generation &&
           catalog_has_planned_members(group);
}

/* Both lists lose the node, and get room for one more. */
static void take_out(Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id, struct arena *arena)
{
    Flotilla__Disk__V1__GroupPlan *plan = group->plan;
    Flotilla__Disk__V1__PlannedMember **members =
        ARENA_ARRAY(arena, Flotilla__Disk__V1__PlannedMember *, plan->n_members + 1);
    size_t member_count = 0;
    for (size_t i = 0; i < plan->n_members; i++) {
        if (plan->members[i]->node_id != node_id) {
            members[member_count++] = plan->members[i];
        }
    }
    plan->members = members;
    plan->n_members = member_count;

    uint64_t *dropped = ARENA_ARRAY(arena, uint64_t, group->n_dropped_node_ids + 1);
    size_t dropped_count = 0;
    for (size_t i = 0; i < group->n_dropped_node_ids; i++) {
        if (group->dropped_node_ids[i] != node_id) {
            dropped[dropped_count++] = group->dropped_node_ids[i];
        }
    }
    group->dropped_node_ids = dropped;
    group->n_dropped_node_ids = dropped_count;
}

void catalog_plan_member(Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id, bool voter,
                         struct arena *arena)
{
    take_out(group, node_id, arena);
    group->plan->members[group->plan->n_members++] =
        catalog_make_planned_member(node_id, voter, arena);
}

void catalog_drop_member(Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id,
                         struct arena *arena)
{
    take_out(group, node_id, arena);
    group->dropped_node_ids[group->n_dropped_node_ids++] = node_id;
}

void catalog_replace_member(Flotilla__Disk__V1__CatalogGroup *group, uint64_t node_id,
                            uint64_t new_node_id, struct arena *arena)
{
    bool voter = catalog_find_planned_member(group, node_id)->voter;
    catalog_drop_member(group, node_id, arena);
    catalog_plan_member(group, new_node_id, voter, arena);
}
