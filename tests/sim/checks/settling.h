/* What must be true of a cluster once faults and load have ended. */
#pragma once

#include "tests/sim/sim.h"

/* With no client's help, every group must reach its plan and report it, every member must apply all
 * that is committed and go quiet, and every other replica must vanish. */
void settling_require_rest(struct sim *sim, uint64_t limit_ms);

/* The same, and no shard is left that should split or merge. */
void settling_require_fit(struct sim *sim, uint64_t limit_ms);

/* Once the balancer is at rest: every group that it looks after has the voters that it should, off
 * the draining nodes, as far as there are nodes for them. */
void settling_require_placement(struct sim *sim);

/* Rest, and no tombstone, spool or long log is left on any disk. */
void settling_require_tidy(struct sim *sim, uint64_t limit_ms);

/* Stops every node. The replicas of each group must have stored the same bytes of state. */
void settling_require_equal_state(struct sim *sim);
