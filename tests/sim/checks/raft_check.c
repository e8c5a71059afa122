/* Listens in on the host's calls, and shows what it sees to the rules. */
#include "tests/sim/checks/raft_check.h"

#include "groups/host/removal.h"
#include "groups/machines/stored_entries.h"
#include "tests/sim/checks/lineages.h"
#include "tests/sim/checks/owners.h"
#include "tests/sim/checks/raft_trace.h"
#include "tests/sim/checks/sighting.h"
#include "tests/sim/checks/vetting_rules.h"

struct raft_check {
    VECTOR(struct watched_group *) groups; /* By id. */
    VECTOR(struct birth) births;           /* Of cores that were not drained yet. */
};

struct raft_check *raft_check_create(void)
{
    return ALLOC(struct raft_check);
}

static void free_group(struct watched_group *group)
{
    VECTOR_FOREACH (replica, &group->replicas) {
        VECTOR_FREE(&replica->votes);
        VECTOR_FREE(&replica->acknowledgements);
        VECTOR_FREE(&replica->held);
    }
    VECTOR_FREE(&group->replicas);
    VECTOR_FREE(&group->leaders);
    ledger_free(&group->ledger);
    free(group);
}

void raft_check_destroy(struct raft_check *check)
{
    VECTOR_FOREACH (group, &check->groups) {
        free_group(*group);
    }
    VECTOR_FREE(&check->groups);
    VECTOR_FREE(&check->births);
    free(check);
}

uint64_t raft_check_get_commit(const struct raft_check *check, uint64_t group_id)
{
    return group_id < check->groups.count ? check->groups.items[group_id]->ledger.commit_index : 0;
}

const Flotilla__Disk__V1__Configuration *raft_check_get_config(const struct raft_check *check,
                                                               uint64_t group_id)
{
    bool has_run = group_id < check->groups.count && check->groups.items[group_id]->ledger.origin;
    return has_run ? ledger_get_config(&check->groups.items[group_id]->ledger) : NULL;
}

uint64_t raft_check_get_leader(const struct raft_check *check, uint64_t group_id, uint64_t term)
{
    bool was_led =
        group_id < check->groups.count && term < check->groups.items[group_id]->leaders.count;
    return was_led ? check->groups.items[group_id]->leaders.items[term] : 0;
}

uint64_t raft_check_get_last_group_id(const struct raft_check *check)
{
    return check->groups.count - 1;
}

const struct watched_replica *sighting_get_replica(const struct sighting *seen, uint64_t replica_id)
{
    static const struct watched_replica unseen;
    return replica_id < seen->group->replicas.count ? &seen->group->replicas.items[replica_id]
                                                    : &unseen;
}

static bool take_first_chain(void *chain, struct raft_entry *entry)
{
    *(uint64_t *)chain = entry->chain;
    return false;
}

uint64_t sighting_read_stored_chain(const struct sighting *seen, uint64_t index)
{
    uint64_t chain = 0;
    (void)stored_entries_check(seen->node->volume->log_store, seen->replica->log, index,
                               take_first_chain, &chain);
    return chain;
}

static struct sighting identify(const struct replica *replica)
{
    struct sim_node *node = CONTAINER_OF(replica->host->platform, struct sim_loop, platform)->node;
    struct raft_check *check = node->sim->raft_check;
    while (check->groups.count <= replica->group->id) {
        struct watched_group *added = ALLOC(struct watched_group);
        added->ledger.group_id = check->groups.count;
        VECTOR_PUSH(&check->groups, added);
    }
    struct watched_group *group = check->groups.items[replica->group->id];
    if (group->ledger.origin == NULL && replica->origin.size > 0) {
        ledger_open(&group->ledger, buffer_slice(&replica->origin));
    }
    while (group->replicas.count <= replica->id) {
        VECTOR_PUSH(&group->replicas, (struct watched_replica){0});
    }
    group->replicas.items[replica->id].node_id = node->id;
    return (struct sighting){
        .sim = node->sim,
        .node = node,
        .replica = replica,
        .group = group,
        .known = &group->replicas.items[replica->id],
        .status = replica->raft ? raft_get_status(replica->raft) : (struct raft_status){0},
        .earlier_log = group->replicas.items[replica->id].log,
    };
}

/* Of the loop whose turn it is. */
static struct sighting identify_core(const struct raft *raft)
{
    const struct group *group = loop_get_running()->host->groups;
    while (group->replica == NULL || group->replica->raft != raft) {
        group = group->hh.next;
    }
    return identify(group->replica);
}

/* NULL once the core has been drained. */
static struct birth *find_birth(const struct raft *raft)
{
    struct raft_check *check = sim_get_current()->raft_check;
    for (size_t i = check->births.count; i > 0; i--) {
        if (check->births.items[i - 1].raft == raft) {
            return &check->births.items[i - 1];
        }
    }
    return NULL;
}

static void forget_birth(struct birth *birth)
{
    struct raft_check *check = sim_get_current()->raft_check;
    free(birth->config);
    *birth = check->births.items[--check->births.count];
}

static void check_birth(struct sighting *seen, struct birth *birth)
{
    const struct ledger *ledger = &seen->group->ledger;
    if (ledger->origin->parent_group_id != 0 && ledger->commit_index == 0 &&
        birth->base.index == 1) {
        install_rules_note_inheritance(seen, birth->base.chain);
    }
    raft_rules_check_birth(seen, birth);
    mark_rules_check_birth(seen, birth);
    member_rules_check_birth(seen, birth);
    if (birth->applied_index > seen->known->handed_index) {
        SIM_TRACE(seen->sim, "n%" PRIu64 " g%" PRIu64 " starts from a snapshot at %" PRIu64,
                  seen->node->id, seen->group->ledger.group_id, birth->applied_index);
        install_rules_check_state(seen, birth->applied_index);
        seen->known->handed_index = birth->applied_index;
    }
    seen->earlier_log = seen->known->log;
    forget_birth(birth);
}

/* The checkers replay entries on workers of their own. */
static bool is_of_a_host(const struct state_worker *worker)
{
    const struct sim *sim = sim_get_current();
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        for (size_t i = 0; i < node->loop_count; i++) {
            const struct host *host = node->loops[i].host;
            if (host != NULL && &host->state_queue.worker == worker) {
                return true;
            }
        }
    }
    return false;
}

/* Nothing is remembered of the replica, so its role comes with each write. */
static void trace_without_history(const struct replica *replica, const struct raft_output *output)
{
    struct sim_node *node = CONTAINER_OF(replica->host->platform, struct sim_loop, platform)->node;
    if (node->sim->tracing) {
        struct raft_status status = raft_get_status(replica->raft);
        struct watched_replica known = {
            .status = output->write.number != 0 ? (struct raft_status){0} : status};
        raft_trace_drain(&(struct sighting){.sim = node->sim,
                                            .node = node,
                                            .replica = replica,
                                            .known = &known,
                                            .status = status,
                                            .output = output});
    }
}

static bool knows_the_history(void)
{
    return !sim_get_current()->history_may_fork;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(raft_create) __real_raft_create, __wrap_raft_create;
__typeof__(raft_restore_entry) __real_raft_restore_entry, __wrap_raft_restore_entry;
__typeof__(raft_destroy) __real_raft_destroy, __wrap_raft_destroy;
__typeof__(raft_propose) __real_raft_propose, __wrap_raft_propose;
__typeof__(raft_read_under_lease) __real_raft_read_under_lease, __wrap_raft_read_under_lease;
__typeof__(raft_drain) __real_raft_drain, __wrap_raft_drain;
__typeof__(replica_drain) __real_replica_drain, __wrap_replica_drain;
__typeof__(removal_begin) __real_removal_begin, __wrap_removal_begin;
__typeof__(applier_write_down) __real_applier_write_down, __wrap_applier_write_down;
__typeof__(state_worker_seal) __real_state_worker_seal, __wrap_state_worker_seal;
__typeof__(state_worker_write_down) __real_state_worker_write_down, __wrap_state_worker_write_down;

struct raft *__wrap_raft_create(const struct raft_options *options)
{
    struct birth birth = {
        .raft = __real_raft_create(options),
        .base = options->base,
        .hard_state = options->hard_state,
        .applied_index = options->applied_index,
        .config = raft_config_copy(options->config, 0),
        .last_index = options->base.index,
        .last_chain = options->base.chain,
    };
    VECTOR_PUSH(&sim_get_current()->raft_check->births, birth);
    return birth.raft;
}

bool __wrap_raft_restore_entry(struct raft *raft, struct raft_entry *entry)
{
    struct birth *birth = find_birth(raft);
    birth->last_index = entry->index;
    birth->last_chain = entry->chain;
    return __real_raft_restore_entry(raft, entry);
}

void __wrap_raft_destroy(struct raft *raft)
{
    struct birth *birth = find_birth(raft);
    if (birth != NULL) {
        forget_birth(birth);
    }
    __real_raft_destroy(raft);
}

enum raft_result __wrap_raft_propose(struct raft *raft, uint64_t now_ms,
                                     const struct raft_proposal *proposal, uint64_t *index)
{
    enum raft_result result = __real_raft_propose(raft, now_ms, proposal, index);
    if (result == RAFT_OK && proposal->kind == RAFT_ENTRY_COMMAND && knows_the_history()) {
        struct sighting seen = identify_core(raft);
        setting_rules_check_proposal(&seen, proposal);
    }
    return result;
}

bool __wrap_raft_read_under_lease(struct raft *raft, uint64_t now_ms, uint64_t *index)
{
    bool has_lease = __real_raft_read_under_lease(raft, now_ms, index);
    if (has_lease && knows_the_history()) {
        struct sighting seen = identify_core(raft);
        setting_rules_check_lease(&seen, *index);
    }
    return has_lease;
}

static const struct replica *draining;

void __wrap_replica_drain(struct replica *replica)
{
    draining = replica;
    __real_replica_drain(replica);
}

void __wrap_raft_drain(struct raft *raft, uint64_t now_ms, struct raft_output *output)
{
    __real_raft_drain(raft, now_ms, output);
    lineages_check_drain(sim_get_current(), draining, output);
    if (!knows_the_history()) {
        trace_without_history(draining, output);
        return;
    }
    struct sighting seen = identify(draining);
    seen.output = output;
    if (seen.node->volume->is_older_copy) {
        vetting_rules_check_older_copy(&seen);
        return;
    }
    struct birth *birth = find_birth(raft);
    if (birth != NULL) {
        check_birth(&seen, birth);
    }
    if (seen.sim->tracing) {
        raft_trace_drain(&seen);
    }
    raft_rules_check_drain(&seen);
    mark_rules_check_drain(&seen);
    member_rules_check_drain(&seen);
    owners_follow(seen.sim, &seen.group->ledger);
    seen.known->status = seen.status;
    seen.known->read_number = output->read_number;
}

static void check_write_down(const struct applier *applier)
{
    const struct replica *replica = CONTAINER_OF(applier, struct replica, applier);
    if (applier->unsaved && knows_the_history() && is_of_a_host(applier->worker) &&
        replica->replicated) {
        struct sighting seen = identify(replica);
        mark_rules_check_write_down(&seen);
    }
}

static void check_write_downs(const struct state_worker *worker)
{
    const struct applier *applier = NULL;
    TAILQ_FOREACH (applier, &worker->unsaved, unsaved_link) {
        check_write_down(applier);
    }
}

void __wrap_applier_write_down(struct applier *applier)
{
    check_write_down(applier);
    __real_applier_write_down(applier);
}

void __wrap_state_worker_seal(struct state_worker *worker)
{
    check_write_downs(worker);
    __real_state_worker_seal(worker);
}

void __wrap_state_worker_write_down(struct state_worker *worker)
{
    check_write_downs(worker);
    __real_state_worker_write_down(worker);
}

void __wrap_removal_begin(struct replica *replica)
{
    if (replica->raft != NULL && knows_the_history()) {
        struct sighting seen = identify(replica);
        SIM_TRACE(seen.sim, "n%" PRIu64 " g%" PRIu64 " deletes replica %" PRIu64, seen.node->id,
                  replica->group->id, replica->id);
        member_rules_check_removal(&seen);
    }
    __real_removal_begin(replica);
}
/* NOLINTEND(bugprone-reserved-identifier) */
