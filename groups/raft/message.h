/* What replicas of one group say to each other. The host adds the group and its lineage. */
#pragma once

#include "base/arena.h"
#include "groups/raft/entry.h"

/* The numbers are sent: add, never renumber. "Position" is index, log_term and chain. */
enum raft_message_type {
    /* From a leader, each with commit_index, held_by_all_index, clock_ms and sequence. */
    RAFT_APPEND = 1,    /* Entries that follow the position. With none, a probe. */
    RAFT_HEARTBEAT = 2, /* The position is what the follower is known to hold, or zero. */
    RAFT_COMMIT = 3,    /* A heartbeat that wants no answer. */
    RAFT_QUIET = 4,     /* A heartbeat that asks the follower to stop its timer. */

    RAFT_ACK = 5,    /* The leader's log is durable here through index; echoes sequence. */
    RAFT_REJECT = 6, /* The position is the last at which the logs may agree. */

    RAFT_PRE_VOTE = 7,       /* `term` is the one proposed; the position ends the sender's log. */
    RAFT_PRE_VOTE_GRANT = 8, /* `term` is the one proposed. */
    RAFT_VOTE = 9,           /* The position ends the sender's log. */
    RAFT_VOTE_REPLY = 10,

    RAFT_READ = 11,
    RAFT_READ_REPLY = 12, /* The read may be answered once index is applied. */

    RAFT_TAKE_OVER = 13,   /* The leader asks the receiver to campaign. */
    RAFT_WAKE = 14,        /* The sender wants to hear from the leader. */
    RAFT_NOT_LEADING = 15, /* The sender does not lead in `term`, whether or not it did. */
    RAFT_NEWER_TERM = 16,  /* Answers a request from an earlier term. */

    RAFT_HELD = 17,      /* The leader's log is in memory here through `held`, with `chain`. */
    RAFT_REINSTATE = 18, /* Ends the suspension `read_nonce`, if the log is synced through index. */

    RAFT_LAST_MESSAGE_TYPE = RAFT_REINSTATE
};

/* How far a log is held in memory, which a crash may undo. It has a type of its own so that it
 * cannot pass for an index that is synced. */
struct raft_held {
    uint64_t index;
};

struct raft_message {
    enum raft_message_type type;
    bool forced;  /* VOTE: to be heeded even by a voter that hears a leader. */
    bool granted; /* VOTE_REPLY */
    bool quiet;   /* ACK: the sender has stopped its timer. */
    uint64_t from_replica_id;
    uint64_t to_replica_id;
    uint64_t to_node_id; /* Set for the host's sake when sending; not encoded. */
    uint64_t term;
    uint64_t timing_generation; /* Of the sender's latest configuration. */
    uint64_t leases_ended_term; /* No leader of this term or an earlier one has a lease any more. */
    uint64_t suspension;        /* Unless zero, the sender is suspended, and this is its nonce. */

    uint64_t index;
    uint64_t log_term;
    uint64_t chain; /* From a leader, zero if it no longer has it in memory. */

    uint64_t commit_index;
    uint64_t held_by_all_index;
    uint64_t clock_ms; /* An ACK echoes the highest, which tells the leader when that was sent. */
    /* Rises for each round of reads, and whenever the leader starts or stops being quiet. */
    uint64_t sequence;

    uint64_t attempt;        /* APPEND, echoed by REJECT: rises each time the leader goes back. */
    uint64_t accepted_index; /* ACK: the logs agree through here, durably or not. */
    uint64_t rejected_index; /* REJECT: the index of the append's position. */
    uint64_t heartbeat_ms;   /* ACK, REJECT: how often the sender's timing has it expect one. */
    uint64_t promise_ms;     /* VOTE_REPLY: for so long, an earlier leader may have a lease. */
    uint64_t read_nonce;     /* READ, echoed by READ_REPLY: differs after a restart. */
    uint64_t read_number;    /* Likewise echoed. */
    struct raft_held held;   /* HELD */

    struct raft_entry *const *entries;
    size_t entry_count;
};

/* Whether it belongs in the lane for entries, in order with them, or in the one for control. */
bool raft_message_is_append(const struct raft_message *message);

void raft_message_encode(const struct raft_message *message, struct buffer *bytes);

/* Safe on any input. The message borrows from `entries`, an empty list that the caller frees. */
enum raft_decoding raft_message_decode(struct slice bytes, struct arena *scratch,
                                       struct raft_message *message, struct raft_entries *entries);
