/* One loop's share of a node: its replicas, and the way to every other group.
 *
 * A host is single-threaded. Inputs only mark work; host_run_turn() does it, so all that arrived
 * together shares one log batch, one frame a peer and one job for the state worker. Group G's
 * replica belongs to loop G % loop_count, and loops reach each other as they reach other nodes. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/host/platform.h"
#include "groups/host/snapshots/tuning.h"
#include "groups/machines/machine.h"
#include "groups/raft/raft.h"

enum { HOST_MAX_LOOPS = 256 };

struct host_tuning {
    struct raft_tuning raft;
    /* Paces what belongs to no one group: node heartbeats, and attempts at requests. */
    struct raft_timing timing;
    struct snapshot_tuning snapshots;
    uint64_t node_silent_ms; /* Without a heartbeat, after which a node counts as silent. */
    uint64_t log_stuck_ms;   /* A log write this slow stops the node's heartbeats. */
    uint64_t state_stuck_ms; /* So does one step of a state worker, whose leaders then hand over. */
    uint64_t flush_interval_ms; /* Between a change and the flush that lets the log be trimmed. */
    uint64_t min_trim_entries;  /* Range deletes slow reads, so a log is trimmed in steps. */
    size_t max_ticks_per_slice; /* Of 10 ms: see pacing.h. Above zero. */
    size_t share_bytes; /* Of one group's entries on their way: see proposals.h. Above zero. */
    uint64_t large_write_bytes_per_second; /* Bounds the pauses of proposals.h. Above zero. */
    size_t row_cache_bytes;
    size_t flush_gathered_bytes; /* Of state changes in memory: so many start a flush, */
    size_t max_gathered_bytes;   /* and with so many the worker stops to write them down. */
    size_t max_request_bytes;    /* Of all requests in progress; beyond it, OVERLOADED. */
    /* Of entries on their way to the disk, and to the worker. Beyond either, none is appended. */
    size_t max_unsynced_bytes;
    size_t max_unapplied_bytes;
    /* Less free disk space raises an alarm, and a quarter more clears it. */
    uint64_t min_free_bytes;
    uint64_t scrub_interval_ms;      /* Between the scrubs of a group. Zero starts none. */
    uint64_t scrub_bytes_per_second; /* Of what scrubs read on this loop. Above zero. */
};

struct host_tuning host_get_default_tuning(void);

struct host_activity {
    uint64_t group_id;
    bool leading;
    uint64_t term;       /* The one that it leads, or zero. */
    uint64_t item_count; /* See machine_summary. */
    uint64_t item_bytes;
    uint64_t request_count; /* Reads and writes that this replica took within the period. */
    uint64_t period_ms;     /* Above zero. */
};

struct host_observer {
    /* The catalog's announcements: see machine_context. */
    void (*hear)(struct host_observer *observer, struct slice notice);
    /* May be NULL, and may submit requests. Called from a turn of the group's loop: when a replica
     * leads and knows its sizes, and when it no longer leads. In between, once a second while it
     * has requests or its sizes change, and lastly with no requests. Never for an idle group. */
    void (*hear_activity)(struct host_observer *observer, const struct host_activity *activity);
    /* May be NULL, and may submit requests. Answers a Control.question, on the group's loop. */
    void (*answer)(struct host_observer *observer, struct slice question, struct buffer *answer,
                   struct status *status);
};

/* What it points to outlives the host. */
struct host_options {
    struct platform *platform;
    struct log_store *log_store;
    struct engine *state_engine;
    struct spool_store *spools;
    struct host_observer *observer;
    /* NULL for machine_find_type(). The simulator wraps the machines to watch them. */
    const struct machine_type *(*find_machine)(Flotilla__Disk__V1__GroupKind kind);
    struct host_tuning tuning;
    uint32_t payload_version; /* The latest that this build can follow. */
    uint64_t node_id;
    size_t loop;
    size_t loop_count;
};

/* Loads this loop's stored replicas. It blocks, so call it before the loop serves. */
struct host *host_create(const struct host_options *options);

/* Ends every request with CLOSED or OUTCOME_UNKNOWN, and submits the last write, which clears the
 * replicas' marks. Then it starts no more writes or jobs. */
void host_close(struct host *host);

/* Call after host_close(), once every job has finished. Writes the gathered state down. */
void host_destroy(struct host *host);

/* ---- Inputs from the platform. Run a turn after them. ---- */

/* Safe on any bytes. `from_node_id` comes from the connection, never from the frame. */
void host_receive_frame(struct host *host, uint64_t from_node_id, struct slice bytes);

/* The same for a connection whose key the catalog has not pinned: see host_introduce_node(). */
void host_receive_introduced_frame(struct host *host, uint64_t from_node_id, struct slice bytes);

/* This loop's batch of this number, and all before it, are synced. */
void host_report_durable(struct host *host, uint64_t batch_number);

/* This loop's link to the node broke, so replies to what was sent on it may never come. */
void host_report_link_lost(struct host *host, uint64_t node_id);

/* Does all pending work, and returns when the next turn is due if no input comes first. */
uint64_t host_run_turn(struct host *host);

/* ---- What the catalog says. Each loop is told everything; repeats are harmless. ---- */

/* Both ignore a record that is older than one which they were given before. */

/* A retired or denied node counts as silent, and nothing of its is heard. */
void host_set_node(struct host *host, const Flotilla__Disk__V1__CatalogNode *node);

/* Makes the group reachable. Creates this node's replica if the committed configuration has one,
 * and deletes one that it has removed. A leader here works towards the plan. */
void host_set_group(struct host *host, const Flotilla__Disk__V1__CatalogGroup *record);

/* Entries are proposed in this version. Stops the process if the build cannot follow it. */
void host_set_cluster_version(struct host *host, uint32_t version);

/* Not from the catalog: the platform vouches for a node that this one's catalog is too old to have.
 * Until host_set_node(), it is heard only in the catalog's group, and so can bring that up to date.
 */
void host_introduce_node(struct host *host, uint64_t node_id);

/* The catalog has committed the removal: deletes the replica and all that it stored. */
void host_remove_group(struct host *host, uint64_t group_id);

/* Every living group with an id below this one has been added, so a stored replica of any other was
 * removed just before a crash. Call once, after the catalog's first announcements. */
void host_remove_unlisted_groups(struct host *host, uint64_t next_group_id);

/* ---- Requests ---- */

enum host_request_kind {
    HOST_WRITE = 1,      /* The payload is a command. Served by the leader. */
    HOST_READ = 2,       /* A query, linearizable. Served by any replica, this node's if it can. */
    HOST_STALE_READ = 3, /* A query of whatever any replica has applied. */
    HOST_CONTROL = 4, /* A flotilla.peer.v1.Control. One that is damaged gives LINEAGE_MISMATCH. */
    HOST_LEADER_CONTROL = 5, /* The same, for the leader. */
    HOST_HASH = 6, /* Commits an entry at which every replica hashes its state. No payload. */
    HOST_LEASE_READ =
        7, /* A HOST_READ for the leader, which needs no round while it has a lease. */
    /* A stale read that first waits, for up to `hold_ms`, until the replica has applied more than
     * `after.index`, in any term. It neither wakes a quiet group nor counts as load. */
    HOST_FOLLOW = 8,
    /* A flotilla.peer.v1.SurvivorOrder for the node that is named, in whatever lineage it is. */
    HOST_SURVIVOR = 16,
};

struct host_reply {
    /* From the machine, or: NO_QUORUM, NOT_LEADER, CLOSED, OVERLOADED and STALE_ROUTE (no such
     * group) if certainly nothing was appended; OUTCOME_UNKNOWN; ENTRY_SUPERSEDED for `after`. */
    const struct status *status;
    struct slice body;
    struct lineage lineage;
    struct position position; /* See machine_result. */
    uint64_t leader_node_id;  /* As far as the replica that answered knows; may be zero. */
    /* An earlier attempt at this write may yet commit, so a refusal inside `body` that was not
     * recorded under a request id proves nothing. */
    bool after_lost_attempt;
    /* These two come with any replica's answer, even if the machine refused. */
    bool in_touch;     /* With a leader, so it would have heard of later entries. */
    uint64_t clock_ms; /* The group's. */
};

/* The reply is borrowed for the call, which may submit more requests. */
typedef void host_reply_handler(void *context, const struct host_reply *reply);

struct host_request {
    enum host_request_kind kind;
    uint64_t group_id;
    /* A read with an empty payload asks the machine nothing, and only reports the position. */
    struct slice payload;
    /* Unless zero, only this node's replica may answer. A silent node gives NO_QUORUM at once. So
     * does a control's refusal, if that replica has left the group meanwhile. */
    uint64_t node_id;
    /* Unless zero, a read first waits until this entry is applied. */
    struct position after;
    uint64_t hold_ms; /* For HOST_FOLLOW. Leave time after it, before the deadline. */
    /* A write that takes effect once however often it is sent: it carries request ids. */
    bool repeatable;
    /* A write that gets NO_SPACE during an alarm of the group, or of a member's disk. */
    bool adds_data;
    /* A write that is synced by a majority under either policy, since other groups build on it. */
    bool needs_sync;
    uint64_t deadline_ms; /* On the platform's clock. */
    host_reply_handler *on_reply;
    void *context;
};

static inline void host_ignore_reply(void *context, const struct host_reply *reply)
{
    (void)context;
    (void)reply;
}

/* Copies the request. It is forwarded if need be, waits through elections, and is answered exactly
 * once, by its deadline, and never from inside this call. */
void host_submit(struct host *host, const struct host_request *request);

/* Calls `handler` exactly once, from a turn: at `due_ms`, or with `closed` when the host closes. */
typedef void host_later_handler(void *context, bool closed);
void host_call_later(struct host *host, uint64_t due_ms, host_later_handler *handler,
                     void *context);
/* The same, as the next turn begins. The handler must not ask again without end. */
void host_call_soon(struct host *host, host_later_handler *handler, void *context);

/* ---- Stopping and looking ---- */

/* From now on this loop's replicas hand leadership away and start no election. */
void host_hand_over(struct host *host);

/* Whether a group that has another live voter still waits for a successor to this node. */
bool host_has_leadership_to_give(const struct host *host);

/* This node always is. */
bool host_is_node_live(const struct host *host, uint64_t node_id);

/* What a node's last heartbeat said; all zero before the first. Works for this node too. */
struct node_report {
    bool stopping;
    uint32_t payload_version;
    uint64_t alarm_id; /* Unless zero, its disk is low on space. */
    uint64_t free_bytes;
};

static inline bool node_report_was_heard(struct node_report report)
{
    return report.payload_version != 0;
}

struct node_report host_get_node_report(const struct host *host, uint64_t node_id);
