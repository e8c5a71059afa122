/* Judges whether one group can do without some nodes. Pure: the asking is in admin_stopping.c. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "flotilla/v1/admin.pb-c.h"
#include "groups/raft/config.h"
#include "groups/routing/directory.h"

struct node_set {
    const uint64_t *ids;
    size_t count;
};

bool node_set_has(struct node_set set, uint64_t node_id);

struct stop_verdict {
    Flotilla__V1__Risk risk; /* Unspecified if there is none. */
    size_t quorum;           /* Zero if no leader answered. */
    uint64_t remaining_node_ids[RAFT_MAX_VOTERS];
    size_t remaining_count;
};

/* `status` may be NULL, and proves nothing unless it is a leader's. The nodes in `going` are
 * silent, or about to stop in any case. */
struct stop_verdict stop_judge_group(const Flotilla__Peer__V1__ReplicaStatus *status,
                                     const struct directory_plan *plan, struct node_set named,
                                     struct node_set going);
