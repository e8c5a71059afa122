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

struct stop_verdict stop_judge_group(const Flotilla__Peer__V1__ReplicaStatus *status,
                                     struct node_set named, struct node_set going)
{
    struct stop_verdict verdict = {.risk = FLOTILLA__V1__RISK__RISK_INSUFFICIENT_EVIDENCE};
    if (status == NULL || status->role != FLOTILLA__PEER__V1__ROLE__ROLE_LEADER) {
        return verdict;
    }
    size_t voter_count = 0;
    for (size_t i = 0; i < status->n_members && voter_count < RAFT_MAX_VOTERS; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = status->members[i];
        bool is_fit =
            member->replica_id == status->replica_id || (member->live && member->caught_up);
        bool stays = !node_set_has(named, member->node_id) && !node_set_has(going, member->node_id);
        voter_count += member->voter != 0;
        if (member->voter && is_fit && stays) {
            verdict.remaining_node_ids[verdict.remaining_count++] = member->node_id;
        }
    }
    verdict.quorum = voter_count / 2 + 1;
    if (verdict.remaining_count < verdict.quorum) {
        verdict.risk = FLOTILLA__V1__RISK__RISK_LOSES_QUORUM;
    } else if (status->configuration_index <= status->commit_index) {
        /* Until then the members before these may come back into force. */
        verdict.risk = FLOTILLA__V1__RISK__RISK_UNSPECIFIED;
    }
    return verdict;
}
