/* A dry run: the question, and its answer on the catalog's leader. */
#include "groups/routing/balancer_parts.h"

#include <stdarg.h>
#include <stdio.h>

#include "groups/routing/balance_reporter.h"
#include "groups/routing/route_call.h"
#include "groups/routing/router_parts.h"

#define ACTION(name) FLOTILLA__PEER__V1__BALANCE_ACTION__BALANCE_ACTION_##name

enum { MAX_STEPS = 1000, MAX_REMARKS = 4, MAX_REMARK_BYTES = 200 };

typedef Flotilla__Peer__V1__BalancePreview Preview;

/* ---- Answering ---- */

static Flotilla__Peer__V1__BalanceAction name_action(const struct planner_step *step,
                                                     bool of_catalog)
{
    if (step->from == PLANNER_NO_NODE) {
        return of_catalog ? ACTION(PROMOTE) : ACTION(ADD);
    }
    if (step->to == PLANNER_NO_NODE) {
        return of_catalog ? ACTION(DEMOTE) : ACTION(REMOVE);
    }
    return step->transfers ? ACTION(TRANSFER) : ACTION(MOVE);
}

static Flotilla__Peer__V1__BalancePreview__Step *
describe_step(const struct census *census, struct planner_step *step, struct arena *arena)
{
    Flotilla__Peer__V1__BalancePreview__Step *out =
        message_create(&flotilla__peer__v1__balance_preview__step__descriptor, arena);
    out->group_id = census_get_group_id(census, step->group);
    out->action = name_action(step, out->group_id == CATALOG_GROUP_ID);
    out->from_node_id = census_get_node_id(census, step->from);
    out->to_node_id = census_get_node_id(census, step->to);
    out->reason = step->reason;
    out->optional = step->optional;
    return out;
}

__attribute__((format(printf, 3, 4))) static void remark(Preview *preview, struct arena *arena,
                                                         const char *format, ...)
{
    char text[MAX_REMARK_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    preview->remarks[preview->n_remarks++] = arena_string(arena, text);
}

static void add_remarks(const struct balancer *balancer, const struct planner_result *result,
                        Preview *preview, struct arena *arena)
{
    static const char *const doubts[] = {
        [CENSUS_UNREPORTED] = "every live node has reported its leaders and sizes",
        [CENSUS_NODE_AWAY] = "each silent or stopping node is back, or counts as dead",
        [CENSUS_UNSTEADY] = "no node has come or gone for the balance delay",
    };
    preview->remarks = ARENA_ARRAY(arena, char *, MAX_REMARKS);
    enum census_doubt doubt = census_find_doubt(balancer->census, balancer_get_now_ms(balancer));
    if (directory_is_balancing_paused(balancer->router->directory)) {
        remark(preview, arena, "balancing is paused; repairs, drains and replica counts go on");
    } else if (doubt != CENSUS_SURE) {
        remark(preview, arena, "evening out waits until %s", doubts[doubt]);
    }
    if (result->rebuilds_withheld) {
        remark(preview, arena,
               "too many nodes are gone at once for their replicas to be rebuilt; bring them back, "
               "or drain those that are lost");
    }
    if (result->quorumless_count > 0) {
        remark(preview, arena, "groups that have no live quorum, and so cannot change: %zu",
               result->quorumless_count);
    }
    if (result->unplaced_count > 0) {
        remark(preview, arena, "groups that need a replica which no node can take: %zu",
               result->unplaced_count);
    }
}

void balancer_describe_plan(const struct balancer *balancer, struct buffer *answer)
{
    struct planner_input input = census_get_input(balancer->census);
    input.scope = PLANNER_ALL;
    input.max_moves = SIZE_MAX;
    input.max_node_moves = SIZE_MAX;
    input.max_transfers = SIZE_MAX;
    input.max_steps = MAX_STEPS + 1;
    struct planner_result result = planner_plan(&input);

    struct arena arena = {0};
    Preview preview = FLOTILLA__PEER__V1__BALANCE_PREVIEW__INIT;
    preview.more = result.steps.count > MAX_STEPS;
    preview.moves_under_way = result.moves_under_way;
    preview.n_steps = MIN(result.steps.count, MAX_STEPS);
    preview.steps =
        ARENA_ARRAY(&arena, Flotilla__Peer__V1__BalancePreview__Step *, preview.n_steps);
    for (size_t i = 0; i < preview.n_steps; i++) {
        preview.steps[i] = describe_step(balancer->census, &result.steps.items[i], &arena);
    }
    add_remarks(balancer, &result, &preview, &arena);
    message_append(&preview.base, answer);
    arena_free(&arena);
    VECTOR_FREE(&result.steps);
}

/* ---- Asking ---- */

struct inquiry {
    struct route_call *call;
    balancer_preview_handler *handler;
};

static void take_preview(void *context, const struct host_reply *reply)
{
    const struct inquiry *inquiry = context;
    struct route_call *call = inquiry->call;
    if (route_end_on_failure(call, reply)) {
        return;
    }
    const Preview *preview =
        message_unpack(&flotilla__peer__v1__balance_preview__descriptor, reply->body, call->arena);
    if (preview == NULL) {
        route_refuse(call, REASON_VERSION_UNSUPPORTED,
                     "the balancer's answer cannot be read; ask the catalog's leader");
        return;
    }
    inquiry->handler(call, preview);
}

void balancer_preview(struct route_call *call, balancer_preview_handler *handler)
{
    Flotilla__Peer__V1__BalanceQuestion__Preview wish =
        FLOTILLA__PEER__V1__BALANCE_QUESTION__PREVIEW__INIT;
    Flotilla__Peer__V1__BalanceQuestion question = FLOTILLA__PEER__V1__BALANCE_QUESTION__INIT;
    question.what_case = FLOTILLA__PEER__V1__BALANCE_QUESTION__WHAT_PREVIEW;
    question.preview = &wish;

    struct inquiry *inquiry = ARENA_NEW(call->arena, struct inquiry);
    *inquiry = (struct inquiry){call, handler};
    struct host_request request = balance_make_request(&question, call->arena);
    request.on_reply = take_preview;
    request.context = inquiry;
    route_submit(call, request);
}
