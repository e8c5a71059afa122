/* The Admin methods that move a group's leadership. They do not need the catalog's quorum. */
#include "groups/routing/admin_routes.h"

#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_replica_views.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/balancer.h"
#include "groups/routing/router_parts.h"

/* NULL means that the call was taken over. Only a generation needs the catalog's quorum. */
static const struct directory_group *find_group(struct route_call *call, const char *name,
                                                struct group_expectation expected)
{
    if (expected.generation != 0) {
        return admin_find_group(call, name, expected);
    }
    const struct directory_group *group = route_find_group(call, name);
    if (group == NULL || (expected.lineage != NULL && !survey_prefer_current_catalog(call))) {
        return NULL;
    }
    return admin_check_group(call, group, expected) ? group : NULL;
}

/* NULL means that the call was taken over. */
static const struct directory_member *
find_voter(struct route_call *call, const struct directory_group *group, const char *node_name)
{
    const struct directory_node *node = admin_find_named_node(call, "node", node_name);
    if (node == NULL) {
        return NULL;
    }
    const struct directory_member *member = directory_find_member(group, node->id);
    if (member != NULL && member->voter) {
        return member;
    }
    if (survey_prefer_current_catalog(call)) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "node '%s' is not a voter of the group; name one that is", node->name);
    }
    return NULL;
}

/* NULL means that the call was taken over. */
static const Flotilla__Peer__V1__ReplicaStatus *take_status(struct route_call *call,
                                                            const struct host_reply *reply)
{
    if (route_end_on_failure(call, reply)) {
        return NULL;
    }
    const Flotilla__Peer__V1__ReplicaStatus *status = survey_read_status(reply, call->arena);
    if (status == NULL) {
        route_refuse(call, REASON_OUTCOME_UNKNOWN,
                     "the replica's answer cannot be read; look at the group's status");
    }
    return status;
}

static void answer_transfer(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    const Flotilla__Peer__V1__ReplicaStatus *status = take_status(call, reply);
    if (status == NULL) {
        return;
    }
    Flotilla__V1__TransferLeadershipResponse response =
        FLOTILLA__V1__TRANSFER_LEADERSHIP_RESPONSE__INIT;
    response.leader = admin_name_node(call, status->leader_node_id);
    response.term = status->term;
    route_succeed(call, &response.base);
}

void route_admin_transfer_leadership(struct route_call *call)
{
    const Flotilla__V1__TransferLeadershipRequest *request = (const void *)call->request;
    const struct directory_group *group =
        find_group(call, request->group, GROUP_EXPECTATION(request));
    const struct directory_member *voter =
        group != NULL ? find_voter(call, group, request->node) : NULL;
    if (voter == NULL) {
        return;
    }
    balancer_hold_leader(call->router->balancer, group->id);
    Flotilla__Peer__V1__Control__Transfer transfer = FLOTILLA__PEER__V1__CONTROL__TRANSFER__INIT;
    transfer.to_node_id = voter->node_id;
    transfer.expected_term = request->expected_term;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_TRANSFER;
    control.transfer = &transfer;
    route_submit(call, (struct host_request){.kind = HOST_LEADER_CONTROL,
                                             .group_id = group->id,
                                             .payload = message_pack(&control.base, call->arena),
                                             .on_reply = answer_transfer,
                                             .context = call});
}

static void answer_election(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    if (survey_says_it_diverged(reply)) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "that replica has stopped, because it differs from its peers; name another");
        return;
    }
    const Flotilla__Peer__V1__ReplicaStatus *status = take_status(call, reply);
    if (status == NULL) {
        return;
    }
    struct directory_member voter = {status->replica_id, status->node_id, true};
    Flotilla__V1__StartElectionResponse response = FLOTILLA__V1__START_ELECTION_RESPONSE__INIT;
    response.replica = admin_view_replica(call, voter, status);
    route_succeed(call, &response.base);
}

void route_admin_start_election(struct route_call *call)
{
    const Flotilla__V1__StartElectionRequest *request = (const void *)call->request;
    const struct directory_group *group =
        find_group(call, request->group, GROUP_EXPECTATION(request));
    const struct directory_member *voter =
        group != NULL ? find_voter(call, group, request->node) : NULL;
    if (voter == NULL) {
        return;
    }
    balancer_hold_leader(call->router->balancer, group->id);
    Flotilla__Peer__V1__Control__Campaign campaign = FLOTILLA__PEER__V1__CONTROL__CAMPAIGN__INIT;
    campaign.expected_term = request->expected_term;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_CAMPAIGN;
    control.campaign = &campaign;
    route_submit(call, (struct host_request){.kind = HOST_CONTROL,
                                             .group_id = group->id,
                                             .node_id = voter->node_id,
                                             .payload = message_pack(&control.base, call->arena),
                                             .on_reply = answer_election,
                                             .context = call});
}
