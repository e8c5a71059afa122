/* A leader's care for its group's configuration: it works towards the catalog's plan, keeps the
 * quota's alarm, and tells the catalog what has committed. The catalog's own leader also reminds
 * survivors that missed its recovery.
 *
 * It remembers nothing that matters, so any later leader carries on. One whose copy of the catalog
 * is behind may take a step that the newest plan does not want, and a later step undoes that. */
#pragma once

#include "groups/raft/raft.h"

struct replica;

struct steward {
    /* Of a configuration that the catalog has, or is being sent. A recovery of the catalog may lose
     * it, but also renews every plan, which makes a later one. */
    uint64_t reported_index;
    uint64_t report_allowed_ms;
    uint64_t transfer_allowed_ms;
    uint64_t reminder_allowed_ms;
};

/* For a leader, before each drain. Returns when to call again if nothing happens first. */
uint64_t steward_review(struct replica *replica, const struct raft_status *status);

/* Tells a core that is new, or whose members have changed, which of their nodes are silent. */
void replica_adopt_config(struct replica *replica);
