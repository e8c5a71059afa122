/* Pre-votes and votes, as candidate and as voter.
 *
 * A request for votes waits for the disk just as a vote does. Otherwise a candidate could show a
 * log, lose its tail in a crash, stand again in the same term, and win on the earlier answers. */
#include "groups/raft/replica.h"

uint64_t raft_election_draw_timeout(struct raft *raft)
{
    return raft_draw_between(raft, raft->config->timing.election_min_ms,
                             raft->config->timing.election_max_ms);
}

void raft_election_restart_timer(struct raft *raft)
{
    raft->election_ms = raft->now_ms + raft_election_draw_timeout(raft);
}

static bool may_campaign(const struct raft *raft)
{
    return raft_membership_may_lead(raft) && !raft->empty && !raft->campaigns_stopped &&
           raft->suspension == 0 && !raft->frozen && !raft_writes_are_stalled(raft);
}

static bool is_campaigning(const struct raft *raft)
{
    return raft->role == RAFT_PRE_CANDIDATE || raft->role == RAFT_CANDIDATE;
}

/* A silent node is asked only once an election, or a node left alone would never fall still. */
void raft_election_repeat_requests(struct raft *raft)
{
    if (!is_campaigning(raft)) {
        return;
    }
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->vote_request_due |=
            peer->member.voter && peer->ballot == RAFT_UNANSWERED && !peer->silent;
    }
}

static void open_ballot(struct raft *raft, enum raft_role role)
{
    raft->role = role;
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->ballot = peer == raft->self ? RAFT_GRANTED : RAFT_UNANSWERED;
        peer->vote_request_due = peer->member.voter && peer != raft->self;
    }
    raft->beat_ms = raft->now_ms + raft->config->timing.heartbeat_ms;
    raft_election_restart_timer(raft);
}

static void stand(struct raft *raft, bool forced)
{
    raft_enter_term(raft, raft->term + 1);
    raft->voted_for = raft->self->member.replica_id;
    raft->forced_election = forced;
    raft->lease.wait_until_ms =
        raft->now_ms + (raft_is_sole_voter(raft) ? 0 : raft_lease_get_promise_ms(raft));
    open_ballot(raft, RAFT_CANDIDATE);
}

static uint64_t measure_granted(const struct raft *raft, const struct raft_peer *voter)
{
    (void)raft;
    return voter->ballot == RAFT_GRANTED;
}

static uint64_t measure_may_grant(const struct raft *raft, const struct raft_peer *voter)
{
    (void)raft;
    return voter->ballot == RAFT_GRANTED || (voter->ballot == RAFT_UNANSWERED && !voter->silent);
}

static void count_pre_votes(struct raft *raft)
{
    if (raft_find_agreed(raft, measure_granted) && may_campaign(raft)) {
        stand(raft, false);
    }
}

void raft_election_count_votes(struct raft *raft)
{
    if (raft->role != RAFT_CANDIDATE || !raft_writes_is_vote_durable(raft)) {
        return;
    }
    if (raft_find_agreed(raft, measure_granted)) {
        raft_become_leader(raft);
    } else if (!raft_find_agreed(raft, measure_may_grant)) {
        /* Trying again so soon harms no winner, since it starts with a pre-vote. */
        uint64_t heartbeat_ms = raft->config->timing.heartbeat_ms;
        uint64_t pause_ms = heartbeat_ms / 4 + raft_draw_between(raft, 1, heartbeat_ms);
        raft->election_ms = MIN(raft->election_ms, raft->now_ms + pause_ms);
    }
}

void raft_election_time_out(struct raft *raft)
{
    raft_become_follower(raft, NULL);
    raft->following.owed_index = UINT64_MAX;
    raft_announce_resignation(raft, RAFT_TO_ALL);
    if (may_campaign(raft)) {
        open_ballot(raft, RAFT_PRE_CANDIDATE);
        count_pre_votes(raft);
        return;
    }
    /* There may be a leader that went quiet without this replica. */
    raft_election_restart_timer(raft);
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer->member.voter && peer != raft->self) {
            raft_send(raft, peer, RAFT_WAKE);
        }
    }
}

void raft_election_force(struct raft *raft)
{
    if (raft->role != RAFT_LEADER && may_campaign(raft)) {
        stand(raft, true);
    }
}

enum raft_result raft_campaign(struct raft *raft, uint64_t now_ms)
{
    raft->now_ms = now_ms;
    if (!raft_membership_may_lead(raft) || raft->suspension != 0) {
        return RAFT_NOT_VOTER;
    }
    raft_election_force(raft);
    return RAFT_OK;
}

void raft_stop_campaigning(struct raft *raft)
{
    raft->campaigns_stopped = true;
    if (raft->role == RAFT_PRE_CANDIDATE) {
        raft_become_follower(raft, NULL);
    }
}

bool raft_election_is_loyal(const struct raft *raft)
{
    return raft->leader != NULL && (raft->role == RAFT_LEADER || raft->quiet ||
                                    raft->now_ms < raft->following.loyal_until_ms);
}

/* A suspended replica cannot tell, since its own log may be short. */
static bool is_up_to_date(const struct raft *raft, const struct raft_message *request)
{
    if (raft->suspension != 0) {
        return false;
    }
    struct raft_base last = raft_log_get_last(&raft->log);
    return request->log_term > last.term ||
           (request->log_term == last.term && request->index >= last.index);
}

void raft_handle_pre_vote(struct raft *raft, struct raft_peer *from,
                          const struct raft_message *message)
{
    bool proposes_later_term = message->term > raft->term;
    if (proposes_later_term) {
        raft_handle_not_leading(raft, from);
    }
    raft_quiet_wake(raft);
    if (!proposes_later_term) {
        raft_send(raft, from, RAFT_NEWER_TERM);
    } else if (raft->suspension != 0) {
        raft_send(raft, from, RAFT_NOT_LEADING); /* Any message tells of the suspension. */
    } else if (!raft_election_is_loyal(raft) && is_up_to_date(raft, message)) {
        raft_send(raft, from, RAFT_PRE_VOTE_GRANT)->term = message->term;
    }
}

void raft_handle_pre_vote_grant(struct raft *raft, struct raft_peer *from,
                                const struct raft_message *message)
{
    if (raft->role == RAFT_PRE_CANDIDATE && message->term == raft->term + 1) {
        from->ballot = RAFT_GRANTED;
        count_pre_votes(raft);
    }
}

void raft_handle_vote(struct raft *raft, struct raft_peer *from, const struct raft_message *message)
{
    from->vote_reply_due = true;
    if (raft->voted_for == 0 && raft->leader == NULL && is_up_to_date(raft, message)) {
        raft_become_follower(raft, NULL);
        raft->voted_for = from->member.replica_id;
        raft_writes_note_vote(raft);
        raft_election_restart_timer(raft);
    }
}

void raft_handle_vote_reply(struct raft *raft, struct raft_peer *from,
                            const struct raft_message *message)
{
    if (raft->role == RAFT_CANDIDATE && from->ballot != RAFT_GRANTED) {
        from->ballot = message->granted ? RAFT_GRANTED : RAFT_REFUSED;
        raft_lease_inherit_promise(raft, message->promise_ms);
        raft_election_count_votes(raft);
    }
}

static void request_vote(struct raft *raft, const struct raft_peer *voter)
{
    bool binding = raft->role == RAFT_CANDIDATE;
    struct raft_base last = raft_log_get_last(&raft->log);
    struct raft_message *request = raft_send(raft, voter, binding ? RAFT_VOTE : RAFT_PRE_VOTE);
    request->term = binding ? raft->term : raft->term + 1;
    request->forced = binding && raft->forced_election;
    request->index = last.index;
    request->log_term = last.term;
}

static void answer_candidate(struct raft *raft, const struct raft_peer *candidate)
{
    struct raft_message *reply = raft_send(raft, candidate, RAFT_VOTE_REPLY);
    reply->granted = raft->voted_for == candidate->member.replica_id && raft->suspension == 0;
    reply->promise_ms = reply->granted ? raft_lease_get_promise_ms(raft) : 0;
}

void raft_election_drain(struct raft *raft)
{
    if (!raft_writes_is_vote_durable(raft)) {
        return;
    }
    RAFT_FOREACH_PEER (peer, raft) {
        if (peer->vote_request_due) {
            request_vote(raft, peer);
        }
        if (peer->vote_reply_due) {
            answer_candidate(raft, peer);
        }
        peer->vote_request_due = false;
        peer->vote_reply_due = false;
    }
}
