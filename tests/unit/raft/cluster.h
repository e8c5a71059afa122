/* One Raft group in memory, with a clock, disks and a network that the test controls.
 * Messages go through the real encoding, and safety is checked after every step. */
#pragma once

#include "groups/raft/raft.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"

/* Node ids. A replica's id is its node's plus REPLICA_ID_OFFSET. */
enum { A = 1, B, C, D, E, MAX_NODES = 7, REPLICA_ID_OFFSET = 100 };

enum { HEARTBEAT_MS = 100, ELECTION_MIN_MS = 1000, ELECTION_MAX_MS = 2000, QUIET_AFTER_MS = 3000 };

struct unsynced_write {
    struct raft_write write;
    struct raft_entries entries;
};

struct disk {
    struct raft_config *config; /* At the base. */
    struct raft_base base;
    struct raft_hard_state hard_state;
    struct raft_entries entries; /* Those after the base. */
    VECTOR(struct unsynced_write) unsynced;
    uint64_t applied_index;
    size_t hard_state_writes;
};

struct node {
    struct raft *raft; /* NULL while it is down. */
    struct disk disk;
    int64_t drift_ppm; /* Of its clock. Set it before time passes. */
    bool holds_syncs;
    bool holds_applies;
    bool holds_fetches;
    bool thinks_silent[MAX_NODES + 1];
    uint64_t next_tick_ms;
    uint64_t handed_index;
    uint64_t applied_index;
    struct raft_fetch fetch;
    size_t fetch_count;
    /* The latest read, and what had been committed anywhere when each began. */
    uint64_t read_number;
    VECTOR(uint64_t) read_floors;
    uint64_t ready_number;
    uint64_t ready_index;
    size_t entries_received;
    size_t snapshots_installed;
};

struct packet {
    int from;
    int to;
    enum raft_message_type type;
    uint64_t due_ms;
    struct buffer bytes;
};

struct link {
    uint32_t lost_types; /* See TYPE() and ALL_TYPES. */
    uint32_t held_types;
};

#define TYPE(type) (1U << (type))
#define ALL_TYPES UINT32_MAX

struct cluster {
    struct raft_tuning tuning;
    struct rng rng;
    uint64_t now_ms;
    int size;
    struct raft_config *origin;
    bool holds_snapshots;
    bool replicated;
    struct node nodes[MAX_NODES + 1];
    struct link links[MAX_NODES + 1][MAX_NODES + 1];
    VECTOR(struct packet) packets;
    uint64_t loss_percent;
    uint64_t repeat_percent;
    uint64_t max_delay_ms;
    size_t sent[RAFT_LAST_MESSAGE_TYPE + 1];
    size_t sent_count;

    VECTOR(uint64_t) applied_chains; /* By index, from 1. */
    VECTOR(int) leaders;             /* By term, from 0. */
    uint64_t commit_index;           /* The highest seen. */
};

/* All replicas are started, in term 1 with a vote for A, and none leads. */
struct cluster *cluster_create(int voters, int learners, uint64_t seed);
struct cluster *cluster_create_timed(int voters, int learners, uint64_t seed,
                                     struct raft_timing timing);
/* A leads, and its first entry is applied everywhere. */
struct cluster *cluster_create_led(int voters, int learners);
/* Likewise, and the group is quiet. */
struct cluster *cluster_create_quiet(int voters, int learners);
/* Starts the replicas of a new group again, under the replicated policy. */
void cluster_make_replicated(struct cluster *cluster);
void cluster_destroy(struct cluster *cluster);

/* What the node's own clock shows. Unless it drifts, that is `now_ms`. */
uint64_t cluster_read_clock(const struct cluster *cluster, int id);
/* When the node's clock will show `clock_ms`. */
uint64_t node_find_true_ms(const struct node *node, uint64_t clock_ms);

/* Starts an empty replica on the next node, and returns that. It is not yet a member. */
int cluster_add_node(struct cluster *cluster);
void cluster_start(struct cluster *cluster, int id);
/* Loses all that was not synced. */
void cluster_crash(struct cluster *cluster, int id);
void cluster_cut(struct cluster *cluster, int one, int other);
void cluster_isolate(struct cluster *cluster, int id);
void cluster_heal(struct cluster *cluster);
/* The node was last heard just now. */
void cluster_report(struct cluster *cluster, int to, int about, enum raft_node_event event);
void cluster_report_to_all(struct cluster *cluster, int about, enum raft_node_event event);
/* Tells a core with new members which nodes are silent, as the host does. */
void cluster_repeat_silences(struct cluster *cluster, int id);

void cluster_drain(struct cluster *cluster, int id);
/* Completes the oldest write, if there is one. */
void cluster_sync_one(struct cluster *cluster, int id);
/* Does all that can be done without time passing. */
void cluster_settle(struct cluster *cluster);
void cluster_run(struct cluster *cluster, uint64_t duration_ms);
/* Runs until a node other than `except` leads, and returns it. Fails after `limit_ms`. */
int cluster_await_leader(struct cluster *cluster, int except, uint64_t limit_ms);

enum raft_result cluster_try_propose(struct cluster *cluster, int id, size_t size);
/* Proposes, settles and returns the index. */
uint64_t cluster_write(struct cluster *cluster, int id);
void cluster_campaign(struct cluster *cluster, int id);
void cluster_read(struct cluster *cluster, int id);
bool cluster_is_read_ready(const struct cluster *cluster, int id);
/* Whether the node would serve a lease read, and if so checks that it may. */
bool cluster_read_under_lease(struct cluster *cluster, int id);

enum standing { ABSENT, LEARNER, VOTER };
enum standing find_standing(const struct raft_config *config, int id);
enum raft_result cluster_try_change(struct cluster *cluster, int leader, int id,
                                    enum standing standing);
/* Proposes and settles. */
void cluster_change(struct cluster *cluster, int leader, int id, enum standing standing);
/* Fills in the generation. */
enum raft_result cluster_try_timing(struct cluster *cluster, int leader, struct raft_timing timing);

/* Trims all that is applied. */
void cluster_trim(struct cluster *cluster, int id);
/* Offers the sender's log base as a snapshot. Unless `holds_snapshots` is set, this happens by
 * itself when a leader asks for it. Returns whether it was installed. */
bool cluster_send_snapshot(struct cluster *cluster, int from, int to);
/* Hands over a made-up message, filling in the replica ids. */
enum raft_result cluster_inject(struct cluster *cluster, int from, int to,
                                struct raft_message message);

struct raft_status cluster_status(const struct cluster *cluster, int id);
/* As `leader` sees the member. */
struct raft_member_status cluster_member(const struct cluster *cluster, int leader, int id);
/* Whether every running replica is. */
bool cluster_is_quiet(const struct cluster *cluster);
/* A command that follows `previous`, or with NULL starts a log. */
struct raft_entry *make_entry(const struct raft_entry *previous, uint64_t term, struct slice body);
