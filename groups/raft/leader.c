/* The leader's side of replication: appending, sending, and counting what comes back. */
#include "groups/raft/replica.h"

uint64_t raft_leader_append(struct raft *raft, const struct raft_proposal *proposal)
{
    struct raft_base last = raft_log_get_last(&raft->log);
    const struct raft_entry header = {
        .kind = proposal->kind,
        .payload_version = proposal->payload_version,
        .body_crc = proposal->body_crc,
        .index = last.index + 1,
        .term = raft->term,
        .clock_ms = raft_read_clock(raft, raft->now_ms),
        .wall_ms = proposal->wall_ms,
        .previous_chain = last.chain,
    };
    raft_log_append(&raft->log, raft_entry_create(&header, proposal->body));
    raft_mark_note_entry(raft, &header);
    if (proposal->needs_sync ||
        (header.kind != RAFT_ENTRY_COMMAND && header.kind != RAFT_ENTRY_TICK)) {
        raft->leading.needs_sync_index = header.index;
    }
    return header.index;
}

enum raft_result raft_propose(struct raft *raft, uint64_t now_ms,
                              const struct raft_proposal *proposal, uint64_t *index)
{
    ASSERT(proposal->body.size <= RAFT_MAX_BODY_BYTES);
    raft->now_ms = now_ms;
    if (raft->role != RAFT_LEADER) {
        return RAFT_NOT_LEADER;
    }
    if (raft->leading.successor != NULL) {
        return RAFT_TRANSFERRING;
    }
    if (raft->log.unapplied_bytes >= raft->tuning->max_unapplied_bytes) {
        return RAFT_BUSY;
    }
    raft_quiet_note_request(raft);
    *index = raft_leader_append(raft, proposal);
    return RAFT_OK;
}

static uint64_t measure_durable(const struct raft *raft, const struct raft_peer *peer)
{
    return peer == raft->self ? raft->log.durable_index : peer->progress.match_index;
}

static uint64_t measure_counted(const struct raft *raft, const struct raft_peer *voter)
{
    return voter->suspension.is_on ? 0 : measure_durable(raft, voter);
}

void raft_leader_advance_commit(struct raft *raft)
{
    /* An entry of an earlier term can be overwritten even when a majority holds it. */
    uint64_t agreed_index =
        raft_mark_find_committable(raft, raft_find_agreed(raft, measure_counted));
    if (agreed_index >= raft->leading.term_start_index && !raft_lease_may_run_elsewhere(raft)) {
        raft->log.commit_index = MAX(raft->log.commit_index, agreed_index);
    }
    uint64_t held_index = raft->log.commit_index;
    RAFT_FOREACH_MEMBER (peer, raft) {
        held_index = MIN(held_index, measure_durable(raft, peer));
    }
    raft->held_by_all_index = held_index;
}

uint64_t raft_leader_find_unneeded_index(const struct raft *raft)
{
    uint64_t index = UINT64_MAX;
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (!peer->silent) {
            index = MIN(index, measure_durable(raft, peer));
        }
    }
    return index;
}

bool raft_leader_hears(const struct raft *raft, const struct raft_peer *peer)
{
    bool lately =
        raft->quiet || raft->now_ms <= peer->heard_ms + raft->config->timing.election_min_ms;
    return peer == raft->self || (!peer->silent && peer->answered && lately);
}

bool raft_leader_is_live(const struct raft *raft, const struct raft_peer *peer)
{
    return raft_leader_hears(raft, peer) && !peer->suspension.is_on;
}

static void beat_within(struct raft *raft, uint64_t heartbeat_ms)
{
    raft->beat_ms = MIN(raft->beat_ms, raft->now_ms + heartbeat_ms);
}

/* A follower whose log is behind or astray runs its timer by other timing than the leader's. */
static void keep_pace_with(struct raft *raft, const struct raft_peer *peer)
{
    if (peer->heartbeat_ms >= RAFT_MIN_HEARTBEAT_MS && !peer->silent) {
        beat_within(raft, peer->heartbeat_ms);
    }
}

/* An answer that was recent by the old timing must not count as overdue by the new. */
void raft_leader_prepare_timing(struct raft *raft, const struct raft_timing *timing)
{
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (raft_leader_hears(raft, peer)) {
            peer->heard_ms = raft->now_ms;
        }
    }
    beat_within(raft, timing->heartbeat_ms);
}

void raft_leader_note_trim(struct raft *raft)
{
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer != raft->self && peer->progress.next_index <= raft->log.base_index) {
            raft_progress_rewind(&peer->progress, raft->log.base_index, false);
        }
    }
}

static void hear_follower(struct raft *raft, struct raft_peer *from,
                          const struct raft_message *message)
{
    from->answered = true;
    from->heard_ms = raft->now_ms;
    from->heartbeat_ms = message->heartbeat_ms;
    keep_pace_with(raft, from);
}

enum raft_result raft_handle_ack(struct raft *raft, struct raft_peer *from,
                                 const struct raft_message *message)
{
    if (raft->role != RAFT_LEADER || !from->is_member) {
        return RAFT_OK;
    }
    if (message->index > message->accepted_index ||
        message->accepted_index > raft->log.last_index ||
        message->sequence > raft->leading.sequence ||
        message->clock_ms > raft_read_clock(raft, raft->now_ms)) {
        return RAFT_BAD_MESSAGE;
    }
    uint64_t chain = raft_log_find_chain(&raft->log, message->index);
    if (chain == 0) {
        chain = raft_window_find_chain(&from->progress.window, message->index);
    }
    if (chain != 0 && chain != message->chain) {
        return RAFT_DIVERGED;
    }

    hear_follower(raft, from, message);
    if (message->suspension == 0) {
        raft_lease_count_ack(raft, from, message);
        from->sequence = MAX(from->sequence, message->sequence);
    }
    from->quiet |= message->quiet && message->sequence == raft->leading.sequence;
    if (raft_progress_record_ack(&from->progress, message->index, message->accepted_index)) {
        raft_leader_advance_commit(raft);
    }
    return RAFT_OK;
}

void raft_handle_reject(struct raft *raft, struct raft_peer *from,
                        const struct raft_message *message)
{
    if (raft->role != RAFT_LEADER || !from->is_member) {
        return;
    }
    hear_follower(raft, from, message);
    if (raft_progress_is_stale_rejection(&from->progress, message->attempt,
                                         message->rejected_index)) {
        return;
    }
    uint64_t hint_index = MIN(message->index, message->rejected_index - 1);
    uint64_t index = raft_log_skip_later_terms(&raft->log, hint_index, message->log_term);
    uint64_t term = raft_log_get_term(&raft->log, index);
    bool parts_before_base = hint_index < raft->log.base_index || term > message->log_term;
    if (parts_before_base && from->progress.match_index < raft->log.base_index) {
        raft_progress_await_snapshot(&from->progress, raft->log.base_index);
    } else {
        raft_progress_rewind(&from->progress, index, term == message->log_term);
    }
}

static uint64_t measure_heard(const struct raft *raft, const struct raft_peer *voter)
{
    if (voter == raft->self) {
        return raft->now_ms;
    }
    return voter->suspension.is_on ? 0 : voter->heard_ms;
}

/* A steady flow of entries and their acknowledgements does a heartbeat's work. When it ends, a
 * follower may hear nothing for two intervals, which its timing must allow. */
static bool can_skip_heartbeat(const struct raft *raft, const struct raft_peer *peer)
{
    const struct raft_timing *timing = &raft->config->timing;
    return peer->progress.advanced && peer->progress.advanced_before &&
           peer->progress.match_index >= raft->leading.contract_index &&
           peer->sequence == raft->leading.sequence && !raft->leading.settling &&
           timing->election_min_ms >= 2 * timing->heartbeat_ms * RAFT_MIN_HEARTBEATS_PER_ELECTION;
}

void raft_leader_beat(struct raft *raft)
{
    uint64_t quorum_heard_ms = raft_find_agreed(raft, measure_heard);
    if (raft->now_ms > quorum_heard_ms + raft->config->timing.election_max_ms ||
        raft_writes_are_stalled(raft)) {
        raft_become_follower(raft, NULL);
        return;
    }
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->heartbeat_due |= !can_skip_heartbeat(raft, peer);
        peer->kept_up = peer->progress.match_index >= raft->leading.beat_commit_index;
        raft_progress_check_stall(&peer->progress);
        keep_pace_with(raft, peer);
    }
    raft_leader_advance_commit(raft); /* The wait for an earlier leader's lease may be over. */
    raft->leading.beat_commit_index = MAX(raft->leading.beat_commit_index, raft->log.commit_index);
    raft_transfer_beat(raft);
}

static struct raft_message *send_from(struct raft *raft, struct raft_peer *peer,
                                      enum raft_message_type type, uint64_t index)
{
    struct raft_message *message = raft_send(raft, peer, type);
    message->index = index;
    message->log_term = index == 0 ? 0 : raft_log_get_term(&raft->log, index);
    message->chain = raft_log_find_chain(&raft->log, index);
    message->commit_index = raft->log.commit_index;
    message->held_by_all_index = raft->held_by_all_index;
    message->clock_ms = raft_read_clock(raft, raft->now_ms);
    message->sequence = raft->leading.sequence;
    message->attempt = peer->progress.attempt;
    peer->told_commit_index = raft->log.commit_index;
    return message;
}

struct raft_room raft_leader_get_room(const struct raft *raft, const struct raft_peer *peer)
{
    if (peer->silent || peer->progress.probing) {
        return (struct raft_room){0};
    }
    struct raft_room limit = {raft->tuning->window_entries, raft->tuning->window_bytes};
    return raft_window_get_room(&peer->progress.window, limit);
}

static void send_entries(struct raft *raft, struct raft_peer *peer)
{
    for (;;) {
        struct raft_room room = raft_leader_get_room(raft, peer);
        struct raft_batch batch = raft_fetch_view(raft, peer->progress.next_index);
        if (room.entries == 0 || batch.count == 0) {
            return;
        }
        room.bytes = MIN(room.bytes, raft->tuning->max_append_bytes);
        batch = raft_progress_send(&peer->progress, batch, room);
        struct raft_message *append =
            send_from(raft, peer, RAFT_APPEND, batch.entries[0]->index - 1);
        append->chain = batch.entries[0]->previous_chain;
        append->entries = batch.entries;
        append->entry_count = batch.count;
    }
}

static void drain_to(struct raft *raft, struct raft_peer *peer)
{
    struct raft_progress *progress = &peer->progress;
    if (raft_progress_take_probe(progress) && !peer->silent) {
        send_from(raft, peer, RAFT_APPEND, progress->next_index - 1);
    }
    send_entries(raft, peer);
    /* The term of a trimmed entry is forgotten. Every log holds the position zero. */
    uint64_t held_index = progress->match_index >= raft->log.base_index ? progress->match_index : 0;
    if (peer->heartbeat_due) {
        enum raft_message_type type = raft->leading.settling ? RAFT_QUIET : RAFT_HEARTBEAT;
        send_from(raft, peer, type, held_index);
        peer->heartbeat_due = false;
    } else if (peer->told_commit_index < raft->log.commit_index && !peer->silent) {
        send_from(raft, peer, RAFT_COMMIT, held_index);
    }
}

void raft_leader_drain(struct raft *raft)
{
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer != raft->self) {
            drain_to(raft, peer);
        }
    }
}
