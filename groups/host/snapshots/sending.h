/* Decides which members get a snapshot and when: queues, places, rests, and giving up. */
#pragma once

#include "groups/host/snapshots/transfer.h"

/* For a leader: queues a transfer for each member that needs one and has none. */
void sending_review(struct replica *replica, const struct raft_status *status);

void sending_take_answer(struct replica *replica, uint64_t from_node_id,
                         const snapshot_message *message);

/* For any replica with a core: the member is quarantined, and has asked for a snapshot just now. */
void sending_rebuild(struct replica *replica, struct raft_member member);

/* Another node is sending to this member, so this one, which has a core, starts nothing for now. */
void sending_defer(struct replica *replica, uint64_t member_replica_id);

/* Ends every transfer from the replica. */
void sending_stop(struct replica *replica);
