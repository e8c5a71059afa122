/* Admits a node:
 *
 *   1. Read the catalog.
 *   2. If another node holds the name, watch it until it is surely live or surely silent.
 *   3. If it is silent, ask whether its groups can do without it. Then propose AdmitNode.
 *   4. Wait until the catalog's committed configuration has the new node, which then starts from
 *      that configuration. */
#include "groups/routing/admission.h"

#include "groups/machines/catalog/catalog.h"
#include "groups/machines/catalog/catalog_advice.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/voter_poll.h"

/* How long a view of the name's holder must last, in times that a node takes to count as silent.
 * This node must also have run for as long before the view begins. */
enum { STEADY_VIEW_SILENCES = 3 };

struct view {
    uint64_t holder_id;
    bool holder_live;
    uint64_t since_ms;
};

struct joining {
    struct route_call *call;
    const Flotilla__Disk__V1__CatalogCommand__AdmitNode *request;
    struct view view;
    uint64_t node_id;
};

bool admission_is_refusal_final(enum reason reason)
{
    return reason == REASON_ALREADY_EXISTS || reason == REASON_PERMISSION_DENIED ||
           reason == REASON_VERSION_UNSUPPORTED || reason == REASON_INVALID_ARGUMENT ||
           reason == REASON_NO_SPACE || reason == REASON_UNAUTHENTICATED;
}

static void refuse_unapproved(struct route_call *call)
{
    route_refuse(call, REASON_PRECONDITION_FAILED,
                 "the node is waiting for an operator to approve its name and pin");
}

/* ---- The answer ---- */

static bool is_member(void *context)
{
    const struct joining *joining = context;
    const struct directory *directory = route_get_directory(joining->call);
    return directory_find_member(directory_get_group(directory, CATALOG_GROUP_ID),
                                 joining->node_id) != NULL;
}

static void answer(void *context, bool met)
{
    const struct joining *joining = context;
    struct route_call *call = joining->call;
    const struct directory *directory = route_get_directory(call);
    const struct directory_node *own = directory_find_node(directory, joining->request->node->name);
    if (!met || own == NULL || own->id != joining->node_id) {
        route_refuse(call, REASON_OUTCOME_UNKNOWN,
                     "the node was admitted, but the catalog has no replica for it; ask again");
        return;
    }
    Flotilla__Disk__V1__Admission admission = FLOTILLA__DISK__V1__ADMISSION__INIT;
    admission.node_id = joining->node_id;
    admission.cluster_version = directory_get_cluster_version(directory);
    admission.catalog = message_unpack(&flotilla__disk__v1__catalog_group__descriptor,
                                       directory_get_catalog_record(directory), call->arena);
    admission.nodes = ARENA_ARRAY(call->arena, Flotilla__Disk__V1__CatalogNode *, LIMIT_NODES);
    for (const struct directory_node *node = directory_next_node(directory, 0); node != NULL;
         node = directory_next_node(directory, node->id)) {
        admission.nodes[admission.n_nodes++] = (Flotilla__Disk__V1__CatalogNode *)node->record;
    }
    route_succeed(call, &admission.base);
}

static void take_result(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)position;
    struct joining *joining = context;
    if (result->awaits_approval) {
        refuse_unapproved(joining->call);
        return;
    }
    joining->node_id = result->id;
    catalog_call_await(joining->call, UINT64_MAX, is_member, answer, joining);
}

/* ---- The proposal ---- */

static void propose(void *context)
{
    struct joining *joining = context;
    const Flotilla__Disk__V1__CatalogNode *asked = joining->request->node;
    Flotilla__Disk__V1__CatalogNode node = FLOTILLA__DISK__V1__CATALOG_NODE__INIT;
    node.name = asked->name;
    node.incarnation = asked->incarnation;
    catalog_copy_node_details(&node, asked, joining->call->arena);
    Flotilla__Disk__V1__CatalogCommand__AdmitNode admit =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__ADMIT_NODE__INIT;
    admit.node = &node;
    admit.needs_approval = joining->request->needs_approval;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_ADMIT_NODE;
    command.admit_node = &admit;
    catalog_call_submit(joining->call, &command, take_result, joining);
}

static bool hears_catalog_quorum(const struct router *router)
{
    const struct directory_group *catalog =
        directory_get_group(router->directory, CATALOG_GROUP_ID);
    size_t voter_count = 0;
    size_t live_count = 0;
    for (size_t i = 0; i < catalog->member_count; i++) {
        const struct directory_member *member = &catalog->members[i];
        voter_count += member->voter;
        live_count += member->voter && host_is_node_live(router->host, member->node_id);
    }
    return 2 * live_count > voter_count;
}

/* NULL unless another node has the name, and is not denied. */
static const struct directory_node *find_rival(const struct joining *joining)
{
    const Flotilla__Disk__V1__CatalogNode *asked = joining->request->node;
    const struct directory_node *holder =
        directory_find_node(route_get_directory(joining->call), asked->name);
    if (holder == NULL || holder->record->denied ||
        (holder->record->incarnation == asked->incarnation &&
         catalog_has_pin(holder->record, slice_from_field(asked->pins[0])))) {
        return NULL;
    }
    return holder;
}

/* A holder whose directory was just wiped still looks live, and to a node that has just started or
 * is cut off, a live one looks silent. Either view passes, so only one that lasts is believed. */
static bool is_view_steady(void *context)
{
    struct joining *joining = context;
    const struct router *router = joining->call->router;
    const struct directory_node *holder = find_rival(joining);
    if (holder == NULL) {
        return true;
    }
    uint64_t now_ms = router->platform->now_ms(router->platform);
    uint64_t steady_ms = STEADY_VIEW_SILENCES * router->node_silent_ms;
    bool live = host_is_node_live(router->host, holder->id);
    struct view *view = &joining->view;
    if (view->holder_id != holder->id || view->holder_live != live ||
        now_ms < router->created_ms + steady_ms || !hears_catalog_quorum(router)) {
        *view = (struct view){holder->id, live, now_ms};
    }
    return now_ms - view->since_ms >= steady_ms;
}

/* Anyone may apply, which must cost no poll, and tell them no group's name. */
static bool only_applies(const struct joining *joining)
{
    const Flotilla__Disk__V1__CatalogNode *asked = joining->request->node;
    const Flotilla__Disk__V1__CatalogApplicant *applicant =
        catalog_find_applicant(directory_get_applicants(route_get_directory(joining->call)),
                               asked->name, slice_from_field(asked->pins[0]));
    return joining->request->needs_approval && (applicant == NULL || !applicant->approved);
}

static void take_view(void *context, bool is_steady)
{
    struct joining *joining = context;
    const struct directory_node *holder = find_rival(joining);
    if (!is_steady) {
        route_refuse(joining->call, REASON_NO_QUORUM,
                     "this node cannot tell yet whether the node that has the name '%s' is gone; "
                     "ask again",
                     joining->request->node->name);
    } else if (holder != NULL && !joining->view.holder_live && !only_applies(joining)) {
        voter_poll_run(joining->call, (struct voter_poll){holder->id, REASON_NO_QUORUM,
                                                          ADVICE_FOR_WIPED_NODE, propose, joining});
    } else {
        propose(joining);
    }
}

static bool holds_its_name(const struct directory *directory,
                           const Flotilla__Disk__V1__CatalogNode *asked)
{
    const struct directory_node *holder = directory_find_node(directory, asked->name);
    return holder != NULL && catalog_has_pin(holder->record, slice_from_field(asked->pins[0]));
}

/* Anyone may apply, and for hours, which must not cost an entry each time. */
static bool turn_applicant_away(struct route_call *call,
                                const Flotilla__Disk__V1__CatalogNode *asked)
{
    const struct directory *directory = route_get_directory(call);
    const Flotilla__Disk__V1__CatalogApplicants *list = directory_get_applicants(directory);
    const Flotilla__Disk__V1__CatalogApplicant *applicant =
        catalog_find_applicant(list, asked->name, slice_from_field(asked->pins[0]));
    struct status status;
    if (applicant != NULL && !applicant->approved) {
        refuse_unapproved(call);
        return true;
    }
    if (applicant == NULL && !holds_its_name(directory, asked) &&
        !catalog_check_applicant_room(list, &status)) {
        route_fail(call, &status);
        return true;
    }
    return false;
}

void route_admit_node(struct route_call *call)
{
    const Flotilla__Disk__V1__CatalogCommand__AdmitNode *request = (const void *)call->request;
    struct status status;
    if (!catalog_check_node_details(request->node, &status) ||
        !catalog_check_name("node", request->node->name, &status)) {
        route_fail(call, &status);
        return;
    }
    if (!route_require_current_catalog(call)) {
        return;
    }
    if (request->needs_approval && turn_applicant_away(call, request->node)) {
        return;
    }
    struct joining *joining = ARENA_NEW(call->arena, struct joining);
    *joining = (struct joining){.call = call, .request = request};
    catalog_call_await(call, UINT64_MAX, is_view_steady, take_view, joining);
}
