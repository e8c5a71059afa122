/* The state of one replica, and what the files of the core call in each other. Private to them.
 *
 * An input changes state and notes what is due; raft_drain() turns that into messages. So many
 * inputs share one message, and a promise that waits for the disk is worded when it leaves. */
#pragma once

#include "base/assert.h"
#include "base/macros.h"
#include "groups/raft/log.h"
#include "groups/raft/progress.h"
#include "groups/raft/quorum.h"

enum raft_ballot { RAFT_UNANSWERED, RAFT_GRANTED, RAFT_REFUSED };

/* What is known of another replica's latest suspension. */
struct raft_suspension {
    uint64_t nonce;
    uint64_t heard_ms;
    bool is_on; /* By its last message. */
    /* On a leader: what it must have synced, or zero, and what a majority must have echoed. */
    uint64_t index;
    uint64_t sequence;
    bool awaits_answer;
};

/* This replica or another. Majorities are counted over these rows, one a voter. */
struct raft_peer {
    struct raft_member member; /* A stranger is no voter. */
    bool is_member;
    bool silent; /* Its node, as reported. */
    struct raft_suspension suspension;

    /* In an election. */
    bool vote_request_due;
    bool vote_reply_due;
    enum raft_ballot ballot;

    /* While this replica leads. */
    bool heartbeat_due;
    bool quiet;    /* It has agreed to the latest RAFT_QUIET. */
    bool answered; /* In this term, and since its node was last silent. */
    bool kept_up;  /* At the last heartbeat, it held what was committed at the one before. */
    uint32_t failed_transfers;
    uint64_t heard_ms;
    uint64_t sequence; /* The highest that it has echoed. */
    uint64_t told_commit_index;
    uint64_t heartbeat_ms;       /* What its own timing expects, or zero if it has not said. */
    uint64_t lease_end_clock_ms; /* How far its promise carries a lease, on the group's clock. */
    struct raft_progress progress;
};

struct raft_pending_write {
    uint64_t number;
    uint64_t last_index; /* Lowered when entries are truncated. */
    uint64_t started_ms;
};

struct raft_writes {
    VECTOR(struct raft_pending_write) pending; /* Oldest first. */
    uint64_t last_number;
    uint64_t durable_number;
    uint64_t vote_number; /* The write, perhaps the next, with the current term and vote. */
    uint64_t written_index;
    uint64_t truncate_through_index;
    uint64_t stored_commit_index;
    size_t bytes_since_hard_state;
};

struct raft_mark {
    bool is_set;
    uint64_t write_number; /* The write, perhaps the next, that says so. */
    uint64_t idle_ms;      /* When to clear it, unless more commands come. */
};

/* Lasts for a term. */
struct raft_following {
    uint64_t accepted_index; /* The log agrees with the leader's through here. */
    uint64_t acked_index;
    struct raft_held told_held;
    uint64_t leader_commit_index; /* May run ahead of the log. */
    uint64_t sequence;            /* The highest heard. */
    uint64_t clock_ms;            /* The highest heard. */
    uint64_t quiet_sequence;      /* That of the RAFT_QUIET last obeyed. */
    uint64_t loyal_until_ms;      /* No vote for another before this. */
    uint64_t fed_ms; /* When it last got an entry, or lacked none that it knew to be committed. */
    /* The lowest commit index heard since its last election timeout, or UINT64_MAX before any. */
    uint64_t owed_index;
    bool ack_due;
    bool in_doubt; /* Woken by something else than the leader, and has not heard from it since. */
};

struct raft_leading {
    uint64_t term_start_index;
    uint64_t needs_sync_index;  /* The last entry that no majority's memory may commit. */
    uint64_t contract_index;    /* That, or the last change of timing if it is later. */
    uint64_t beat_commit_index; /* What followers should hold by the next heartbeat. */
    uint64_t sequence;
    uint64_t requested_ms; /* When the last request came. */
    bool settling;         /* RAFT_QUIET has gone out under the current sequence. */
    bool take_over_due;
    struct raft_peer *successor; /* NULL unless a transfer is under way. */
    uint64_t transfer_deadline_ms;
};

/* Outlasts terms. */
struct raft_lease {
    uint64_t heard_ms;      /* From any leader: this replica's promise runs from then. */
    uint64_t wait_until_ms; /* The end of the promises that its voters had made. */
    uint64_t ended_term;    /* No leader of this term or an earlier one has a lease any more. */
};

struct raft_pending_read {
    struct raft_peer *reader;
    uint64_t nonce;
    uint64_t number;
    uint64_t index;
    uint64_t sequence; /* The first that left after the read began. */
};

struct raft_reads {
    uint64_t nonce;
    /* This replica's reads, by number. */
    uint64_t last_number;
    uint64_t drained_number;
    uint64_t asked_number; /* Put to the current leader. */
    uint64_t abandoned_number;
    uint64_t ready_number;
    uint64_t ready_index;
    VECTOR(struct raft_pending_read) pending; /* Everyone's, on a leader. Oldest first. */
};

struct raft_fetching {
    struct raft_fetch open;
    struct raft_entries supplied; /* Lent out by one drain and released by the next. */
    bool lent;
    size_t turn; /* The position of the row that is served first. */
};

struct raft {
    const struct raft_tuning *tuning;
    VECTOR(struct raft_config *) configs; /* The base's, then those in the log. */
    const struct raft_config *config;     /* The last of them. */
    /* The members in that one's order, then strangers. A row stays where it is in memory, and this
     * replica's and its leader's are never dropped. */
    struct raft_peer **peers;
    size_t member_count;
    size_t peer_count;
    struct raft_peer *self;
    struct raft_peer *leader; /* NULL if none is known. */

    enum raft_role role;
    bool empty; /* See raft_options for both. */
    bool replicated;
    bool frozen;
    bool quiet;
    bool forced_election;
    bool campaigns_stopped;
    bool outbox_lent;
    bool config_changed;
    uint64_t term;
    uint64_t voted_for;
    uint64_t resigned_term; /* Unless zero, it led in that term and knows of no successor. */
    struct position lineage_start;
    uint64_t suspension; /* Its nonce, or zero unless it is suspended. */

    uint64_t now_ms;
    uint64_t beat_ms;     /* When to repeat whatever is unanswered. */
    uint64_t election_ms; /* When to give up on the leader or the election. */
    uint64_t random_state;
    uint64_t clock_ms; /* The group's clock as of clock_set_ms. */
    uint64_t clock_set_ms;

    struct raft_log log;
    uint64_t held_by_all_index;
    uint64_t handed_index; /* Handed out to be applied. */
    struct raft_window applying;

    struct raft_writes writes;
    struct raft_mark mark;
    struct raft_following following;
    struct raft_leading leading;
    struct raft_lease lease;
    struct raft_reads reads;
    struct raft_fetching fetching;
    VECTOR(struct raft_message) outbox;
};

#define RAFT_FOREACH_ROW(peer, rows, count)                       \
    for (struct raft_peer **peer##_slot = (rows), *(peer) = NULL; \
         peer##_slot < (rows) + (count) && ((peer) = *peer##_slot, true); peer##_slot++)
#define RAFT_FOREACH_MEMBER(peer, raft) RAFT_FOREACH_ROW(peer, (raft)->peers, (raft)->member_count)
/* Strangers too. */
#define RAFT_FOREACH_PEER(peer, raft) RAFT_FOREACH_ROW(peer, (raft)->peers, (raft)->peer_count)

/* ---- raft.c ---- */

/* Both ends are included. */
uint64_t raft_draw_between(struct raft *raft, uint64_t low, uint64_t high);
void raft_set_clock(struct raft *raft, uint64_t clock_ms);

/* The highest measure that a majority of the voters has reached. */
typedef uint64_t raft_measure(const struct raft *raft, const struct raft_peer *voter);
uint64_t raft_find_agreed(const struct raft *raft, raft_measure *measure);
bool raft_is_sole_voter(const struct raft *raft);

/* ---- peers.c ---- */

/* By replica and node. NULL if it has no row. */
struct raft_peer *raft_peers_find(const struct raft *raft, const struct raft_member *who);
/* May drop another stranger's row. */
struct raft_peer *raft_peers_add_stranger(struct raft *raft, const struct raft_member *who);
/* Gives each member a row, and drops the rows of others. */
void raft_peers_follow_config(struct raft *raft);
void raft_peers_free(struct raft *raft);

/* ---- membership.c ---- */

/* Each mirrors what was just done to the log. The first takes `config` over. */
void raft_membership_append(struct raft *raft, struct raft_config *config);
void raft_membership_truncate(struct raft *raft, uint64_t index);
void raft_membership_trim(struct raft *raft, uint64_t base_index);
/* A voter, or one whose removal or demotion is not known to be committed. */
bool raft_membership_may_lead(const struct raft *raft);

/* ---- lineage.c ---- */

/* Whether the log has got as far as the first entry of the replica's lineage. */
bool raft_lineage_is_reached(const struct raft *raft);

/* ---- lease.c ---- */

/* What is left of this replica's promise. */
uint64_t raft_lease_get_promise_ms(const struct raft *raft);
/* On a candidate, for each vote. */
void raft_lease_inherit_promise(struct raft *raft, uint64_t promise_ms);
/* On a leader, which commits nothing meanwhile. */
bool raft_lease_may_run_elsewhere(const struct raft *raft);
void raft_lease_resign(struct raft *raft);
void raft_lease_learn_end(struct raft *raft, uint64_t ended_term);
/* Forgets all promises. New ones count once the entry at `index` is synced and committed. */
void raft_lease_change_contract(struct raft *raft, uint64_t index);
void raft_lease_count_ack(struct raft *raft, struct raft_peer *from,
                          const struct raft_message *ack);

/* ---- mark.c ---- */

/* Call for each new entry that is not known to be committed. */
void raft_mark_note_entry(struct raft *raft, const struct raft_entry *entry);
/* Clears the mark if it is of no more use, which is due at the time that the second gives. */
void raft_mark_review(struct raft *raft);
uint64_t raft_mark_get_due_ms(const struct raft *raft);
/* Whether the policy and max_held_bytes let this replica run ahead of its disk. */
bool raft_mark_is_within_bound(const struct raft *raft);
void raft_mark_acknowledge(struct raft *raft);
/* How far the policy lets a leader commit, if a majority has synced through `synced_index`. */
uint64_t raft_mark_find_committable(const struct raft *raft, uint64_t synced_index);
enum raft_result raft_handle_held(struct raft *raft, struct raft_peer *from,
                                  const struct raft_message *message);

/* ---- suspension.c ---- */

/* Call for every message, before its handler. */
void raft_suspension_hear(struct raft *raft, struct raft_peer *from, uint64_t nonce);
void raft_suspension_drain(struct raft *raft);
/* A member on a live node is still to be reinstated. */
bool raft_suspension_is_awaited(const struct raft *raft);
bool raft_suspension_fences_group(const struct raft *raft);
void raft_handle_reinstate(struct raft *raft, const struct raft_message *message);

/* ---- output.c ---- */

/* Queues a message in the current term, for the caller to fill in before it queues another. */
struct raft_message *raft_send(struct raft *raft, const struct raft_peer *to,
                               enum raft_message_type type);
struct raft_room raft_get_apply_room(const struct raft *raft);

/* ---- role.c ---- */

void raft_enter_term(struct raft *raft, uint64_t term);
/* Within the current term. `leader` may be NULL. */
void raft_become_follower(struct raft *raft, struct raft_peer *leader);
void raft_become_leader(struct raft *raft);
enum raft_audience { RAFT_TO_LIVE, RAFT_TO_ALL };
void raft_announce_resignation(struct raft *raft, enum raft_audience audience);
void raft_handle_not_leading(struct raft *raft, const struct raft_peer *from);

/* ---- election.c ---- */

uint64_t raft_election_draw_timeout(struct raft *raft);
void raft_election_restart_timer(struct raft *raft);
void raft_election_time_out(struct raft *raft);
/* Skips the pre-vote and overrides loyalty to the leader. */
void raft_election_force(struct raft *raft);
void raft_election_repeat_requests(struct raft *raft);
void raft_election_count_votes(struct raft *raft);
bool raft_election_is_loyal(const struct raft *raft);
void raft_election_drain(struct raft *raft);
void raft_handle_pre_vote(struct raft *raft, struct raft_peer *from,
                          const struct raft_message *message);
void raft_handle_pre_vote_grant(struct raft *raft, struct raft_peer *from,
                                const struct raft_message *message);
void raft_handle_vote(struct raft *raft, struct raft_peer *from,
                      const struct raft_message *message);
void raft_handle_vote_reply(struct raft *raft, struct raft_peer *from,
                            const struct raft_message *message);

/* ---- leader.c ---- */

uint64_t raft_leader_append(struct raft *raft, const struct raft_proposal *proposal);
void raft_leader_advance_commit(struct raft *raft);
void raft_leader_beat(struct raft *raft);
/* Call before `timing` comes into force. */
void raft_leader_prepare_timing(struct raft *raft, const struct raft_timing *timing);
/* Call when the base has moved. */
void raft_leader_note_trim(struct raft *raft);
bool raft_leader_hears(const struct raft *raft, const struct raft_peer *peer);
/* It is heard, and counts. */
bool raft_leader_is_live(const struct raft *raft, const struct raft_peer *peer);
/* Nothing if the follower is not to be sent entries now. */
struct raft_room raft_leader_get_room(const struct raft *raft, const struct raft_peer *peer);
/* No live follower needs the entries through this index. */
uint64_t raft_leader_find_unneeded_index(const struct raft *raft);
void raft_leader_drain(struct raft *raft);
enum raft_result raft_handle_ack(struct raft *raft, struct raft_peer *from,
                                 const struct raft_message *message);
void raft_handle_reject(struct raft *raft, struct raft_peer *from,
                        const struct raft_message *message);

/* ---- follower.c ---- */

/* Compares a leader's message, of this term or a later one, with the log. Changes nothing. */
enum raft_result raft_follower_check(const struct raft *raft, const struct raft_message *message);
void raft_follower_learn_commit(struct raft *raft, uint64_t commit_index);
/* It lacks committed entries, and either has not reached `owed_index` or has got none of them for
 * an election timeout. */
bool raft_follower_is_starved(const struct raft *raft);
void raft_follower_drain(struct raft *raft);
void raft_handle_append(struct raft *raft, struct raft_peer *from,
                        const struct raft_message *message);
void raft_handle_heartbeat(struct raft *raft, struct raft_peer *from,
                           const struct raft_message *message);

/* ---- reads.c ---- */

bool raft_reads_are_waiting(const struct raft *raft);
/* Has the next drain ask the leader again. */
void raft_reads_retry(struct raft *raft);
void raft_reads_forget_reader(struct raft *raft, const struct raft_peer *reader);
/* On a leader: raises the sequence, and gives the highest that a majority has echoed. */
void raft_reads_start_round(struct raft *raft);
uint64_t raft_reads_find_confirmed(const struct raft *raft);
void raft_reads_drain(struct raft *raft);
void raft_handle_read(struct raft *raft, struct raft_peer *from,
                      const struct raft_message *message);
enum raft_result raft_handle_read_reply(struct raft *raft, const struct raft_message *message);

/* ---- quiet.c ---- */

/* In any role. A leader with nothing to do then goes quiet again as soon as it can. */
void raft_quiet_wake(struct raft *raft);
/* Wakes, and keeps a leader awake for quiet_after_ms. */
void raft_quiet_note_request(struct raft *raft);
void raft_quiet_settle(struct raft *raft);
void raft_quiet_finish_settling(struct raft *raft);
void raft_handle_quiet(struct raft *raft, struct raft_peer *from,
                       const struct raft_message *message);
void raft_handle_wake(struct raft *raft, const struct raft_peer *from);

/* ---- transfer.c ---- */

/* Starts a transfer if this replica may lead no longer. */
void raft_transfer_abdicate(struct raft *raft);
void raft_transfer_beat(struct raft *raft);
void raft_transfer_drain(struct raft *raft);
void raft_handle_take_over(struct raft *raft, const struct raft_peer *from);

/* ---- writes.c ---- */

/* Call when the term or the vote has changed. */
void raft_writes_note_vote(struct raft *raft);
bool raft_writes_is_vote_durable(const struct raft *raft);
bool raft_writes_are_stalled(const struct raft *raft);
/* Removes the entries from `index` on. Another must be appended there before the next drain. */
void raft_writes_truncate(struct raft *raft, uint64_t index);
struct raft_write raft_writes_drain(struct raft *raft);

/* ---- fetch.c ---- */

/* Entries from `index` on, out of memory or the last fetch; none if they have to be fetched. */
struct raft_batch raft_fetch_view(const struct raft *raft, uint64_t index);
void raft_fetch_release_lent(struct raft *raft);
struct raft_fetch raft_fetch_drain(struct raft *raft);
