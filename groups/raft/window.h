/* Batches of entries that were handed to a follower or a state machine and are not yet confirmed.
 * Zero is an empty window. */
#pragma once

#include "groups/raft/entry.h"

/* Consecutive entries, borrowed. */
struct raft_batch {
    struct raft_entry *const *entries;
    size_t count;
};

/* How much more may be handed over. */
struct raft_room {
    size_t entries;
    size_t bytes;
};

struct raft_flight {
    uint64_t last_index;
    uint64_t last_chain;
    size_t entries;
    size_t bytes;
};

struct raft_window {
    VECTOR(struct raft_flight) flights; /* Oldest first. */
    size_t entries;
    size_t bytes;
};

/* What is left of `limit`: nothing of either kind once one is used up. */
struct raft_room raft_window_get_room(const struct raft_window *window, struct raft_room limit);

/* Adds as much of `batch` as fits in `room`, and at least one entry. Returns that part. */
struct raft_batch raft_window_add(struct raft_window *window, struct raft_batch batch,
                                  struct raft_room room);

/* Drops the batches that end at or before `index`. */
void raft_window_confirm(struct raft_window *window, uint64_t index);

/* The chain value at `index` if a batch ends there, or else zero. */
uint64_t raft_window_find_chain(const struct raft_window *window, uint64_t index);

/* Leaves the window empty and usable. */
void raft_window_free(struct raft_window *window);
