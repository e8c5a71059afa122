/* What an operator does to the machines themselves. */
#pragma once

#include "tests/sim/sim.h"

/* Erases every volume whose node is retired. Its machine may then join as a new node. */
void fleet_clear_retired(struct sim *sim);

/* Gives wiped machines some time to be admitted, and puts the old volume back on those that are
 * not: the cluster may need them for a quorum. */
void fleet_remount(struct sim *sim);
