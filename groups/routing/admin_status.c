/* The Admin methods that only look. None needs a quorum, and none wakes a group but the catalog. */
#include "groups/routing/admin_routes.h"

#include "groups/routing/access/access.h"
#include "groups/routing/admin_alarms.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_health.h"
#include "groups/routing/admin_node_views.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_replica_views.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/tenants/selector_routes.h"

enum { MAX_STATUS_ALARMS = 100 };

/* ---- The cluster ---- */

static void answer_status(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    const struct router *router = call->router;
    const struct directory *directory = router->directory;
    Flotilla__V1__GetStatusResponse response = FLOTILLA__V1__GET_STATUS_RESPONSE__INIT;
    response.cluster_id = router->cluster_id;
    response.version = FLOTILLA_VERSION;
    response.cluster_version = directory_get_cluster_version(directory);
    response.available_cluster_version = UINT32_MAX;
    for (const struct directory_node *node = directory_next_node(directory, 0); node != NULL;
         node = directory_next_node(directory, node->id)) {
        response.node_count++;
        response.live_node_count += host_is_node_live(router->host, node->id);
        response.available_cluster_version =
            MIN(response.available_cluster_version, admin_get_payload_version(call, node));
    }
    response.node = admin_view_node(call, directory_get_node(directory, router->node_id));
    response.timing = admin_view_timing(call, directory_get_timing(directory));
    response.alarms = ARENA_ARRAY(call->arena, Flotilla__V1__Alarm *, MAX_STATUS_ALARMS);
    response.n_alarms =
        alarms_collect(call, &ALARM_CURSOR_START, response.alarms, MAX_STATUS_ALARMS);
    response.alarm_count = (uint32_t)alarms_count(call);
    response.group_count = (uint32_t)directory_count_groups(directory);
    response.keyspace_count = (uint32_t)directory_count_keyspaces(directory);
    struct directory_work work = directory_count_work(directory);
    response.split_count = (uint32_t)work.split_count;
    response.merge_count = (uint32_t)work.merge_count;
    response.move_count = (uint32_t)work.move_count;
    response.balancing_paused = directory_is_balancing_paused(directory);
    response.last_backup_time_ms = directory_get_last_backup_ms(directory);
    response.stale = !status_is_ok(reply->status);
    if (!response.stale) {
        response.catalog_leader = admin_name_node(call, reply->leader_node_id);
    }
    route_succeed(call, &response.base);
}

void route_admin_get_status(struct route_call *call)
{
    survey_try_catalog_read(call, answer_status);
}

void route_admin_list_nodes(struct route_call *call)
{
    const Flotilla__V1__ListNodesRequest *request = (const void *)call->request;
    uint64_t last_id = 0;
    if (!page_read_id_token(call, request->page_token, &last_id) ||
        !survey_prefer_current_catalog(call)) {
        return;
    }
    const struct directory *directory = route_get_directory(call);
    size_t limit = page_limit_items(request->page_size);
    Flotilla__V1__ListNodesResponse response = FLOTILLA__V1__LIST_NODES_RESPONSE__INIT;
    response.nodes = ARENA_ARRAY(call->arena, Flotilla__V1__Node *, limit);
    const struct directory_node *(*next_node)(const struct directory *, uint64_t) =
        request->include_retired ? directory_next_any_node : directory_next_node;
    const struct directory_node *node = next_node(directory, last_id);
    for (; node != NULL && response.n_nodes < limit; node = next_node(directory, last_id)) {
        response.nodes[response.n_nodes++] = admin_view_node(call, node);
        last_id = node->id;
    }
    admin_count_replicas(call, response.nodes, response.n_nodes);
    if (node != NULL) {
        response.next_page_token = page_make_id_token(call, last_id);
    }
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

/* ---- Groups ---- */

/* The replicas themselves learn it only within an election timeout. */
static bool are_too_many_suspended(const Flotilla__V1__GetGroupResponse *response)
{
    size_t voter_count = 0;
    size_t suspended_count = 0;
    for (size_t i = 0; i < response->n_replicas; i++) {
        voter_count += response->replicas[i]->voter != 0;
        suspended_count += response->replicas[i]->voter && response->replicas[i]->suspended;
    }
    return suspended_count > 0 && 2 * suspended_count >= voter_count;
}

static void answer_group(const struct survey *survey)
{
    struct route_call *call = survey->call;
    const struct directory_group *group =
        directory_get_group(route_get_directory(call), survey->answers[0].group_id);
    if (group == NULL) {
        route_refuse(call, REASON_NOT_FOUND, "the group has just been deleted");
        return;
    }
    const Flotilla__Peer__V1__ReplicaStatus *best = survey_find_best_informed(survey);
    Flotilla__V1__GetGroupResponse response = FLOTILLA__V1__GET_GROUP_RESPONSE__INIT;
    response.group = admin_view_group(call, group, best);
    response.group->health = admin_view_health(admin_judge_health(group, best));
    response.source = admin_view_source(call, group->source);
    response.group->leader = admin_name_node(call, survey_says_it_leads(best) ? best->node_id : 0);
    response.replicas = ARENA_ARRAY(call->arena, Flotilla__V1__Replica *, survey->count);
    for (size_t i = 0; i < survey->count; i++) {
        const struct survey_answer *answer = &survey->answers[i];
        const struct directory_member *member = directory_find_member(group, answer->node_id);
        if (member != NULL) {
            Flotilla__V1__Replica *view = admin_view_replica(call, *member, answer->replica);
            view->snapshot = admin_view_snapshot(call, best, member->replica_id);
            response.replicas[response.n_replicas++] = view;
        }
    }
    response.group->fenced |= are_too_many_suspended(&response);
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

void route_admin_get_group(struct route_call *call)
{
    const Flotilla__V1__GetGroupRequest *request = (const void *)call->request;
    const struct directory_group *group = route_find_group(call, request->name);
    if (group == NULL || !survey_prefer_current_catalog(call)) {
        return;
    }
    survey_describe_members(call, group, answer_group, NULL);
}

/* ---- Keyspaces ---- */

static const struct directory_keyspace *find_next_keyspace(const struct route_call *call,
                                                           const char *name)
{
    const struct directory *directory = route_get_directory(call);
    const struct directory_keyspace *keyspace = directory_next_keyspace(directory, name);
    while (keyspace != NULL &&
           !access_may(call->router, call->caller, RIGHT_MONITOR,
                       access_to_keyspace(RESOURCE_SOME_KEYS, keyspace->name))) {
        keyspace = directory_next_keyspace(directory, keyspace->name);
    }
    return keyspace;
}

void route_admin_list_keyspaces(struct route_call *call)
{
    const Flotilla__V1__ListKeyspacesRequest *request = (const void *)call->request;
    const char *last_name = NULL;
    if (!page_read_name_token(call, request->page_token, &last_name) ||
        !survey_prefer_current_catalog(call)) {
        return;
    }
    size_t limit = page_limit_items(request->page_size);
    Flotilla__V1__ListKeyspacesResponse response = FLOTILLA__V1__LIST_KEYSPACES_RESPONSE__INIT;
    response.keyspaces = ARENA_ARRAY(call->arena, Flotilla__V1__Keyspace *, limit);
    const struct directory_keyspace *keyspace = find_next_keyspace(call, last_name);
    size_t used_bytes = 0;
    while (keyspace != NULL && response.n_keyspaces < limit) {
        Flotilla__V1__Keyspace *view = admin_view_keyspace(call, keyspace);
        if (!page_has_room(&view->base, &used_bytes)) {
            break;
        }
        response.keyspaces[response.n_keyspaces++] = view;
        keyspace = find_next_keyspace(call, keyspace->name);
    }
    if (keyspace != NULL) {
        response.next_page_token =
            page_make_token(call, response.keyspaces[response.n_keyspaces - 1]->name);
    }
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

struct shard_page {
    uint64_t keyspace_id;
    struct slice start; /* A sort key in its first shard. */
};

/* Shards may have split and merged during the survey, so one may have no answer. */
static const Flotilla__Peer__V1__ReplicaStatus *find_status(const struct survey *survey,
                                                            size_t likely, uint64_t group_id)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct survey_answer *answer = &survey->answers[(likely + i) % survey->count];
        if (answer->group_id == group_id) {
            return answer->replica;
        }
    }
    return NULL;
}

static size_t count_page(const struct route_call *call, const struct directory_keyspace *keyspace,
                         const struct directory_shard *first)
{
    const Flotilla__V1__GetKeyspaceRequest *request = (const void *)call->request;
    return MIN(page_limit_items(request->page_size),
               keyspace->shard_count - (size_t)(first - keyspace->shards));
}

static void answer_keyspace(const struct survey *survey)
{
    struct route_call *call = survey->call;
    const struct shard_page *page = survey->context;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(call), page->keyspace_id);
    if (keyspace == NULL) {
        route_refuse(call, REASON_NOT_FOUND, "the keyspace has just been deleted");
        return;
    }
    const struct directory_shard *shards = directory_find_shard(keyspace, page->start);
    size_t count = count_page(call, keyspace, shards);
    Flotilla__V1__GetKeyspaceResponse response = FLOTILLA__V1__GET_KEYSPACE_RESPONSE__INIT;
    response.keyspace = admin_view_keyspace(call, keyspace);
    response.keyspace->selectors = selectors_view(call, keyspace->selectors, true);
    response.source = admin_view_source(call, keyspace->source);
    response.shards = ARENA_ARRAY(call->arena, Flotilla__V1__Shard *, count);
    size_t used_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        Flotilla__V1__Shard *view =
            admin_view_shard(call, &shards[i], find_status(survey, i, shards[i].group->id));
        if (!page_has_room(&view->base, &used_bytes) && i > 0) {
            break;
        }
        response.shards[response.n_shards++] = view;
    }
    response.next_page_token = page_make_token(
        call, admin_view_hex(call, slice_to_field(shards[response.n_shards - 1].range_end)));
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

void route_admin_get_keyspace(struct route_call *call)
{
    const Flotilla__V1__GetKeyspaceRequest *request = (const void *)call->request;
    const struct directory_keyspace *keyspace = route_find_keyspace(call, request->name);
    struct slice start = SLICE_EMPTY;
    if (keyspace == NULL || !page_read_key_token(call, request->page_token, &start) ||
        !survey_prefer_current_catalog(call)) {
        return;
    }
    struct shard_page *page = ARENA_NEW(call->arena, struct shard_page);
    *page = (struct shard_page){keyspace->id, start};
    const struct directory_shard *shards = directory_find_shard(keyspace, start);
    size_t count = count_page(call, keyspace, shards);
    struct survey *survey = survey_begin(call, count, SURVEY_BRIEF_WAIT_MS);
    for (size_t i = 0; i < count; i++) {
        survey_describe(survey, shards[i].group->id, survey_pick_node(call, shards[i].group));
    }
    survey_end(survey, answer_keyspace, page);
}
