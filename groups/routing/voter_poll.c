/* Asks the voters themselves, since the group that matters most has no leader to ask. */
#include "groups/routing/voter_poll.h"

#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/inquiry.h"
#include "groups/routing/router_parts.h"

struct polled_group {
    uint64_t id;
    size_t quorum;
    size_t asked_count;
    uint64_t node_ids[RAFT_MAX_VOTERS];
    const Flotilla__Peer__V1__ReplicaStatus *answers[RAFT_MAX_VOTERS];
};

struct polling {
    struct route_call *call;
    struct voter_poll poll;
    Flotilla__Peer__V1__Control control;
    Flotilla__Peer__V1__Control__Describe describe;
    struct polled_group *groups;
    size_t group_count;
};

/* Zero if the group has a quorum of voters that are fit. */
static uint64_t find_missed_voter(const struct polled_group *group)
{
    size_t fit_count = 0;
    uint64_t unfit_id = 0;
    for (size_t i = 0; i < group->asked_count; i++) {
        if (group->answers[i] != NULL && !group->answers[i]->suspended) {
            fit_count++;
        } else {
            unfit_id = group->node_ids[i];
        }
    }
    return fit_count < group->quorum ? unfit_id : 0;
}

static void conclude(void *context)
{
    const struct polling *polling = context;
    struct route_call *call = polling->call;
    for (size_t i = 0; i < polling->group_count; i++) {
        const struct polled_group *group = &polling->groups[i];
        uint64_t missed_id = find_missed_voter(group);
        if (missed_id != 0 && directory_get_group(route_get_directory(call), group->id) != NULL) {
            route_refuse(call, polling->poll.reason,
                         "group '%s' needs node '%s', since its voter on '%s' is suspended or "
                         "does not answer; %s",
                         admin_name_group(call, group->id),
                         admin_name_node(call, polling->poll.absent_node_id),
                         admin_name_node(call, missed_id), polling->poll.advice);
            return;
        }
    }
    polling->poll.on_passed(polling->poll.context);
}

static void add_group(struct polling *polling, struct inquiry *inquiry,
                      const struct directory_group *group)
{
    struct polled_group listed = {.id = group->id};
    size_t voter_count = 0;
    for (size_t i = 0; i < group->member_count && voter_count < RAFT_MAX_VOTERS; i++) {
        const struct directory_member *member = &group->members[i];
        voter_count += member->voter;
        if (member->voter && member->node_id != polling->poll.absent_node_id &&
            host_is_node_live(polling->call->router->host, member->node_id)) {
            listed.node_ids[listed.asked_count++] = member->node_id;
        }
    }
    listed.quorum = voter_count / 2 + 1;
    if (listed.asked_count < listed.quorum) {
        return;
    }
    struct polled_group *polled = &polling->groups[polling->group_count++];
    *polled = listed;
    for (size_t i = 0; i < polled->asked_count; i++) {
        inquiry_add(inquiry, (struct question){.kind = HOST_CONTROL,
                                               .group_id = group->id,
                                               .node_id = polled->node_ids[i],
                                               .message = &polling->control.base,
                                               .max_wait_ms = SURVEY_BRIEF_WAIT_MS,
                                               .answer_type =
                                                   &flotilla__peer__v1__replica_status__descriptor,
                                               .answer = &polled->answers[i]});
    }
}

void voter_poll_run(struct route_call *call, struct voter_poll poll)
{
    const struct directory *directory = route_get_directory(call);
    struct polling *polling = ARENA_NEW(call->arena, struct polling);
    *polling = (struct polling){
        .call = call,
        .poll = poll,
        .control = FLOTILLA__PEER__V1__CONTROL__INIT,
        .describe = FLOTILLA__PEER__V1__CONTROL__DESCRIBE__INIT,
        .groups = ARENA_ARRAY(call->arena, struct polled_group, directory_count_groups(directory))};
    polling->control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_DESCRIBE;
    polling->control.describe = &polling->describe;

    struct inquiry *inquiry = inquiry_begin(call);
    for (const struct directory_group *group = directory_next_group(directory, ""); group != NULL;
         group = directory_next_group(directory, group->name)) {
        const struct directory_member *absent = directory_find_member(group, poll.absent_node_id);
        if (absent != NULL && absent->voter) {
            add_group(polling, inquiry, group);
        }
    }
    inquiry_run(inquiry, conclude, polling);
}
