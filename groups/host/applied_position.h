/* The host's own keys in a group's state: how far it is applied, and where each term began. */
#pragma once

#include "groups/common/identity.h"
#include "groups/raft/raft.h"
#include "storage/state_store.h"

/* Starts are kept for terms at most this far below the latest. */
enum { APPLIED_TERMS_KEPT = 4096 };

/* All zero for a new group. */
struct raft_base applied_position_load(struct state_view *view);
void applied_position_save(struct state_view *view, const struct raft_base *applied);

/* A state that is loaded straight into the engine gets its position last. So a cut that has one is
 * whole, whenever it was taken. Any thread. */
void applied_position_seal(struct engine *engine, uint64_t group_id,
                           const struct raft_base *applied);
/* The same for a state that stands for the group's first entry, and was made in that version. */
void applied_position_seal_first(struct engine *engine, uint64_t group_id,
                                 const struct raft_base *applied, uint32_t payload_version);
/* Reads a cut's first row, and returns whether that is the position. */
bool applied_position_take_from_cut(struct engine_cursor *cut);

/* For its row in a snapshot. Safe on any bytes. */
bool applied_position_is_key(struct slice key);
enum raft_decoding applied_position_decode(struct slice value, struct raft_base *applied);

/* The latest payload version among the applied entries; 1 before the first. */
uint32_t applied_position_load_version(struct state_view *view);
void applied_position_save_version(struct state_view *view, uint32_t version);

void applied_position_begin_term(struct state_view *view, struct position first_entry);

/* Whether `entry` is one of those applied. One whose term is too old to check is believed: only
 * committed entries get tokens. */
bool applied_position_covers(struct state_view *view, const struct raft_base *applied,
                             struct position entry);
