/* A replica that a scrub has condemned, until a snapshot replaces its log and its state.
 *
 * It has no core, so it neither serves, leads, votes nor acknowledges, and its record keeps it so
 * through a restart. It keeps its id, its term and its vote, and takes only a snapshot that is as
 * up to date as its log was. So it comes back with all that it ever promised. */
#pragma once

#include "groups/host/scrub/exchange.h"

/* The replica is running. Those nodes have replicas that were found sound. */
void quarantine_begin(struct replica *replica, const uint64_t *sound_node_ids, size_t count);

/* For a replica that is being loaded, whose log is then not read. */
void quarantine_resume(struct replica *replica, const Flotilla__Disk__V1__Quarantine *stored,
                       struct raft_hard_state hard_state);

/* An install has begun, or the replica is freed. Does nothing without a quarantine. */
void quarantine_end(struct replica *replica);

/* For its record. NULL without a quarantine. */
Flotilla__Disk__V1__Quarantine *quarantine_describe(const struct replica *replica);

/* Of what its core would say, the term, the vote, and whether it is suspended. */
struct raft_status quarantine_get_status(const struct quarantine *quarantine);

/* Whether the replica is quarantined, and may be rebuilt from this node's snapshot there. */
bool quarantine_accepts(const struct replica *replica, uint64_t from_node_id,
                        const Flotilla__Disk__V1__LogBase *position);

/* For any replica: sends the snapshot that another asks for, if it can. */
void quarantine_take_plea(struct replica *replica, uint64_t from_node_id,
                          const scrub_message *message);
