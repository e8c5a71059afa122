/* Acknowledgements from memory, and the mark that makes them safe.
 *
 * Under the replicated policy an entry commits once a majority holds it, synced or not. A crash may
 * take such an entry from a replica, so the replica first syncs a mark, and one that finds the mark
 * when it starts is suspended (suspension.c). The write that clears the mark follows those of all
 * the entries that it covered, so they are synced no later. */
#include "groups/raft/replica.h"

static uint64_t count_voters(const struct raft *raft)
{
    uint64_t count = 0;
    RAFT_FOREACH_MEMBER (peer, raft) {
        count += peer->member.voter;
    }
    return count;
}

/* With fewer voters, one crash would fence the group. */
static bool commits_from_memory(const struct raft *raft)
{
    return raft->replicated && count_voters(raft) >= RAFT_MIN_REPLICATED_VOTERS;
}

static bool may_be_marked(const struct raft *raft)
{
    return commits_from_memory(raft) && raft->self->member.voter && !raft->campaigns_stopped;
}

static void store(struct raft *raft, bool marked)
{
    raft->mark.is_set = marked;
    raft->mark.write_number = raft->writes.last_number + 1;
}

void raft_mark_note_entry(struct raft *raft, const struct raft_entry *entry)
{
    if (entry->kind != RAFT_ENTRY_COMMAND || !may_be_marked(raft)) {
        return;
    }
    raft->mark.idle_ms = raft->now_ms + raft->tuning->quiet_after_ms;
    if (!raft->mark.is_set) {
        store(raft, true);
    }
}

uint64_t raft_mark_get_due_ms(const struct raft *raft)
{
    return raft->mark.is_set && raft->suspension == 0 ? raft->mark.idle_ms : RAFT_NEVER;
}

void raft_mark_review(struct raft *raft)
{
    uint64_t due_ms = raft_mark_get_due_ms(raft);
    if (due_ms != RAFT_NEVER && (raft->quiet || raft->now_ms >= due_ms || !may_be_marked(raft))) {
        store(raft, false);
    }
}

bool raft_mark_is_within_bound(const struct raft *raft)
{
    return raft->replicated && raft->log.unsynced_bytes <= raft->tuning->max_held_bytes;
}

static bool may_vouch_from_memory(const struct raft *raft)
{
    return raft->mark.is_set && raft->writes.durable_number >= raft->mark.write_number &&
           raft->suspension == 0 && raft_writes_is_vote_durable(raft) &&
           raft_mark_is_within_bound(raft) && !raft_writes_are_stalled(raft);
}

/* ---- On a follower ---- */

void raft_mark_acknowledge(struct raft *raft)
{
    struct raft_following *following = &raft->following;
    uint64_t index = following->accepted_index;
    bool is_news = index > following->told_held.index && index > raft->log.durable_index &&
                   index > following->leader_commit_index;
    if (is_news && raft->leader != NULL && may_vouch_from_memory(raft)) {
        following->told_held = (struct raft_held){index};
        struct raft_message *message = raft_send(raft, raft->leader, RAFT_HELD);
        message->held = following->told_held;
        message->chain = raft_log_find_chain(&raft->log, index);
    }
}

/* ---- On a leader ---- */

enum raft_result raft_handle_held(struct raft *raft, struct raft_peer *from,
                                  const struct raft_message *message)
{
    if (raft->role != RAFT_LEADER || !from->is_member) {
        return RAFT_OK;
    }
    if (!raft->replicated || message->suspension != 0 ||
        message->held.index > raft->log.last_index) {
        return RAFT_BAD_MESSAGE;
    }
    uint64_t chain = raft_log_find_chain(&raft->log, message->held.index);
    if (chain != 0 && chain != message->chain) {
        return RAFT_DIVERGED;
    }
    if (raft_progress_record_held(&from->progress, message->held)) {
        raft_leader_advance_commit(raft);
    }
    return RAFT_OK;
}

static uint64_t measure_held(const struct raft *raft, const struct raft_peer *voter)
{
    if (voter == raft->self) {
        return may_vouch_from_memory(raft) ? raft->log.last_index : raft->log.durable_index;
    }
    return voter->suspension.is_on ? 0
                                   : MAX(voter->progress.match_index, voter->progress.held.index);
}

uint64_t raft_mark_find_committable(const struct raft *raft, uint64_t synced_index)
{
    bool goes_on = commits_from_memory(raft) && synced_index >= raft->leading.needs_sync_index;
    return goes_on ? raft_find_agreed(raft, measure_held) : synced_index;
}
