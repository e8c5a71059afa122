/* Admin.ChangeMembers:
 *
 *   1. Ask the replicas how large the group is, if a node is to be sent a copy.
 *   2. Propose the change to the plan. The catalog judges it, with the nodes that are silent here.
 *   3. Wait until the group's leader has reported a configuration that is the plan. */
#include "groups/routing/admin_routes.h"

#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_progress.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"

#define ASKED(name) FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_##name
#define CHANGE(name) FLOTILLA__DISK__V1__MEMBER_CHANGE__MEMBER_CHANGE_##name

struct member_change {
    struct progress progress;
    Flotilla__Disk__V1__CatalogCommand__ChangeMembers command;
    bool changed;
};

static bool has_change(const struct directory_group *group,
                       const Flotilla__Disk__V1__CatalogCommand__ChangeMembers *command)
{
    const struct directory_member *member = directory_find_member(group, command->node_id);
    switch (command->change) {
    case CHANGE(ADD_LEARNER):
        return member != NULL;
    case CHANGE(PROMOTE):
        return member != NULL && member->voter;
    case CHANGE(DEMOTE):
        return member != NULL && !member->voter;
    case CHANGE(MOVE):
        return member == NULL && directory_find_member(group, command->to_node_id) != NULL;
    default:
        return member == NULL;
    }
}

/* NULL means that the call was refused. */
static const struct directory_group *get_group(const struct progress *progress)
{
    const struct directory_group *group =
        directory_get_group(route_get_directory(progress->call), progress->group_id);
    if (group == NULL) {
        route_refuse(progress->call, REASON_NOT_FOUND, "the group has just been deleted");
    }
    return group;
}

static void answer(const struct survey *described)
{
    const struct member_change *change = described->context;
    const struct directory_group *group = get_group(&change->progress);
    if (group == NULL) {
        return;
    }
    Flotilla__V1__ChangeMembersResponse response = FLOTILLA__V1__CHANGE_MEMBERS_RESPONSE__INIT;
    response.group = admin_view_group(described->call, group, described->answers[0].replica);
    response.changed = change->changed;
    response.reached = change->progress.pending_count == 0 && has_change(group, &change->command);
    route_succeed(described->call, &response.base);
}

static void describe_group(struct progress *progress)
{
    const struct directory_group *group = get_group(progress);
    if (group != NULL) {
        struct survey *survey = survey_begin(progress->call, 1, SURVEY_BRIEF_WAIT_MS);
        survey_describe(survey, group->id, survey_pick_node(progress->call, group));
        survey_end(survey, answer, CONTAINER_OF(progress, struct member_change, progress));
    }
}

static bool has_reached_plan(const struct progress *progress, const struct directory_group *group)
{
    (void)progress;
    return group->plan_reached;
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)position;
    struct member_change *change = context;
    change->changed = result->changed_plan_count > 0;
    progress_await(&change->progress);
}

static void propose(struct member_change *change)
{
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CHANGE_MEMBERS;
    command.change_members = &change->command;
    catalog_call_submit(change->progress.call, &command, take_commit, change);
}

static void take_size(const struct survey *described)
{
    struct member_change *change = described->context;
    const Flotilla__Peer__V1__ReplicaStatus *best = survey_find_best_informed(described);
    change->command.group_bytes = best != NULL ? best->item_bytes : 0;
    propose(change);
}

static bool find_id(struct route_call *call, const char *field, const char *name, uint64_t *id)
{
    const struct directory_node *node = admin_find_named_node(call, field, name);
    *id = node != NULL ? node->id : 0;
    return node != NULL;
}

/* False means that the call was taken over. */
static bool translate(struct route_call *call,
                      Flotilla__Disk__V1__CatalogCommand__ChangeMembers *command)
{
    const Flotilla__V1__ChangeMembersRequest *request = (const void *)call->request;
    switch (request->change_case) {
    case ASKED(ADD_LEARNER):
        command->change = CHANGE(ADD_LEARNER);
        return find_id(call, "add_learner", request->add_learner, &command->node_id);
    case ASKED(PROMOTE):
        command->change = CHANGE(PROMOTE);
        return find_id(call, "promote", request->promote, &command->node_id);
    case ASKED(DEMOTE):
        command->change = CHANGE(DEMOTE);
        return find_id(call, "demote", request->demote, &command->node_id);
    case ASKED(REMOVE):
        command->change = CHANGE(REMOVE);
        return find_id(call, "remove", request->remove, &command->node_id);
    case ASKED(MOVE):
        command->change = CHANGE(MOVE);
        return find_id(call, "from_node", request->move->from_node, &command->node_id) &&
               find_id(call, "to_node", request->move->to_node, &command->to_node_id);
    default:
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "there is no change; set add_learner, promote, demote, remove or move");
        return false;
    }
}

void route_admin_change_members(struct route_call *call)
{
    const Flotilla__V1__ChangeMembersRequest *request = (const void *)call->request;
    const struct directory_group *group =
        admin_find_group(call, request->group, GROUP_EXPECTATION(request));
    Flotilla__Disk__V1__CatalogCommand__ChangeMembers command =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CHANGE_MEMBERS__INIT;
    if (group == NULL || !translate(call, &command)) {
        return;
    }
    command.group_id = group->id;
    command.precondition = admin_make_precondition(call, GROUP_EXPECTATION(request));
    struct member_change *change = ARENA_NEW(call->arena, struct member_change);
    change->command = command;
    change->progress = (struct progress){.call = call,
                                         .group_id = group->id,
                                         .no_wait = request->no_wait,
                                         .is_there = has_reached_plan,
                                         .on_end = describe_group};
    if (command.change == CHANGE(ADD_LEARNER) || command.change == CHANGE(MOVE)) {
        survey_describe_members(call, group, take_size, change);
    } else {
        propose(change);
    }
}
