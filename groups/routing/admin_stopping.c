/* Admin.CheckSafeToStop. */
#include "groups/routing/admin_routes.h"

#include "groups/common/limits.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_sweep.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/stop_verdict.h"

enum { MAX_LISTED_GROUPS = 1000 };

struct check {
    struct route_call *call;
    struct node_set named;
    struct node_set going;
    Flotilla__V1__CheckSafeToStopResponse *response;
};

/* On its way to a plan, a group may have voters that the catalog has not heard of. */
static bool may_need_named_nodes(void *context, const struct directory_group *group)
{
    const struct check *check = context;
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].voter && node_set_has(check->named, group->members[i].node_id)) {
            return true;
        }
    }
    return !group->plan_reached;
}

/* Copies the names, since the directory may change before the answer leaves. */
static Flotilla__V1__GroupAtRisk *view_risk(struct route_call *call, const char *name,
                                            const struct stop_verdict *verdict)
{
    Flotilla__V1__GroupAtRisk *view =
        message_create(&flotilla__v1__group_at_risk__descriptor, call->arena);
    view->name = arena_string(call->arena, name);
    view->risk = verdict->risk;
    view->quorum = (uint32_t)verdict->quorum;
    view->n_remaining_voters = verdict->remaining_count;
    view->remaining_voters = ARENA_ARRAY(call->arena, char *, verdict->remaining_count);
    for (size_t i = 0; i < verdict->remaining_count; i++) {
        view->remaining_voters[i] =
            arena_string(call->arena, admin_name_node(call, verdict->remaining_node_ids[i]));
    }
    return view;
}

static void judge(void *context, const struct directory_group *group,
                  const Flotilla__Peer__V1__ReplicaStatus *status)
{
    const struct check *check = context;
    Flotilla__V1__CheckSafeToStopResponse *response = check->response;
    struct stop_verdict verdict =
        stop_judge_group(status, &group->plan, check->named, check->going);
    response->checked_count++;
    if (verdict.risk == FLOTILLA__V1__RISK__RISK_UNSPECIFIED) {
        return;
    }
    response->at_risk_count++;
    if (response->n_groups_at_risk < MAX_LISTED_GROUPS) {
        response->groups_at_risk[response->n_groups_at_risk++] =
            view_risk(check->call, group->name, &verdict);
    }
}

static void answer(void *context)
{
    const struct check *check = context;
    Flotilla__V1__CheckSafeToStopResponse *response = check->response;
    response->stale = check->call->catalog_stale;
    response->safe = response->at_risk_count == 0 && !response->stale;
    route_succeed(check->call, &response->base);
}

/* A leader may notice a silence a heartbeat later than this loop has. */
static struct node_set find_going_nodes(struct route_call *call)
{
    const struct router *router = call->router;
    uint64_t *ids = ARENA_ARRAY(call->arena, uint64_t, LIMIT_NODES);
    size_t count = 0;
    for (const struct directory_node *node = directory_next_node(router->directory, 0);
         node != NULL && count < LIMIT_NODES;
         node = directory_next_node(router->directory, node->id)) {
        if (host_get_node_report(router->host, node->id).stopping ||
            !host_is_node_live(router->host, node->id)) {
            ids[count++] = node->id;
        }
    }
    return (struct node_set){ids, count};
}

void route_admin_check_safe_to_stop(struct route_call *call)
{
    static const struct sweep_visitor visitor = {may_need_named_nodes, judge, answer};
    const Flotilla__V1__CheckSafeToStopRequest *request = (const void *)call->request;
    if (request->n_nodes == 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "name at least one node");
        return;
    }
    uint64_t *ids = NULL;
    if (!survey_prefer_current_catalog(call) || !catalog_call_prefer_heartbeats(call) ||
        !admin_find_node_ids(call, "nodes", request->nodes, request->n_nodes, &ids)) {
        return;
    }
    struct check *check = ARENA_NEW(call->arena, struct check);
    check->call = call;
    check->named = (struct node_set){ids, request->n_nodes};
    check->going = find_going_nodes(call);
    check->response =
        message_create(&flotilla__v1__check_safe_to_stop_response__descriptor, call->arena);
    check->response->groups_at_risk =
        ARENA_ARRAY(call->arena, Flotilla__V1__GroupAtRisk *, MAX_LISTED_GROUPS);
    sweep_start(call, &visitor, check);
}
