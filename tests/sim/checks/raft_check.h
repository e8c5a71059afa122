/* Watches everything that every Raft core puts out, and holds it to the *_rules.c beside it.
 *
 * The linker sends the host's calls of the core through here, so the product needs no hook.
 * What a replica claims is durable is looked up on its simulated disk. */
#pragma once

#include "flotilla/disk/v1/group.pb-c.h"

struct raft_check *raft_check_create(void);
void raft_check_destroy(struct raft_check *check);

/* The highest index that any replica has known to be committed. */
uint64_t raft_check_get_commit(const struct raft_check *check, uint64_t group_id);

/* The group's latest committed configuration. NULL until one of its replicas has run. */
const Flotilla__Disk__V1__Configuration *raft_check_get_config(const struct raft_check *check,
                                                               uint64_t group_id);

/* The node that led that term, or zero. */
uint64_t raft_check_get_leader(const struct raft_check *check, uint64_t group_id, uint64_t term);

uint64_t raft_check_get_last_group_id(const struct raft_check *check);
