/* Mirrors the load's keyspaces and logs under other names. While faults last, copiers are killed or
 * get rivals, and the mirrors are split, read, and now and then promoted. */
#pragma once

#include "tests/sim/load/client.h"

/* NULL unless the scenario has mirrors. */
struct mirrors *mirrors_create(struct load *load);

/* Once the originals are still, every mirror that is left must equal its original within the
 * limit. Some are then promoted, and only those may take a write. Frees the mirrors, which may be
 * NULL. */
void mirrors_require_equal(struct mirrors *mirrors, uint64_t limit_ms);

/* Instead of that. */
void mirrors_destroy(struct mirrors *mirrors);
