/* Keeps the records, and checks how they change. */
#include "tests/sim/checks/census.h"

#include <inttypes.h>

#include "groups/host/group.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/sim.h"

void census_free(struct census *census)
{
    VECTOR_FREE(&census->nodes);
    VECTOR_FREE(&census->groups);
    arena_free(&census->arena);
}

const Flotilla__Disk__V1__CatalogNode *census_find_node(const struct census *census, uint64_t id)
{
    return id < census->nodes.count ? census->nodes.items[id] : NULL;
}

const Flotilla__Disk__V1__CatalogGroup *census_find_group(const struct census *census, uint64_t id)
{
    bool is_listed = id < census->groups.count && !census->groups.items[id].removed;
    return is_listed ? census->groups.items[id].record : NULL;
}

const Flotilla__Disk__V1__CatalogGroup *census_find_named_group(const struct census *census,
                                                                const char *name)
{
    VECTOR_FOREACH (group, &census->groups) {
        if (group->record != NULL && !group->removed && strcmp(group->record->name, name) == 0) {
            return group->record;
        }
    }
    return NULL;
}

bool census_has_members(const Flotilla__Disk__V1__GroupPlan *plan,
                        const Flotilla__Disk__V1__Configuration *config)
{
    if (config == NULL || config->n_members != plan->n_members) {
        return false;
    }
    size_t match_count = 0;
    for (size_t i = 0; i < plan->n_members; i++) {
        for (size_t j = 0; j < config->n_members; j++) {
            match_count += plan->members[i]->node_id == config->members[j]->node_id &&
                           plan->members[i]->voter == config->members[j]->voter;
        }
    }
    return match_count == plan->n_members;
}

bool census_is_retired(const struct census *census, uint64_t node_id)
{
    const Flotilla__Disk__V1__CatalogNode *node = census_find_node(census, node_id);
    return node != NULL && node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
}

bool census_is_shut_out(const struct census *census, uint64_t node_id)
{
    const Flotilla__Disk__V1__CatalogNode *node = census_find_node(census, node_id);
    return node != NULL && (node->denied || census_is_retired(census, node_id));
}

static const void *keep(struct census *census, const ProtobufCMessage *record)
{
    return message_unpack(record->descriptor, message_pack(record, &census->arena), &census->arena);
}

void census_hear_node(struct sim *sim, const Flotilla__Disk__V1__CatalogNode *node)
{
    struct census *census = &sim->census;
    while (census->nodes.count <= node->id) {
        VECTOR_PUSH(&census->nodes, NULL);
    }
    const Flotilla__Disk__V1__CatalogNode *known = census->nodes.items[node->id];
    if (sim->history_may_fork || (known != NULL && known->revision >= node->revision)) {
        return;
    }
    SIM_TRACE(sim, "the catalog has %s as n%" PRIu64 ", in state %d%s, at version %" PRIu32,
              node->name, node->id, (int)node->state, node->denied ? ", denied" : "",
              node->abilities->payload_version);
    SIM_REQUIRE(known == NULL || (node->incarnation == known->incarnation &&
                                  node->state >= known->state && node->denied >= known->denied),
                "the id of n%" PRIu64 " was admitted again", node->id);
    census->nodes.items[node->id] = keep(census, &node->base);

    uint64_t *situations = sim->situations;
    situations[SITUATION_NODE_DENIED] += node->denied;
    situations[SITUATION_NODE_REMOVED] +=
        known != NULL && known->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_LEAVING &&
        census_is_retired(census, node->id);
}

void census_hear_version(struct sim *sim, uint32_t version)
{
    if (version <= sim->census.cluster_version) {
        return;
    }
    SIM_TRACE(sim, "the cluster's version is %" PRIu32, version);
    sim->census.cluster_version = version;
    for (size_t i = 0; i < sim->machine_count; i++) {
        const struct sim_node *node = &sim->nodes[i];
        SIM_REQUIRE(!node->running || node->payload_version >= version ||
                        census_is_shut_out(&sim->census, node->id),
                    "the cluster's version rose above that of n%" PRIu64, node->id);
    }
}

static struct census_group *get_group(struct census *census, uint64_t id)
{
    while (census->groups.count <= id) {
        VECTOR_PUSH(&census->groups, (struct census_group){0});
    }
    return &census->groups.items[id];
}

static void require_same_plan(const Flotilla__Disk__V1__CatalogGroup *known,
                              const Flotilla__Disk__V1__CatalogGroup *heard)
{
    struct arena arena = {0};
    SIM_REQUIRE(slice_equal(message_pack(&known->plan->base, &arena),
                            message_pack(&heard->plan->base, &arena)),
                "two plans of %s have generation %" PRIu64, heard->name, heard->plan->generation);
    arena_free(&arena);
}

static void hear_group(struct sim *sim, const Flotilla__Disk__V1__CatalogGroup *record)
{
    struct census_group *group = get_group(&sim->census, record->origin->id);
    const Flotilla__Disk__V1__GroupPlan *plan = record->plan;
    if (group->record != NULL && plan->generation == group->record->plan->generation) {
        require_same_plan(group->record, record);
    }
    if (group->record != NULL && plan->generation <= group->record->plan->generation &&
        record->committed->index <= group->record->committed->index &&
        (record->merged == NULL || group->record->merged != NULL)) {
        return;
    }
    SIM_TRACE(sim, "the catalog has plan %" PRIu64 " and configuration %" PRIu64 " for g%" PRIu64,
              plan->generation, record->committed->index, record->origin->id);
    SIM_REQUIRE(plan->quota_bytes != CENSUS_STALE_QUOTA_BYTES &&
                    plan->timing->heartbeat_ms != CENSUS_STALE_HEARTBEAT_MS,
                "a call with a stale precondition changed the plan of %s", record->name);
    SIM_REQUIRE(record->committed->index <=
                    raft_check_get_commit(sim->raft_check, record->origin->id),
                "the catalog records a configuration of %s that is not committed", record->name);
    if (group->record == NULL && record->origin->parent_group_id != 0 && record->shard != NULL &&
        !record->shard->start_fixed) {
        const struct reshaper_tuning *tuning = &sim->scenario.router.reshaper;
        sim->situations[SITUATION_SPLIT_BY_SIZE] += tuning->split_rate == 0;
        sim->situations[SITUATION_SPLIT_BY_LOAD] += tuning->split_bytes == 0;
    }
    group->record = keep(&sim->census, &record->base);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(host_set_group) __real_host_set_group, __wrap_host_set_group;
__typeof__(host_remove_group) __real_host_remove_group, __wrap_host_remove_group;
__typeof__(host_remove_unlisted_groups) __real_host_remove_unlisted_groups,
    __wrap_host_remove_unlisted_groups;

void __wrap_host_set_group(struct host *host, const Flotilla__Disk__V1__CatalogGroup *record)
{
    if (!sim_get_current()->history_may_fork) {
        hear_group(sim_get_current(), record);
    }
    __real_host_set_group(host, record);
}

void __wrap_host_remove_group(struct host *host, uint64_t group_id)
{
    if (!sim_get_current()->history_may_fork) {
        get_group(&sim_get_current()->census, group_id)->removed = true;
    }
    __real_host_remove_group(host, group_id);
}

/* A node may apply a removal and stop before its loops hear of it. */
void __wrap_host_remove_unlisted_groups(struct host *host, uint64_t next_group_id)
{
    for (uint64_t id = CATALOG_GROUP_ID; id < next_group_id && !sim_get_current()->history_may_fork;
         id++) {
        const struct group *group = group_find(host, id);
        get_group(&sim_get_current()->census, id)->removed |= group == NULL || !group->listed;
    }
    __real_host_remove_unlisted_groups(host, next_group_id);
}
/* NOLINTEND(bugprone-reserved-identifier) */
