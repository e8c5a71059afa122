/* Streams of WatchLeadership, which stay open until their node stops. */
#pragma once

#include "tests/sim/load/client.h"

/* Every stream must come to show the true leaders within the limit. */
void watchers_require_truth(struct load *load, uint64_t limit_ms);
