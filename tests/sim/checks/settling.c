/* Looks at the replicas in memory, and then at their disks. */
#include "tests/sim/checks/settling.h"

#include <inttypes.h>

#include "base/reader.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "tests/sim/checks/raft_check.h"

enum { LOOK_EVERY_MS = 50 };

/* What keeps the replica from being at rest, or NULL. */
static const char *find_unrest(const struct sim *sim, const struct replica *replica)
{
    if (replica->raft == NULL) {
        return "is not removed yet";
    }
    if (replica->applied.entry.index < raft_check_get_commit(sim->raft_check, replica->group->id)) {
        return "has not applied all that is committed";
    }
    return raft_get_status(replica->raft).quiet ? NULL : "is not quiet";
}

static bool is_at_rest(const struct sim *sim, bool must_be)
{
    for (size_t i = 0; i < sim->machine_count; i++) {
        const struct sim_node *node = &sim->nodes[i];
        for (size_t loop = 0; loop < node->loop_count && node->running; loop++) {
            const struct group *group = node->loops[loop].host->groups;
            for (; group != NULL; group = group->hh.next) {
                const char *unrest = group->replica ? find_unrest(sim, group->replica) : NULL;
                if (unrest != NULL) {
                    SIM_REQUIRE(!must_be, "n%" PRIu64 " g%" PRIu64 " %s, long after the last fault",
                                node->id, group->id, unrest);
                    return false;
                }
            }
        }
    }
    return true;
}

void settling_require_rest(struct sim *sim, uint64_t limit_ms)
{
    for (uint64_t waited_ms = 0; !is_at_rest(sim, waited_ms >= limit_ms);
         waited_ms += LOOK_EVERY_MS) {
        sim_run_for(sim, LOOK_EVERY_MS);
    }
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
