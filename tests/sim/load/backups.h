/* Backs the load's keyspaces and logs up while faults last, restores them over the copies of the
 * round before, and backs those up to see what came of it. Some restores are killed. */
#pragma once

#include "tests/sim/load/load.h"

/* NULL if the scenario has none. The others take NULL too. */
struct backups *backups_create(struct load *load);

/* Once faults have ended: the last rounds must come to their end. Destroys them. */
void backups_require_end(struct backups *backups, uint64_t limit_ms);
void backups_destroy(struct backups *backups);
