/* Prints what a core put out, for --trace. */
#pragma once

#include "groups/raft/raft.h"
#include "tests/sim/sim.h"

void raft_trace_drain(const struct sim_node *node, uint64_t group_id,
                      const struct raft_status *before, const struct raft_status *status,
                      const struct raft_output *output);
