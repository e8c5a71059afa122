/* One seed's run: set up, a storm of faults under load, and then the cluster must recover. */
#pragma once

#include "tests/sim/sim.h"

/* Adds what it reached to `situations`, and returns the run's digest. A failure does not return. */
uint64_t run_seed(uint64_t seed, bool tracing, uint64_t situations[SITUATION_COUNT]);
