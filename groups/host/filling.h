/* Gives the child of a split its first state, out of the parent's on this node.
 *
 * That state counts as the child's entry 1, of term 1, which is in no log. So a replica gets it
 * here or in a snapshot, and until then is empty: it votes, but neither campaigns nor serves.
 *
 *   1. Once the replica's record is synced, the parent is cut until a cut shows the hand-over.
 *   2. The rows are copied, the applied position last, and flushed.
 *   3. The core is halted, and one synced write gives the record its base.
 *   4. A new core starts. The first member leads term 1, which it cannot have done while empty.
 *
 * A crash before step 3 leaves it empty, with some of the rows that any later cut gives too. An
 * install may end step 1, and deletes such rows. From step 2 on, no install begins. */
#pragma once

#include "groups/host/replica.h"

/* The replica is empty and its record is synced. One that was added later waits for a snapshot. */
void filling_begin(struct replica *replica);

/* Whether a snapshot has to wait, because the state is being copied or probably soon will be. */
bool filling_is_likely(const struct replica *replica);

/* An install or a removal has begun, or the host is destroyed. Does nothing without a filling. */
void filling_stop(struct replica *replica);
