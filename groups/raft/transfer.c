/* Handing leadership over: take no more proposals, catch the successor up, and have it campaign. */
#include "groups/raft/replica.h"

/* One that let a transfer lapse may be stopping, so the others get their turn first. */
static bool is_better_successor(const struct raft_peer *peer, const struct raft_peer *other)
{
    if (peer->failed_transfers != other->failed_transfers) {
        return peer->failed_transfers < other->failed_transfers;
    }
    return peer->progress.match_index > other->progress.match_index;
}

static struct raft_peer *choose_successor(const struct raft *raft, uint64_t replica_id)
{
    struct raft_peer *best = NULL;
    RAFT_FOREACH_MEMBER (peer, raft) {
        bool wanted = replica_id == 0 ? peer != raft->self : peer->member.replica_id == replica_id;
        if (wanted && peer->member.voter && !peer->silent && !peer->suspension.is_on &&
            (best == NULL || is_better_successor(peer, best))) {
            best = peer;
        }
    }
    return best;
}

enum raft_result raft_transfer(struct raft *raft, uint64_t now_ms, uint64_t to_replica_id)
{
    struct raft_leading *leading = &raft->leading;
    raft->now_ms = now_ms;
    if (raft->role != RAFT_LEADER) {
        return RAFT_NOT_LEADER;
    }
    if (to_replica_id == 0 && leading->successor != NULL) {
        return RAFT_OK;
    }
    struct raft_peer *successor = choose_successor(raft, to_replica_id);
    if (successor == NULL) {
        return RAFT_NOT_VOTER;
    }
    if (successor != raft->self && successor != leading->successor) {
        raft_quiet_note_request(raft);
        leading->successor = successor;
        leading->take_over_due = true;
        leading->transfer_deadline_ms = now_ms + raft->config->timing.election_min_ms;
    }
    return RAFT_OK;
}

void raft_transfer_abdicate(struct raft *raft)
{
    if (!raft_membership_may_lead(raft)) {
        raft_transfer(raft, raft->now_ms, 0);
    }
}

/* Such a leader makes one attempt, and leaves the rest to an election. */
static void step_down_if_voteless(struct raft *raft)
{
    if (!raft_membership_may_lead(raft)) {
        raft_become_follower(raft, NULL);
    }
}

void raft_transfer_beat(struct raft *raft)
{
    struct raft_leading *leading = &raft->leading;
    if (leading->successor != NULL && raft->now_ms >= leading->transfer_deadline_ms) {
        leading->successor->failed_transfers++;
        leading->successor = NULL;
        step_down_if_voteless(raft);
    }
    leading->take_over_due = leading->successor != NULL;
}

/* Waiting for the commit as well lets every proposal already taken get a definite answer. */
void raft_transfer_drain(struct raft *raft)
{
    struct raft_leading *leading = &raft->leading;
    if (leading->take_over_due && raft->log.commit_index == raft->log.last_index &&
        leading->successor->progress.match_index == raft->log.last_index) {
        raft_send(raft, leading->successor, RAFT_TAKE_OVER);
        leading->take_over_due = false;
    }
    if (!leading->take_over_due) {
        step_down_if_voteless(raft);
    }
}

void raft_handle_take_over(struct raft *raft, const struct raft_peer *from)
{
    if (from == raft->leader) {
        raft_election_force(raft);
    }
}
