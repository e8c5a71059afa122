/* Trims logs behind the flushed state.
 *
 * The state store has no write-ahead log but the Raft log, so an entry may go only once a flush has
 * covered it. It goes when every member holds it; or, if the flush before the last covered it too,
 * when the group or the loop has used up its slack. A member that lacks it then needs a snapshot.
 */
#pragma once

#include "base/containers.h"
#include "groups/host/timers.h"
#include "groups/raft/raft.h"

struct host;
struct replica;

/* One loop's. */
struct trims {
    TAILQ_HEAD(, replica) keepers; /* Those with counted bytes, the longest unchanged first. */
    uint64_t counted_bytes;
};

/* One replica's. Bytes are those of state_mark. */
struct trim_state {
    struct raft_base base;
    uint64_t base_bytes;
    struct raft_base settled; /* Flushed a while ago, so members have had time to get it. */
    uint64_t settled_bytes;
    uint64_t counted_bytes; /* Flushed and not trimmed, as counted against the loop's slack. */
    bool evicted;           /* The loop wants what is settled back. */
    uint64_t asked_index;   /* Until the base is here, even the smallest trim is due. */
    uint64_t dropped_bytes; /* Of a log group's records, since their room was last reclaimed. */
    struct timer hold;      /* Set for as long as a transfer holds the log. */
    uint64_t catch_up_sum;  /* Of the positions of members that are behind, during a hold. */
    TAILQ_ENTRY(replica) link;
};

/* The log now starts after `base`, and nothing is known to be flushed. */
void trims_reset(struct replica *replica, const struct raft_base *base);

/* A flush has ended. Call it before moving any replica's `flushed` mark. */
void trims_enforce_loop_slack(struct host *host);

/* Moves the replica's `flushed` mark. */
struct state_mark;
void trims_report_flushed(struct replica *replica, const struct state_mark *mark);

/* For a transfer: holds the log for at least this long, within hold_bytes. A leader then holds it
 * for as long as a member that is behind gets on. */
void trims_hold(struct replica *replica, uint64_t duration_ms);

/* Trims as far as is allowed, and worth a range delete. */
void trims_review(struct replica *replica, const struct raft_status *status);
