/* What replicas of one group say to each other. The host adds the group and its lineage. */
#pragma once

#include "base/arena.h"
#include "groups/raft/entry.h"

struct raft_message {
    uint64_t from_replica_id;
    uint64_t to_replica_id;
    uint64_t to_node_id; /* Set for the host's sake when sending; not encoded. */
    struct raft_entry *const *entries;
    size_t entry_count;
};

/* Whether it belongs in the lane for entries, in order with them, or in the one for control. */
bool raft_message_is_append(const struct raft_message *message);

void raft_message_encode(const struct raft_message *message, struct buffer *bytes);

/* Safe on any input. The message borrows from `entries`, an empty list that the caller frees. */
enum raft_decoding raft_message_decode(struct slice bytes, struct arena *scratch,
                                       struct raft_message *message, struct raft_entries *entries);
