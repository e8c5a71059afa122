/* Gives the disk back the room of much that was deleted at once. The engines would do it as more is
 * written, but a node that is short of space takes no more. */
#pragma once

#include "groups/host/replica.h"

/* Less is left to the engines. */
enum { RECLAIM_MIN_BYTES = 32 * MIB };

/* A durable_handler, for a trim that made this the floor. */
void reclaim_trimmed(struct replica *replica, uint64_t floor_index);

/* Once the deletion of its state and its log is written. The job may outlive the replica. */
void reclaim_removed(struct replica *replica);
