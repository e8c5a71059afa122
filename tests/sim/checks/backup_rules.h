/* Holds backups to the chronicle, and what was restored to its backup. */
#pragma once

#include "tests/sim/checks/backup_image.h"

struct sim;

/* Each key is in exactly one cut, each cut is its source at one moment, and that moment is not
 * before the change with `first_serial`. For sources that were never mirrors, nor restored. */
void backup_check_cuts(struct sim *sim, const struct backup_image *image, uint64_t first_serial);

/* Whether `copy_name`, in a later backup, is all that `name` is in the earlier, and no more. What
 * has had time to expire may be missing. */
bool backup_is_restored(const struct backup_image *earlier, const char *name,
                        const struct backup_image *later, const char *copy_name);
