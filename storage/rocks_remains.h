/* Opens what is left of a damaged store, and changes none of its files: RocksDB gets a new folder
 * `scratch`, of links to them. The engines are those of ROCKS_REMAINS. All three block, and return
 * NULL if RocksDB can make nothing of it. `folder` is absolute. */
#pragma once

#include "storage/engine.h"

/* By the latest manifest. Reading from a file that it lists, and that is missing, is an error. */
struct engine *rocks_remains_open_log(const char *folder, const char *scratch);
struct engine *rocks_remains_open_state(const char *folder, const char *scratch);

/* From whatever tables there are in either folder, and the write-ahead logs of the first. What is
 * missing does not show, so this will do only for data that checks itself. Blob files are lost. */
struct engine *rocks_remains_rebuild_log(const char *folder, const char *other_folder,
                                         const char *scratch);
