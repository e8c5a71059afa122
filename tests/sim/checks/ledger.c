/* The entries form a tree, and a log is found by walking back from its last. */
#include "tests/sim/checks/ledger.h"

#include <inttypes.h>

#include "tests/sim/sim.h"

void ledger_open(struct ledger *ledger, struct slice packed_origin)
{
    struct arena *arena = &ledger->arena;
    ledger->origin =
        message_unpack(&flotilla__disk__v1__group_origin__descriptor, packed_origin, arena);
    Flotilla__Disk__V1__Configuration *first =
        message_create(&flotilla__disk__v1__configuration__descriptor, arena);
    first->members = ledger->origin->members;
    first->n_members = ledger->origin->n_members;
    first->next_replica_id = first->n_members + 1;
    first->timing = ledger->origin->timing;
    struct known_entry *root = ARENA_NEW(arena, struct known_entry);
    *root = (struct known_entry){.config = first};
    VECTOR_PUSH(&ledger->rows, root);
}

void ledger_add_inheritance(struct ledger *ledger, uint64_t chain)
{
    SIM_REQUIRE(ledger->rows.count == 1, "g%" PRIu64 ": an entry was written before it had a state",
                ledger->group_id);
    const struct known_entry *root = ledger->rows.items[0];
    struct known_entry *first = ARENA_NEW(&ledger->arena, struct known_entry);
    *first = (struct known_entry){.previous = root,
                                  .config = root->config,
                                  .index = 1,
                                  .term = 1,
                                  .chain = chain,
                                  .commit_term = 1};
    VECTOR_PUSH(&ledger->rows, first);
    ledger->commit_index = 1;
}

void ledger_free(struct ledger *ledger)
{
    for (size_t index = 1; index < ledger->rows.count; index++) {
        for (struct known_entry *known = ledger->rows.items[index]; known; known = known->rival) {
            if (known->entry != NULL) {
                raft_entry_release(known->entry);
            }
        }
    }
    VECTOR_FREE(&ledger->rows);
    VECTOR_FREE(&ledger->inherited);
    arena_free(&ledger->arena);
}

const struct known_entry *ledger_get_committed(const struct ledger *ledger, uint64_t index)
{
    return ledger->rows.items[index];
}

const Flotilla__Disk__V1__Configuration *ledger_get_config(const struct ledger *ledger)
{
    return ledger_get_committed(ledger, ledger->commit_index)->config;
}

const Flotilla__Disk__V1__Member *
ledger_find_member(const Flotilla__Disk__V1__Configuration *config, uint64_t replica_id)
{
    for (size_t i = 0; i < config->n_members; i++) {
        if (config->members[i]->replica_id == replica_id) {
            return config->members[i];
        }
    }
    return NULL;
}

const struct known_entry *ledger_find(const struct ledger *ledger, uint64_t index, uint64_t chain)
{
    const struct known_entry *known = index < ledger->rows.count ? ledger->rows.items[index] : NULL;
    while (known != NULL && known->chain != chain) {
        known = known->rival;
    }
    SIM_REQUIRE(known != NULL, "g%" PRIu64 ": a log holds an entry %" PRIu64 " that nobody wrote",
                ledger->group_id, index);
    return known;
}

static const struct known_entry *cut_back(const struct known_entry *log, uint64_t index)
{
    while (log->index > index) {
        log = log->previous;
    }
    return log;
}

static bool holds_committed(const struct ledger *ledger, const struct known_entry *log,
                            uint64_t index)
{
    return cut_back(log, index) == ledger_get_committed(ledger, index);
}

/* A leader may learn of its election late, so only what earlier terms committed binds it. */
static void require_complete(const struct ledger *ledger, const struct known_entry *first)
{
    uint64_t index = ledger->commit_index;
    while (ledger_get_committed(ledger, index)->commit_term >= first->term) {
        index--;
    }
    SIM_REQUIRE(holds_committed(ledger, first->previous, index),
                "g%" PRIu64 ": the leader of term %" PRIu64 " lacks committed entry %" PRIu64,
                ledger->group_id, first->term, index);
}

static const Flotilla__Disk__V1__Configuration *read_config(struct ledger *ledger,
                                                            const struct raft_entry *entry)
{
    Flotilla__Disk__V1__Configuration *config = message_unpack(
        &flotilla__disk__v1__configuration__descriptor, raft_entry_get_body(entry), &ledger->arena);
    SIM_REQUIRE(config != NULL && config->timing != NULL && config->index == entry->index,
                "g%" PRIu64 ": entry %" PRIu64 " holds no configuration of its own",
                ledger->group_id, entry->index);
    return config;
}

bool ledger_add(struct ledger *ledger, struct raft_entry *entry)
{
    const struct known_entry *previous =
        ledger_find(ledger, entry->index - 1, entry->previous_chain);
    if (ledger->rows.count == entry->index) {
        VECTOR_PUSH(&ledger->rows, NULL);
    }
    struct known_entry **place = &ledger->rows.items[entry->index];
    for (; *place != NULL; place = &(*place)->rival) {
        if ((*place)->term == entry->term) {
            SIM_REQUIRE((*place)->chain == entry->chain,
                        "g%" PRIu64 ": two different entries have index %" PRIu64
                        " and term %" PRIu64,
                        ledger->group_id, entry->index, entry->term);
            return false;
        }
    }
    *place = ARENA_NEW(&ledger->arena, struct known_entry);
    **place = (struct known_entry){
        .entry = raft_entry_retain(entry),
        .previous = previous,
        .config = entry->kind == RAFT_ENTRY_CONFIG ? read_config(ledger, entry) : previous->config,
        .index = entry->index,
        .term = entry->term,
        .chain = entry->chain,
    };
    if (entry->kind == RAFT_ENTRY_TERM_START) {
        require_complete(ledger, *place);
    }
    return true;
}

static void put_first(struct ledger *ledger, const struct known_entry *chosen, uint64_t term)
{
    struct known_entry **row = &ledger->rows.items[chosen->index];
    struct known_entry **place = row;
    while (*place != chosen) {
        place = &(*place)->rival;
    }
    struct known_entry *moved = *place;
    *place = moved->rival;
    moved->rival = *row;
    moved->commit_term = term;
    *row = moved;
}

void ledger_commit(struct ledger *ledger, const struct known_entry *log, uint64_t index,
                   uint64_t term)
{
    SIM_REQUIRE(log->index >= index && holds_committed(ledger, log, ledger->commit_index),
                "g%" PRIu64 ": a commit of %" PRIu64 " does not extend the one of %" PRIu64,
                ledger->group_id, index, ledger->commit_index);
    for (log = cut_back(log, index); log->index > ledger->commit_index; log = log->previous) {
        put_first(ledger, log, term);
    }
    ledger->commit_index = index;
}
