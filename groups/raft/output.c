/* Gathers all that is due into one raft_output, and gives back memory that is no longer needed. */
#include "groups/raft/replica.h"

static void reclaim_outbox(struct raft *raft)
{
    if (raft->outbox_lent) {
        raft->outbox.count = 0;
        raft->outbox_lent = false;
    }
}

struct raft_message *raft_send(struct raft *raft, const struct raft_peer *to,
                               enum raft_message_type type)
{
    ASSERT(to != NULL && to != raft->self);
    reclaim_outbox(raft);
    VECTOR_PUSH(&raft->outbox, (struct raft_message){
                                   .type = type,
                                   .from_replica_id = raft->self->member.replica_id,
                                   .to_replica_id = to->member.replica_id,
                                   .to_node_id = to->member.node_id,
                                   .term = raft->term,
                                   .timing_generation = raft->config->timing.generation,
                                   .leases_ended_term = raft->lease.ended_term,
                                   .suspension = raft->suspension,
                               });
    return &raft->outbox.items[raft->outbox.count - 1];
}

static void evict_entries(struct raft *raft)
{
    const struct raft_tuning *tuning = raft->tuning;
    if (raft->role == RAFT_LEADER) {
        raft_log_evict(&raft->log, raft_leader_find_unneeded_index(raft), tuning->max_cached_bytes,
                       SIZE_MAX);
    } else {
        /* No proposal is refused for the sake of a follower that applies slowly. */
        raft_log_evict(&raft->log, UINT64_MAX, 0, tuning->max_unapplied_bytes);
    }
}

struct raft_room raft_get_apply_room(const struct raft *raft)
{
    /* Applying proves a commit after a restart, so the term that told of it has to survive too. */
    if (!raft_writes_is_vote_durable(raft)) {
        return (struct raft_room){0};
    }
    struct raft_room limit = {SIZE_MAX, raft->tuning->max_apply_bytes};
    struct raft_room room = raft_window_get_room(&raft->applying, limit);
    uint64_t ready_index = raft->log.commit_index;
    if (!raft_mark_is_within_bound(raft)) {
        ready_index = MAX(MIN(ready_index, raft->log.durable_index), raft->handed_index);
    }
    room.entries = MIN(room.entries, ready_index - raft->handed_index);
    return room;
}

static struct raft_batch drain_committed(struct raft *raft)
{
    struct raft_room room = raft_get_apply_room(raft);
    struct raft_batch batch = raft_fetch_view(raft, raft->handed_index + 1);
    if (room.entries == 0 || batch.count == 0) {
        return (struct raft_batch){0};
    }
    batch = raft_window_add(&raft->applying, batch, room);
    raft->handed_index += batch.count;
    return batch;
}

static void drain_messages(struct raft *raft)
{
    raft_election_drain(raft);
    raft_reads_drain(raft);
    if (raft->role == RAFT_LEADER) {
        raft_transfer_abdicate(raft);
        raft_quiet_settle(raft);
        raft_leader_drain(raft);
        raft_suspension_drain(raft);
        raft_transfer_drain(raft);
        raft_quiet_finish_settling(raft);
    } else {
        raft_follower_drain(raft);
        raft_mark_acknowledge(raft);
    }
}

static void shrink(struct raft *raft)
{
    raft_log_shrink(&raft->log);
    VECTOR_FREE(&raft->reads.pending);
    if (raft->writes.pending.count == 0) {
        VECTOR_FREE(&raft->writes.pending);
    }
    if (raft->applying.entries == 0) {
        raft_window_free(&raft->applying);
    }
    RAFT_FOREACH_MEMBER (peer, raft) {
        if (peer->progress.window.entries == 0) {
            raft_window_free(&peer->progress.window);
        }
    }
    if (raft->outbox.count == 0) {
        VECTOR_FREE(&raft->outbox);
    } else {
        raft->outbox.capacity = raft->outbox.count;
        raft->outbox.items =
            alloc_resize(raft->outbox.items, raft->outbox.count, sizeof(struct raft_message));
    }
}

static uint64_t find_next_tick_ms(const struct raft *raft)
{
    if (raft->quiet || raft->frozen) {
        return RAFT_NEVER;
    }
    if (raft->role == RAFT_LEADER) {
        return raft->beat_ms;
    }
    bool repeats = raft->role != RAFT_FOLLOWER || raft->following.in_doubt ||
                   raft->resigned_term != 0 || raft_reads_are_waiting(raft);
    return repeats ? MIN(raft->beat_ms, raft->election_ms) : raft->election_ms;
}

void raft_drain(struct raft *raft, uint64_t now_ms, struct raft_output *out)
{
    raft->now_ms = now_ms;
    reclaim_outbox(raft);
    raft_fetch_release_lent(raft);
    evict_entries(raft);

    drain_messages(raft);
    raft_mark_review(raft);
    struct raft_write write = raft_writes_drain(raft);
    struct raft_batch committed = drain_committed(raft);
    struct raft_fetch fetch = raft_fetch_drain(raft);
    if (raft->quiet) {
        shrink(raft);
    }

    raft->outbox_lent = true;
    *out = (struct raft_output){
        .write = write,
        .messages = raft->outbox.items,
        .message_count = raft->frozen ? 0 : raft->outbox.count,
        .committed = committed.entries,
        .committed_count = committed.count,
        .fetch = fetch,
        .read_number = raft->reads.ready_number,
        .read_index = raft->reads.ready_index,
        .next_tick_ms = MAX(now_ms, MIN(find_next_tick_ms(raft), raft_mark_get_due_ms(raft))),
        .config_changed = raft->config_changed,
    };
    raft->config_changed = false;
}
