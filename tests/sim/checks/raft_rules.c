/* Elections, commits and promises: one function for each rule. */
#include "tests/sim/checks/sighting.h"

static struct vote get_last_vote(const struct watched_replica *known)
{
    return known->votes.count > 0 ? known->votes.items[known->votes.count - 1] : (struct vote){0};
}

static struct acknowledgement get_last_acknowledgement(const struct watched_replica *known)
{
    size_t count = known->acknowledgements.count;
    return count > 0 ? known->acknowledgements.items[count - 1] : (struct acknowledgement){0};
}

/* These also catch a replica that was deleted and is made again under its old id. */
void raft_rules_check_birth(struct sighting *seen, const struct birth *birth)
{
    struct watched_replica *known = seen->known;
    const struct raft_hard_state *stored = &birth->hard_state;
    struct vote vote = get_last_vote(known);
    REQUIRE(seen,
            stored->term > vote.term ||
                (stored->term == vote.term && stored->voted_for == vote.candidate_id),
            "forgot its vote in term %" PRIu64, vote.term);
    known->log = ledger_find(&seen->group->ledger, birth->last_index, birth->last_chain);
    struct acknowledgement last = get_last_acknowledgement(known);
    REQUIRE(seen, last.entry == NULL || acknowledgement_is_kept(last, known->log, stored->term),
            "forgot entry %" PRIu64 ", which it had acknowledged", last.entry->index);

    if (stored->term == vote.term) {
        SIM_REACH(seen->sim, RESTART_WITH_VOTE);
    }
    if (birth->base.index > 0) {
        SIM_REACH(seen->sim, RESTART_ON_TRIMMED_LOG);
    }
    known->status = (struct raft_status){.base_index = birth->base.index};
    known->read_number = 0;
}

/* ---- Quorums ---- */

typedef bool supports(const struct sighting *seen, const Flotilla__Disk__V1__Member *member,
                      const struct known_entry *entry);

static bool has_majority(const struct sighting *seen,
                         const Flotilla__Disk__V1__Configuration *config, supports *counts,
                         const struct known_entry *entry)
{
    size_t voter_count = 0;
    size_t supporter_count = 0;
    for (size_t i = 0; i < config->n_members; i++) {
        voter_count += config->members[i]->voter;
        supporter_count += config->members[i]->voter && counts(seen, config->members[i], entry);
    }
    return supporter_count > voter_count / 2;
}

static bool has_voted(const struct sighting *seen, const Flotilla__Disk__V1__Member *member,
                      const struct known_entry *unused)
{
    (void)unused;
    VECTOR_FOREACH (vote, &sighting_get_replica(seen, member->replica_id)->votes) {
        if (vote->term == seen->status.term && vote->candidate_id == seen->replica->id) {
            return true;
        }
    }
    /* A sole voter asks nobody. */
    return member->replica_id == seen->replica->id;
}

static bool has_synced(const struct sighting *seen, const Flotilla__Disk__V1__Member *member,
                       const struct known_entry *entry)
{
    if (member->replica_id == seen->replica->id) {
        return sighting_read_stored_chain(seen, entry->index) == entry->chain;
    }
    /* Its disk was looked at when it spoke; it may have been wiped since. */
    const struct watched_replica *other = sighting_get_replica(seen, member->replica_id);
    VECTOR_FOREACH (promise, &other->acknowledgements) {
        if (promise->term == entry->term) {
            return promise->counted_index >= entry->index;
        }
    }
    return false;
}

static bool holds(const struct sighting *seen, const Flotilla__Disk__V1__Member *member,
                  const struct known_entry *entry)
{
    return has_synced(seen, member, entry) ||
           mark_rules_holds_in_memory(seen, member->replica_id, entry);
}

/* Within one turn, the commit may have come before or after a change of members. */
static bool has_majority_in_turn(const struct sighting *seen, supports *counts,
                                 const struct known_entry *entry)
{
    return has_majority(seen, seen->known->log->config, counts, entry) ||
           has_majority(seen, seen->earlier_log->config, counts, entry);
}

/* The last of the entries just committed that the policy wants on a majority's disks, or NULL. */
static const struct known_entry *
find_last_to_sync(const struct sighting *seen, const struct known_entry *last, uint64_t first_index)
{
    while (sighting_is_replicated(seen) && last->index >= first_index &&
           last->entry->kind != RAFT_ENTRY_TERM_START && last->entry->kind != RAFT_ENTRY_CONFIG) {
        last = last->previous;
    }
    return last->index >= first_index ? last : NULL;
}

/* ---- Each drain ---- */

static void check_election(struct sighting *seen, uint64_t term)
{
    struct watched_group *group = seen->group;
    while (group->leaders.count <= term) {
        VECTOR_PUSH(&group->leaders, 0);
    }
    uint64_t leader = group->leaders.items[term];
    REQUIRE(seen, leader == 0, "leads term %" PRIu64 ", which n%" PRIu64 " has led", term, leader);
    REQUIRE(seen,
            term == 1 ? seen->replica->id == 1
                      : has_majority(seen, seen->known->log->config, has_voted, NULL),
            "leads term %" PRIu64 " without the votes of a majority", term);
    group->leaders.items[term] = seen->node->id;
    seen->sim->newest_leader = seen->node;

    for (size_t i = 0; i < seen->sim->machine_count; i++) {
        const struct sim_node *other = &seen->sim->nodes[i];
        const struct replica *rival = node_find_replica(other, group->ledger.group_id);
        if (other != seen->node && rival != NULL &&
            raft_get_status(rival->raft).role == RAFT_LEADER) {
            SIM_REACH(seen->sim, TWO_LEADERS);
        }
        if (other->handing_over && group->leaders.items[term - 1] == other->id) {
            SIM_REACH(seen->sim, LEADERSHIP_HANDED_OVER);
        }
    }
}

static void check_write(struct sighting *seen)
{
    const struct raft_write *write = &seen->output->write;
    struct ledger *ledger = &seen->group->ledger;
    for (size_t i = 0; i < write->entry_count && write->number != 0; i++) {
        struct raft_entry *entry = write->entries[i];
        REQUIRE(seen, entry->index > seen->known->status.commit_index,
                "overwrites entry %" PRIu64 ", which it had committed", entry->index);
        bool is_new = ledger_add(ledger, entry);
        seen->known->log = ledger_find(ledger, entry->index, entry->chain);
        if (is_new) {
            setting_rules_check_entry(seen, seen->known->log);
        }
        if (is_new && entry->kind == RAFT_ENTRY_CONFIG) {
            member_rules_check_change(seen, seen->known->log);
            mark_rules_check_change(seen, seen->known->log);
        }
    }
    if (write->number != 0 && write->truncate_through_index != 0) {
        SIM_REACH(seen->sim, SUFFIX_OVERWRITTEN);
        seen->sim->situations[SITUATION_CONFIG_OVERWRITTEN] +=
            seen->earlier_log->config->index >= write->entries[0]->index;
    }
}

static void check_commit(struct sighting *seen)
{
    struct ledger *ledger = &seen->group->ledger;
    const struct raft_status *before = &seen->known->status;
    uint64_t index = seen->status.commit_index;
    REQUIRE(seen, index >= before->commit_index, "lowers its commit index to %" PRIu64, index);
    if (index <= ledger->commit_index) {
        return;
    }
    /* It may have stepped down since, within the same turn. */
    uint64_t term = seen->status.role == RAFT_LEADER ? seen->status.term : before->term;
    REQUIRE(seen,
            term < seen->group->leaders.count && seen->group->leaders.items[term] == seen->node->id,
            "commits entry %" PRIu64 " before any leader has", index);
    uint64_t first_index = ledger->commit_index + 1;
    ledger_commit(ledger, seen->known->log, index, term);

    const struct known_entry *last = ledger_get_committed(ledger, index);
    REQUIRE(seen, last->term == term,
            "commits entry %" PRIu64 " of term %" PRIu64 " by counting, in term %" PRIu64, index,
            last->term, term);
    const struct known_entry *to_sync = find_last_to_sync(seen, last, first_index);
    REQUIRE(seen, to_sync == NULL || has_majority_in_turn(seen, has_synced, to_sync),
            "commits entry %" PRIu64 ", which no majority of voters has on disk", to_sync->index);
    if (to_sync != last && !has_majority_in_turn(seen, has_synced, last)) {
        REQUIRE(seen, has_majority_in_turn(seen, holds, last),
                "commits entry %" PRIu64 ", which no majority of voters holds", index);
        mark_rules_note_unsynced_commit(seen->sim);
    }
    if (sighting_read_stored_chain(seen, index) != last->chain) {
        SIM_REACH(seen->sim, COMMIT_WITHOUT_LEADER_DISK);
    }
    if (ledger_get_committed(ledger, first_index - 1)->commit_term < term) {
        setting_rules_try_old_leases(seen);
    }
    if (ledger_get_committed(ledger, first_index)->term < term) {
        SIM_REACH(seen->sim, OLD_TERM_COMMITTED);
    }
}

static void check_applied(struct sighting *seen)
{
    const struct ledger *ledger = &seen->group->ledger;
    for (size_t i = 0; i < seen->output->committed_count; i++) {
        const struct raft_entry *entry = seen->output->committed[i];
        REQUIRE(seen,
                entry->index <= ledger->commit_index &&
                    entry->chain == ledger_get_committed(ledger, entry->index)->chain,
                "applies an entry %" PRIu64 " that is not the committed one", entry->index);
        REQUIRE(seen,
                i + 1 < seen->output->committed_count || sighting_is_replicated(seen) ||
                    sighting_read_stored_chain(seen, entry->index) == entry->chain,
                "applies entry %" PRIu64 " before its own disk has it", entry->index);
        seen->known->handed_index = MAX(seen->known->handed_index, entry->index);
    }
}

static void check_vote(struct sighting *seen, uint64_t term, uint64_t candidate_id)
{
    struct vote last = get_last_vote(seen->known);
    REQUIRE(seen, term > last.term || (term == last.term && candidate_id == last.candidate_id),
            "votes twice in term %" PRIu64, term);
    if (term > last.term) {
        VECTOR_PUSH(&seen->known->votes, (struct vote){term, candidate_id});
    }
}

static void check_acknowledgement(struct sighting *seen, const struct raft_message *ack)
{
    const struct ledger *ledger = &seen->group->ledger;
    struct acknowledgement last = get_last_acknowledgement(seen->known);
    if (last.entry != NULL && ack->term == last.term && ack->index <= last.entry->index) {
        return;
    }
    uint64_t chain = ack->index <= seen->status.base_index
                         ? ledger_get_committed(ledger, ack->index)->chain
                         : sighting_read_stored_chain(seen, ack->index);
    REQUIRE(seen, (chain != 0 || ack->index == 0) && (ack->chain == 0 || ack->chain == chain),
            "acknowledges entry %" PRIu64 " before its disk has it", ack->index);
    uint64_t counted_index = ack->term == last.term ? last.counted_index : 0;
    seen->known->acknowledgements.count -= ack->term == last.term;
    VECTOR_PUSH(&seen->known->acknowledgements,
                (struct acknowledgement){ack->term, ledger_find(ledger, ack->index, chain),
                                         seen->status.suspended ? counted_index : ack->index});
}

static void check_promises(struct sighting *seen)
{
    for (size_t i = 0; i < seen->output->message_count; i++) {
        const struct raft_message *message = &seen->output->messages[i];
        if (message->type == RAFT_VOTE_REPLY && message->granted) {
            check_vote(seen, message->term, message->to_replica_id);
        } else if (message->type == RAFT_VOTE) {
            check_vote(seen, message->term, message->from_replica_id);
        } else if (message->type == RAFT_ACK) {
            check_acknowledgement(seen, message);
        }
    }
}

static bool has_member_down(const struct sighting *seen)
{
    const Flotilla__Disk__V1__Configuration *config = seen->known->log->config;
    for (size_t i = 0; i < config->n_members; i++) {
        if (!sim_is_running(seen->sim, config->members[i]->node_id)) {
            return true;
        }
    }
    return false;
}

static void count_situations(struct sighting *seen)
{
    struct sim *sim = seen->sim;
    const struct raft_status *before = &seen->known->status;
    const struct raft_status *status = &seen->status;
    bool leads = status->role == RAFT_LEADER;
    if (leads && status->quiet && !before->quiet) {
        SIM_REACH(sim, WENT_QUIET);
        sim->situations[SITUATION_QUIET_WITH_NODE_DOWN] += has_member_down(seen);
    }
    if (before->quiet && !status->quiet && before->leader_node_id != 0 &&
        !sim_is_running(sim, before->leader_node_id)) {
        SIM_REACH(sim, WOKEN_BY_DEAD_LEADER);
    }
    if (before->role == RAFT_LEADER && !leads && status->term == before->term &&
        seen->node->stuck_until_us > sim->now_us) {
        SIM_REACH(sim, STUCK_LEADER_STEPPED_DOWN);
    }
    sim->situations[SITUATION_ENTRIES_FETCHED] += seen->output->fetch.first_index != 0;
    sim->situations[SITUATION_LOG_TRIMMED] += status->base_index > before->base_index;
    sim->situations[SITUATION_FOLLOWER_READ] +=
        !leads && seen->output->read_number > seen->known->read_number;
}

void raft_rules_check_drain(struct sighting *seen)
{
    const struct raft_status *before = &seen->known->status;
    if (seen->status.role == RAFT_LEADER &&
        (before->role != RAFT_LEADER || before->term != seen->status.term)) {
        check_election(seen, seen->status.term);
    }
    check_write(seen);
    check_commit(seen);
    check_applied(seen);
    check_promises(seen);
    count_situations(seen);
}
