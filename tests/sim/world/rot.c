/* Writes straight to a node's engines, and overhears condemnations and snapshots. */
#include "tests/sim/world/rot.h"

#include <endian.h>
#include <inttypes.h>

#include "groups/host/scrub/alarm.h"
#include "groups/host/scrub/quarantine.h"
#include "groups/host/snapshots/source.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/sim.h"

struct row_key {
    uint8_t bytes[STATE_KEY_PREFIX_BYTES + 2];
};

static struct slice make_row_key(struct row_key *key, uint64_t group_id)
{
    uint64_t big_endian = htobe64(group_id);
    memcpy(key->bytes, &big_endian, sizeof big_endian);
    key->bytes[STATE_KEY_PREFIX_BYTES] = MACHINE_HOST_KEY_PREFIX;
    key->bytes[STATE_KEY_PREFIX_BYTES + 1] = 'z';
    return slice_make(key->bytes, sizeof key->bytes);
}

static void change_state(struct sim_node *node, struct engine_change change)
{
    struct engine *engine = node->volume->state_engine;
    engine->ops->write(engine, &change, 1);
    engine->ops->flush(engine);
}

static const struct replica *note_victim(struct sim_node *node, uint64_t group_id, const char *part)
{
    const struct replica *replica = node_find_replica(node, group_id);
    SIM_TRACE(node->sim, "FAULT n%" PRIu64 " g%" PRIu64 " has its %s spoilt", node->id, group_id,
              part);
    VECTOR_PUSH(&node->sim->rot.replicas, (struct rotten_replica){node, group_id, replica->id});
    return replica;
}

void rot_spoil_state(struct sim_node *node, uint64_t group_id, uint8_t value)
{
    struct row_key key;
    note_victim(node, group_id, "state");
    change_state(node, (struct engine_change){ENGINE_PUT, ENGINE_COLUMN_MAIN,
                                              make_row_key(&key, group_id), slice_make(&value, 1)});
}

void rot_restore_state(struct sim_node *node, uint64_t group_id)
{
    struct row_key key;
    change_state(node, (struct engine_change){ENGINE_DELETE, ENGINE_COLUMN_MAIN,
                                              make_row_key(&key, group_id), SLICE_EMPTY});
}

bool rot_is_state_spoilt(const struct sim_node *node, uint64_t group_id)
{
    struct row_key key;
    struct buffer value = {0};
    struct engine *engine = node->volume->state_engine;
    bool found = engine->ops->get(engine, ENGINE_COLUMN_MAIN, make_row_key(&key, group_id), &value);
    buffer_free(&value);
    return found;
}

struct found_run {
    uint64_t first_index;
    struct buffer bytes;
};

static bool take_run(void *context, uint64_t first_index, uint64_t end_index, struct slice run)
{
    (void)end_index;
    struct found_run *found = context;
    found->first_index = first_index;
    buffer_assign(&found->bytes, run);
    return false;
}

void rot_spoil_log(struct sim_node *node, uint64_t group_id)
{
    const struct replica *replica = note_victim(node, group_id, "log");
    struct found_run run = {0};
    log_store_visit_runs(node->volume->log_store, replica->log, replica->floor_index, take_run,
                         &run);
    SIM_REQUIRE(run.bytes.size > 0, "there is no entry to spoil");
    run.bytes.data[run.bytes.size - 1] ^= 1;
    uint64_t key[] = {htobe64(group_id), htobe64(run.first_index)};
    struct engine_change change = {
        ENGINE_PUT, replica->log.long_lived ? ENGINE_COLUMN_RECORDS : ENGINE_COLUMN_ENTRIES,
        slice_make(key, sizeof key), buffer_slice(&run.bytes)};
    node->volume->log_engine->ops->write(node->volume->log_engine, &change, 1);
    buffer_free(&run.bytes);
}

const struct directory_group *rot_find_group(struct sim *sim, uint64_t group_id)
{
    const struct directory_group *group = NULL;
    uint64_t best_index = 0;
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        const struct replica *catalog = node_find_replica(node, CATALOG_GROUP_ID);
        /* Just after an install, the directory is still the old one. */
        if (catalog != NULL && catalog->opened && catalog->applied.entry.index > best_index) {
            best_index = catalog->applied.entry.index;
            group = directory_get_group(
                node->loops[CATALOG_GROUP_ID % node->loop_count].router->directory, group_id);
        }
    }
    return group;
}

/* ---- In a seeded run ---- */

static void strike(struct sim *sim, struct event *event)
{
    struct sim_node *node = sim_draw_member(sim);
    uint64_t group_id =
        rng_between(&sim->rng, 1, MAX(1, raft_check_get_last_group_id(sim->raft_check)));
    const struct replica *replica = node_find_replica(node, group_id);
    if (replica != NULL && replica->opened && replica->applied.entry.index > 0 &&
        LIST_EMPTY(&replica->outgoing)) {
        rot_spoil_state(node, group_id, 1);
    } else {
        sim_schedule(sim, event, sim->scenario.fault_gap_ms * US_PER_MS / 4);
    }
}

void rot_schedule(struct sim *sim)
{
    if (sim->scenario.rots) {
        sim->rot.strike.happen = strike;
        sim_schedule(sim, &sim->rot.strike,
                     rng_below(&sim->rng, sim->scenario.storm_ms * US_PER_MS / 2));
    }
}

/* A sole replica has nothing to be compared with. */
static bool is_dealt_with(struct sim *sim, void *context)
{
    const struct rotten_replica *rotten = context;
    const struct directory_group *group = rot_find_group(sim, rotten->group_id);
    return !rot_is_state_spoilt(rotten->node, rotten->group_id) ||
           (group != NULL && group->member_count == 1 &&
            node_find_replica(rotten->node, rotten->group_id) != NULL) ||
           (group != NULL && group->damage != NULL && group->damage->repair == REPAIR(NO_MAJORITY));
}

static bool has_no_open_alarm(struct sim *sim, void *context)
{
    const struct rotten_replica *rotten = context;
    const struct directory_group *group = rot_find_group(sim, rotten->group_id);
    return group == NULL || group->damage == NULL || group->damage->repair == REPAIR(MENDED);
}

void rot_require_found(struct sim *sim, uint64_t limit_ms)
{
    sim_cancel(sim, &sim->rot.strike);
    VECTOR_FOREACH (rotten, &sim->rot.replicas) {
        SIM_REQUIRE(sim_run_until(sim, is_dealt_with, rotten, limit_ms),
                    "n%" PRIu64 " g%" PRIu64 " is still damaged, long after the last fault",
                    rotten->node->id, rotten->group_id);
        rot_restore_state(rotten->node, rotten->group_id);
        SIM_REQUIRE(sim_run_until(sim, has_no_open_alarm, rotten, limit_ms),
                    "g%" PRIu64 " is sound, and its alarm does not say so", rotten->group_id);
    }
}

/* ---- The rules ---- */

static struct rotten_replica *find_rotten(const struct replica *replica)
{
    VECTOR_FOREACH (rotten, &sim_get_current()->rot.replicas) {
        if (rotten->group_id == replica->group->id && rotten->replica_id == replica->id) {
            return rotten;
        }
    }
    return NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(quarantine_begin) __real_quarantine_begin, __wrap_quarantine_begin;
__typeof__(source_create) __real_source_create, __wrap_source_create;

void __wrap_quarantine_begin(struct replica *replica, const uint64_t *sound_node_ids, size_t count)
{
    struct sim *sim = sim_get_current();
    uint64_t node_id = replica->host->options.node_id;
    SIM_TRACE(sim, "n%" PRIu64 " g%" PRIu64 " is condemned", node_id, replica->group->id);
    SIM_REQUIRE(find_rotten(replica) != NULL, "n%" PRIu64 " g%" PRIu64 " is sound, and condemned",
                node_id, replica->group->id);
    SIM_REACH(sim, REPLICA_CONDEMNED);
    sim->rot.condemned_count++;
    __real_quarantine_begin(replica, sound_node_ids, count);
}

struct source *__wrap_source_create(struct replica *replica, source_handler *handler, void *context)
{
    SIM_REQUIRE(replica->quarantine == NULL,
                "n%" PRIu64 " g%" PRIu64 " is condemned, and makes a snapshot",
                replica->host->options.node_id, replica->group->id);
    const struct rotten_replica *rotten = find_rotten(replica);
    if (rotten != NULL) {
        rot_restore_state(rotten->node, rotten->group_id);
    }
    return __real_source_create(replica, handler, context);
}
/* NOLINTEND(bugprone-reserved-identifier) */
