/* Counts the members as their leader sees them. */
#include "groups/routing/admin_health.h"

#include "groups/routing/admin_survey.h"

struct group_health admin_judge_health(const struct directory_group *group,
                                       const Flotilla__Peer__V1__ReplicaStatus *status)
{
    struct group_health health = {.lacks_leader = !survey_says_it_leads(status)};
    if (health.lacks_leader) {
        return health;
    }
    size_t planned_count = 0;
    for (size_t i = 0; i < group->plan.member_count; i++) {
        planned_count += group->plan.members[i].voter;
    }
    size_t live_count = 0;
    for (size_t i = 0; i < status->n_members; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = status->members[i];
        bool is_leader = member->replica_id == status->replica_id;
        live_count += member->voter && (is_leader || member->live);
        health.is_lagging |= !is_leader && member->live && !member->caught_up;
    }
    health.is_under_replicated = live_count < planned_count;
    return health;
}

Flotilla__V1__Health admin_view_health(struct group_health health)
{
    if (health.lacks_leader) {
        return FLOTILLA__V1__HEALTH__HEALTH_NO_LEADER;
    }
    if (health.is_under_replicated) {
        return FLOTILLA__V1__HEALTH__HEALTH_UNDER_REPLICATED;
    }
    return health.is_lagging ? FLOTILLA__V1__HEALTH__HEALTH_LAGGING
                             : FLOTILLA__V1__HEALTH__HEALTH_OK;
}
