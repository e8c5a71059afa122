/* Every entry that any replica of one group has written, and which of them are committed. */
#pragma once

#include "groups/raft/entry.h"

struct known_entry {
    uint64_t term;
    uint64_t chain;
    uint64_t previous_chain;
};

struct ledger_row {
    VECTOR(struct known_entry) rivals; /* One a term. */
    /* Once committed: which, and in what term that happened. */
    struct known_entry committed;
    uint64_t commit_term;
};

struct ledger {
    uint64_t group_id;
    VECTOR(struct ledger_row) rows; /* By index, from 1. */
    uint64_t commit_index;
};

/* Names a whole log by its last entry. */
struct log_end {
    uint64_t index;
    uint64_t chain;
};

void ledger_free(struct ledger *ledger);

/* Fails the run if another entry has this index and term. Each chain value covers all before it, so
 * that is the whole of log matching. A leader's first entry must follow all that was committed. */
void ledger_add(struct ledger *ledger, const struct raft_entry *entry);

/* Commits that log through `index`. Fails the run unless it extends what is committed. */
void ledger_commit(struct ledger *ledger, struct log_end log, uint64_t index, uint64_t term);

/* The entry at a committed index. */
const struct known_entry *ledger_get_committed(const struct ledger *ledger, uint64_t index);
