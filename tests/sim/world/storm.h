/* Draws faults from the scenario's mix, one after another and often overlapping. */
#pragma once

#include "tests/sim/sim.h"

struct storm *storm_begin(struct sim *sim);

/* Undoes every fault, starts every stamped node that is down, and frees the storm. */
void storm_end(struct storm *storm);
