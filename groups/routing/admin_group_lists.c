/* Admin.ListGroups and Admin.MapGroups. Both sweep the leaders, who alone know a group's health. */
#include "groups/routing/admin_routes.h"

#include <stdio.h>

#include "groups/common/limits.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/access/access.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_health.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_sweep.h"

#define FILTER(name) FLOTILLA__V1__GROUP_FILTER__GROUP_FILTER_##name

enum { MAX_MAP_PAGE_GROUPS = 20 * 1000 };

/* Views borrow from the directory, so they are made only at the end, from these. */
struct finding {
    uint64_t group_id;
    Flotilla__V1__Health health;
    uint64_t request_rate;
    uint64_t item_bytes;
    uint64_t leader_node_id;
    struct buffer status; /* Packed, for a list. Empty if no replica answered. */
};

struct search {
    struct route_call *call;
    const Flotilla__V1__ListGroupsRequest *criteria;
    bool is_map;
    size_t limit;
    uint64_t deadline_ms;
    VECTOR(struct finding) findings;
    const char *after_name;
    const char *end_name; /* Once the page has ended before the last group. */
    char last_name[CATALOG_MAX_SHARD_NAME_BYTES + 1];
};

static bool is_candidate(void *context, const struct directory_group *group)
{
    const struct search *search = context;
    const Flotilla__V1__ListGroupsRequest *criteria = search->criteria;
    return search->end_name == NULL && strcmp(group->name, search->after_name) > 0 &&
           strncmp(group->name, criteria->prefix, strlen(criteria->prefix)) == 0 &&
           (criteria->kind == FLOTILLA__V1__GROUP_KIND__GROUP_KIND_UNSPECIFIED ||
            criteria->kind == admin_view_kind(group->kind)) &&
           access_may_see_group(search->call, group->name);
}

static bool passes(Flotilla__V1__GroupFilter filter, struct group_health health, uint64_t rate)
{
    switch (filter) {
    case FILTER(NO_LEADER):
        return health.lacks_leader;
    case FILTER(UNDER_REPLICATED):
        return health.is_under_replicated;
    case FILTER(LAGGING):
        return health.is_lagging;
    case FILTER(UNHEALTHY):
        return health.lacks_leader || health.is_under_replicated || health.is_lagging;
    case FILTER(HOTTEST):
        return rate > 0;
    default:
        return true;
    }
}

/* NULL if it has none. The hottest groups push the coolest out. */
static struct finding *find_place(struct search *search, uint64_t rate)
{
    if (search->findings.count < search->limit) {
        VECTOR_PUSH(&search->findings, (struct finding){0});
        return &search->findings.items[search->findings.count - 1];
    }
    if (search->criteria->filter != FILTER(HOTTEST)) {
        search->end_name = search->last_name;
        return NULL;
    }
    struct finding *coolest = search->findings.items;
    VECTOR_FOREACH (finding, &search->findings) {
        coolest = finding->request_rate < coolest->request_rate ? finding : coolest;
    }
    return coolest->request_rate < rate ? coolest : NULL;
}

static void examine(void *context, const struct directory_group *group,
                    const Flotilla__Peer__V1__ReplicaStatus *status)
{
    struct search *search = context;
    /* A group that there was no time to ask must not pass for one without a leader. */
    if (status == NULL && search->last_name[0] != '\0' &&
        route_has_passed(search->call, search->deadline_ms)) {
        search->end_name = search->last_name;
    }
    if (search->end_name != NULL) {
        return;
    }
    struct group_health health = admin_judge_health(group, status);
    uint64_t rate = survey_says_it_leads(status) ? status->request_rate : 0;
    struct finding *finding =
        passes(search->criteria->filter, health, rate) ? find_place(search, rate) : NULL;
    if (finding != NULL) {
        buffer_free(&finding->status);
        *finding = (struct finding){group->id,
                                    admin_view_health(health),
                                    rate,
                                    status != NULL ? status->item_bytes : 0,
                                    survey_says_it_leads(status) ? status->node_id : 0,
                                    {0}};
        if (status != NULL && !search->is_map) {
            message_append(&status->base, &finding->status);
        }
    }
    if (search->end_name == NULL) {
        (void)snprintf(search->last_name, sizeof search->last_name, "%s", group->name);
    }
}

static ProtobufCMessage *view_in_list(struct route_call *call, const struct directory_group *group,
                                      const struct finding *finding)
{
    const Flotilla__Peer__V1__ReplicaStatus *status =
        finding->status.size == 0 ? NULL
                                  : message_unpack(&flotilla__peer__v1__replica_status__descriptor,
                                                   buffer_slice(&finding->status), call->arena);
    Flotilla__V1__Group *view = admin_view_group(call, group, status);
    view->health = finding->health;
    return &view->base;
}

static ProtobufCMessage *view_on_map(struct route_call *call, const struct directory_group *group,
                                     const struct finding *finding)
{
    Flotilla__V1__GroupBrief *view =
        message_create(&flotilla__v1__group_brief__descriptor, call->arena);
    view->name = (char *)group->name;
    view->health = finding->health;
    view->leader = admin_name_node(call, finding->leader_node_id);
    view->request_rate = finding->request_rate;
    view->item_bytes = finding->item_bytes;
    return &view->base;
}

/* Frees the findings, and returns how many of them fit a page. */
static size_t view_findings(struct search *search, ProtobufCMessage **views)
{
    struct route_call *call = search->call;
    size_t count = 0;
    size_t used_bytes = 0;
    const char *last_name = NULL;
    bool has_room = true;
    VECTOR_FOREACH (finding, &search->findings) {
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), finding->group_id);
        if (group != NULL && has_room) {
            views[count] = (search->is_map ? view_on_map : view_in_list)(call, group, finding);
            has_room = page_has_room(views[count], &used_bytes) || count == 0;
            last_name = has_room ? group->name : last_name;
            count += has_room;
        }
        buffer_free(&finding->status);
    }
    VECTOR_FREE(&search->findings);
    search->end_name = has_room ? search->end_name : last_name;
    return count;
}

static int compare_hottest_first(const void *a, const void *b)
{
    const struct finding *first = a;
    const struct finding *second = b;
    if (first->request_rate != second->request_rate) {
        return first->request_rate > second->request_rate ? -1 : 1;
    }
    return first->group_id < second->group_id ? -1 : 1;
}

static void answer(void *context)
{
    struct search *search = context;
    struct route_call *call = search->call;
    bool is_ranking = search->criteria->filter == FILTER(HOTTEST);
    if (is_ranking && search->findings.count > 1) {
        qsort(search->findings.items, search->findings.count, sizeof(struct finding),
              compare_hottest_first);
    }
    ProtobufCMessage **views = ARENA_ARRAY(call->arena, ProtobufCMessage *, search->findings.count);
    size_t count = view_findings(search, views);
    char *token =
        search->end_name != NULL && !is_ranking ? page_make_token(call, search->end_name) : "";
    if (search->is_map) {
        Flotilla__V1__MapGroupsResponse response = FLOTILLA__V1__MAP_GROUPS_RESPONSE__INIT;
        response.groups = (Flotilla__V1__GroupBrief **)views;
        response.n_groups = count;
        response.next_page_token = token;
        response.stale = call->catalog_stale;
        route_succeed(call, &response.base);
    } else {
        Flotilla__V1__ListGroupsResponse response = FLOTILLA__V1__LIST_GROUPS_RESPONSE__INIT;
        response.groups = (Flotilla__V1__Group **)views;
        response.n_groups = count;
        response.next_page_token = token;
        response.stale = call->catalog_stale;
        route_succeed(call, &response.base);
    }
}

static void start_search(struct search wanted)
{
    static const struct sweep_visitor visitor = {is_candidate, examine, answer};
    struct route_call *call = wanted.call;
    if (!page_read_name_token(call, wanted.criteria->page_token, &wanted.after_name) ||
        !survey_prefer_current_catalog(call)) {
        return;
    }
    struct search *search = ARENA_NEW(call->arena, struct search);
    *search = wanted;
    search->deadline_ms = route_limit_wait(call, LIMIT_MAX_TIMEOUT_MS);
    sweep_start(call, &visitor, search);
}

void route_admin_list_groups(struct route_call *call)
{
    const Flotilla__V1__ListGroupsRequest *request = (const void *)call->request;
    if (protobuf_c_enum_descriptor_get_value(&flotilla__v1__group_kind__descriptor,
                                             (int)request->kind) == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "the kind is unknown; use log, kv or catalog");
    } else if (protobuf_c_enum_descriptor_get_value(&flotilla__v1__group_filter__descriptor,
                                                    (int)request->filter) == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "the filter is unknown");
    } else {
        start_search((struct search){call, request, .limit = page_limit_items(request->page_size)});
    }
}

void route_admin_map_groups(struct route_call *call)
{
    const Flotilla__V1__MapGroupsRequest *request = (const void *)call->request;
    Flotilla__V1__ListGroupsRequest *criteria =
        message_create(&flotilla__v1__list_groups_request__descriptor, call->arena);
    criteria->prefix = request->prefix;
    criteria->page_token = request->page_token;
    size_t limit = request->page_size != 0 ? MIN(request->page_size, MAX_MAP_PAGE_GROUPS)
                                           : MAX_MAP_PAGE_GROUPS;
    start_search((struct search){call, criteria, .is_map = true, .limit = limit});
}
