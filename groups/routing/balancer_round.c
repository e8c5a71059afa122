/* Turns the planner's steps into one catalog command, and into transfers of leadership. */
#include "groups/routing/balancer_parts.h"

#include "base/logging.h"
#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/common/limits.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/router_parts.h"

enum {
    ATTEMPT_MS = 5000,
    LOCK_AFTER_REFUSAL_INTERVALS = 5,
    /* A transfer that fails may have held its group's writes up, and so may the next. */
    PAUSE_AFTER_FAILURE_INTERVALS = 5,
    HOLD_AFTER_FAILURE_INTERVALS = 30,
};

typedef Flotilla__Disk__V1__CatalogCommand__Assignment Assignment;

static uint64_t add_intervals(const struct balancer *balancer, uint64_t count)
{
    return balancer_get_now_ms(balancer) + count * balancer->tuning.interval_ms;
}

static void log_step(const struct balancer *balancer, const struct planner_step *step)
{
    const struct directory *directory = balancer->router->directory;
    const struct census *census = balancer->census;
    const struct directory_group *group =
        directory_get_group(directory, census_get_group_id(census, step->group));
    const struct directory_node *from =
        directory_get_node(directory, census_get_node_id(census, step->from));
    const struct directory_node *to =
        directory_get_node(directory, census_get_node_id(census, step->to));
    const char *what = group->id == CATALOG_GROUP_ID ? "a vote" : "a replica";
    if (from != NULL && to != NULL) {
        logging_write_few(step->transfers ? LOGGING_DEBUG : LOGGING_INFO,
                          "group '%s': moving %s from '%s' to '%s': %s", group->name,
                          step->transfers ? "the leadership" : what, from->name, to->name,
                          step->reason);
    } else if (to != NULL) {
        LOG_FEW_INFO("group '%s': adding %s on '%s': %s", group->name, what, to->name,
                     step->reason);
    } else if (from != NULL) {
        LOG_FEW_INFO("group '%s': removing %s from '%s': %s", group->name, what, from->name,
                     step->reason);
    }
}

/* ---- Transfers ---- */

struct transfer {
    struct balancer *balancer;
    uint64_t group_id;
};

static void take_transfer_reply(void *context, const struct host_reply *reply)
{
    struct transfer transfer = *(struct transfer *)context;
    struct balancer *balancer = transfer.balancer;
    free(context);
    balancer->transfer_count--;
    if (balancer->census == NULL) {
        return;
    }
    struct arena arena = {0};
    const Flotilla__Peer__V1__ReplicaStatus *status =
        status_is_ok(reply->status)
            ? message_unpack(&flotilla__peer__v1__replica_status__descriptor, reply->body, &arena)
            : NULL;
    if (status != NULL) {
        census_set_leader(balancer->census, transfer.group_id, status->leader_node_id, status->term,
                          balancer_get_now_ms(balancer));
    } else {
        balancer->transfers_allowed_ms = add_intervals(balancer, PAUSE_AFTER_FAILURE_INTERVALS);
        census_hold_leader(balancer->census, transfer.group_id,
                           add_intervals(balancer, HOLD_AFTER_FAILURE_INTERVALS));
    }
    arena_free(&arena);
}

static void start_transfer(struct balancer *balancer, const struct planner_step *step,
                           struct arena *arena)
{
    Flotilla__Peer__V1__Control__Transfer order = FLOTILLA__PEER__V1__CONTROL__TRANSFER__INIT;
    order.to_node_id = census_get_node_id(balancer->census, step->to);
    order.expected_term = census_get_term(balancer->census, step->group);
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_TRANSFER;
    control.transfer = &order;

    struct transfer *transfer = ALLOC(struct transfer);
    *transfer = (struct transfer){balancer, census_get_group_id(balancer->census, step->group)};
    balancer->transfer_count++;
    balancer->transfers_allowed_ms = add_intervals(balancer, 1);
    host_submit(balancer->router->host,
                &(struct host_request){.kind = HOST_LEADER_CONTROL,
                                       .group_id = transfer->group_id,
                                       .payload = message_pack(&control.base, arena),
                                       .deadline_ms = balancer_get_now_ms(balancer) + ATTEMPT_MS,
                                       .on_reply = take_transfer_reply,
                                       .context = transfer});
}

/* ---- Plans ---- */

static void assign_member(Assignment *assignment, uint64_t node_id, bool voter, struct arena *arena)
{
    Flotilla__Disk__V1__PlannedMember *member =
        message_create(&flotilla__disk__v1__planned_member__descriptor, arena);
    member->node_id = node_id;
    member->voter = voter;
    assignment->members[assignment->n_members++] = member;
}

static Assignment *make_assignment(const struct balancer *balancer, const struct planner_step *step,
                                   struct arena *arena)
{
    const struct census *census = balancer->census;
    const struct directory_group *group =
        directory_get_group(balancer->router->directory, census_get_group_id(census, step->group));
    uint64_t from_node_id = census_get_node_id(census, step->from);
    uint64_t to_node_id = census_get_node_id(census, step->to);
    Assignment *assignment =
        message_create(&flotilla__disk__v1__catalog_command__assignment__descriptor, arena);
    assignment->group_id = group->id;
    assignment->plan_generation = group->plan.generation;
    assignment->group_bytes = census_get_input(census).groups[step->group].bytes;
    assignment->optional = step->optional;
    assignment->members =
        ARENA_ARRAY(arena, Flotilla__Disk__V1__PlannedMember *, group->plan.member_count + 1);

    bool moves_voter = true;
    for (size_t i = 0; i < group->plan.member_count; i++) {
        const struct directory_planned_member *member = &group->plan.members[i];
        if (member->node_id == from_node_id) {
            moves_voter = member->voter;
        } else if (member->node_id != to_node_id) {
            assign_member(assignment, member->node_id, member->voter, arena);
        }
    }
    if (to_node_id != 0) {
        assign_member(assignment, to_node_id, moves_voter, arena);
    }
    if (from_node_id != 0 && group->id == CATALOG_GROUP_ID) {
        assign_member(assignment, from_node_id, false, arena);
    }
    return assignment;
}

static void take_assignment_reply(void *context, const struct host_reply *reply)
{
    struct balancer *balancer = context;
    balancer->assigning = false;
    if (balancer->census == NULL || !status_is_ok(reply->status)) {
        return;
    }
    struct arena arena = {0};
    const Flotilla__Disk__V1__CatalogResult *result =
        message_unpack(&flotilla__disk__v1__catalog_result__descriptor, reply->body, &arena);
    if (result != NULL && result->n_refused_group_ids > 0) {
        LOG_FEW_INFO("the catalog refused %zu of the balancer's steps: %s",
                     result->n_refused_group_ids, result->refusal);
        for (size_t i = 0; i < result->n_refused_group_ids; i++) {
            census_lock_group(balancer->census, result->refused_group_ids[i],
                              add_intervals(balancer, LOCK_AFTER_REFUSAL_INTERVALS));
        }
    }
    arena_free(&arena);
}

/* Only to this node's own replica, so that a balancer which was deposed changes nothing. */
static void propose(struct balancer *balancer,
                    Flotilla__Disk__V1__CatalogCommand__AssignMembers *batch, struct arena *arena)
{
    const struct router *router = balancer->router;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_ASSIGN_MEMBERS;
    command.assign_members = batch;
    command.silent_node_ids = ARENA_ARRAY(arena, uint64_t, LIMIT_NODES);
    for (const struct directory_node *node = directory_next_node(router->directory, 0);
         node != NULL; node = directory_next_node(router->directory, node->id)) {
        if (!host_is_node_live(router->host, node->id)) {
            command.silent_node_ids[command.n_silent_node_ids++] = node->id;
        }
    }
    balancer->assigning = true;
    host_submit(router->host,
                &(struct host_request){.kind = HOST_WRITE,
                                       .group_id = CATALOG_GROUP_ID,
                                       .node_id = router->node_id,
                                       .payload = message_pack(&command.base, arena),
                                       .deadline_ms = balancer_get_now_ms(balancer) + ATTEMPT_MS,
                                       .on_reply = take_assignment_reply,
                                       .context = balancer});
}

/* ---- Rounds ---- */

static enum planner_scope find_scope(const struct balancer *balancer)
{
    enum census_doubt doubt = census_find_doubt(balancer->census, balancer_get_now_ms(balancer));
    if (directory_is_balancing_paused(balancer->router->directory) || doubt == CENSUS_UNREPORTED) {
        return PLANNER_NEEDS;
    }
    return doubt == CENSUS_SURE ? PLANNER_ALL : PLANNER_WISHES;
}

static void take_steps(struct balancer *balancer, const struct planner_result *result)
{
    struct arena arena = {0};
    Flotilla__Disk__V1__CatalogCommand__AssignMembers batch =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__ASSIGN_MEMBERS__INIT;
    batch.assignments = ARENA_ARRAY(&arena, Assignment *, result->steps.count);
    VECTOR_FOREACH (step, &result->steps) {
        log_step(balancer, step);
        if (step->transfers) {
            start_transfer(balancer, step, &arena);
        } else {
            batch.assignments[batch.n_assignments++] = make_assignment(balancer, step, &arena);
        }
    }
    if (batch.n_assignments > 0) {
        propose(balancer, &batch, &arena);
    }
    balancer->moving = batch.n_assignments + result->moves_under_way > 0;
    arena_free(&arena);
}

void balancer_run_round(struct balancer *balancer)
{
    enum planner_scope scope = find_scope(balancer);
    if (balancer->assigning ||
        !(census_take_news(balancer->census) || balancer->has_work || scope != balancer->scope)) {
        return;
    }
    bool may_transfer = balancer->transfer_count == 0 &&
                        balancer_get_now_ms(balancer) >= balancer->transfers_allowed_ms;
    struct planner_input input = census_get_input(balancer->census);
    input.scope = scope;
    input.max_moves = balancer->tuning.max_moves;
    input.max_node_moves = balancer->tuning.max_node_moves;
    input.max_transfers = may_transfer ? balancer->tuning.max_transfers : 0;
    input.max_steps = CATALOG_MAX_ASSIGNMENTS;
    struct planner_result result = planner_plan(&input);
    take_steps(balancer, &result);
    balancer->scope = scope;
    balancer->has_work = result.steps.count > 0 || !may_transfer;
    VECTOR_FREE(&result.steps);
}
