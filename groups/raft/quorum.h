/* The arithmetic of majorities. Zero is a quorum without voters. */
#pragma once

#include "groups/raft/raft.h"

/* One value for each voter: an index, a sequence, a time, or one for yes and zero for no. */
struct raft_quorum {
    uint64_t values[RAFT_MAX_VOTERS]; /* Highest first. */
    size_t count;
};

void raft_quorum_add(struct raft_quorum *quorum, uint64_t value);

/* The highest value that more than half of the voters have reached. */
uint64_t raft_quorum_find_agreed(const struct raft_quorum *quorum);
