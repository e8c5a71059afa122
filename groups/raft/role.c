/* Changes of term and role, and what each of them forgets. */
#include "groups/raft/replica.h"

static void resign(struct raft *raft)
{
    RAFT_FOREACH_MEMBER (peer, raft) {
        raft_progress_reset(&peer->progress, 0);
    }
    raft_lease_resign(raft);
    raft->leading = (struct raft_leading){0};
    VECTOR_FREE(&raft->reads.pending);
    raft->resigned_term = raft->term;
    raft_announce_resignation(raft, RAFT_TO_ALL);
    raft_election_restart_timer(raft);
}

/* Quiet followers have no timer, and would stay loyal for as long as this node lives. */
void raft_announce_resignation(struct raft *raft, enum raft_audience audience)
{
    if (raft->resigned_term == 0) {
        return;
    }
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer != raft->self && (audience == RAFT_TO_ALL || !peer->silent)) {
            raft_send(raft, peer, RAFT_NOT_LEADING)->term = raft->resigned_term;
        }
    }
}

void raft_become_follower(struct raft *raft, struct raft_peer *leader)
{
    if (raft->role == RAFT_LEADER) {
        resign(raft);
    } else if (raft->quiet) {
        raft_election_restart_timer(raft);
    }
    raft->role = RAFT_FOLLOWER;
    raft->leader = leader;
    raft->quiet = false;
    raft->following.in_doubt = false;
    if (leader != NULL) {
        raft->resigned_term = 0;
    }
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->vote_request_due = false;
    }
    raft_reads_retry(raft);
}

void raft_enter_term(struct raft *raft, uint64_t term)
{
    ASSERT(term > raft->term);
    raft_become_follower(raft, NULL);
    raft->term = term;
    raft->voted_for = 0;
    raft_writes_note_vote(raft);
    /* Every later leader holds what is committed. */
    raft->following = (struct raft_following){.accepted_index = raft->log.commit_index,
                                              .owed_index = raft->following.owed_index};
    RAFT_FOREACH_PEER (peer, raft) {
        peer->vote_reply_due = false;
    }
}

void raft_become_leader(struct raft *raft)
{
    raft->role = RAFT_LEADER;
    raft->leader = raft->self;
    raft->resigned_term = 0;
    raft->held_by_all_index = 0;
    raft->beat_ms = raft->now_ms + raft->config->timing.heartbeat_ms;
    raft->leading = (struct raft_leading){
        .term_start_index = raft->log.last_index + 1,
        .beat_commit_index = raft->log.last_index + 1,
        .sequence = 1,
        .requested_ms = raft->now_ms,
    };
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->vote_request_due = false;
        peer->heartbeat_due = false;
        peer->quiet = false;
        peer->answered = false;
        peer->kept_up = false;
        peer->failed_transfers = 0;
        peer->heard_ms = raft->now_ms;
        peer->sequence = 0;
        peer->told_commit_index = 0;
        peer->heartbeat_ms = 0;
        peer->suspension = (struct raft_suspension){0};
        raft_progress_reset(&peer->progress, raft->log.last_index + 1);
    }
    raft_lease_change_contract(raft, raft->leading.term_start_index);
    raft_reads_retry(raft);

    uint64_t last_stamp_ms = raft_log_get_last(&raft->log).clock_ms;
    raft_set_clock(raft, MAX(raft_read_clock(raft, raft->now_ms), last_stamp_ms));
    raft_leader_append(raft, &(struct raft_proposal){.kind = RAFT_ENTRY_TERM_START});
}

void raft_lead_first_term(struct raft *raft, uint64_t now_ms)
{
    raft->now_ms = now_ms;
    if (!raft->empty && raft->term == 1 && raft->voted_for == raft->self->member.replica_id &&
        raft->self->member.voter && raft->leader == NULL && raft->resigned_term == 0 &&
        raft->suspension == 0 && !raft->frozen && raft->log.last_index == raft->log.base_index) {
        raft_become_leader(raft);
    }
}

/* With the leader's own word that it is gone, only the spread between rivals is worth a wait. */
void raft_handle_not_leading(struct raft *raft, const struct raft_peer *from)
{
    if (from != raft->leader) {
        return;
    }
    raft_become_follower(raft, NULL);
    uint64_t pause_ms = raft->config->timing.heartbeat_ms +
                        raft_draw_between(raft, 0, raft->config->timing.election_min_ms / 2);
    raft->election_ms = MIN(raft->election_ms, raft->now_ms + pause_ms);
}
