/* The entry points of the Raft core: inputs go in, and the work that they cause is drained.
 *
 * There is no clock, disk or socket here, so equal inputs replay an equal run. Only the thread that
 * owns the replica calls, nothing blocks or calls back, and `now_ms` never falls. Arguments are
 * borrowed for the call; the core retains the entries that it keeps. */
#pragma once

#include "groups/common/identity.h"
#include "groups/raft/config.h"
#include "groups/raft/entry.h"
#include "groups/raft/message.h"

#define RAFT_NEVER UINT64_MAX

/* Shared by all replicas of a loop, which it outlives. */
struct raft_tuning {
    uint64_t quiet_after_ms; /* Without a request, once everyone live has caught up. */
    bool quiet_at_once;      /* Do not wait for that. It may change at any time. */
    /* Sent to one follower and not yet acknowledged. Bytes are raft_entry_get_bytes(), and one more
     * entry always fits in a byte bound that is not yet reached. */
    size_t window_bytes;
    size_t window_entries;
    size_t max_append_bytes;    /* In one message. */
    size_t max_unapplied_bytes; /* Beyond this a leader refuses proposals. */
    size_t max_unsynced_bytes;  /* Beyond this a follower drops appends: keep it above a window. */
    size_t max_apply_bytes;     /* Handed out and not yet reported applied. */
    size_t max_cached_bytes;    /* Committed, durable entries kept in memory for slow followers. */
    /* Under the replicated policy: with more than this unsynced, a replica acknowledges and applies
     * only what it has synced. */
    size_t max_held_bytes;
};

/* The entry that the log's first one follows; all zero for a new group. */
struct raft_base {
    uint64_t index;
    uint64_t term;
    uint64_t chain;
    uint64_t clock_ms;
};

struct raft_hard_state {
    uint64_t term;
    uint64_t voted_for;
    uint64_t commit_index;
    bool marked; /* It may have acknowledged more than its log holds. */
};

struct raft_options {
    const struct raft_tuning *tuning;
    uint64_t replica_id;
    uint64_t seed; /* For timeouts and read nonces: new at each start. */
    /* In force at the base. A replica that was added later is not in it. */
    const struct raft_config *config;
    struct raft_base base;
    struct raft_hard_state hard_state;
    uint64_t applied_index; /* At least base.index. */
    /* The group's history starts at a base that this replica lacks, and no log has entry 1. So it
     * votes, but never leads and takes no entries; a new core must replace it. */
    bool empty;
    bool replicated; /* The policy: a majority's memory commits an entry. See mark.c. */
    struct position lineage_start; /* Both are zero but after a recovery: see raft_freeze(). */
    bool frozen;
};

enum raft_result {
    RAFT_OK,
    RAFT_NOT_LEADER,
    RAFT_BUSY,         /* max_unapplied_bytes is reached. */
    RAFT_TRANSFERRING, /* The leader is handing over, and takes nothing until that ends. */
    RAFT_NOT_VOTER,
    RAFT_NO_QUORUM,   /* The change would leave no majority of live voters. */
    RAFT_BAD_MESSAGE, /* Under another's name, not for this replica, or impossible. No change. */
    RAFT_DIVERGED,    /* Two different entries share a term and an index: stop the replica. */
};

/* ---- Life cycle: create, restore each stored entry above the base in order, start. ---- */

struct raft *raft_create(const struct raft_options *options);
/* False if the entry does not follow the one before in index, term and chain, or holds a
 * configuration that is not sound. */
bool raft_restore_entry(struct raft *raft, struct raft_entry *entry);
/* False if the log ends before the applied or the commit index, or in a term after the hard
 * state's. A sole voter campaigns at once. */
bool raft_start(struct raft *raft, uint64_t now_ms);
void raft_destroy(struct raft *raft);

/* A new group's replicas all start in term 1 with a vote for its first member, so that one may lead
 * without an election. Call this on it at most once ever: in the process that created the replica,
 * or ended its being empty, after that is durable. Does nothing on another member, or if the term
 * has moved on. */
void raft_lead_first_term(struct raft *raft, uint64_t now_ms);

/* ---- Inputs ---- */

/* `from_node_id` comes from the connection. The message must be from that node's replica, which
 * need not be a known member. One that a committed configuration has removed is ignored. Leases
 * rely on `now_ms` having been read after the message arrived. */
enum raft_result raft_receive(struct raft *raft, uint64_t now_ms, uint64_t from_node_id,
                              const struct raft_message *message);

/* Due at raft_output.next_tick_ms; harmless at any other time. */
void raft_tick(struct raft *raft, uint64_t now_ms);

struct raft_proposal {
    enum raft_entry_kind kind;
    uint32_t payload_version;
    uint32_t body_crc;
    uint64_t wall_ms;
    struct slice body;
    bool needs_sync; /* Under either policy, it commits only once a majority has synced it. */
};

/* On RAFT_OK the entry is at `*index`, in the current term. Otherwise nothing was appended. */
enum raft_result raft_propose(struct raft *raft, uint64_t now_ms,
                              const struct raft_proposal *proposal, uint64_t *index);

/* Appends a RAFT_ENTRY_CONFIG, which takes effect at once. `config` is sound and its index is
 * ignored. It differs from raft_get_config() by at most one voter, and a member that is new is a
 * learner. Errors: RAFT_NOT_LEADER, RAFT_TRANSFERRING, RAFT_NO_QUORUM, and RAFT_BUSY until the last
 * change and an entry of this term have committed. A leader that is left without a vote hands over
 * and steps down once that has committed. */
enum raft_result raft_propose_config(struct raft *raft, uint64_t now_ms,
                                     const struct raft_config *config, uint32_t payload_version,
                                     uint64_t wall_ms);

/* True on a leader whose lease runs at `now_ms`, which was read after the request arrived: the read
 * may be answered once `*index` is applied. Even when false, it keeps a leader awake. */
bool raft_read_under_lease(struct raft *raft, uint64_t now_ms, uint64_t *index);

/* Starts a linearizable read, in any role, and returns its number; reads between two drains share
 * one. The core keeps trying, through lost messages and elections, until raft_output.read_number
 * reaches it or raft_abandon_reads() is called. */
uint64_t raft_request_read(struct raft *raft, uint64_t now_ms);
void raft_abandon_reads(struct raft *raft);

/* The write with this number, and all before it, are synced. */
void raft_report_durable(struct raft *raft, uint64_t now_ms, uint64_t write_number);

void raft_report_applied(struct raft *raft, uint64_t index);

/* Answers a raft_fetch with one or more entries, starting at its first_index. */
void raft_supply_entries(struct raft *raft, uint64_t now_ms, const struct raft_entries *entries);

enum raft_node_event {
    RAFT_NODE_SILENT,   /* Its heartbeats stopped; the last came at heard_ms. */
    RAFT_NODE_BACK,     /* They resumed, from the same process. */
    RAFT_NODE_REBOOTED, /* They come from a new process. */
};

/* Nodes count as live until reported silent. Ignores a node without a member, so report the silent
 * ones again after config_changed. */
void raft_report_node(struct raft *raft, uint64_t now_ms, uint64_t node_id,
                      enum raft_node_event event, uint64_t heard_ms);

/* A request is waiting for a leader: a quiet follower runs its election timer again. */
void raft_wake(struct raft *raft, uint64_t now_ms);

/* Hands leadership to a voter, or with zero to the live one that is furthest along. Gives up after
 * an election timeout. Errors: RAFT_NOT_LEADER, RAFT_NOT_VOTER (also: no such live voter). */
enum raft_result raft_transfer(struct raft *raft, uint64_t now_ms, uint64_t to_replica_id);

/* Starts an election that voters heed even while they hear a leader. Error: RAFT_NOT_VOTER, also
 * while it is suspended. */
enum raft_result raft_campaign(struct raft *raft, uint64_t now_ms);

/* For a node that is stopping: the replica still votes and follows, but starts no election, and
 * clears its mark. */
void raft_stop_campaigning(struct raft *raft);

/* Forgets the log through `base`, which is applied and stored. Members behind it will need a
 * snapshot. */
void raft_trim(struct raft *raft, const struct raft_base *base);

/* ---- Recovering from a lost quorum ---- */

/* A frozen replica hears and sends nothing, so its log stays as it is. It goes on applying. */
void raft_freeze(struct raft *raft, uint64_t now_ms);
void raft_thaw(struct raft *raft, uint64_t now_ms);

/* Thaws it into a lineage whose first entry is at `start`, beyond its term and its commit index. */
void raft_follow_lineage(struct raft *raft, uint64_t now_ms, struct position start);
/* Right after that, on the one whose log ends just before: appends that RAFT_ENTRY_CONFIG. */
void raft_begin_lineage(struct raft *raft, const struct raft_proposal *proposal);

enum { RAFT_OUTLINE_TERMS = 32 };

struct raft_outline {
    struct raft_base last;
    uint64_t commit_term;
    bool may_lead;
    /* The newest first, and back to that of the commit index if there is room. */
    struct position term_starts[RAFT_OUTLINE_TERMS];
    size_t term_count;
};

struct raft_outline raft_get_outline(const struct raft *raft);

/* ---- Outputs ---- */

/* To be stored atomically and in order, then reported with raft_report_durable(). */
struct raft_write {
    uint64_t number; /* Zero if there is nothing to write. */
    bool has_hard_state;
    struct raft_hard_state hard_state;
    /* Unless zero, stored entries from entries[0]'s index through this one are deleted first. */
    uint64_t truncate_through_index;
    struct raft_entry *const *entries;
    size_t entry_count;
};

/* Committed, durable entries that are no longer in memory. One fetch is open at a time, and the log
 * is not trimmed meanwhile. */
struct raft_fetch {
    uint64_t first_index; /* Zero if nothing is to be fetched. */
    uint64_t last_index;
    size_t max_bytes;
};

struct raft_output {
    struct raft_write write;
    /* Safe to send at once: each vote and acknowledgement was held until it was durable. */
    const struct raft_message *messages;
    size_t message_count;
    /* The next entries to apply: committed, and durable on this node. Under the replicated policy
     * they may be beyond durable_index, and what comes of them must not be stored before they are.
     */
    struct raft_entry *const *committed;
    size_t committed_count;
    struct raft_fetch fetch;
    /* Reads numbered up to read_number may be answered once read_index is applied. */
    uint64_t read_number;
    uint64_t read_index;
    uint64_t next_tick_ms; /* RAFT_NEVER while quiet. */
    bool config_changed;   /* By an append or a truncation, since the last drain. */
};

/* Hands over the work of all inputs since the last drain, so that they share one write and one
 * message a follower. What `out` points to is valid until the next call that changes `raft`. */
void raft_drain(struct raft *raft, uint64_t now_ms, struct raft_output *out);

/* ---- Looking ---- */

enum raft_role { RAFT_FOLLOWER, RAFT_PRE_CANDIDATE, RAFT_CANDIDATE, RAFT_LEADER };

struct raft_status {
    enum raft_role role;
    bool quiet;
    bool transferring;
    /* It leads, has agreed to be quiet, or hears its leader and gets the entries that it lacks.
     * After an election timeout it must first have those that it then hears to be committed. */
    bool in_touch;
    bool marked;
    /* It started with the mark, and neither votes nor counts until a leader has reinstated it. */
    bool suspended;
    bool fenced; /* So many voters are suspended that the rest are no majority. */
    uint64_t term;
    uint64_t voted_for;
    uint64_t leader_node_id; /* Zero if no leader is known. */
    uint64_t base_index;
    uint64_t last_index;
    uint64_t durable_index;
    uint64_t commit_index;
    /* No member needs the log up to here, as far as a leader has said. At least the base, to which
     * it may fall with a new member or a new leader. */
    uint64_t held_by_all_index;
    size_t unapplied_bytes; /* Of the entries in memory. */
    size_t member_count;
};

struct raft_member_status {
    struct raft_member member;
    bool suspended; /* By its last message. */
    /* Only a leader knows the rest. */
    uint64_t match_index;
    uint64_t next_index;
    bool probing;
    bool live; /* It is not silent or suspended, and has answered lately or agreed to be quiet. */
    bool caught_up; /* Live, and so close behind that counting on it would hold no write up. */
    /* It answers, and has shown that its log ends before the base. The leader goes on probing, and
     * so notices when a snapshot has been installed. */
    bool needs_snapshot;
};

/* Cheap: called on every request. */
struct raft_status raft_get_status(const struct raft *raft);
struct raft_member_status raft_get_member(const struct raft *raft, size_t position);

/* The latest in the log, committed or not. Both last until the next call that changes `raft`. */
const struct raft_config *raft_get_config(const struct raft *raft);
/* The one in force at an index from the base through the last entry. */
const struct raft_config *raft_get_config_at(const struct raft *raft, uint64_t index);

/* Whether a committed entry is in the log or before its base, so that a snapshot there is no use.
 */
bool raft_holds_committed(const struct raft *raft, uint64_t index, uint64_t term);

/* The group's clock, on which leases, request ids and retention run. It starts at zero and never
 * runs faster than real time, whatever wall clocks do: a replica counts on from the last value that
 * a leader told it, or after a restart from its last entry, on its own monotonic clock. */
uint64_t raft_read_clock(const struct raft *raft, uint64_t now_ms);
