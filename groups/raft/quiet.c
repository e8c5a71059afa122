/* Going quiet and waking, and the news of nodes on which both depend.
 *
 * An idle leader first settles: it sends RAFT_QUIET in place of heartbeats, and stops its timer
 * when every live member has agreed. Settling and waking each raise the sequence, so a late message
 * neither wakes a follower nor puts it back to sleep. A follower that wakes for a reason of its own
 * is in doubt: it runs its election timer, and asks for the leader until it hears something new. */
#include "groups/raft/replica.h"

static void raise_sequence(struct raft *raft, bool settling)
{
    raft->leading.settling = settling;
    raft->leading.sequence++;
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->quiet = false;
        peer->heartbeat_due = true;
    }
}

static void presume_live_members_heard(struct raft *raft)
{
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (!peer->silent) {
            peer->heard_ms = raft->now_ms;
        }
    }
}

static void wake_follower(struct raft *raft)
{
    raft->following.in_doubt = true;
    raft->following.loyal_until_ms = raft->now_ms + raft->config->timing.election_min_ms;
    raft_election_restart_timer(raft);
    raft_send(raft, raft->leader, RAFT_WAKE);
}

void raft_quiet_wake(struct raft *raft)
{
    if (raft->leading.settling) {
        raise_sequence(raft, false);
    }
    if (!raft->quiet) {
        return;
    }
    raft->quiet = false;
    raft->beat_ms = raft->now_ms + raft->config->timing.heartbeat_ms;
    if (raft->role == RAFT_LEADER) {
        presume_live_members_heard(raft);
    } else {
        wake_follower(raft);
    }
}

void raft_quiet_note_request(struct raft *raft)
{
    raft->leading.requested_ms = raft->now_ms;
    raft_quiet_wake(raft);
}

void raft_wake(struct raft *raft, uint64_t now_ms)
{
    raft->now_ms = now_ms;
    if (raft->role != RAFT_LEADER) {
        raft_quiet_wake(raft);
    }
}

void raft_handle_wake(struct raft *raft, const struct raft_peer *from)
{
    if (raft->role == RAFT_LEADER) {
        raft_quiet_wake(raft);
    } else {
        raft_send(raft, from, RAFT_NOT_LEADING);
    }
}

static bool is_at_rest(const struct raft *raft)
{
    const struct raft_log *log = &raft->log;
    return log->commit_index == log->last_index && log->durable_index == log->last_index &&
           !raft_reads_are_waiting(raft);
}

static uint64_t measure_live(const struct raft *raft, const struct raft_peer *voter)
{
    (void)raft;
    return !voter->silent;
}

void raft_quiet_settle(struct raft *raft)
{
    const struct raft_leading *leading = &raft->leading;
    bool is_idle = raft->tuning->quiet_at_once ||
                   raft->now_ms >= leading->requested_ms + raft->tuning->quiet_after_ms;
    if (!leading->settling && is_idle && is_at_rest(raft) && leading->successor == NULL &&
        raft->reads.pending.count == 0 && !raft_suspension_is_awaited(raft) &&
        raft_leader_find_unneeded_index(raft) == raft->log.last_index &&
        raft_find_agreed(raft, measure_live)) {
        raise_sequence(raft, true);
    }
}

void raft_quiet_finish_settling(struct raft *raft)
{
    if (!raft->leading.settling) {
        return;
    }
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer != raft->self && !peer->silent && !peer->quiet) {
            return;
        }
    }
    raft->quiet = true;
}

void raft_handle_quiet(struct raft *raft, struct raft_peer *from,
                       const struct raft_message *message)
{
    raft_handle_heartbeat(raft, from, message);
    struct raft_following *following = &raft->following;
    /* With the leader's node already silent, no news would come to wake this replica. */
    if (message->sequence == following->sequence && !following->in_doubt && !from->silent &&
        message->commit_index == raft->log.last_index && is_at_rest(raft) &&
        raft->suspension == 0) {
        raft->quiet = true;
        following->quiet_sequence = message->sequence;
    }
}

/* The node's heartbeats stood in for the leader's, so the timeout counts from the last of them. */
static void lose_leader(struct raft *raft, uint64_t heard_ms)
{
    raft_quiet_wake(raft);
    struct raft_following *following = &raft->following;
    if (following->in_doubt) {
        heard_ms = MAX(heard_ms, raft->lease.heard_ms);
        following->loyal_until_ms = heard_ms + raft->config->timing.election_min_ms;
        uint64_t election_ms = heard_ms + raft_election_draw_timeout(raft);
        raft->election_ms = MIN(raft->election_ms, election_ms);
    }
}

static void note_silence(struct raft *raft, struct raft_peer *peer, uint64_t heard_ms)
{
    if (raft->role != RAFT_LEADER) {
        if (peer == raft->leader) {
            lose_leader(raft, heard_ms);
        }
        raft_election_count_votes(raft);
        return;
    }
    peer->answered = false;
    if (raft->quiet) {
        peer->heard_ms = MAX(peer->heard_ms, heard_ms);
    }
    if (!raft_find_agreed(raft, measure_live)) {
        raft_quiet_wake(raft);
    }
}

static void note_return(struct raft *raft, struct raft_peer *peer, bool rebooted)
{
    if (rebooted) {
        raft_progress_forget_held(&peer->progress);
    }
    if (raft->role == RAFT_LEADER) {
        raft_quiet_wake(raft);
        raft_progress_rewind(&peer->progress, peer->progress.next_index - 1, false);
    } else if (peer == raft->leader && rebooted && raft->quiet) {
        raft_quiet_wake(raft);
    } else if (peer == raft->leader && rebooted) {
        /* Its answer starts the election early. */
        raft_send(raft, peer, RAFT_WAKE);
    }
}

void raft_report_node(struct raft *raft, uint64_t now_ms, uint64_t node_id,
                      enum raft_node_event event, uint64_t heard_ms)
{
    raft->now_ms = now_ms;
    RAFT_FOREACH_MEMBER (peer, raft) {
        bool silent = event == RAFT_NODE_SILENT;
        if (peer->member.node_id != node_id || peer == raft->self || (silent && peer->silent)) {
            continue;
        }
        peer->silent = silent;
        if (silent) {
            note_silence(raft, peer, MIN(heard_ms, now_ms));
        } else {
            note_return(raft, peer, event == RAFT_NODE_REBOOTED);
        }
    }
}
