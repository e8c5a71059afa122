/* What must be true of a cluster once faults and load have ended. */
#pragma once

#include "tests/sim/sim.h"

/* With no client's help, every replica must apply all that its group committed and go quiet, and
 * removed groups must vanish from the disks. */
void settling_require_rest(struct sim *sim, uint64_t limit_ms);

/* Stops every node. The replicas of each group must have stored the same bytes of state. */
void settling_require_equal_state(struct sim *sim);
