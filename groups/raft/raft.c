/* A replica's life cycle, its timers, and the views of it. */
#include "groups/raft/replica.h"

#include "base/checksum.h"

static uint64_t draw(struct raft *raft)
{
    raft->random_state = checksum_hash64(slice_from_text("raft"), raft->random_state);
    return raft->random_state;
}

uint64_t raft_draw_between(struct raft *raft, uint64_t low, uint64_t high)
{
    return low + draw(raft) % (high - low + 1);
}

uint64_t raft_find_agreed(const struct raft *raft, raft_measure *measure)
{
    struct raft_quorum quorum = {0};
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer->member.voter) {
            raft_quorum_add(&quorum, measure(raft, peer));
        }
    }
    return raft_quorum_find_agreed(&quorum);
}

struct raft *raft_create(const struct raft_options *options)
{
    ASSERT(options->replica_id != 0 && raft_config_is_sound(options->config));
    ASSERT(options->config->index <= options->base.index);
    struct raft *raft = ALLOC(struct raft);
    raft->tuning = options->tuning;
    raft->empty = options->empty;
    raft->replicated = options->replicated;
    raft->lineage_start = options->lineage_start;
    raft->frozen = options->frozen;
    raft->self =
        raft_peers_add_stranger(raft, &(struct raft_member){.replica_id = options->replica_id});
    raft_membership_append(raft, raft_config_copy(options->config, 0));
    raft->term = options->hard_state.term;
    raft->voted_for = options->hard_state.voted_for;
    raft->random_state = options->seed;
    raft->reads.nonce = draw(raft);
    raft->mark.is_set = options->hard_state.marked;
    raft->suspension = options->hard_state.marked ? raft->reads.nonce | 1 : 0;
    raft_log_init(&raft->log, &options->base, options->hard_state.commit_index,
                  options->applied_index);
    raft->handed_index = options->applied_index;
    raft->writes.stored_commit_index = options->hard_state.commit_index;
    return raft;
}

bool raft_restore_entry(struct raft *raft, struct raft_entry *entry)
{
    struct raft_base last = raft_log_get_last(&raft->log);
    if (entry->index != last.index + 1 || entry->term < last.term ||
        entry->previous_chain != last.chain) {
        return false;
    }
    if (entry->kind == RAFT_ENTRY_CONFIG) {
        struct raft_config *config = raft_config_from_entry(entry);
        if (config == NULL) {
            return false;
        }
        raft_membership_append(raft, config);
    }
    raft_log_append(&raft->log, raft_entry_retain(entry));
    raft_log_mark_durable(&raft->log, entry->index);
    raft_log_evict(&raft->log, UINT64_MAX, 0, raft->tuning->max_cached_bytes);
    return true;
}

static uint64_t measure_is_self(const struct raft *raft, const struct raft_peer *voter)
{
    return voter == raft->self;
}

bool raft_is_sole_voter(const struct raft *raft)
{
    return raft_find_agreed(raft, measure_is_self);
}

bool raft_start(struct raft *raft, uint64_t now_ms)
{
    struct raft_base last = raft_log_get_last(&raft->log);
    if (last.index < raft->log.commit_index || last.term > raft->term) {
        return false;
    }
    raft->now_ms = now_ms;
    raft->beat_ms = now_ms + raft->config->timing.heartbeat_ms;
    raft->config_changed = false;
    raft->lease.heard_ms = now_ms;
    raft->writes.written_index = last.index;
    raft->following.accepted_index = raft->log.commit_index;
    raft_set_clock(raft, last.clock_ms);
    raft_election_restart_timer(raft);
    if (raft_is_sole_voter(raft)) {
        raft_election_force(raft);
    }
    return true;
}

void raft_destroy(struct raft *raft)
{
    raft_peers_free(raft);
    VECTOR_FOREACH (config, &raft->configs) {
        free(*config);
    }
    VECTOR_FREE(&raft->configs);
    raft_log_free(&raft->log);
    raft_window_free(&raft->applying);
    raft_entries_free(&raft->fetching.supplied);
    VECTOR_FREE(&raft->writes.pending);
    VECTOR_FREE(&raft->reads.pending);
    VECTOR_FREE(&raft->outbox);
    free(raft);
}

static void beat(struct raft *raft)
{
    raft->beat_ms = raft->now_ms + raft->config->timing.heartbeat_ms;
    if (raft->role == RAFT_LEADER) {
        raft_leader_beat(raft);
        return;
    }
    raft_announce_resignation(raft, RAFT_TO_LIVE);
    raft_election_repeat_requests(raft);
    raft_reads_retry(raft);
    if (raft->following.in_doubt) {
        raft_send(raft, raft->leader, RAFT_WAKE);
    }
}

void raft_tick(struct raft *raft, uint64_t now_ms)
{
    raft->now_ms = now_ms;
    if (raft->quiet || raft->frozen) {
        return;
    }
    if (raft->role != RAFT_LEADER && now_ms >= raft->election_ms) {
        raft_election_time_out(raft);
    }
    if (now_ms >= raft->beat_ms) {
        beat(raft);
    }
}

void raft_report_applied(struct raft *raft, uint64_t index)
{
    ASSERT(index <= raft->handed_index);
    raft_log_mark_applied(&raft->log, index);
    raft_window_confirm(&raft->applying, index);
}

void raft_trim(struct raft *raft, const struct raft_base *base)
{
    if (base->index <= raft->log.base_index) {
        return;
    }
    ASSERT(base->term == raft_log_get_term(&raft->log, base->index));
    raft_log_mark_durable(&raft->log, base->index); /* Its write may share a later one's record. */
    raft_log_trim(&raft->log, base->index);
    raft_membership_trim(raft, base->index);
    if (raft->role == RAFT_LEADER) {
        raft_leader_note_trim(raft);
    }
}

struct raft_status raft_get_status(const struct raft *raft)
{
    return (struct raft_status){
        .role = raft->role,
        .quiet = raft->quiet,
        .transferring = raft->leading.successor != NULL,
        .in_touch = raft_election_is_loyal(raft) && !raft_follower_is_starved(raft),
        .marked = raft->mark.is_set,
        .suspended = raft->suspension != 0,
        .fenced = raft_suspension_fences_group(raft),
        .term = raft->term,
        .voted_for = raft->voted_for,
        .leader_node_id = raft->leader == NULL ? 0 : raft->leader->member.node_id,
        .base_index = raft->log.base_index,
        .last_index = raft->log.last_index,
        .durable_index = raft->log.durable_index,
        .commit_index = raft->log.commit_index,
        .held_by_all_index = MAX(raft->held_by_all_index, raft->log.base_index),
        .unapplied_bytes = raft->log.unapplied_bytes,
        .member_count = raft->member_count,
    };
}

struct raft_member_status raft_get_member(const struct raft *raft, size_t position)
{
    ASSERT(position < raft->member_count);
    const struct raft_peer *peer = raft->peers[position];
    struct raft_member_status status = {.member = peer->member,
                                        .suspended = peer->suspension.is_on};
    if (raft->role != RAFT_LEADER) {
        return status;
    }
    status.live = raft_leader_is_live(raft, peer);
    if (peer == raft->self) {
        status.match_index = raft->log.durable_index;
        status.next_index = raft->log.last_index + 1;
        status.caught_up = true;
        return status;
    }
    const struct raft_progress *progress = &peer->progress;
    status.match_index = progress->match_index;
    status.next_index = progress->next_index;
    status.probing = progress->probing || peer->silent;
    status.needs_snapshot = raft_leader_hears(raft, peer) && progress->behind_base;
    bool holds_committed =
        progress->match_index >= MAX(raft->log.commit_index, raft->leading.term_start_index);
    status.caught_up = status.live && !progress->probing && (holds_committed || peer->kept_up);
    return status;
}

bool raft_holds_committed(const struct raft *raft, uint64_t index, uint64_t term)
{
    return index <= raft->log.base_index || raft_log_holds(&raft->log, index, term);
}

void raft_set_clock(struct raft *raft, uint64_t clock_ms)
{
    raft->clock_ms = clock_ms;
    raft->clock_set_ms = raft->now_ms;
}

uint64_t raft_read_clock(const struct raft *raft, uint64_t now_ms)
{
    return raft->clock_ms + (now_ms > raft->clock_set_ms ? now_ms - raft->clock_set_ms : 0);
}
