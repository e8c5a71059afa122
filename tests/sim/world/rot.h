/* Damage to one replica that no checksum of the engine shows, and the rules for scrubs: they
 * condemn no other replica, one that is condemned sends no snapshot, and in the end all damage is
 * mended or has an alarm. That it reaches no other replica is held by install_rules and settling.
 *
 * Until a scrub has found it, a damaged state would be copied like any other. So the fault is taken
 * back from a replica that begins a snapshot before then. */
#pragma once

#include "base/vector.h"
#include "groups/routing/directory.h"
#include "tests/sim/event.h"

struct sim_node;

struct rotten_replica {
    struct sim_node *node;
    uint64_t group_id;
    uint64_t replica_id;
};

struct rot {
    VECTOR(struct rotten_replica) replicas;
    struct event strike;
    uint64_t condemned_count;
};

/* Both are for a running replica that has applied something. The first adds a row that no machine
 * reads, with this value. The second flips a bit of its first stored entry. */
void rot_spoil_state(struct sim_node *node, uint64_t group_id, uint8_t value);
void rot_spoil_log(struct sim_node *node, uint64_t group_id);

bool rot_is_state_spoilt(const struct sim_node *node, uint64_t group_id);
void rot_restore_state(struct sim_node *node, uint64_t group_id);

/* With its alarm, as the running catalog that is furthest along has it. May be NULL. */
const struct directory_group *rot_find_group(struct sim *sim, uint64_t group_id);

/* If the scenario has it, spoils one state some time during the storm. */
void rot_schedule(struct sim *sim);

/* After the storm. Where no majority can mend the damage, it is then taken back. */
void rot_require_found(struct sim *sim, uint64_t limit_ms);
