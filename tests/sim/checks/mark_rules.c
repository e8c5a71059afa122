/* The replicated policy: what a replica may say from memory, and what it owes after a crash. */
#include "base/message.h"
#include "tests/sim/checks/sighting.h"

struct mark_search {
    uint64_t group_id;
    bool found;
};

static void note_mark(void *context, uint64_t group_id, struct slice record)
{
    struct mark_search *search = context;
    if (group_id == search->group_id) {
        struct arena arena = {0};
        const Flotilla__Disk__V1__HardState *state =
            message_unpack(&flotilla__disk__v1__hard_state__descriptor, record, &arena);
        search->found = state->marked;
        arena_free(&arena);
    }
}

static bool has_stored_mark(const struct sighting *seen)
{
    struct mark_search search = {.group_id = seen->group->ledger.group_id};
    log_store_visit_records(seen->node->volume->log_store, LOG_RECORD_HARD_STATE, note_mark,
                            &search);
    return search.found;
}

bool mark_rules_holds_in_memory(const struct sighting *seen, uint64_t replica_id,
                                const struct known_entry *entry)
{
    if (replica_id == seen->replica->id) {
        return has_stored_mark(seen);
    }
    VECTOR_FOREACH (promise, &sighting_get_replica(seen, replica_id)->held) {
        if (promise->term == entry->term) {
            return promise->entry->index >= entry->index;
        }
    }
    return false;
}

void mark_rules_note_unsynced_commit(struct sim *sim)
{
    SIM_REACH(sim, COMMIT_FROM_MEMORY);
    if (sim->on_unsynced_commit != NULL) {
        sim_schedule(sim, sim->on_unsynced_commit, rng_below(&sim->rng, sim->scenario.sync_us));
        sim->on_unsynced_commit = NULL;
    }
}

void mark_rules_check_birth(struct sighting *seen, const struct birth *birth)
{
    struct watched_replica *known = seen->known;
    const struct raft_hard_state *stored = &birth->hard_state;
    if (known->held.count > 0) {
        struct acknowledgement last = known->held.items[known->held.count - 1];
        REQUIRE(seen, stored->marked || acknowledgement_is_kept(last, known->log, stored->term),
                "forgot entry %" PRIu64 ", which it held, and has no mark", last.entry->index);
    }
    REQUIRE(seen, stored->marked || !known->awaits_reinstatement,
            "drops its mark in term %" PRIu64 " without being reinstated", stored->term);
    known->awaits_reinstatement = stored->marked;
    known->owed_index = seen->group->ledger.commit_index;
    if (stored->marked && known->handed_index > birth->last_index) {
        SIM_REACH(seen->sim, APPLIED_ENTRY_LOST);
    }
}

static size_t count_voters(const Flotilla__Disk__V1__Configuration *config)
{
    size_t count = 0;
    for (size_t i = 0; i < config->n_members; i++) {
        count += config->members[i]->voter;
    }
    return count;
}

void mark_rules_check_change(struct sighting *seen, const struct known_entry *change)
{
    size_t count = count_voters(change->config);
    REQUIRE(seen,
            !sighting_is_replicated(seen) || change->config->recovered.len > 0 ||
                count >= MIN(RAFT_MIN_REPLICATED_VOTERS, count_voters(change->previous->config)),
            "is left with %zu voters", count);
}

void mark_rules_check_write_down(struct sighting *seen)
{
    const struct raft_base *applied = &seen->replica->applier.applied;
    REQUIRE(seen, sighting_read_stored_chain(seen, applied->index) == applied->chain,
            "stores the state of entry %" PRIu64 " before its log has it", applied->index);
}

static void check_held(struct sighting *seen, const struct raft_message *message)
{
    struct watched_replica *known = seen->known;
    REQUIRE(seen, sighting_is_replicated(seen) && has_stored_mark(seen),
            "acknowledges entry %" PRIu64 " from memory before its disk has the mark",
            message->held.index);
    const struct known_entry *entry =
        ledger_find(&seen->group->ledger, message->held.index, message->chain);
    size_t unsynced_bytes = 0;
    for (const struct known_entry *older = entry; older->index > seen->status.durable_index;
         older = older->previous) {
        unsynced_bytes += raft_entry_get_bytes(older->entry);
    }
    REQUIRE(seen, unsynced_bytes <= seen->sim->scenario.tuning.raft.max_held_bytes,
            "acknowledges %zu bytes from memory", unsynced_bytes);
    known->held.count -=
        known->held.count > 0 && known->held.items[known->held.count - 1].term == message->term;
    VECTOR_PUSH(&known->held, (struct acknowledgement){.term = message->term, .entry = entry});
}

static void check_reinstatement(struct sighting *seen)
{
    struct watched_replica *known = seen->known;
    REQUIRE(seen, seen->status.durable_index >= known->owed_index,
            "counts again without entry %" PRIu64 ", which was committed before its crash",
            known->owed_index);
    VECTOR_FOREACH (promise, &known->acknowledgements) {
        promise->counted_index = promise->entry->index;
    }
    known->awaits_reinstatement = false;
    SIM_REACH(seen->sim, REINSTATED);
}

static bool has_weight(const struct raft_message *message)
{
    return message->type == RAFT_VOTE || message->type == RAFT_PRE_VOTE_GRANT ||
           message->type == RAFT_HELD || message->granted || message->suspension == 0;
}

void mark_rules_check_drain(struct sighting *seen)
{
    if (seen->known->awaits_reinstatement && !seen->status.suspended) {
        check_reinstatement(seen);
    }
    for (size_t i = 0; i < seen->output->message_count; i++) {
        const struct raft_message *message = &seen->output->messages[i];
        REQUIRE(seen, !seen->status.suspended || !has_weight(message),
                "takes part in term %" PRIu64 " while it is suspended", message->term);
        if (message->type == RAFT_HELD) {
            check_held(seen, message);
        }
    }
}
