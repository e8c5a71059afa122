/* Keeps the voters' values sorted, so that the middle one is what a majority has reached. */
#include "groups/raft/quorum.h"

#include "base/assert.h"

void raft_quorum_add(struct raft_quorum *quorum, uint64_t value)
{
    ASSERT(quorum->count < RAFT_MAX_VOTERS);
    size_t place = quorum->count++;
    for (; place > 0 && quorum->values[place - 1] < value; place--) {
        quorum->values[place] = quorum->values[place - 1];
    }
    quorum->values[place] = value;
}

uint64_t raft_quorum_find_agreed(const struct raft_quorum *quorum)
{
    ASSERT(quorum->count > 0);
    return quorum->values[quorum->count / 2];
}
