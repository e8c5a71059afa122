/* One group's presence on this node: a Raft core, its stored log, and its state machine. */
#pragma once

#include "groups/host/activity.h"
#include "groups/host/applier.h"
#include "groups/host/events.h"
#include "groups/host/pacing.h"
#include "groups/host/steward.h"
#include "groups/host/tasks.h"
#include "groups/host/trims.h"

/* A point in the applied state: the last entry in it, and what the machine said there. */
struct state_mark {
    struct raft_base entry;
    uint64_t applied_bytes; /* Of entries, since its core started, and of those stored then. */
    struct machine_summary summary;
};

/* It is freed only after passing through the log writer and every job lane (removal.h), so work
 * that is under way may point to it. */
struct replica {
    struct host *host;
    struct group *group;
    uint64_t id;
    struct raft *raft; /* NULL while it installs a snapshot, and once it has stopped. */
    bool diverged;     /* That is why it stopped. */
    bool opened;       /* Its machine, since its core started: `applied` has a summary. */
    bool warned;       /* Of a bad message: once is enough. */
    struct log_id log;
    Flotilla__Disk__V1__GroupKind kind;
    struct buffer origin;     /* A packed GroupOrigin. */
    uint64_t parent_group_id; /* From there, as is its policy. */
    bool replicated;
    bool empty;              /* The child of a split, without a state so far: see filling.h. */
    uint64_t recovery_count; /* Both from the origin too. */
    struct position lineage_start;
    bool frozen; /* See recovery.h. */
    uint64_t freeze_attempt;
    uint64_t freeze_new_epoch;
    unsigned unsynced_order_count;

    struct timer timer;
    struct pacing_place pacing;
    uint64_t news_number; /* The last news of nodes that its core was told: see peers.h. */
    bool stirred;
    TAILQ_ENTRY(replica) stirred_link;
    struct tasks tasks;
    struct steward steward;
    struct activity activity;
    struct event_log events;

    uint64_t leader_term;      /* The last term in which it led. */
    uint64_t ticks_allowed_ms; /* No tick is proposed before this. */
    uint64_t tick_index;       /* The last one proposed in leader_term. */
    uint64_t stored_commit_index;

    /* Entries move through these four in order. */
    struct position handed; /* To the state worker. */
    struct state_mark applied;
    struct state_mark flushing;
    struct state_mark flushed;
    bool awaits_flush;

    uint64_t floor_index; /* The first entry stored. */
    struct trim_state trim;
    unsigned log_readers; /* Jobs reading the stored log, which is not trimmed meanwhile. */
    bool being_removed;
    bool purged; /* Its state and its log are deleted; only the tombstone is left. */

    LIST_HEAD(, outgoing) outgoing; /* Snapshots: see snapshots/snapshots.h. */
    struct incoming *incoming;
    struct install *install;
    struct filling *filling;

    struct examination *examination; /* Scrubs: see scrub/scrub.h. */
    struct quarantine *quarantine;
    uint64_t copied_from_id; /* See ReplicaRecord. */

    struct state_hashes *hashes; /* NULL until one is taken. */
    struct applier applier;      /* The state worker's alone. */
};

/* Makes and stores a new replica. One that was added later is not in its own configuration. */
void replica_create(struct host *host, struct group *group,
                    const Flotilla__Disk__V1__GroupOrigin *origin, uint64_t replica_id);

/* Blocks. Stops the process if what is stored does not fit together. */
void replica_load_all(struct host *host);

/* Stops the process if this build cannot follow the entry. Any thread. */
void replica_require_version(const struct replica *replica, const struct raft_entry *entry);

/* Starts a new core, and opens the machine, on a state and a log that both end at `base`. */
void replica_restart(struct replica *replica, const Flotilla__Disk__V1__LogBase *base,
                     struct raft_hard_state hard_state);

/* Stops taking part in the group and ends its tasks, but keeps what is stored. */
void replica_halt(struct replica *replica);

/* It is halted, and its applier is closed. */
void replica_free(struct replica *replica);

void replica_keep_origin(struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin);
Flotilla__Disk__V1__GroupOrigin *replica_unpack_origin(const struct replica *replica,
                                                       struct arena *arena);

/* With the configuration in force there, which takes a core. */
Flotilla__Disk__V1__LogBase *replica_describe_base(const struct replica *replica,
                                                   const struct raft_base *base,
                                                   struct arena *arena);

/* Adds its record, with its floor, to the turn's log batch. See ReplicaRecord.installing. */
void replica_store_record(struct replica *replica, const Flotilla__Disk__V1__LogBase *base,
                          struct slice installing);

/* ---- Running; all but replica_stir() need a `raft`. ---- */

/* The same as replica_store_record(), with the base that its log has now. */
void replica_store_record_anew(struct replica *replica);

/* Has its output drained in this turn. Call it after every input to its core. */
void replica_stir(struct replica *replica);

void replica_drain(struct replica *replica);
void replica_take_timer(struct host *host, struct timer *timer);
void replica_wake(struct replica *replica);
void replica_receive(struct replica *replica, uint64_t from_node_id,
                     const struct raft_message *message);

/* Fills in the proposal's time. Also RAFT_BUSY while the node's log is too far behind. */
enum raft_result replica_propose(struct replica *replica, struct raft_proposal proposal,
                                 struct position *entry);

/* The voter to hand over to when this node stops or is stuck, or zero. */
uint64_t replica_choose_successor(const struct replica *replica);
