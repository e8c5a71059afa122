/* Brings a replica that is behind its leader's log up to date with a copy of the state.
 *
 * The sender spools a cut of its state (stream.h) and offers it (sending.h). The receiver spools
 * and verifies it (receiving.h), and only then replaces its replica's state and log (install.h). A
 * snapshot holds only what is committed, so any replica's is as good as the leader's. Frames may be
 * lost, repeated or overtaken; the sender's timer makes up for that, and for restarts. */
#pragma once

#include "base/containers.h"
#include "base/slice.h"

struct group;
struct host;
struct replica;

/* What has happened on this loop since the process started. */
struct snapshot_counts {
    uint64_t made;
    uint64_t sent_bytes;
    uint64_t abandoned; /* Stalled, or refused for good. */
    uint64_t too_large;
    uint64_t resumed; /* Offers answered with an offset above zero. */
    uint64_t refused_busy;
    uint64_t refused_no_space;
    uint64_t refused_damaged;
    uint64_t installed;
    uint64_t redone;       /* Installs that a restart found unfinished. */
    uint64_t forced_trims; /* Of entries that a member still lacked. */
    uint64_t filled;       /* Children of splits that needed no snapshot: see filling.h. */
    uint64_t not_filled;   /* Those whose parent here was past the hand-over. */
};

/* Small snapshots have places of their own, so that thousands need not wait for a few large. */
enum snapshot_class { SNAPSHOT_SMALL, SNAPSHOT_LARGE, SNAPSHOT_CLASS_COUNT };

struct snapshots {
    LIST_HEAD(, outgoing) outgoing;
    TAILQ_HEAD(, outgoing) queues[SNAPSHOT_CLASS_COUNT];
    size_t sending_counts[SNAPSHOT_CLASS_COUNT];
    size_t receiving_counts[SNAPSHOT_CLASS_COUNT];
    uint64_t paced_until_us; /* When the rate has paid for all that is booked. */
    struct snapshot_counts counts;
};

/* Before the replicas are loaded. */
void snapshots_init(struct host *host);

/* After they are loaded: keeps the spools that a receiver can go on with, and deletes the rest. */
void snapshots_sort_spools(struct host *host);

/* Ends all that the replica sends, receives, installs or copies. No synced record may name a spool,
 * unless the host is closed. Jobs that are out still point to the replica. */
void snapshots_stop(struct replica *replica);

/* The host is closed and no job is out. Call it before the replicas are freed. */
void snapshots_free(struct host *host);

/* Takes a SnapshotMessage; safe on any bytes. `group` is NULL unless id and lineage are known. */
void snapshots_receive(struct host *host, const struct group *group, uint64_t from_node_id,
                       struct slice bytes);

/* After each drain: starts a transfer to each member that needs one, and trims the log. */
void snapshots_review(struct replica *replica);

/* Of the spool on its way to a member. All zero if there is none, or while it is being made. */
struct snapshot_progress {
    uint64_t sent_bytes;
    uint64_t total_bytes;
};

struct snapshot_progress snapshots_get_progress(const struct replica *replica,
                                                uint64_t member_replica_id);
