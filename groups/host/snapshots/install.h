/* Replaces a replica's state and log with a verified spool's, so that a crash leaves old or new:
 *
 *   1. The core is halted, the machine closed, and the last reader of the log waited for.
 *   2. One synced write deletes the log, and gives the record the new base and a mark that names
 *      the spool. From here on, a restart goes on at step 3.
 *   3. The state is deleted, and the spool's rows and entries are written, a chunk at a time.
 *   4. After a flush, the record is synced without the mark.
 *   5. The spool is deleted, and a new core starts as it does after a restart.
 */
#pragma once

#include "groups/host/snapshots/transfer.h"

/* The replica has a core that does not hold the snapshot's position, or a quarantine that accepts
 * it. Copies the manifest. */
void install_begin(struct replica *replica, const snapshot_manifest *manifest);

/* For a replica that was loaded with the mark. False if that makes no sense. */
bool install_redo(struct replica *replica, struct slice mark, struct raft_hard_state hard_state);

uint64_t install_get_tag(const struct install *install);

/* Rises for as long as the install makes progress. */
uint64_t install_count_steps(const struct install *install);

/* A flush has covered all that was written for the replica, which has an install. */
void install_report_flushed(struct replica *replica);

/* The replica is being removed, or its host destroyed. Does nothing without an install. */
void install_stop(struct replica *replica);
