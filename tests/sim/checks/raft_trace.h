/* Prints what a core put out, for --trace. */
#pragma once

#include "tests/sim/checks/sighting.h"

void raft_trace_drain(const struct sighting *seen);
