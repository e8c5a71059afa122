/* A tenant of its own that is written and compacted throughout a run, and its watchers. */
#pragma once

#include "tests/sim/load/load.h"

/* NULL unless the scenario has the chore. The cluster must be free of faults meanwhile. */
struct etcd_audience *etcd_audience_create(struct load *load);

/* Once the load has stopped: every watcher must have all of the tenant within the limit, and the
 * groups must go quiet under them. Destroys the audience, which may be NULL. */
void etcd_audience_require_truth(struct etcd_audience *audience, uint64_t limit_ms);
