/* The follower's side of replication.
 *
 * Heartbeats overtake appends, so only an append is ever rejected. Every acknowledgement says all
 * that the follower holds, so any one of them makes up for those that were lost. */
#include "groups/raft/replica.h"

/* Entries through `settled_index` can no longer be replaced by this leader. */
static enum raft_result check_position(const struct raft_log *log, uint64_t settled_index,
                                       uint64_t index, uint64_t term, uint64_t chain)
{
    if (index < log->base_index || index > log->last_index) {
        return RAFT_OK;
    }
    if (raft_log_get_term(log, index) != term) {
        return index <= settled_index ? RAFT_BAD_MESSAGE : RAFT_OK;
    }
    bool comparable = index >= log->evicted.index;
    return comparable && raft_log_find_chain(log, index) != chain ? RAFT_DIVERGED : RAFT_OK;
}

enum raft_result raft_follower_check(const struct raft *raft, const struct raft_message *message)
{
    const struct raft_log *log = &raft->log;
    if (raft->empty && message->index == 0 && message->entry_count > 0) {
        return RAFT_BAD_MESSAGE;
    }
    uint64_t settled_index = log->commit_index;
    if (message->term == raft->term) {
        settled_index = MAX(settled_index, raft->following.accepted_index);
    }
    uint64_t chain = message->chain;
    if (chain == 0 && message->entry_count == 0) {
        chain = raft_log_find_chain(log, message->index);
    }
    enum raft_result result =
        check_position(log, settled_index, message->index, message->log_term, chain);
    for (size_t i = 0; i < message->entry_count && result == RAFT_OK; i++) {
        const struct raft_entry *entry = message->entries[i];
        result = check_position(log, settled_index, entry->index, entry->term, entry->chain);
    }
    return result;
}

static void renew_loyalty(struct raft *raft)
{
    raft->following.loyal_until_ms = raft->now_ms + raft->config->timing.election_min_ms;
    raft_election_restart_timer(raft);
}

static void hear_leader(struct raft *raft, struct raft_peer *leader,
                        const struct raft_message *message)
{
    struct raft_following *following = &raft->following;
    bool predates_quiet = message->sequence <= following->quiet_sequence;
    if (predates_quiet && (raft->quiet || following->in_doubt)) {
        return;
    }
    if (raft->leader != leader) {
        raft_become_follower(raft, leader);
    }
    raft->quiet = false;
    following->in_doubt = false;
    following->sequence = MAX(following->sequence, message->sequence);
    following->clock_ms = MAX(following->clock_ms, message->clock_ms);
    raft->lease.heard_ms = raft->now_ms;
    renew_loyalty(raft);
    raft_set_clock(raft, message->clock_ms);
}

void raft_follower_learn_commit(struct raft *raft, uint64_t commit_index)
{
    struct raft_following *following = &raft->following;
    if (following->leader_commit_index <= following->accepted_index) {
        following->fed_ms = raft->now_ms;
    }
    following->leader_commit_index = MAX(following->leader_commit_index, commit_index);
    following->owed_index = MIN(following->owed_index, following->leader_commit_index);
    uint64_t known_index = MIN(following->leader_commit_index, following->accepted_index);
    raft->log.commit_index = MAX(raft->log.commit_index, known_index);
}

bool raft_follower_is_starved(const struct raft *raft)
{
    const struct raft_following *following = &raft->following;
    return raft->role == RAFT_FOLLOWER &&
           following->leader_commit_index > following->accepted_index &&
           (following->accepted_index < following->owed_index ||
            raft->now_ms >= following->fed_ms + raft->config->timing.election_max_ms);
}

static void learn_indexes(struct raft *raft, const struct raft_message *message)
{
    raft_follower_learn_commit(raft, message->commit_index);
    uint64_t held_index = MIN(raft->log.commit_index, raft->log.durable_index);
    held_index = MIN(held_index, message->held_by_all_index);
    raft->held_by_all_index = MAX(raft->held_by_all_index, held_index);
}

static void accept_through(struct raft *raft, uint64_t index)
{
    if (index > raft->following.accepted_index) {
        raft->following.accepted_index = index;
        raft->following.fed_ms = raft->now_ms;
    }
}

static void reject(struct raft *raft, const struct raft_peer *leader,
                   const struct raft_message *append)
{
    uint64_t index = raft_log_skip_later_terms(&raft->log, append->index, append->log_term);
    struct raft_message *rejection = raft_send(raft, leader, RAFT_REJECT);
    rejection->index = index;
    rejection->log_term = raft_log_get_term(&raft->log, index);
    rejection->rejected_index = append->index;
    rejection->attempt = append->attempt;
    rejection->heartbeat_ms = raft->config->timing.heartbeat_ms;
}

/* Returns whether any was new. */
static bool store_entries(struct raft *raft, const struct raft_message *append)
{
    bool stored = false;
    for (size_t i = 0; i < append->entry_count; i++) {
        struct raft_entry *entry = append->entries[i];
        if (raft_log_holds(&raft->log, entry->index, entry->term)) {
            continue;
        }
        if (entry->index <= raft->log.last_index) {
            raft_writes_truncate(raft, entry->index);
            raft_membership_truncate(raft, entry->index);
        }
        raft_log_append(&raft->log, raft_entry_retain(entry));
        if (entry->kind == RAFT_ENTRY_CONFIG) {
            raft_membership_append(raft, raft_config_from_entry(entry));
        }
        if (entry->index > append->commit_index) {
            raft_mark_note_entry(raft, entry);
        }
        stored = true;
    }
    if (stored && raft->config_changed) {
        renew_loyalty(raft); /* The timing may be another now. */
    }
    return stored;
}

void raft_handle_append(struct raft *raft, struct raft_peer *from,
                        const struct raft_message *message)
{
    hear_leader(raft, from, message);
    if (raft->log.unsynced_bytes >= raft->tuning->max_unsynced_bytes) {
        /* A rejection would only bring the entries again; the leader's next probe finds the gap. */
        return;
    }
    if (raft_log_holds(&raft->log, message->index, message->log_term)) {
        /* New entries are acknowledged when they become durable. */
        raft->following.ack_due |= !store_entries(raft, message);
        accept_through(raft, message->index + message->entry_count);
    } else {
        reject(raft, from, message);
    }
    learn_indexes(raft, message);
}

void raft_handle_heartbeat(struct raft *raft, struct raft_peer *from,
                           const struct raft_message *message)
{
    hear_leader(raft, from, message);
    if (raft_log_holds(&raft->log, message->index, message->log_term)) {
        accept_through(raft, message->index);
    }
    learn_indexes(raft, message);
    raft->following.ack_due |= message->type != RAFT_COMMIT;
}

void raft_follower_drain(struct raft *raft)
{
    struct raft_following *following = &raft->following;
    uint64_t index = MIN(following->accepted_index, raft->log.durable_index);
    bool due = following->ack_due || index > following->acked_index;
    if (!due || raft->leader == NULL || !raft_writes_is_vote_durable(raft)) {
        return;
    }
    struct raft_message *ack = raft_send(raft, raft->leader, RAFT_ACK);
    ack->index = index;
    ack->chain = raft_log_find_chain(&raft->log, index);
    ack->accepted_index = following->accepted_index;
    ack->sequence = following->sequence;
    ack->clock_ms = following->clock_ms;
    ack->heartbeat_ms = raft->config->timing.heartbeat_ms;
    ack->quiet = raft->quiet;
    following->acked_index = index;
    following->ack_due = false;
}
