/* A replica that starts with the mark set, and how it comes to count again.
 *
 * Its log may lack entries that it acknowledged, so it must not vote, and nothing that it says is
 * counted. It names its suspension in every message, by a nonce that no earlier run had. A leader
 * that hears a new one notes where its own log ends, which is beyond all that the replica can have
 * helped to commit. It reinstates the replica once that has synced so much, and a majority without
 * it has confirmed the leader since. If the others are no majority, nobody can: the group is
 * fenced.
 */
#include "groups/raft/replica.h"

/* A suspended replica without a leader speaks once an election timeout. */
enum { TIMEOUTS_REMEMBERED = 3 };

static void begin_reinstating(struct raft *raft, struct raft_peer *peer)
{
    raft_progress_forget(&peer->progress, raft->log.last_index);
    raft_reads_start_round(raft);
    peer->suspension.index = raft->log.last_index;
    peer->suspension.sequence = raft->leading.sequence;
}

void raft_suspension_hear(struct raft *raft, struct raft_peer *from, uint64_t nonce)
{
    struct raft_suspension *known = &from->suspension;
    bool is_led = raft->role == RAFT_LEADER && from->is_member;
    if (nonce == 0) {
        bool was_on = known->is_on;
        known->is_on = false;
        if (was_on && is_led) {
            raft_leader_advance_commit(raft);
        }
        return;
    }
    if (nonce != known->nonce) {
        *known = (struct raft_suspension){.nonce = nonce};
    }
    known->is_on = true;
    known->heard_ms = raft->now_ms;
    known->awaits_answer = true;
    if (is_led) {
        raft_quiet_wake(raft);
    }
    if (is_led && known->index == 0) {
        begin_reinstating(raft, from);
    }
}

void raft_suspension_drain(struct raft *raft)
{
    RAFT_FOREACH_MEMBER (peer, raft) {
        struct raft_suspension *known = &peer->suspension;
        if (known->is_on && known->awaits_answer && known->index != 0 &&
            peer->progress.match_index >= known->index &&
            raft_reads_find_confirmed(raft) >= known->sequence) {
            struct raft_message *message = raft_send(raft, peer, RAFT_REINSTATE);
            message->read_nonce = known->nonce;
            message->index = known->index;
            known->awaits_answer = false;
        }
    }
}

void raft_handle_reinstate(struct raft *raft, const struct raft_message *message)
{
    uint64_t synced_index = MIN(raft->following.accepted_index, raft->log.durable_index);
    if (raft->suspension != 0 && message->read_nonce == raft->suspension &&
        synced_index >= message->index) {
        raft->suspension = 0;
        raft->following.ack_due = true;
        raft->mark.idle_ms = raft->now_ms;
    }
}

bool raft_suspension_is_awaited(const struct raft *raft)
{
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer->suspension.is_on && !peer->silent) {
            return true;
        }
    }
    return false;
}

static uint64_t measure_unsuspended(const struct raft *raft, const struct raft_peer *voter)
{
    if (voter == raft->self) {
        return raft->suspension == 0;
    }
    uint64_t remembered_ms = TIMEOUTS_REMEMBERED * raft->config->timing.election_max_ms;
    return !voter->suspension.is_on || raft->now_ms > voter->suspension.heard_ms + remembered_ms;
}

bool raft_suspension_fences_group(const struct raft *raft)
{
    return raft->leader == NULL && !raft_find_agreed(raft, measure_unsuspended);
}
