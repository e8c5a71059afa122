/* Linearizable reads.
 *
 * The leader notes its commit index, raises its sequence, and answers once a majority has echoed
 * that sequence: an echo of a heartbeat that left before the read began counts for nothing. Another
 * replica asks the leader, naming its read by a number and a nonce that no earlier run had. */
#include "groups/raft/replica.h"

/* Beyond this, a reader has to ask again. */
enum { MAX_PENDING_READS = 512 };

uint64_t raft_request_read(struct raft *raft, uint64_t now_ms)
{
    struct raft_reads *reads = &raft->reads;
    raft->now_ms = now_ms;
    raft_quiet_note_request(raft);
    reads->last_number = reads->drained_number + 1;
    return reads->last_number;
}

void raft_abandon_reads(struct raft *raft)
{
    raft->reads.abandoned_number = raft->reads.last_number;
    raft->reads.drained_number = raft->reads.last_number;
}

bool raft_reads_are_waiting(const struct raft *raft)
{
    const struct raft_reads *reads = &raft->reads;
    return reads->last_number > MAX(reads->ready_number, reads->abandoned_number);
}

void raft_reads_retry(struct raft *raft)
{
    raft->reads.asked_number = 0;
}

static void mark_ready(struct raft_reads *reads, uint64_t number, uint64_t index)
{
    if (number > reads->ready_number) {
        reads->ready_number = number;
        reads->ready_index = MAX(reads->ready_index, index);
    }
}

static bool enqueue(struct raft *raft, struct raft_peer *reader, uint64_t nonce, uint64_t number)
{
    if (raft->reads.pending.count >= MAX_PENDING_READS) {
        return false;
    }
    /* Until its first entry commits, a leader does not know all that its predecessors committed. */
    struct raft_pending_read read = {
        .reader = reader,
        .nonce = nonce,
        .number = number,
        .index = MAX(raft->log.commit_index, raft->leading.term_start_index),
        .sequence = raft->leading.sequence + 1,
    };
    VECTOR_PUSH(&raft->reads.pending, read);
    return true;
}

void raft_handle_read(struct raft *raft, struct raft_peer *from, const struct raft_message *message)
{
    if (raft->role != RAFT_LEADER) {
        raft_send(raft, from, RAFT_NOT_LEADING);
        return;
    }
    if (from->is_member) {
        raft_quiet_note_request(raft);
        enqueue(raft, from, message->read_nonce, message->read_number);
    }
}

void raft_reads_forget_reader(struct raft *raft, const struct raft_peer *reader)
{
    size_t kept = 0;
    VECTOR_FOREACH (read, &raft->reads.pending) {
        if (read->reader != reader) {
            raft->reads.pending.items[kept++] = *read;
        }
    }
    raft->reads.pending.count = kept;
}

enum raft_result raft_handle_read_reply(struct raft *raft, const struct raft_message *message)
{
    if (message->read_nonce != raft->reads.nonce) {
        return RAFT_OK;
    }
    if (message->read_number > raft->reads.drained_number) {
        return RAFT_BAD_MESSAGE;
    }
    mark_ready(&raft->reads, message->read_number, message->index);
    raft_follower_learn_commit(raft, message->index);
    return RAFT_OK;
}

static void ask_leader(struct raft *raft)
{
    struct raft_reads *reads = &raft->reads;
    if (raft->role != RAFT_LEADER) {
        struct raft_message *request = raft_send(raft, raft->leader, RAFT_READ);
        request->read_nonce = reads->nonce;
        request->read_number = reads->last_number;
        raft->beat_ms = raft->now_ms + raft->config->timing.heartbeat_ms;
    } else if (!enqueue(raft, raft->self, reads->nonce, reads->last_number)) {
        return;
    }
    reads->asked_number = reads->last_number;
}

void raft_reads_start_round(struct raft *raft)
{
    raft->leading.sequence++;
    RAFT_FOREACH_MEMBER (peer, raft) {
        peer->heartbeat_due |= peer->member.voter && !peer->silent;
    }
}

static uint64_t measure_sequence(const struct raft *raft, const struct raft_peer *voter)
{
    return voter == raft->self ? raft->leading.sequence : voter->sequence;
}

uint64_t raft_reads_find_confirmed(const struct raft *raft)
{
    return raft_find_agreed(raft, measure_sequence);
}

static void answer(struct raft *raft, const struct raft_pending_read *read)
{
    if (read->reader == raft->self) {
        mark_ready(&raft->reads, read->number, read->index);
        return;
    }
    struct raft_message *reply = raft_send(raft, read->reader, RAFT_READ_REPLY);
    reply->read_nonce = read->nonce;
    reply->read_number = read->number;
    reply->index = read->index;
}

static void serve_pending(struct raft *raft)
{
    struct raft_pending_read *pending = raft->reads.pending.items;
    size_t count = raft->reads.pending.count;
    if (count == 0) {
        return;
    }
    if (pending[count - 1].sequence > raft->leading.sequence) {
        raft_reads_start_round(raft);
    }
    uint64_t confirmed_sequence = raft_reads_find_confirmed(raft);
    size_t answered = 0;
    while (answered < count && pending[answered].sequence <= confirmed_sequence &&
           pending[answered].index <= raft->log.commit_index) {
        answer(raft, &pending[answered++]);
    }
    memmove(pending, pending + answered, (count - answered) * sizeof(*pending));
    raft->reads.pending.count -= answered;
}

void raft_reads_drain(struct raft *raft)
{
    struct raft_reads *reads = &raft->reads;
    reads->drained_number = reads->last_number;
    if (raft->leader != NULL && raft_reads_are_waiting(raft) &&
        reads->asked_number < reads->last_number) {
        ask_leader(raft);
    }
    serve_pending(raft);
}
