/* After a failed sync, Linux may keep pages that never reached the disk, and take them for clean. A
 * restart would read them, sync them to no effect, and promise what the next power cut takes away.
 */
#pragma once

#include <stdbool.h>

/* Syncs the files of the stores, and drops them from the cache. Blocks, and an I/O error stops the
 * process. Table files are used only once they were synced, and are large, so they are spared
 * unless a failure is known. The rest never is, since a failure may have left no marker. */
void page_cache_drop(const char *directory, bool after_failure);
