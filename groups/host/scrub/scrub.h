/* Finds replicas whose stored log or state has gone bad, and has them rebuilt.
 *
 * Once an interval a group's leader runs a comparison (comparison.h), for which every replica
 * hashes its state and reads its log at a bounded rate (examination.h). One that a majority shows
 * to be wrong (findings.h) stops, and asks that majority for a snapshot (quarantine.h). The catalog
 * keeps the alarm. */
#pragma once

#include "base/slice.h"
#include "base/vector.h"
#include "groups/host/timers.h"

struct group;
struct replica;

struct scrub {
    /* The interval is cut into slots, and each group has one. */
    uint64_t slot;
    uint64_t slot_end_ms;
    struct timer timer;
    VECTOR(uint64_t) due_group_ids; /* Of this slot. */
    struct comparison *comparison;  /* One at a time; NULL between them. */
    uint64_t paid_until_us;         /* When the rate has paid for all that was read. */
};

void scrub_init(struct host *host);
void scrub_free(struct host *host);

/* Takes a ScrubMessage; safe on any bytes. `group` is NULL unless id and lineage are known. */
void scrub_receive(const struct group *group, uint64_t from_node_id, struct slice bytes);

/* The replica is halting: ends its examination, and any comparison that it runs. */
void scrub_stop(struct replica *replica);

/* A comparison has ended, so the next may begin. */
void scrub_go_on(struct host *host);
