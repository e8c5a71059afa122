/* What the checkers remember of groups and replicas, and what they are shown at each drain. */
#pragma once

#include <inttypes.h>

#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/sim.h"

struct vote {
    uint64_t term;
    uint64_t candidate_id;
};

struct acknowledgement {
    uint64_t term;
    const struct known_entry *entry;
    uint64_t counted_index; /* Without what it said while it was suspended. */
};

/* Only a later leader may have cut the log short, and not of what that word committed. */
static inline bool acknowledgement_is_kept(struct acknowledgement given,
                                           const struct known_entry *log, uint64_t term)
{
    return log->index >= given.entry->index ||
           (term > given.term && given.entry->commit_term != given.term);
}

struct watched_replica {
    uint64_t node_id;

    /* Of its present core, as of the last drain. */
    struct raft_status status;
    const struct known_entry *log;
    uint64_t read_number;

    /* What it has told others, which must outlast any crash. */
    VECTOR(struct vote) votes;
    VECTOR(struct acknowledgement) acknowledgements; /* The furthest in each term. */
    VECTOR(struct acknowledgement) held; /* The same from memory, for which its mark stands in. */
    bool awaits_reinstatement;
    uint64_t owed_index; /* What was committed when its core began. */

    uint64_t handed_index; /* The last entry that any of its cores gave out to be applied. */
};

struct watched_group {
    struct ledger ledger;
    VECTOR(uint64_t) leaders;                /* Node ids, by term. */
    VECTOR(struct watched_replica) replicas; /* By id. */
    uint64_t lease_term;                     /* The latest in which a lease served a read. */
};

/* How a core began. */
struct birth {
    struct raft *raft;
    struct raft_base base;
    struct raft_hard_state hard_state;
    uint64_t applied_index;
    struct raft_config *config;
    uint64_t last_index;
    uint64_t last_chain;
};

/* One look at one core. */
struct sighting {
    struct sim *sim;
    struct sim_node *node;
    const struct replica *replica;
    struct watched_group *group;
    struct watched_replica *known;
    struct raft_status status;
    /* Only at a drain. */
    const struct raft_output *output;
    const struct known_entry *earlier_log; /* Before the write in `output`. */
};

#define REQUIRE(sighting, condition, format, ...)                                     \
    SIM_REQUIRE(condition, "n%" PRIu64 " g%" PRIu64 " " format, (sighting)->node->id, \
                (sighting)->group->ledger.group_id, __VA_ARGS__)

/* One that has never run is all zero. */
const struct watched_replica *sighting_get_replica(const struct sighting *seen,
                                                   uint64_t replica_id);

/* Zero if the node's disk has no such entry. */
uint64_t sighting_read_stored_chain(const struct sighting *seen, uint64_t index);

static inline bool sighting_is_replicated(const struct sighting *seen)
{
    return seen->group->ledger.origin->policy == FLOTILLA__DISK__V1__POLICY__POLICY_REPLICATED;
}

/* ---- mark_rules.c ---- */

void mark_rules_check_birth(struct sighting *seen, const struct birth *birth);
void mark_rules_check_drain(struct sighting *seen);
/* For an entry that a leader has just made. */
void mark_rules_check_change(struct sighting *seen, const struct known_entry *change);
void mark_rules_check_write_down(struct sighting *seen);
void mark_rules_note_unsynced_commit(struct sim *sim);
/* For the leader that is seen, and an entry of its term. */
bool mark_rules_holds_in_memory(const struct sighting *seen, uint64_t replica_id,
                                const struct known_entry *entry);

/* ---- raft_rules.c ---- */

void raft_rules_check_birth(struct sighting *seen, const struct birth *birth);
void raft_rules_check_drain(struct sighting *seen);

/* ---- member_rules.c ---- */

void member_rules_check_birth(struct sighting *seen, const struct birth *birth);
/* For an entry that a leader has just made. */
void member_rules_check_change(struct sighting *seen, const struct known_entry *change);
void member_rules_check_drain(struct sighting *seen);
void member_rules_check_removal(struct sighting *seen);

/* ---- setting_rules.c ---- */

/* Both for what a leader has just taken or made. */
void setting_rules_check_proposal(struct sighting *seen, const struct raft_proposal *proposal);
void setting_rules_check_entry(struct sighting *seen, const struct known_entry *made);
/* For a leader that has made its first commit: asks all earlier ones to read under their leases. */
void setting_rules_try_old_leases(struct sighting *seen);
void setting_rules_check_lease(struct sighting *seen, uint64_t read_index);

/* ---- install_rules.c ---- */

/* The replica starts from a state at `index` that it did not reach by applying entries. */
void install_rules_check_state(struct sighting *seen, uint64_t index);
/* The first replica of a split's child has filled itself: all others must get the same state. */
void install_rules_note_inheritance(struct sighting *seen, uint64_t chain);
