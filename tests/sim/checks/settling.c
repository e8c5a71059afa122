/* Looks at the replicas in memory, and then at their disks. */
#include "tests/sim/checks/settling.h"

#include <inttypes.h>

#include "base/reader.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/directory.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/checks/owners.h"
#include "tests/sim/checks/raft_check.h"

enum { LOOK_EVERY_MS = 50 };

/* The first thing found that is not as it should end up. */
struct unrest {
    uint64_t node_id; /* Zero if it is the whole group's. */
    uint64_t group_id;
    const char *what; /* NULL if there is nothing. */
};

typedef struct unrest unrest_finder(struct sim *sim);

static void require_none(struct sim *sim, unrest_finder *find, uint64_t limit_ms)
{
    for (uint64_t waited_ms = 0;; waited_ms += LOOK_EVERY_MS) {
        struct unrest unrest = find(sim);
        if (unrest.what == NULL) {
            return;
        }
        SIM_REQUIRE(waited_ms < limit_ms, "n%" PRIu64 " g%" PRIu64 " %s, long after the last fault",
                    unrest.node_id, unrest.group_id, unrest.what);
        sim_run_for(sim, LOOK_EVERY_MS);
    }
}

typedef const char *replica_judge(const struct sim *sim, const struct replica *replica);

static struct unrest judge_replicas(struct sim *sim, replica_judge *judge)
{
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        bool is_member = node->running && !census_is_retired(&sim->census, node->id);
        for (size_t loop = 0; loop < node->loop_count && is_member; loop++) {
            const struct group *group = node->loops[loop].host->groups;
            for (; group != NULL; group = group->hh.next) {
                const char *what = group->replica != NULL ? judge(sim, group->replica) : NULL;
                if (what != NULL) {
                    return (struct unrest){node->id, group->id, what};
                }
            }
        }
    }
    return (struct unrest){0};
}

/* ---- Rest ---- */

static const char *judge_rest(const struct sim *sim, const struct replica *replica)
{
    uint64_t group_id = replica->group->id;
    const Flotilla__Disk__V1__Configuration *config =
        raft_check_get_config(sim->raft_check, group_id);
    if (replica->raft == NULL) {
        return "is not removed or installed yet";
    }
    if (config == NULL || census_find_group(&sim->census, group_id) == NULL ||
        ledger_find_member(config, replica->id) == NULL) {
        return "is no member";
    }
    if (replica->applied.entry.index < raft_check_get_commit(sim->raft_check, group_id)) {
        return "has not applied all that is committed";
    }
    /* A stop writes no state down that is ahead of the log, and the states are compared after one.
     */
    if (replica->host->state_queue.applied_batch > replica->host->log_writes.durable_number) {
        return "is on a loop that has applied more than it has synced";
    }
    return raft_get_status(replica->raft).quiet ? NULL : "is not quiet";
}

static struct unrest judge_plan(struct sim *sim, const Flotilla__Disk__V1__CatalogGroup *record)
{
    uint64_t id = record->origin->id;
    const Flotilla__Disk__V1__Configuration *config = raft_check_get_config(sim->raft_check, id);
    if (!census_has_members(record->plan, config)) {
        return (struct unrest){0, id, "does not have the members of its plan"};
    }
    if (config->timing->generation != record->plan->timing->generation) {
        return (struct unrest){0, id, "does not have the timing of its plan"};
    }
    if (config->alarm_id != 0 && record->plan->quota_bytes == 0) {
        return (struct unrest){0, id, "has an alarm but no quota"};
    }
    if (config->index != record->committed->index) {
        return (struct unrest){0, id, "has a configuration that the catalog lacks"};
    }
    for (size_t i = 0; i < config->n_members; i++) {
        uint64_t node_id = config->members[i]->node_id;
        if (census_is_retired(&sim->census, node_id)) {
            return (struct unrest){node_id, id, "is a member on a retired node"};
        }
        if (sim_is_running(sim, node_id) &&
            node_find_replica(sim_find_node(sim, node_id), id) == NULL) {
            return (struct unrest){node_id, id, "has no replica"};
        }
    }
    return (struct unrest){0};
}

typedef const char *shard_judge(const struct sim *sim, const struct directory_shard *shard,
                                const struct holding *holding);

/* By every member's copy of the catalog. */
static struct unrest judge_shards(struct sim *sim, shard_judge *judge)
{
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        bool is_member = node->running && !census_is_retired(&sim->census, node->id);
        for (uint64_t id = 1; id < sim->census.groups.count && is_member; id++) {
            const struct directory *directory =
                node->loops[id % node->loop_count].router->directory;
            const struct directory_shard *shard = directory_get_shard(directory, id);
            struct holding holding;
            const char *what = NULL;
            if (shard != NULL) {
                what = owners_describe(sim, id, &holding) ? judge(sim, shard, &holding)
                                                          : "has no state";
            }
            if (what != NULL) {
                return (struct unrest){node->id, id, what};
            }
        }
    }
    return (struct unrest){0};
}

static const char *judge_range(const struct sim *sim, const struct directory_shard *shard,
                               const struct holding *holding)
{
    (void)sim;
    if (shard->group->reshaping.id != 0) {
        return "is still splitting or merging";
    }
    if (!holding->serves || !slice_equal(holding->range.start, shard->range_start) ||
        !slice_equal(holding->range.end, shard->range_end)) {
        return "does not serve the range that the catalog gives it";
    }
    return holding->stray_count == 0 ? NULL : "keeps rows outside its range";
}

static struct unrest find_unrest(struct sim *sim)
{
    struct unrest unrest = {.group_id = owners_find_transit(sim)};
    if (unrest.group_id != 0) {
        unrest.what = "has given up a range that nobody serves";
    }
    for (uint64_t id = 1; id < sim->census.groups.count && unrest.what == NULL; id++) {
        const Flotilla__Disk__V1__CatalogGroup *record = census_find_group(&sim->census, id);
        unrest = record != NULL ? judge_plan(sim, record) : unrest;
    }
    unrest = unrest.what != NULL ? unrest : judge_replicas(sim, judge_rest);
    return unrest.what != NULL ? unrest : judge_shards(sim, judge_range);
}

void settling_require_rest(struct sim *sim, uint64_t limit_ms)
{
    require_none(sim, find_unrest, limit_ms);
}

/* ---- Sizes ---- */

static size_t count_voters(const struct directory_shard *shard)
{
    size_t count = 0;
    for (size_t i = 0; i < shard->group->member_count; i++) {
        count += shard->group->members[i].voter;
    }
    return count;
}

/* Keys may not move to fewer voters, nor across a boundary that a user asked for. */
static bool has_keeper(const struct directory_shard *shard)
{
    return (shard->range_start.size > 0 && !shard->start_fixed &&
            count_voters(shard - 1) >= count_voters(shard)) ||
           (shard->range_end.size > 0 && !shard[1].start_fixed &&
            count_voters(shard + 1) >= count_voters(shard));
}

static const char *judge_size(const struct sim *sim, const struct directory_shard *shard,
                              const struct holding *holding)
{
    const struct reshaper_tuning *tuning = &sim->scenario.router.reshaper;
    bool is_large = tuning->split_bytes > 0 && holding->key_bytes > tuning->split_bytes &&
                    !holding->is_one_unit;
    if (is_large != shard->group->oversized) {
        return is_large ? "is too large, and has no alarm" : "has an alarm for a size that is gone";
    }
    bool is_small = tuning->split_bytes == 0 || holding->key_bytes <= tuning->split_bytes / 8;
    bool is_staged = strstr(shard->group->name, CATALOG_STAGED_PREFIX) != NULL;
    return tuning->merge_delay_ms > 0 && is_small && has_keeper(shard) && !is_staged
               ? "is small, and has not merged"
               : NULL;
}

static struct unrest find_misfit(struct sim *sim)
{
    struct unrest unrest = find_unrest(sim);
    return unrest.what != NULL ? unrest : judge_shards(sim, judge_size);
}

void settling_require_fit(struct sim *sim, uint64_t limit_ms)
{
    require_none(sim, find_misfit, limit_ms);
}

/* ---- Placement ---- */

static bool takes_replicas(const struct census *census, uint64_t node_id)
{
    const Flotilla__Disk__V1__CatalogNode *node = census_find_node(census, node_id);
    return node != NULL && !node->draining && !census_is_shut_out(census, node_id);
}

void settling_require_placement(struct sim *sim)
{
    const struct census *census = &sim->census;
    size_t node_count = 0;
    for (uint64_t id = 1; id < census->nodes.count; id++) {
        node_count += takes_replicas(census, id);
    }
    for (uint64_t id = CATALOG_GROUP_ID + 1; id < census->groups.count; id++) {
        const Flotilla__Disk__V1__CatalogGroup *group = census_find_group(census, id);
        if (group == NULL || group->plan->manual) {
            continue;
        }
        const Flotilla__Disk__V1__Configuration *config =
            raft_check_get_config(sim->raft_check, id);
        size_t voter_count = 0;
        size_t placed_count = 0;
        size_t open_count = node_count;
        for (size_t i = 0; i < config->n_members; i++) {
            const Flotilla__Disk__V1__Member *member = config->members[i];
            voter_count += member->voter;
            placed_count += member->voter && takes_replicas(census, member->node_id);
            /* A learner is an operator's choice, which the balancer does not overrule. */
            open_count -= !member->voter && takes_replicas(census, member->node_id);
        }
        SIM_REQUIRE(voter_count <= group->plan->replicas &&
                        placed_count == MIN(group->plan->replicas, open_count),
                    "g%" PRIu64 " should have %" PRIu32
                    " voters, and has %zu, of which %zu are on the %zu nodes that could take one",
                    id, group->plan->replicas, voter_count, placed_count, open_count);
    }
}

/* ---- What is left on the disks ---- */

/* The last entry stays, and a follower may not have heard that all hold the one before. */
static const char *judge_log(const struct sim *sim, const struct replica *replica)
{
    if (replica->raft == NULL) {
        return "is not running";
    }
    struct raft_status status = raft_get_status(replica->raft);
    bool is_short =
        status.last_index - status.base_index <= sim->scenario.tuning.min_trim_entries + 1;
    return is_short ? NULL : "has not trimmed its log";
}

static void note_group(void *group_id, uint64_t found_id, struct slice record)
{
    (void)record;
    *(uint64_t *)group_id = found_id;
}

static void note_spool(void *group_id, struct spool_id id)
{
    *(uint64_t *)group_id = id.group_id;
}

static struct unrest find_litter(struct sim *sim)
{
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        uint64_t group_id = 0;
        if (!node->running) {
            continue;
        }
        log_store_visit_records(node->volume->log_store, LOG_RECORD_TOMBSTONE, note_group,
                                &group_id);
        if (group_id != 0) {
            return (struct unrest){node->id, group_id, "has a tombstone"};
        }
        node->volume->spools->ops->list(node->volume->spools, note_spool, &group_id);
        if (group_id != 0) {
            return (struct unrest){node->id, group_id, "has a spool"};
        }
    }
    struct unrest unrest = judge_replicas(sim, judge_log);
    return unrest.what != NULL ? unrest : find_unrest(sim);
}

void settling_require_tidy(struct sim *sim, uint64_t limit_ms)
{
    require_none(sim, find_litter, limit_ms);
}

struct stored_group {
    bool is_member;
    uint64_t hash;
};

static void hash_state(const struct sim_node *node, struct stored_group *groups, size_t count)
{
    static const uint8_t end[] = {0xff};
    struct engine *engine = node->volume->state_engine;
    struct engine_range everything = {.end = slice_make(end, sizeof end)};
    struct engine_cursor *cursor = engine->ops->open_cursor(engine, &everything);
    struct slice key;
    struct slice value;
    while (engine->ops->next(cursor, &key, &value)) {
        struct reader reader = reader_make(key);
        uint64_t id = reader_take_u64(&reader);
        SIM_REQUIRE(id < count && groups[id].is_member,
                    "n%" PRIu64 " still stores state of g%" PRIu64, node->id, id);
        groups[id].hash = checksum_hash64(value, checksum_hash64(key, groups[id].hash));
    }
    engine->ops->close_cursor(cursor);
}

static bool fail_for_run(void *context, uint64_t first_index, uint64_t end_index, struct slice run)
{
    (void)end_index;
    (void)run;
    sim_fail("entry %" PRIu64 " of removed group g%" PRIu64 " is still stored", first_index,
             *(const uint64_t *)context);
}

void settling_require_equal_state(struct sim *sim)
{
    size_t count = raft_check_get_last_group_id(sim->raft_check) + 1;
    struct stored_group *first = alloc_zeroed(count, sizeof *first);
    for (size_t i = 0; i < sim->machine_count; i++) {
        struct sim_node *node = &sim->nodes[i];
        if (node->id == 0) {
            continue;
        }
        struct stored_group *own = alloc_zeroed(count, sizeof *own);
        for (uint64_t id = 1; id < count; id++) {
            own[id].is_member = node_find_replica(node, id) != NULL;
        }
        node_stop(node);
        hash_state(node, own, count);

        for (uint64_t id = 1; id < count; id++) {
            if (!own[id].is_member) {
                log_store_visit_runs(node->volume->log_store, (struct log_id){id, true}, 1,
                                     fail_for_run, &id);
                log_store_visit_runs(node->volume->log_store, (struct log_id){id, false}, 1,
                                     fail_for_run, &id);
            } else if (!first[id].is_member) {
                first[id] = own[id];
            }
            SIM_REQUIRE(!own[id].is_member || own[id].hash == first[id].hash,
                        "n%" PRIu64 " g%" PRIu64 " has another state than an earlier node",
                        node->id, id);
            sim_absorb(sim, slice_make(&own[id].hash, sizeof own[id].hash));
        }
        free(own);
    }
    free(first);
}
