/* Answers offers, spools pieces, and verifies a whole spool before anything touches the replica.
 * A replica takes one snapshot at a time. */
#pragma once

#include "groups/host/snapshots/transfer.h"

/* Both are for a group that has a replica here, in any state. */
void receiving_take_offer(struct replica *replica, uint64_t from_node_id,
                          const snapshot_message *message);
void receiving_take_piece(struct replica *replica, uint64_t from_node_id,
                          const snapshot_message *message);

/* A start found this spool. False unless it is of use to the replica. */
bool receiving_adopt_spool(struct replica *replica, struct spool_id spool);

/* Whether a sender is at work, or its spool is being verified. */
bool receiving_is_under_way(const struct replica *replica);

/* The replica's record no longer names the spool, which is now deleted. */
void receiving_report_installed(struct replica *replica);

/* Deletes the replica's spool, if it has one. No synced record may name it. */
void receiving_stop(struct replica *replica);
