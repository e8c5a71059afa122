/* One function for each rule. */
#include "tests/sim/checks/raft_check.h"

#include <inttypes.h>

#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/machines/stored_entries.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/checks/raft_trace.h"

struct watched_replica {
    uint64_t start_count; /* Of its node, when the next three were noted. */
    struct raft_status status;
    struct log_end log; /* Known once it has written in this process. */
    uint64_t read_number;

    /* What it has told others, which must outlast any crash. */
    uint64_t vote_term;
    uint64_t vote_replica_id;

    uint64_t acknowledged_index; /* The last that was looked up on its disk. */
    bool removed;
};

struct watched_group {
    struct ledger ledger;
    VECTOR(uint64_t) leaders; /* Node ids, by term. */
    struct watched_replica replicas[SIM_MAX_NODES + 1];
};

struct raft_check {
    VECTOR(struct watched_group *) groups; /* By id. */
    uint64_t newest_leader;
};

/* One drain of one core. */
struct sighting {
    struct sim *sim;
    struct sim_node *node;
    const struct replica *replica;
    struct watched_group *group;
    struct watched_replica *known;
    struct raft_status status;
    const struct raft_output *output;
};

#define REQUIRE(sighting, condition, format, ...)                                     \
    SIM_REQUIRE(condition, "n%" PRIu64 " g%" PRIu64 " " format, (sighting)->node->id, \
                (sighting)->group->ledger.group_id, __VA_ARGS__)

struct raft_check *raft_check_create(void)
{
    return ALLOC(struct raft_check);
}

void raft_check_destroy(struct raft_check *check)
{
    VECTOR_FOREACH (group, &check->groups) {
        ledger_free(&(*group)->ledger);
        VECTOR_FREE(&(*group)->leaders);
        free(*group);
    }
    VECTOR_FREE(&check->groups);
    free(check);
}

uint64_t raft_check_get_commit(const struct raft_check *check, uint64_t group_id)
{
    return group_id < check->groups.count ? check->groups.items[group_id]->ledger.commit_index : 0;
}

uint64_t raft_check_get_newest_leader(const struct raft_check *check)
{
    return check->newest_leader;
}

uint64_t raft_check_get_last_group_id(const struct raft_check *check)
{
    return check->groups.count - 1;
}

static bool take_first_chain(void *chain, struct raft_entry *entry)
{
    *(uint64_t *)chain = entry->chain;
    return false;
}

/* Zero if the node's disk has no such entry. */
static uint64_t read_stored_chain(const struct sim_node *node, struct log_id log, uint64_t index)
{
    uint64_t chain = 0;
    (void)stored_entries_check(node->log_store, log, index, take_first_chain, &chain);
    return chain;
}

static void check_restart(struct sighting *seen)
{
    struct watched_replica *known = seen->known;
    const struct raft_status *status = &seen->status;
    REQUIRE(seen,
            status->term > known->vote_term ||
                (status->term == known->vote_term && status->voted_for == known->vote_replica_id),
            "forgot its vote in term %" PRIu64, known->vote_term);
    if (status->term == known->vote_term) {
        SIM_REACH(seen->sim, RESTART_WITH_VOTE);
    }
    if (status->base_index > 0) {
        SIM_REACH(seen->sim, RESTART_ON_TRIMMED_LOG);
    }
    known->start_count = seen->node->start_count;
    known->status = (struct raft_status){.base_index = status->base_index};
    known->log = (struct log_end){0};
    known->read_number = 0;
}

static void check_one_leader(struct sighting *seen, uint64_t term)
{
    struct watched_group *group = seen->group;
    while (group->leaders.count <= term) {
        VECTOR_PUSH(&group->leaders, 0);
    }
    uint64_t leader = group->leaders.items[term];
    REQUIRE(seen, leader == 0, "leads term %" PRIu64 ", which n%" PRIu64 " has led", term, leader);
    group->leaders.items[term] = seen->node->id;
    seen->sim->raft_check->newest_leader = seen->node->id;

    for (size_t i = 0; i < seen->sim->scenario.node_count; i++) {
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
        const struct raft_entry *entry = write->entries[i];
        REQUIRE(seen, entry->index > seen->known->status.commit_index,
                "overwrites entry %" PRIu64 ", which it had committed", entry->index);
        ledger_add(ledger, entry);
        seen->known->log = (struct log_end){entry->index, entry->chain};
    }
    if (write->number != 0 && write->truncate_through_index != 0) {
        SIM_REACH(seen->sim, SUFFIX_OVERWRITTEN);
    }
}

static void check_quorum(struct sighting *seen, uint64_t index, uint64_t chain)
{
    size_t voter_count = 0;
    size_t holder_count = 0;
    for (size_t i = 0; i < seen->status.member_count; i++) {
        struct raft_member member = raft_get_member(seen->replica->raft, i).member;
        const struct sim_node *node = &seen->sim->nodes[member.node_id - 1];
        /* A node that has removed the group has no need to keep it. */
        bool holds = read_stored_chain(node, seen->replica->log, index) == chain ||
                     seen->group->replicas[node->id].removed;
        voter_count += member.voter;
        holder_count += member.voter && holds;
        if (node == seen->node && !holds) {
            SIM_REACH(seen->sim, COMMIT_WITHOUT_LEADER_DISK);
        }
    }
    REQUIRE(seen, holder_count > voter_count / 2,
            "commits entry %" PRIu64 ", which %zu of %zu voters have on disk", index, holder_count,
            voter_count);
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
    check_quorum(seen, index, last->chain);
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
                i + 1 < seen->output->committed_count ||
                    read_stored_chain(seen->node, seen->replica->log, entry->index) == entry->chain,
                "applies entry %" PRIu64 " before its own disk has it", entry->index);
    }
}

static void check_vote(struct sighting *seen, uint64_t term, uint64_t candidate_id)
{
    struct watched_replica *known = seen->known;
    REQUIRE(seen,
            term > known->vote_term ||
                (term == known->vote_term && candidate_id == known->vote_replica_id),
            "votes twice in term %" PRIu64, term);
    known->vote_term = term;
    known->vote_replica_id = candidate_id;
}

static void check_acknowledgement(struct sighting *seen, const struct raft_message *ack)
{
    if (ack->index != seen->known->acknowledged_index && ack->index > seen->status.base_index) {
        uint64_t chain = read_stored_chain(seen->node, seen->replica->log, ack->index);
        REQUIRE(seen, chain != 0 && (ack->chain == 0 || ack->chain == chain),
                "acknowledges entry %" PRIu64 " before its disk has it", ack->index);
        seen->known->acknowledged_index = ack->index;
    }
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
    for (size_t i = 0; i < seen->status.member_count; i++) {
        if (!seen->sim->nodes[raft_get_member(seen->replica->raft, i).member.node_id - 1].running) {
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
        !sim->nodes[before->leader_node_id - 1].running) {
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

static struct sighting identify(struct sim_loop *loop, const struct replica *replica)
{
    const struct group *group = replica->group;
    struct sim *sim = loop->node->sim;
    struct raft_check *check = sim->raft_check;
    while (check->groups.count <= group->id) {
        struct watched_group *added = ALLOC(struct watched_group);
        added->ledger.group_id = check->groups.count;
        VECTOR_PUSH(&check->groups, added);
    }
    struct watched_group *watched = check->groups.items[group->id];
    return (struct sighting){
        .sim = sim,
        .node = loop->node,
        .replica = replica,
        .group = watched,
        .known = &watched->replicas[loop->node->id],
        .status = raft_get_status(replica->raft),
    };
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
void __real_raft_drain(struct raft *raft, uint64_t now_ms, struct raft_output *output);
void __real_replica_drain(struct replica *replica);
void __real_removal_begin(struct replica *replica);

static const struct replica *draining;

void __wrap_replica_drain(struct replica *replica)
{
    draining = replica;
    __real_replica_drain(replica);
}

void __wrap_raft_drain(struct raft *raft, uint64_t now_ms, struct raft_output *output)
{
    __real_raft_drain(raft, now_ms, output);
    struct sighting seen = identify(loop_get_running(), draining);
    struct watched_replica *known = seen.known;
    seen.output = output;
    if (seen.sim->tracing) {
        raft_trace_drain(seen.node, seen.group->ledger.group_id, &known->status, &seen.status,
                         output);
    }
    if (known->start_count != seen.node->start_count) {
        check_restart(&seen);
    }
    if (seen.status.role == RAFT_LEADER &&
        (known->status.role != RAFT_LEADER || known->status.term != seen.status.term)) {
        check_one_leader(&seen, seen.status.term);
    }
    check_write(&seen);
    check_commit(&seen);
    check_applied(&seen);
    check_promises(&seen);
    count_situations(&seen);
    known->status = seen.status;
    known->read_number = output->read_number;
}

void __wrap_removal_begin(struct replica *replica)
{
    struct raft_check *check = sim_get_current()->raft_check;
    if (replica->group->id < check->groups.count) {
        check->groups.items[replica->group->id]->replicas[loop_get_running()->node->id].removed =
            true;
    }
    __real_removal_begin(replica);
}
/* NOLINTEND(bugprone-reserved-identifier) */
