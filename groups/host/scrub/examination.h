/* A replica's part in a comparison: it hashes a cut of its state, and checks its stored log up to
 * there, in steps that keep to the loop's rate. The hash covers the applied position, and so the
 * chain value. A replica has one examination, which the next replaces. */
#pragma once

#include "groups/host/scrub/exchange.h"

/* For a hash entry whose body is a round. Takes the cut of the state there. */
void examination_begin_at_entry(struct replica *replica, const struct raft_entry *entry,
                                struct engine_cursor *cut);

void examination_take_ask(struct replica *replica, uint64_t from_node_id,
                          const scrub_message *message);

/* Obeys a `condemn` or a `confirm`, if it is about the examination that the replica last ended. */
void examination_take_judgement(struct replica *replica, const scrub_message *message);

/* Does nothing without one. A job that is out still points to the replica. */
void examination_stop(struct replica *replica);
