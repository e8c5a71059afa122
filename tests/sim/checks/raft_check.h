/* Watches everything that every Raft core puts out, and holds it to Raft's rules.
 *
 * The linker sends the host's calls of raft_drain() through here, so the product needs no hook.
 * What a replica claims is durable is looked up on its simulated disk. */
#pragma once

#include <stdint.h>

struct raft_check *raft_check_create(void);
void raft_check_destroy(struct raft_check *check);

/* The highest index that any replica has known to be committed. */
uint64_t raft_check_get_commit(const struct raft_check *check, uint64_t group_id);

/* The node that won the latest election of any group, or zero. */
uint64_t raft_check_get_newest_leader(const struct raft_check *check);

uint64_t raft_check_get_last_group_id(const struct raft_check *check);
