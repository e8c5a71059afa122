/* Counts the voters that a leader could still commit with. */
#include "groups/routing/stop_verdict.h"

bool node_set_has(struct node_set set, uint64_t node_id)
{
    for (size_t i = 0; i < set.count; i++) {
        if (set.ids[i] == node_id) {
            return true;
        }
    }
    return false;
}

static bool is_fit(const Flotilla__Peer__V1__ReplicaStatus *status,
                   const Flotilla__Peer__V1__MemberStatus *member)
{
    return member->replica_id == status->replica_id || (member->live && member->caught_up);
}

static bool is_unfit_voter(const Flotilla__Peer__V1__ReplicaStatus *status, uint64_t node_id)
{
    for (size_t i = 0; i < status->n_members; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = status->members[i];
        if (member->node_id == node_id) {
            return member->voter && !is_fit(status, member);
        }
    }
    return false;
}

/* The leader may reach the plan between the answer and the stop. A voter that is yet to come
 * counts, since it gets its vote only once it is fit. */
static bool plan_keeps_quorum(const Flotilla__Peer__V1__ReplicaStatus *status,
                              const struct directory_plan *plan, struct node_set named,
                              struct node_set going)
{
    size_t voter_count = 0;
    size_t remaining_count = 0;
    for (size_t i = 0; i < plan->member_count; i++) {
        uint64_t node_id = plan->members[i].node_id;
        if (plan->members[i].voter) {
            voter_count++;
            remaining_count += !node_set_has(named, node_id) && !node_set_has(going, node_id) &&
                               !is_unfit_voter(status, node_id);
        }
    }
    return 2 * remaining_count > voter_count;
}

struct stop_verdict stop_judge_group(const Flotilla__Peer__V1__ReplicaStatus *status,
                                     const struct directory_plan *plan, struct node_set named,
                                     struct node_set going)
{
    struct stop_verdict verdict = {.risk = FLOTILLA__V1__RISK__RISK_INSUFFICIENT_EVIDENCE};
    if (status == NULL || status->role != FLOTILLA__PEER__V1__ROLE__ROLE_LEADER) {
        return verdict;
    }
    size_t voter_count = 0;
    for (size_t i = 0; i < status->n_members && voter_count < RAFT_MAX_VOTERS; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = status->members[i];
        bool stays = !node_set_has(named, member->node_id) && !node_set_has(going, member->node_id);
        voter_count += member->voter != 0;
        if (member->voter && is_fit(status, member) && stays) {
            verdict.remaining_node_ids[verdict.remaining_count++] = member->node_id;
        }
    }
    verdict.quorum = voter_count / 2 + 1;
    if (verdict.remaining_count < verdict.quorum) {
        verdict.risk = FLOTILLA__V1__RISK__RISK_LOSES_QUORUM;
    } else if (status->configuration_index <= status->commit_index &&
               plan_keeps_quorum(status, plan, named, going)) {
        /* Until these members are committed, those before them may come back into force. */
        verdict.risk = FLOTILLA__V1__RISK__RISK_UNSPECIFIED;
    }
    return verdict;
}
