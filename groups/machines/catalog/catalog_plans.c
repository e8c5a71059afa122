/* Changes the planned members of one group, and records what its leader has committed. */
#include "groups/machines/catalog/catalog_actions.h"

#include <inttypes.h>
#include <stdlib.h>

#include "groups/raft/config.h"

#define CHANGE(name) FLOTILLA__DISK__V1__MEMBER_CHANGE__MEMBER_CHANGE_##name

bool catalog_check_precondition(const Flotilla__Disk__V1__CatalogGroup *group,
                                const Flotilla__Disk__V1__GroupPrecondition *precondition,
                                struct status *status)
{
    if (precondition == NULL) {
        return true;
    }
    const Flotilla__Disk__V1__Lineage *expected = precondition->lineage;
    const Flotilla__Disk__V1__Lineage *lineage = group->origin->lineage;
    if (expected != NULL &&
        (expected->cluster_id != lineage->cluster_id || expected->epoch != lineage->epoch)) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "group '%s' has another lineage than expected; look at it again",
                           group->name);
    }
    if (precondition->plan_generation != 0 &&
        precondition->plan_generation != group->plan->generation) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "group '%s' is at generation %" PRIu64 ", not %" PRIu64
                           "; look at it again",
                           group->name, group->plan->generation, precondition->plan_generation);
    }
    return true;
}

Flotilla__Disk__V1__CatalogGroup *
catalog_require_group(struct catalog_action *action, uint64_t id,
                      const Flotilla__Disk__V1__GroupPrecondition *precondition)
{
    Flotilla__Disk__V1__CatalogGroup *group = catalog_store_get_group(action->store, id);
    if (group == NULL) {
        status_fail(action->status, REASON_NOT_FOUND,
                    "there is no group with id %" PRIu64 "; it may have been deleted", id);
        return NULL;
    }
    return catalog_check_precondition(group, precondition, action->status) ? group : NULL;
}

/* A group that was recovered with too few voters has to pass through such counts as it grows. */
bool catalog_check_policy_voters(const struct catalog_action *action,
                                 const Flotilla__Disk__V1__CatalogGroup *group)
{
    size_t committed_count = 0;
    for (size_t i = 0; i < group->committed->n_members; i++) {
        committed_count += group->committed->members[i]->voter != 0;
    }
    size_t min_count = catalog_get_min_voters(group->origin->policy);
    return catalog_count_planned_voters(group) >= MIN(min_count, committed_count) ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "group '%s' needs %zu voters for its policy; add another first", group->name,
                       min_count);
}

bool catalog_check_planned_voters(const struct catalog_action *action,
                                  const Flotilla__Disk__V1__CatalogGroup *group)
{
    size_t voter_count = catalog_count_planned_voters(group);
    if (voter_count == 0) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "group '%s' would have no voter; add another first", group->name);
    }
    if (voter_count > RAFT_MAX_VOTERS) {
        return status_fail(action->status, REASON_PRECONDITION_FAILED,
                           "group '%s' would have more than %d voters; demote one first",
                           group->name, RAFT_MAX_VOTERS);
    }
    if (!catalog_check_policy_voters(action, group)) {
        return false;
    }
    return roster_has_planned_quorum(&action->roster, group, 0) ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "group '%s' would have no live quorum; bring its silent voters back, or "
                       "replace them first",
                       group->name);
}

void catalog_issue_plan(struct catalog_action *action, Flotilla__Disk__V1__CatalogGroup *group)
{
    group->plan->generation++;
    catalog_store_update_group(action->store, group);
    action->result->changed_plan_count++;
}

bool catalog_check_changed_members(const struct catalog_action *action,
                                   const Flotilla__Disk__V1__CatalogGroup *group)
{
    return catalog_check_planned_voters(action, group) &&
           (roster_has_committed_quorum(&action->roster, group, 0) ||
            status_fail(action->status, REASON_PRECONDITION_FAILED,
                        "group '%s' has no live quorum to make the change; bring its voters back",
                        group->name));
}

/* ---- Members ---- */

/* One ChangeMembers, made first to the record in memory. */
struct edit {
    struct catalog_action *action;
    const Flotilla__Disk__V1__CatalogCommand__ChangeMembers *change;
    Flotilla__Disk__V1__CatalogGroup *group;
    Flotilla__Disk__V1__PlannedMember *member; /* Of the change's node, or NULL. */
    bool changed;
};

static bool check_fit(const struct edit *edit, uint64_t node_id, uint64_t group_bytes)
{
    const struct roster_node *node = catalog_require_node(edit->action, node_id);
    return node != NULL && roster_check_fit(node, group_bytes, edit->action->status);
}

static bool refuse(const struct edit *edit, const char *problem)
{
    return status_fail(edit->action->status, REASON_PRECONDITION_FAILED, "group '%s' %s",
                       edit->group->name, problem);
}

static bool set_vote(struct edit *edit, bool voter)
{
    if (edit->member == NULL) {
        return refuse(edit, "has no replica on that node; add one first");
    }
    edit->changed = (edit->member->voter != 0) != voter;
    edit->member->voter = voter;
    return !(edit->changed && voter) || check_fit(edit, edit->member->node_id, 0);
}

static bool add_learner(struct edit *edit)
{
    if (edit->member != NULL) {
        return !edit->member->voter ||
               refuse(edit, "has a voter on that node already; demote it instead");
    }
    edit->changed = true;
    catalog_plan_member(edit->group, edit->change->node_id, false, edit->action->store->arena);
    return check_fit(edit, edit->change->node_id, edit->change->group_bytes);
}

static bool remove_member(struct edit *edit)
{
    edit->changed = edit->member != NULL;
    if (edit->changed) {
        catalog_drop_member(edit->group, edit->change->node_id, edit->action->store->arena);
    }
    return true;
}

static bool move_member(struct edit *edit)
{
    uint64_t to_node_id = edit->change->to_node_id;
    bool arrived = catalog_find_planned_member(edit->group, to_node_id) != NULL;
    if (edit->member == NULL) {
        return arrived || refuse(edit, "has no replica on the node to move from");
    }
    if (arrived) {
        return refuse(edit, "has a replica on the node to move to already; pick another");
    }
    edit->changed = true;
    catalog_replace_member(edit->group, edit->change->node_id, to_node_id,
                           edit->action->store->arena);
    return check_fit(edit, to_node_id, edit->change->group_bytes);
}

static bool make_edit(struct edit *edit)
{
    Flotilla__Disk__V1__MemberChange change = edit->change->change;
    if (edit->group->origin->id == CATALOG_GROUP_ID && change != CHANGE(PROMOTE) &&
        change != CHANGE(DEMOTE)) {
        return status_fail(edit->action->status, REASON_INVALID_ARGUMENT,
                           "the catalog has a replica on every node; promote or demote one, or "
                           "remove the node");
    }
    switch (change) {
    case CHANGE(ADD_LEARNER):
        return add_learner(edit);
    case CHANGE(PROMOTE):
    case CHANGE(DEMOTE):
        return set_vote(edit, change == CHANGE(PROMOTE));
    case CHANGE(REMOVE):
        return remove_member(edit);
    case CHANGE(MOVE):
        return move_member(edit);
    default:
        return status_fail(edit->action->status, REASON_INVALID_ARGUMENT,
                           "the change of members is unknown");
    }
}

bool catalog_change_members(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__ChangeMembers *change =
        action->command->change_members;
    Flotilla__Disk__V1__CatalogGroup *group =
        catalog_require_group(action, change->group_id, change->precondition);
    if (group == NULL) {
        return false;
    }
    struct edit edit = {action, change, group, catalog_find_planned_member(group, change->node_id),
                        false};
    if (!make_edit(&edit)) {
        return false;
    }
    if (edit.changed) {
        if (!catalog_check_changed_members(action, group)) {
            return false;
        }
        group->plan->replicas = (uint32_t)MAX(catalog_count_planned_voters(group),
                                              catalog_get_min_voters(group->origin->policy));
        group->plan->manual = true;
        catalog_issue_plan(action, group);
    }
    action->result->id = change->group_id;
    action->result->plan_generation = group->plan->generation;
    return true;
}

/* ---- What was committed ---- */

static bool can_follow(const struct catalog_store *store,
                       const Flotilla__Disk__V1__CatalogGroup *group,
                       const struct raft_config *config)
{
    for (size_t i = 0; i < config->member_count; i++) {
        if (config->members[i].node_id >= store->header.next_node_id) {
            return false;
        }
    }
    return config->next_replica_id >= group->committed->next_replica_id &&
           config->plan_generation >= group->committed->plan_generation &&
           config->plan_generation <= group->plan->generation;
}

bool catalog_record_configuration(struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogCommand__RecordConfiguration *report =
        action->command->record_configuration;
    struct catalog_store *store = action->store;
    action->result->id = report->group_id;
    Flotilla__Disk__V1__CatalogGroup *group = catalog_store_get_group(store, report->group_id);
    if (group == NULL || report->recovery_count != group->origin->recovery_count ||
        (report->committed != NULL && report->committed->index <= group->committed->index)) {
        return true;
    }
    struct raft_config *config = raft_config_from_message(report->committed);
    bool sound = config != NULL && can_follow(store, group, config);
    if (sound) {
        group->committed = raft_config_to_message(config, store->arena);
        if (config->plan_generation == group->plan->generation) {
            group->n_dropped_node_ids = 0;
        }
        catalog_store_update_group(store, group);
    }
    free(config);
    return sound || status_fail(action->status, REASON_INVALID_ARGUMENT,
                                "the configuration is unsound, or cannot follow the one recorded");
}
