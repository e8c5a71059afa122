/* Gathers a replica's evidence for the safety report: hashes of its state, and a check of its log.
 */
#pragma once

#include "groups/host/replica.h"

/* Adds the cut's next rows to the hash, and returns their bytes: under `full_bytes` only at its
 * end. Blocks; any thread. */
size_t inspection_hash_rows(struct engine_cursor *cut, size_t full_bytes, uint64_t *hash);

/* Hashes the state that `cut` sees, as of this hash entry, and closes it. */
void inspection_hash_state(struct replica *replica, const struct raft_entry *entry,
                           struct engine_cursor *cut);

/* Takes an Inspect task, checks the stored log, and answers. */
void inspection_start(struct task *task);
