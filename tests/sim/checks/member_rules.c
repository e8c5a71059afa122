/* How configurations follow each other, and when replicas may come and go. */
#include "tests/sim/checks/sighting.h"

static bool is_same_config(const struct raft_config *held,
                           const Flotilla__Disk__V1__Configuration *written)
{
    const Flotilla__Disk__V1__Timing *timing = written->timing;
    bool same = held->index == written->index && held->member_count == written->n_members &&
                held->next_replica_id == written->next_replica_id &&
                held->alarm_id == written->alarm_id &&
                held->timing.generation == timing->generation &&
                held->timing.election_min_ms == timing->election_min_ms &&
                held->timing.max_drift_ppm == timing->max_drift_ppm;
    for (size_t i = 0; i < held->member_count && same; i++) {
        const struct raft_member *own = &held->members[i];
        const Flotilla__Disk__V1__Member *member = ledger_find_member(written, own->replica_id);
        same = member != NULL && member->node_id == own->node_id && member->voter == own->voter;
    }
    return same;
}

static void require_config_of_log(const struct sighting *seen)
{
    const struct known_entry *log = seen->known->log;
    REQUIRE(seen, is_same_config(raft_get_config(seen->replica->raft), log->config),
            "does not follow the configuration of entry %" PRIu64 ", the last in its log",
            log->config->index);
}

/* Some committed configuration must have given this id to this node. */
static bool was_added(const struct sighting *seen)
{
    const struct ledger *ledger = &seen->group->ledger;
    for (const Flotilla__Disk__V1__Configuration *config = ledger_get_config(ledger);;
         config = ledger_get_committed(ledger, config->index - 1)->config) {
        const Flotilla__Disk__V1__Member *member = ledger_find_member(config, seen->replica->id);
        if (member != NULL || config->index == 0) {
            return member != NULL && member->node_id == seen->node->id;
        }
    }
}

void member_rules_check_birth(struct sighting *seen, const struct birth *birth)
{
    const struct ledger *ledger = &seen->group->ledger;
    uint64_t index = birth->base.index;
    REQUIRE(seen, was_added(seen), "runs replica %" PRIu64 ", which was never given to it",
            seen->replica->id);
    REQUIRE(seen,
            index <= ledger->commit_index &&
                birth->base.chain == ledger_get_committed(ledger, index)->chain,
            "starts its log after an entry %" PRIu64 " that is not committed", index);
    REQUIRE(seen, is_same_config(birth->config, ledger_get_committed(ledger, index)->config),
            "starts from another configuration than was committed at entry %" PRIu64, index);

    for (uint64_t id = 1; id < seen->replica->id && birth->last_index == 0; id++) {
        seen->sim->situations[SITUATION_REPLICA_ADDED_AGAIN] +=
            sighting_get_replica(seen, id)->node_id == seen->node->id;
    }
    if (seen->known->log->config->index > ledger->commit_index) {
        SIM_REACH(seen->sim, RESTART_WITH_OPEN_CHANGE);
    }
}

/* Returns how many voters of `one` are no voters of `other`. */
static size_t count_lost_voters(const Flotilla__Disk__V1__Configuration *one,
                                const Flotilla__Disk__V1__Configuration *other)
{
    size_t count = 0;
    for (size_t i = 0; i < one->n_members; i++) {
        const Flotilla__Disk__V1__Member *member =
            ledger_find_member(other, one->members[i]->replica_id);
        count += one->members[i]->voter && (member == NULL || !member->voter);
    }
    return count;
}

static void check_members(struct sighting *seen, const Flotilla__Disk__V1__Configuration *before,
                          const Flotilla__Disk__V1__Configuration *after)
{
    for (size_t i = 0; i < after->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = after->members[i];
        const Flotilla__Disk__V1__Member *old = ledger_find_member(before, member->replica_id);
        REQUIRE(seen,
                old != NULL ? old->node_id == member->node_id
                            : member->replica_id >= before->next_replica_id && !member->voter,
                "adds replica %" PRIu64 " as a voter, or under a used id", member->replica_id);
        REQUIRE(seen, member->replica_id < after->next_replica_id,
                "will give out replica id %" PRIu64 " again", member->replica_id);
    }
    REQUIRE(seen,
            after->next_replica_id >= before->next_replica_id &&
                after->plan_generation >= before->plan_generation &&
                after->timing->generation >= before->timing->generation,
            "goes back to earlier ids, plans or timing in entry %" PRIu64, after->index);
}

void member_rules_check_change(struct sighting *seen, const struct known_entry *change)
{
    const Flotilla__Disk__V1__Configuration *before = change->previous->config;
    const struct known_entry *committed = change;
    while (committed->index > seen->status.commit_index) {
        committed = committed->previous;
    }
    REQUIRE(seen, committed->term == change->term,
            "changes its configuration before any commit in term %" PRIu64, change->term);
    REQUIRE(seen, committed->index >= before->index,
            "changes its configuration before the change in entry %" PRIu64 " has committed",
            before->index);
    size_t lost_count = count_lost_voters(before, change->config);
    size_t gained_count = count_lost_voters(change->config, before);
    REQUIRE(seen, lost_count + gained_count <= 1, "changes several voters in entry %" PRIu64,
            change->index);
    check_members(seen, before, change->config);

    uint64_t *situations = seen->sim->situations;
    situations[SITUATION_VOTER_ADDED] += gained_count;
    situations[SITUATION_VOTER_REMOVED] += lost_count;
    situations[SITUATION_CATALOG_VOTERS_CHANGED] +=
        seen->group->ledger.group_id == CATALOG_GROUP_ID && lost_count + gained_count > 0;
}

void member_rules_check_drain(struct sighting *seen)
{
    if (seen->output->config_changed || seen->known->log->config != seen->earlier_log->config ||
        raft_get_config(seen->replica->raft)->index != seen->known->log->config->index) {
        require_config_of_log(seen);
    }
}

void member_rules_check_removal(struct sighting *seen)
{
    const struct ledger *ledger = &seen->group->ledger;
    if (census_find_group(&seen->sim->census, ledger->group_id) != NULL) {
        const Flotilla__Disk__V1__Configuration *config = ledger_get_config(ledger);
        uint64_t id = seen->replica->id;
        REQUIRE(seen, id < config->next_replica_id && ledger_find_member(config, id) == NULL,
                "deletes replica %" PRIu64 ", whose removal is not committed", id);
        SIM_REACH(seen->sim, REPLICA_REMOVED);
    }
}
