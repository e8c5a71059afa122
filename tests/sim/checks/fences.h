/* Whether crashes have fenced a group with the replicated policy, and whether they were right to.
 */
#pragma once

#include "tests/sim/sim.h"

/* No group can be fenced by a crash of this node now, since no other has a suspended replica. */
bool fences_allow_crash(const struct sim *sim, const struct sim_node *node);

/* Once every node runs: within the limit, each suspended replica must be reinstated unless its
 * group has no quorum without the suspended. Returns whether such a group is left, which must
 * say that it is fenced. */
bool fences_await_outcome(struct sim *sim, uint64_t limit_ms);
