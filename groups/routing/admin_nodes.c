/* RemoveNode, DrainNode, DenyNode and ReopenNode. Each turns the name into an id on a current
 * catalog, and all that follows is about that id, so a namesake that joins meanwhile is safe. */
#include "groups/routing/admin_routes.h"

#include <stdlib.h>

#include "groups/machines/catalog/catalog_advice.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_node_views.h"
#include "groups/routing/admin_progress.h"
#include "groups/routing/admin_sweep.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/voter_poll.h"

typedef Flotilla__Disk__V1__CatalogCommand__GroupSize group_size;

/* NULL means that the call was taken over. Others stop talking to the node as the change commits.
 */
static const struct directory_node *find_other_node(struct route_call *call, const char *name,
                                                    uint64_t expected_id)
{
    const struct directory_node *node = admin_find_node(call, name, expected_id);
    if (node != NULL && node->id == call->router->node_id) {
        route_refuse(call, REASON_NOT_LEADER,
                     "this is node '%s' itself, which would not hear the outcome; ask another node",
                     node->name);
        return NULL;
    }
    return node;
}

static Flotilla__V1__Node *view_node(struct route_call *call, uint64_t node_id)
{
    const struct directory_node *node = directory_get_node(route_get_directory(call), node_id);
    return node != NULL ? admin_view_node(call, node) : NULL;
}

/* ---- Removal ---- */

struct removal {
    struct progress progress;
    Flotilla__Disk__V1__CatalogCommand__RemoveNode command;
    size_t max_sizes;
};

static void answer_removal(struct progress *progress)
{
    const struct removal *removal = CONTAINER_OF(progress, struct removal, progress);
    Flotilla__V1__RemoveNodeResponse response = FLOTILLA__V1__REMOVE_NODE_RESPONSE__INIT;
    response.node = view_node(progress->call, removal->command.node_id);
    response.remaining_replica_count = progress->pending_count;
    route_succeed(progress->call, &response.base);
}

static bool is_retired(const struct directory_node *node)
{
    return node != NULL &&
           node->record->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
}

/* The catalog has a replica on every node until that is retired, so this waits for that too. */
static bool has_left(const struct progress *progress, const struct directory_group *group)
{
    uint64_t node_id = CONTAINER_OF(progress, const struct removal, progress)->command.node_id;
    return directory_find_member(group, node_id) == NULL &&
           (group->id != CATALOG_GROUP_ID ||
            is_retired(directory_get_node(route_get_directory(progress->call), node_id)));
}

static void await_removal(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                          struct position position)
{
    (void)result;
    (void)position;
    struct removal *removal = context;
    progress_await(&removal->progress);
}

static int compare_sizes(const void *left, const void *right)
{
    uint64_t a = (*(group_size *const *)left)->group_id;
    uint64_t b = (*(group_size *const *)right)->group_id;
    return (a > b) - (a < b);
}

static void propose_removal(void *context)
{
    struct removal *removal = context;
    qsort((void *)removal->command.sizes, removal->command.n_sizes, sizeof(group_size *),
          compare_sizes);
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_REMOVE_NODE;
    command.remove_node = &removal->command;
    catalog_call_submit(removal->progress.call, &command, await_removal, removal);
}

static bool must_move(void *context, const struct directory_group *group)
{
    const struct removal *removal = context;
    return directory_find_planned_member(group, removal->command.node_id) != NULL;
}

static void note_size(void *context, const struct directory_group *group,
                      const Flotilla__Peer__V1__ReplicaStatus *status)
{
    struct removal *removal = context;
    if (status != NULL && status->item_bytes > 0 && removal->command.n_sizes < removal->max_sizes) {
        group_size *size =
            message_create(&flotilla__disk__v1__catalog_command__group_size__descriptor,
                           removal->progress.call->arena);
        size->group_id = group->id;
        size->bytes = status->item_bytes;
        removal->command.sizes[removal->command.n_sizes++] = size;
    }
}

static void measure_groups(void *context)
{
    static const struct sweep_visitor measurer = {must_move, note_size, propose_removal};
    struct removal *removal = context;
    sweep_start(removal->progress.call, &measurer, removal);
}

static bool is_given_up(const struct directory_node *node)
{
    return node->record->denied || is_retired(node);
}

void route_admin_remove_node(struct route_call *call)
{
    const Flotilla__V1__RemoveNodeRequest *request = (const void *)call->request;
    if (!admin_check_cluster(call, request->expected_cluster_id)) {
        return;
    }
    const struct directory_node *node = find_other_node(call, request->name, request->expected_id);
    if (node == NULL || (request->force && !catalog_call_prefer_heartbeats(call))) {
        return;
    }
    if (request->force && host_is_node_live(call->router->host, node->id)) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "node '%s' is live; remove it without force, or stop it first", node->name);
        return;
    }
    struct removal *removal = ARENA_NEW(call->arena, struct removal);
    removal->progress = (struct progress){
        .call = call, .no_wait = request->no_wait, .is_there = has_left, .on_end = answer_removal};
    flotilla__disk__v1__catalog_command__remove_node__init(&removal->command);
    removal->command.node_id = node->id;
    removal->command.shrink = request->shrink;
    removal->command.force = request->force;
    removal->max_sizes = directory_count_groups(route_get_directory(call));
    removal->command.sizes = ARENA_ARRAY(call->arena, group_size *, removal->max_sizes);
    if (request->force && !is_given_up(node)) {
        voter_poll_run(call,
                       (struct voter_poll){node->id, REASON_PRECONDITION_FAILED,
                                           ADVICE_FOR_FORCED_REMOVAL, measure_groups, removal});
    } else {
        measure_groups(removal);
    }
}

/* ---- Changes of a node's record ---- */

struct slot_change {
    struct route_call *call;
    uint64_t node_id;
    survey_handler *on_applied;
};

/* The other nodes act on it as they apply it. */
static void await_nodes(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    struct slot_change *change = context;
    survey_await_catalog(change->call, position, change->on_applied, change);
}

static void change_slot(struct slot_change wanted, Flotilla__Disk__V1__CatalogCommand *command)
{
    struct slot_change *change = ARENA_NEW(wanted.call->arena, struct slot_change);
    *change = wanted;
    catalog_call_submit(wanted.call, command, await_nodes, change);
}

static void answer_drain(const struct survey *applied)
{
    const struct slot_change *change = applied->context;
    Flotilla__V1__DrainNodeResponse response = FLOTILLA__V1__DRAIN_NODE_RESPONSE__INIT;
    response.node = view_node(change->call, change->node_id);
    admin_count_replicas(change->call, &response.node, response.node != NULL);
    route_succeed(change->call, &response.base);
}

void route_admin_drain_node(struct route_call *call)
{
    const Flotilla__V1__DrainNodeRequest *request = (const void *)call->request;
    if (!admin_check_cluster(call, request->expected_cluster_id)) {
        return;
    }
    const struct directory_node *node = admin_find_node(call, request->name, request->expected_id);
    if (node == NULL) {
        return;
    }
    Flotilla__Disk__V1__CatalogCommand__DrainNode drain =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__DRAIN_NODE__INIT;
    drain.node_id = node->id;
    drain.draining = !request->undo;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_DRAIN_NODE;
    command.drain_node = &drain;
    change_slot((struct slot_change){call, node->id, answer_drain}, &command);
}

static void answer_denial(const struct survey *applied)
{
    const struct slot_change *change = applied->context;
    Flotilla__V1__DenyNodeResponse response = FLOTILLA__V1__DENY_NODE_RESPONSE__INIT;
    response.node = view_node(change->call, change->node_id);
    route_succeed(change->call, &response.base);
}

static void propose_denial(void *context)
{
    struct slot_change *change = context;
    const Flotilla__V1__DenyNodeRequest *request = (const void *)change->call->request;
    Flotilla__Disk__V1__CatalogCommand__DenyNode deny =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__DENY_NODE__INIT;
    deny.node_id = change->node_id;
    deny.force = request->force;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_DENY_NODE;
    command.deny_node = &deny;
    catalog_call_submit(change->call, &command, await_nodes, change);
}

void route_admin_deny_node(struct route_call *call)
{
    const Flotilla__V1__DenyNodeRequest *request = (const void *)call->request;
    if (!admin_check_cluster(call, request->expected_cluster_id)) {
        return;
    }
    const struct directory_node *node = find_other_node(call, request->name, request->expected_id);
    /* A forced denial goes by no heartbeat, and may be urgent. */
    if (node == NULL || (!request->force && !catalog_call_prefer_heartbeats(call))) {
        return;
    }
    struct slot_change *change = ARENA_NEW(call->arena, struct slot_change);
    *change = (struct slot_change){call, node->id, answer_denial};
    if (request->force || is_given_up(node)) {
        propose_denial(change);
    } else {
        voter_poll_run(call, (struct voter_poll){node->id, REASON_PRECONDITION_FAILED,
                                                 ADVICE_FOR_DENIAL, propose_denial, change});
    }
}

static void answer_reopening(const struct survey *applied)
{
    const struct slot_change *change = applied->context;
    Flotilla__V1__ReopenNodeResponse response = FLOTILLA__V1__REOPEN_NODE_RESPONSE__INIT;
    response.node = view_node(change->call, change->node_id);
    route_succeed(change->call, &response.base);
}

void route_admin_reopen_node(struct route_call *call)
{
    const Flotilla__V1__ReopenNodeRequest *request = (const void *)call->request;
    if (!admin_check_cluster(call, request->expected_cluster_id)) {
        return;
    }
    const struct directory_node *node = admin_find_node(call, request->name, request->expected_id);
    if (node == NULL) {
        return;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_REOPEN_SLOT_NODE_ID;
    command.reopen_slot_node_id = node->id;
    change_slot((struct slot_change){call, node->id, answer_reopening}, &command);
}
