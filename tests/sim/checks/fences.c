/* Looks at the replicas in memory. */
#include "tests/sim/checks/fences.h"

#include <inttypes.h>

#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "tests/sim/checks/raft_check.h"

/* One that installs a snapshot has no core to ask. */
static bool may_be_suspended(const struct replica *replica)
{
    return replica != NULL && (replica->raft != NULL ? raft_get_status(replica->raft).suspended
                                                     : replica->install != NULL);
}

static bool has_suspended_replica(const struct sim_node *node)
{
    for (size_t loop = 0; loop < node->loop_count; loop++) {
        const struct group *group = node->loops[loop].host->groups;
        for (; group != NULL; group = group->hh.next) {
            if (may_be_suspended(group->replica)) {
                return true;
            }
        }
    }
    return false;
}

bool fences_allow_crash(const struct sim *sim, const struct sim_node *node)
{
    const struct sim_node *last = sim->last_crashed;
    return last == NULL || last == node || (last->running && !has_suspended_replica(last));
}

/* NULL unless the node takes part in the cluster, and runs a replica of the group. */
static const struct raft *find_core(const struct sim *sim, const struct sim_node *node,
                                    uint64_t group_id)
{
    const struct replica *replica = node != NULL ? node_find_replica(node, group_id) : NULL;
    return replica != NULL && !census_is_shut_out(&sim->census, node->id) ? replica->raft : NULL;
}

static bool has_suspended_member(const struct sim *sim, uint64_t group_id)
{
    for (size_t i = 0; i < sim->machine_count; i++) {
        const struct raft *core = find_core(sim, &sim->nodes[i], group_id);
        if (core != NULL && raft_get_status(core).suspended) {
            return true;
        }
    }
    return false;
}

/* A split's child is filled as its parent's replica applies the split. */
static bool awaits_stalled_parent(struct sim *sim, const struct sim_node *node, uint64_t group_id)
{
    const Flotilla__Disk__V1__CatalogGroup *group = census_find_group(&sim->census, group_id);
    return node_find_replica(node, group_id)->empty && group != NULL &&
           has_suspended_member(sim, group->origin->parent_group_id);
}

/* By one replica's configuration. */
struct head_count {
    size_t voter_count;
    size_t suspended_count;
    size_t absent_count; /* Denied, retired, not made yet, or empty while its parent waits. */
    bool all_agree;      /* Every member has this configuration. */
};

static struct head_count count_heads(struct sim *sim, uint64_t group_id,
                                     const struct raft_config *config)
{
    struct head_count heads = {.all_agree = true};
    for (size_t i = 0; i < config->member_count; i++) {
        const struct raft_member *member = &config->members[i];
        const struct sim_node *node = sim_find_node(sim, member->node_id);
        const struct raft *core = find_core(sim, node, group_id);
        heads.voter_count += member->voter;
        heads.absent_count +=
            member->voter && (core == NULL || awaits_stalled_parent(sim, node, group_id));
        heads.suspended_count += member->voter && core != NULL && raft_get_status(core).suspended;
        heads.all_agree &= core != NULL && raft_get_config(core)->index == config->index;
    }
    return heads;
}

/* Zero if there is none. */
static uint64_t find_waiting_group(const struct sim *sim, uint64_t after_id)
{
    for (uint64_t id = after_id + 1; id <= raft_check_get_last_group_id(sim->raft_check); id++) {
        if (has_suspended_member(sim, id)) {
            return id;
        }
    }
    return 0;
}

static void require_reason_to_wait(struct sim *sim, uint64_t group_id)
{
    SIM_REQUIRE(sim->scenario.crashes_majorities,
                "g%" PRIu64 " has a suspended replica, though only one node crashed at a time",
                group_id);
    bool lacks_quorum = false;
    for (size_t i = 0; i < sim->machine_count; i++) {
        const struct raft *core = find_core(sim, &sim->nodes[i], group_id);
        if (core == NULL) {
            continue;
        }
        struct head_count heads = count_heads(sim, group_id, raft_get_config(core));
        lacks_quorum |= 2 * (heads.suspended_count + heads.absent_count) >= heads.voter_count;
        if (heads.all_agree && 2 * heads.suspended_count >= heads.voter_count) {
            SIM_REQUIRE(raft_get_status(core).fenced,
                        "n%" PRIu64 " g%" PRIu64 " does not say that it is fenced",
                        sim->nodes[i].id, group_id);
            SIM_REACH(sim, FENCED);
        }
    }
    SIM_REQUIRE(lacks_quorum, "g%" PRIu64 " has a quorum, and leaves a replica suspended",
                group_id);
}

static bool holds_all_committed(const struct sim *sim, uint64_t group_id)
{
    for (size_t i = 0; i < sim->machine_count; i++) {
        const struct raft *core = find_core(sim, &sim->nodes[i], group_id);
        if (core != NULL &&
            raft_get_status(core).last_index >= raft_check_get_commit(sim->raft_check, group_id)) {
            return true;
        }
    }
    return false;
}

bool fences_await_outcome(struct sim *sim, uint64_t limit_ms)
{
    uint64_t step_ms = sim->scenario.tuning.timing.heartbeat_ms;
    for (uint64_t waited_ms = 0; waited_ms < limit_ms && find_waiting_group(sim, 0) != 0;
         waited_ms += step_ms) {
        sim_run_for(sim, step_ms);
    }
    for (uint64_t id = find_waiting_group(sim, 0); id != 0; id = find_waiting_group(sim, id)) {
        require_reason_to_wait(sim, id);
        sim->situations[SITUATION_LOSS_FENCED] += !holds_all_committed(sim, id);
    }
    return find_waiting_group(sim, 0) != 0;
}
