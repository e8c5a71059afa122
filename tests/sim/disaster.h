/* The end of a run in which nodes are destroyed for good, or groups are fenced, and then recovered.
 */
#pragma once

#include "tests/sim/sim.h"

/* During a storm: draws the machines that will be lost, as a bit set of their numbers, and for a
 * while lets the others fall behind them. */
unsigned disaster_approach(struct sim *sim);

/* After the storm: destroys them but for one at least, and whatever else is no full member. */
void disaster_strike(struct sim *sim, unsigned doomed);

/* Once no client is left: recovers the cluster, with more faults meanwhile, brings the lost nodes
 * back, and checks the outcome. Halts every node. */
void disaster_recover(struct sim *sim, uint64_t limit_ms);
