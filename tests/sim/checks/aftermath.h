/* What must hold of a cluster that has been recovered, as its running replicas show it. */
#pragma once

#include "groups/routing/directory.h"
#include "tests/sim/sim.h"

/* Call just after the nodes were destroyed. It notes the keys that the survivors hold and the
 * groups that have kept a quorum, and has the checkers of a single history stand down. */
struct aftermath *aftermath_begin(struct sim *sim);
void aftermath_destroy(struct aftermath *aftermath);

/* Another node has been lost, so neither note holds any more. */
void aftermath_forget(struct aftermath *aftermath);

/* By the node's own catalog: it has a record of the other, which is neither retired nor denied. */
bool aftermath_is_member(const struct sim_node *node, uint64_t other_id);

/* For the cluster of `witness`, whose members all run. Within the limit they agree on each group's
 * lineage, members and state, and each shard serves just the range that all their catalogs give it.
 * No key is older than a survivor had it, and no revision can come twice. */
void aftermath_require_order(struct aftermath *aftermath, const struct sim_node *witness,
                             uint64_t limit_ms);
