/* Every entry that any replica of one group has written, and which of them are committed. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/group.pb-c.h"
#include "groups/raft/entry.h"
#include "storage/state_store.h"

struct known_entry {
    struct raft_entry *entry;           /* NULL at index zero, and for a child's first. */
    const struct known_entry *previous; /* NULL at index zero. */
    const Flotilla__Disk__V1__Configuration *config; /* In force in a log that ends here. */
    uint64_t index;
    uint64_t term;
    uint64_t chain;
    uint64_t commit_term;      /* In which it was committed, or zero. */
    struct known_entry *rival; /* The next at the same index. */
};

struct ledger {
    uint64_t group_id;
    const Flotilla__Disk__V1__GroupOrigin *origin; /* NULL until it is opened. */
    struct arena arena;
    VECTOR(struct known_entry *) rows; /* By index: its rivals, and first the committed one. */
    uint64_t commit_index;
    VECTOR(struct state_row) inherited; /* What the first entry of a split's child stands for. */
};

void ledger_open(struct ledger *ledger, struct slice packed_origin);
void ledger_free(struct ledger *ledger);

/* Commits the first entry of a split's child, which no log holds. */
void ledger_add_inheritance(struct ledger *ledger, uint64_t chain);

/* An entry stands for the whole log that ends with it. Fails the run if nobody wrote it. */
const struct known_entry *ledger_find(const struct ledger *ledger, uint64_t index, uint64_t chain);

/* Returns whether the entry is new, and fails the run if another has its index and term. Each chain
 * value covers all before it, so that is the whole of log matching. A leader's first entry must
 * follow all that was committed. */
bool ledger_add(struct ledger *ledger, struct raft_entry *entry);

/* Commits that log through `index`. Fails the run unless it extends what is committed. */
void ledger_commit(struct ledger *ledger, const struct known_entry *log, uint64_t index,
                   uint64_t term);

/* The entry at a committed index, or at zero. */
const struct known_entry *ledger_get_committed(const struct ledger *ledger, uint64_t index);

/* The latest that is committed. */
const Flotilla__Disk__V1__Configuration *ledger_get_config(const struct ledger *ledger);

/* NULL if the configuration has none. */
const Flotilla__Disk__V1__Member *
ledger_find_member(const Flotilla__Disk__V1__Configuration *config, uint64_t replica_id);
