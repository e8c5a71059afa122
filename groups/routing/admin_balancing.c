/* SetBalancing and PreviewBalance. */
#include "groups/routing/admin_routes.h"

#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/balancer.h"
#include "groups/routing/catalog_call.h"

static void answer_balancing(const struct survey *applied)
{
    Flotilla__V1__SetBalancingResponse response = FLOTILLA__V1__SET_BALANCING_RESPONSE__INIT;
    response.paused = directory_is_balancing_paused(route_get_directory(applied->call));
    route_succeed(applied->call, &response.base);
}

/* The balancer transfers leadership by its own node's copy of the catalog. */
static void await_nodes(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    survey_await_catalog(context, position, answer_balancing, NULL);
}

void route_admin_set_balancing(struct route_call *call)
{
    const Flotilla__V1__SetBalancingRequest *request = (const void *)call->request;
    if (!admin_check_cluster(call, request->expected_cluster_id)) {
        return;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_PAUSE_BALANCING;
    command.pause_balancing = request->paused;
    catalog_call_submit(call, &command, await_nodes, call);
}

static Flotilla__V1__BalanceStep *view_step(struct route_call *call,
                                            const Flotilla__Peer__V1__BalancePreview__Step *step)
{
    Flotilla__V1__BalanceStep *view =
        message_create(&flotilla__v1__balance_step__descriptor, call->arena);
    view->group = admin_name_group(call, step->group_id);
    view->action = (Flotilla__V1__BalanceAction)step->action; /* They are numbered alike. */
    view->from_node = admin_name_node(call, step->from_node_id);
    view->to_node = admin_name_node(call, step->to_node_id);
    view->reason = step->reason;
    view->pausable = step->optional;
    return view;
}

static void answer_preview(struct route_call *call,
                           const Flotilla__Peer__V1__BalancePreview *preview)
{
    Flotilla__V1__PreviewBalanceResponse response = FLOTILLA__V1__PREVIEW_BALANCE_RESPONSE__INIT;
    response.steps = ARENA_ARRAY(call->arena, Flotilla__V1__BalanceStep *, preview->n_steps);
    for (size_t i = 0; i < preview->n_steps; i++) {
        Flotilla__V1__BalanceStep *step = view_step(call, preview->steps[i]);
        /* Only a group that was made or removed this moment has no name here. */
        if (step->group[0] != '\0') {
            response.steps[response.n_steps++] = step;
        }
    }
    response.more = preview->more;
    response.move_count = (uint32_t)preview->moves_under_way;
    response.remarks = preview->remarks;
    response.n_remarks = preview->n_remarks;
    response.paused = directory_is_balancing_paused(route_get_directory(call));
    route_succeed(call, &response.base);
}

void route_admin_preview_balance(struct route_call *call)
{
    if (route_require_current_catalog(call)) {
        balancer_preview(call, answer_preview);
    }
}
