/* Holds that each lineage is one history, and that a recovery says the truth about the one before.
 *
 * The other checkers know one history a group, and so stand down once a disaster has struck. This
 * one watches all the time, and goes by a group's id and epoch. */
#pragma once

#include "groups/raft/raft.h"

struct sim;
struct replica;

struct lineages *lineages_create(void);
void lineages_destroy(struct lineages *lineages);

void lineages_check_drain(struct sim *sim, const struct replica *replica,
                          const struct raft_output *output);

/* Whether the later lineage has applied the same entry as the earlier one has at that index. */
bool lineages_share_entry(const struct sim *sim, uint64_t group_id, uint64_t earlier_epoch,
                          uint64_t later_epoch, uint64_t index);

/* From now on no recovery of the group may begin, or with zero any may. */
void lineages_protect(struct sim *sim, uint64_t group_id);

/* In any keyspace and lineage. */
void lineages_note_removal(struct sim *sim, struct slice key, uint64_t revision);
bool lineages_was_removed_after(const struct sim *sim, struct slice key, uint64_t revision);
