/* The subscribers of a run. They add and drop selections, change nodes, and go back to positions
 * that they once had. */
#pragma once

#include "tests/sim/load/client.h"

/* It has no subscribers unless the scenario has the feed. They act while the load is running. */
struct audience *audience_create(struct load *load);

/* Once the cluster is at rest: within the limit every subscriber must have all that it asked for,
 * and the groups must sleep while it follows them. Frees the audience. */
void audience_require_truth(struct audience *audience, uint64_t limit_ms);

/* Instead of that. */
void audience_destroy(struct audience *audience);
