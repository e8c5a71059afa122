/* The entries form a tree, and a log is found by walking back from its last. */
#include "tests/sim/checks/ledger.h"

#include <inttypes.h>

#include "tests/sim/sim.h"

static struct ledger_row *get_row(const struct ledger *ledger, uint64_t index)
{
    return &ledger->rows.items[index - 1];
}

void ledger_free(struct ledger *ledger)
{
    VECTOR_FOREACH (row, &ledger->rows) {
        VECTOR_FREE(&row->rivals);
    }
    VECTOR_FREE(&ledger->rows);
}

const struct known_entry *ledger_get_committed(const struct ledger *ledger, uint64_t index)
{
    return &get_row(ledger, index)->committed;
}

static const struct known_entry *find_last(const struct ledger *ledger, struct log_end log)
{
    VECTOR_FOREACH (rival, &get_row(ledger, log.index)->rivals) {
        if (rival->chain == log.chain) {
            return rival;
        }
    }
    sim_fail("g%" PRIu64 ": a log holds an entry %" PRIu64 " that nobody wrote", ledger->group_id,
             log.index);
}

static struct log_end cut_back(const struct ledger *ledger, struct log_end log, uint64_t index)
{
    while (log.index > index) {
        log = (struct log_end){log.index - 1, find_last(ledger, log)->previous_chain};
    }
    return log;
}

static bool holds_committed(const struct ledger *ledger, struct log_end log, uint64_t index)
{
    return index == 0 || (log.index >= index && cut_back(ledger, log, index).chain ==
                                                    ledger_get_committed(ledger, index)->chain);
}

/* A leader may learn of its election late, so only what earlier terms committed binds it. */
static void require_complete(const struct ledger *ledger, const struct raft_entry *first)
{
    uint64_t index = ledger->commit_index;
    while (index > 0 && get_row(ledger, index)->commit_term >= first->term) {
        index--;
    }
    struct log_end log = {first->index - 1, first->previous_chain};
    SIM_REQUIRE(holds_committed(ledger, log, index),
                "g%" PRIu64 ": the leader of term %" PRIu64 " lacks committed entry %" PRIu64,
                ledger->group_id, first->term, index);
}

void ledger_add(struct ledger *ledger, const struct raft_entry *entry)
{
    while (ledger->rows.count < entry->index) {
        VECTOR_PUSH(&ledger->rows, (struct ledger_row){0});
    }
    struct ledger_row *row = get_row(ledger, entry->index);
    VECTOR_FOREACH (rival, &row->rivals) {
        if (rival->term == entry->term) {
            SIM_REQUIRE(rival->chain == entry->chain,
                        "g%" PRIu64 ": two different entries have index %" PRIu64
                        " and term %" PRIu64,
                        ledger->group_id, entry->index, entry->term);
            return;
        }
    }
    VECTOR_PUSH(&row->rivals,
                (struct known_entry){entry->term, entry->chain, entry->previous_chain});
    if (entry->kind == RAFT_ENTRY_TERM_START) {
        require_complete(ledger, entry);
    }
}

void ledger_commit(struct ledger *ledger, struct log_end log, uint64_t index, uint64_t term)
{
    SIM_REQUIRE(log.index >= index && holds_committed(ledger, log, ledger->commit_index),
                "g%" PRIu64 ": a commit of %" PRIu64 " does not extend the one of %" PRIu64,
                ledger->group_id, index, ledger->commit_index);
    for (uint64_t next = index; next > ledger->commit_index; next--) {
        log = cut_back(ledger, log, next);
        get_row(ledger, next)->committed = *find_last(ledger, log);
        get_row(ledger, next)->commit_term = term;
    }
    ledger->commit_index = index;
}
