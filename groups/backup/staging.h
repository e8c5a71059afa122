/* From a backup's description of a source to the catalog's command that stages it. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/catalog.pb-c.h"
#include "flotilla/v1/backup.pb-c.h"
#include "groups/common/status.h"

/* In `arena`, and borrows from `source`, which may be NULL. Returns NULL for what no catalog would
 * take, so verifying a file finds that too. */
Flotilla__Disk__V1__CatalogCommand__StageRestore *
backup_plan_staging(const Flotilla__V1__BackupSource *source, uint64_t restore_id,
                    struct arena *arena, struct status *status);
