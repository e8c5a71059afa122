/* The Admin methods on the logs of a group's replicas. None needs a quorum. */
#include "groups/routing/admin_routes.h"

#include "base/vector.h"
#include "groups/common/limits.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_replica_views.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"

enum { DEFAULT_ENTRY_COUNT = 100 };

/* ---- Entries ---- */

static Flotilla__V1__Entry *view_entry(struct route_call *call,
                                       const Flotilla__Peer__V1__EntryFacts *facts,
                                       uint64_t commit_index)
{
    Flotilla__V1__Entry *view = message_create(&flotilla__v1__entry__descriptor, call->arena);
    view->index = facts->index;
    view->term = facts->term;
    view->kind = (Flotilla__V1__EntryKind)facts->kind;
    view->size_bytes = facts->body_bytes;
    view->time_ms = facts->wall_ms;
    view->committed = facts->index <= commit_index;
    return view;
}

static void answer_entries(const struct survey *survey)
{
    struct route_call *call = survey->call;
    const Flotilla__Peer__V1__ReplicaStatus *status = survey->answers[0].replica;
    Flotilla__V1__ListEntriesResponse response = FLOTILLA__V1__LIST_ENTRIES_RESPONSE__INIT;
    response.node = admin_name_node(call, survey->answers[0].node_id);
    if (status == NULL) {
        route_refuse(call, REASON_NO_QUORUM, "the replica on '%s' %s; name another node",
                     response.node,
                     survey->answers[0].diverged ? "has stopped, because it differs from its peers"
                                                 : "did not answer");
        return;
    }
    const Flotilla__Peer__V1__Evidence *evidence = status->evidence;
    response.first_index = status->first_index;
    response.last_index = status->last_index;
    response.n_entries = evidence != NULL ? evidence->n_entries : 0;
    response.damaged_index = evidence != NULL ? evidence->damaged_index : 0;
    response.entries = ARENA_ARRAY(call->arena, Flotilla__V1__Entry *, response.n_entries);
    for (size_t i = 0; i < response.n_entries; i++) {
        response.entries[i] = view_entry(call, evidence->entries[i], status->commit_index);
    }
    route_succeed(call, &response.base);
}

void route_admin_list_entries(struct route_call *call)
{
    const Flotilla__V1__ListEntriesRequest *request = (const void *)call->request;
    const struct directory_group *group = route_find_group(call, request->group);
    if (group == NULL) {
        return;
    }
    uint64_t node_id = survey_pick_node(call, group);
    if (request->node[0] != '\0') {
        const struct directory_node *node = admin_find_named_node(call, "node", request->node);
        if (node == NULL) {
            return;
        }
        if (directory_find_member(group, node->id) == NULL) {
            route_refuse(call, REASON_PRECONDITION_FAILED, "node '%s' has no replica of the group",
                         node->name);
            return;
        }
        node_id = node->id;
    }
    Flotilla__Peer__V1__Control__ListEntries list = FLOTILLA__PEER__V1__CONTROL__LIST_ENTRIES__INIT;
    list.first_index = request->from_index;
    list.max_count = request->limit != 0 ? request->limit : DEFAULT_ENTRY_COUNT;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_LIST_ENTRIES;
    control.list_entries = &list;
    struct survey *survey = survey_begin(call, 1, LIMIT_MAX_TIMEOUT_MS);
    survey_control(survey, group->id, node_id, &control);
    survey_end(survey, answer_entries, NULL);
}

/* ---- Events ---- */

static Flotilla__V1__GroupEvent *view_event(struct route_call *call, uint64_t node_id,
                                            const Flotilla__Peer__V1__Event *event)
{
    Flotilla__V1__GroupEvent *view =
        message_create(&flotilla__v1__group_event__descriptor, call->arena);
    view->time_ms = event->wall_ms;
    view->node = admin_name_node(call, node_id);
    view->kind = (Flotilla__V1__GroupEventKind)event->kind;
    view->term = event->term;
    if (event->kind == FLOTILLA__PEER__V1__EVENT_KIND__EVENT_KIND_LEADER) {
        view->leader = admin_name_node(call, event->subject);
    } else {
        view->index = event->subject;
    }
    return view;
}

static void answer_events(const struct survey *survey)
{
    struct route_call *call = survey->call;
    VECTOR(Flotilla__V1__GroupEvent *) views = {0};
    for (size_t i = 0; i < survey->count; i++) {
        const Flotilla__Peer__V1__ReplicaStatus *status = survey->answers[i].replica;
        for (size_t j = 0; status != NULL && j < status->n_events; j++) {
            Flotilla__V1__GroupEvent *view = view_event(call, status->node_id, status->events[j]);
            /* An insertion, so that one replica's events of one millisecond stay in order. */
            VECTOR_PUSH(&views, view);
            for (size_t at = views.count - 1;
                 at > 0 && views.items[at - 1]->time_ms <= view->time_ms; at--) {
                views.items[at] = views.items[at - 1];
                views.items[at - 1] = view;
            }
        }
    }
    Flotilla__V1__ListEventsResponse response = FLOTILLA__V1__LIST_EVENTS_RESPONSE__INIT;
    response.events = views.items;
    response.n_events = views.count;
    route_succeed(call, &response.base);
    VECTOR_FREE(&views);
}

static void ask_members(struct route_call *call, const struct directory_group *group,
                        const Flotilla__Peer__V1__Control *control, uint64_t max_wait_ms,
                        survey_handler *on_end)
{
    struct survey *survey = survey_begin(call, group->member_count, max_wait_ms);
    for (size_t i = 0; i < group->member_count; i++) {
        survey_control(survey, group->id, group->members[i].node_id, control);
    }
    survey_end(survey, on_end, NULL);
}

void route_admin_list_events(struct route_call *call)
{
    const Flotilla__V1__ListEventsRequest *request = (const void *)call->request;
    const struct directory_group *group = route_find_group(call, request->group);
    Flotilla__Peer__V1__Control__Describe describe = FLOTILLA__PEER__V1__CONTROL__DESCRIBE__INIT;
    describe.with_events = true;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_DESCRIBE;
    control.describe = &describe;
    if (group != NULL) {
        ask_members(call, group, &control, SURVEY_BRIEF_WAIT_MS, answer_events);
    }
}

/* ---- Snapshots and compaction ---- */

/* Zero means that the call was refused. */
static size_t view_replicas(const struct survey *survey, Flotilla__V1__Replica ***views)
{
    struct route_call *call = survey->call;
    const struct directory_group *group =
        directory_get_group(route_get_directory(call), survey->answers[0].group_id);
    size_t count = 0;
    *views = ARENA_ARRAY(call->arena, Flotilla__V1__Replica *, survey->count);
    for (size_t i = 0; group != NULL && i < survey->count; i++) {
        const struct survey_answer *answer = &survey->answers[i];
        const struct directory_member *member = directory_find_member(group, answer->node_id);
        if (member != NULL) {
            (*views)[count++] = admin_view_replica(call, *member, answer->replica);
        }
    }
    if (count == 0) {
        route_refuse(call, REASON_NOT_FOUND, "the group has just been deleted or moved");
    }
    return count;
}

static void answer_snapshot(const struct survey *survey)
{
    Flotilla__V1__SnapshotGroupResponse response = FLOTILLA__V1__SNAPSHOT_GROUP_RESPONSE__INIT;
    response.complete = survey_is_all_ok(survey);
    response.n_replicas = view_replicas(survey, &response.replicas);
    if (response.n_replicas > 0) {
        route_succeed(survey->call, &response.base);
    }
}

static void answer_compaction(const struct survey *survey)
{
    Flotilla__V1__CompactGroupResponse response = FLOTILLA__V1__COMPACT_GROUP_RESPONSE__INIT;
    response.complete = survey_is_all_ok(survey);
    response.n_replicas = view_replicas(survey, &response.replicas);
    if (response.n_replicas > 0) {
        route_succeed(survey->call, &response.base);
    }
}

static void flush_replicas(struct route_call *call, const char *name, bool trims,
                           survey_handler *on_end)
{
    const struct directory_group *group = route_find_group(call, name);
    Flotilla__Peer__V1__Control__Flush flush = FLOTILLA__PEER__V1__CONTROL__FLUSH__INIT;
    flush.trims = trims;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_FLUSH;
    control.flush = &flush;
    if (group != NULL) {
        ask_members(call, group, &control, LIMIT_MAX_TIMEOUT_MS, on_end);
    }
}

void route_admin_snapshot_group(struct route_call *call)
{
    const Flotilla__V1__SnapshotGroupRequest *request = (const void *)call->request;
    flush_replicas(call, request->group, false, answer_snapshot);
}

void route_admin_compact_group(struct route_call *call)
{
    const Flotilla__V1__CompactGroupRequest *request = (const void *)call->request;
    flush_replicas(call, request->group, true, answer_compaction);
}
