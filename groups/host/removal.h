/* Deletes a replica so that no crash can bring it back, or leave its data behind:
 *
 *   1. A tombstone replaces its records, and is synced.
 *   2. Once no snapshot can be writing to it, the state worker deletes its state.
 *   3. Once no job can be reading its log, that is deleted.
 *   4. After a flush the tombstone goes too. The flush also covers the catalog's entry that removed
 *      the replica, so no restart will replay its creation.
 */
#pragma once

#include "groups/host/replica.h"

/* Does nothing if it has begun already. */
void removal_begin(struct replica *replica);

void removal_report_purged(struct replica *replica);

/* Frees the replica and tells its group. */
void removal_report_flushed(struct replica *replica);
