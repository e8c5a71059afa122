/* Chooses the victims, and disturbs the rescuer. */
#include "tests/sim/disaster.h"

#include <inttypes.h>

#include "flotilla/peer/v1/frame.pb-c.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/router_parts.h"
#include "tests/sim/checks/aftermath.h"
#include "tests/sim/checks/keepsakes.h"
#include "tests/sim/checks/owners.h"
#include "tests/sim/load/rescuer.h"

enum { MAX_CRASHES = 4, MAX_EVENTS_BEFORE_CRASH = 200, MAX_EVENTS_AFTER_FREEZE = 40 };

struct disaster {
    struct rescuer rescuer;
    struct aftermath *aftermath;
    unsigned crashes_left;
    bool strikes_again;
};

static bool is_among(unsigned machines, const struct sim_node *node)
{
    return (machines & 1U << node->number) != 0;
}

/* ---- Before ---- */

static struct {
    unsigned machines;
    uint64_t group_id; /* Zero for all. */
} deaf;

static bool pass_unless_deaf(uint64_t from, uint64_t to, struct slice bytes, uint64_t *delay_us)
{
    (void)from;
    *delay_us = 0;
    if ((deaf.machines & 1U << to) == 0) {
        return true;
    }
    struct arena arena = {0};
    const Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &arena);
    bool passes = deaf.group_id != 0;
    for (size_t i = 0; i < frame->n_envelopes; i++) {
        passes &= frame->envelopes[i]->group_id != deaf.group_id ||
                  frame->envelopes[i]->body_case != FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT;
    }
    arena_free(&arena);
    return passes;
}

static bool is_range_in_transit(struct sim *sim, void *unused)
{
    (void)unused;
    return owners_find_transit(sim) != 0;
}

unsigned disaster_approach(struct sim *sim)
{
    uint64_t election_ms = sim->scenario.tuning.timing.election_max_ms;
    unsigned doomed = 0;
    for (size_t i = 0; i < sim->machine_count; i++) {
        doomed |= rng_chance(&sim->rng, 60) ? 1U << sim->nodes[i].number : 0;
    }
    if (rng_chance(&sim->rng, 60)) {
        deaf.machines = ~doomed & (rng_chance(&sim->rng, 50) ? ~0U : (unsigned)rng_next(&sim->rng));
        deaf.group_id = rng_chance(&sim->rng, 50) ? CATALOG_GROUP_ID
                                                  : rng_below(&sim->rng, sim->census.groups.count);
        sim->network.filter = pass_unless_deaf;
        sim_run_for(sim, rng_below(&sim->rng, 2 * election_ms));
    }
    if (scenario_reshapes(&sim->scenario) && rng_chance(&sim->rng, 70) &&
        sim_run_until(sim, is_range_in_transit, NULL, election_ms)) {
        sim_run_for(sim, rng_below(&sim->rng, 4 * sim->scenario.sync_us / US_PER_MS + 2));
    }
    sim->network.filter = NULL;
    return doomed;
}

static bool is_full_member(const struct sim_node *node)
{
    const Flotilla__Disk__V1__CatalogGroup *catalog =
        census_find_group(&node->sim->census, CATALOG_GROUP_ID);
    const Flotilla__Disk__V1__CatalogNode *record = census_find_node(&node->sim->census, node->id);
    return node->running && catalog != NULL && record != NULL && !record->denied &&
           record->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE &&
           !record->draining &&
           (node->id <= node->sim->scenario.node_count || router_is_ready(node->loops[0].router));
}

static unsigned list_full_members(const struct sim *sim)
{
    unsigned members = 0;
    for (size_t i = 0; i < sim->machine_count; i++) {
        members |= is_full_member(&sim->nodes[i]) ? 1U << sim->nodes[i].number : 0;
    }
    return members;
}

void disaster_strike(struct sim *sim, unsigned doomed)
{
    unsigned members = list_full_members(sim);
    unsigned survivors = (members & ~doomed) != 0 ? members & ~doomed : members & -members;
    sim->situations[SITUATION_DISASTER_IN_TRANSIT] += doomed != 0 && owners_find_transit(sim) != 0;
    for (struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        if (!is_among(survivors, node) && (node->running || node->joiner != NULL)) {
            SIM_TRACE(sim, "FAULT machine %s is lost", node->name);
            node_halt(node);
        }
    }
}

/* ---- During ---- */

static struct sim_node *draw_survivor(const struct rescuer *rescuer)
{
    struct sim *sim = rescuer->sim;
    for (;;) {
        struct sim_node *node = &sim->nodes[rng_below(&sim->rng, sim->machine_count)];
        if (is_among(rescuer->survivors, node)) {
            return node;
        }
    }
}

static bool has_no_events_left(struct sim *sim, void *count)
{
    (void)sim;
    return (*(uint64_t *)count)-- == 0;
}

static bool has_frozen_replica(struct sim *sim, void *unused)
{
    (void)unused;
    for (const struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        for (size_t loop = 0; node->running && loop < node->loop_count; loop++) {
            const struct group *group = node->loops[loop].host->groups;
            for (; group != NULL; group = group->hh.next) {
                if (group->replica != NULL && group->replica->frozen) {
                    return true;
                }
            }
        }
    }
    return false;
}

/* Now and then, unless it is the last. */
static bool lose_for_good(struct disaster *disaster, struct sim_node *node)
{
    struct rescuer *rescuer = &disaster->rescuer;
    unsigned others = rescuer->survivors & ~(1U << node->number);
    if (others == 0 || !disaster->strikes_again || rng_chance(&rescuer->sim->rng, 50)) {
        return false;
    }
    SIM_TRACE(rescuer->sim, "FAULT machine %s is lost too", node->name);
    node_halt(node);
    rescuer->survivors = others;
    rescuer->fenced = ~others;
    aftermath_forget(disaster->aftermath);
    return true;
}

static void crash_a_survivor(struct rescuer *rescuer)
{
    struct disaster *disaster = CONTAINER_OF(rescuer, struct disaster, rescuer);
    struct sim *sim = rescuer->sim;
    uint64_t election_ms = sim->scenario.tuning.timing.election_max_ms;
    if (disaster->crashes_left == 0 || !rng_chance(&sim->rng, 70)) {
        return;
    }
    /* A freeze is so short that a crash would seldom hit it by itself. */
    bool aims = rng_chance(&sim->rng, 70);
    if (aims && !sim_run_until(sim, has_frozen_replica, NULL, election_ms / 4)) {
        return;
    }
    disaster->crashes_left--;
    uint64_t event_count =
        rng_below(&sim->rng, aims ? MAX_EVENTS_AFTER_FREEZE : MAX_EVENTS_BEFORE_CRASH);
    sim_run_until(sim, has_no_events_left, &event_count, election_ms);
    struct sim_node *node = draw_survivor(rescuer);
    node_crash(node);
    if (!lose_for_good(disaster, node)) {
        sim_run_for(sim, rng_below(&sim->rng, election_ms));
        node_start(node);
    }
}

/* ---- After ---- */

static bool is_ready(struct sim *sim, void *node)
{
    (void)sim;
    return router_is_ready(((struct sim_node *)node)->loops[0].router);
}

/* Zero if there is none. */
static uint64_t find_absent_node(struct sim *sim, const struct sim_node *witness)
{
    const struct directory *directory = witness->loops[0].router->directory;
    const struct directory_node *node = directory_next_node(directory, 0);
    while (node != NULL && sim_is_running(sim, node->id) && !node->record->denied) {
        node = directory_next_node(directory, node->id);
    }
    return node != NULL ? node->id : 0;
}

/* Those that no recovery has retired, but that were denied or have lost their volumes. False if
 * one has to stay, since the replicated policy lets no group shrink below three voters. */
static bool remove_absent_nodes(struct rescuer *rescuer, const struct sim_node *witness,
                                uint64_t limit_ms)
{
    struct sim *sim = rescuer->sim;
    uint64_t end_us = sim->now_us + limit_ms * US_PER_MS;
    for (uint64_t id = 0; (id = find_absent_node(sim, witness)) != 0;) {
        if (sim->now_us >= end_us) {
            SIM_REQUIRE(sim->scenario.replicated, "n%" PRIu64 " cannot be removed", id);
            return false;
        }
        char *name = arena_string(
            &rescuer->arena, directory_get_node(witness->loops[0].router->directory, id)->name);
        Flotilla__V1__DenyNodeRequest deny = FLOTILLA__V1__DENY_NODE_REQUEST__INIT;
        deny.name = name;
        deny.force = true;
        Flotilla__V1__RemoveNodeRequest remove = FLOTILLA__V1__REMOVE_NODE_REQUEST__INIT;
        remove.name = name;
        remove.force = remove.shrink = remove.no_wait = true;
        rescuer_call(rescuer, route_admin_deny_node, &deny.base);
        rescuer_call(rescuer, route_admin_remove_node, &remove.base);
        sim_run_for(sim, sim->scenario.tuning.timing.election_min_ms);
    }
    return true;
}

void disaster_recover(struct sim *sim, uint64_t limit_ms)
{
    uint64_t election_ms = sim->scenario.tuning.timing.election_max_ms;
    sim_run_for(sim, 2 * election_ms);
    disaster_strike(sim, 0);
    unsigned survivors = list_full_members(sim);
    if (survivors == 0) {
        return;
    }
    struct disaster *disaster = ALLOC(struct disaster);
    struct rescuer *rescuer = &disaster->rescuer;
    *rescuer = (struct rescuer){.sim = sim, .survivors = survivors, .fenced = ~survivors};
    disaster->aftermath = aftermath_begin(sim);
    disaster->crashes_left = rng_below(&sim->rng, MAX_CRASHES + 1);
    disaster->strikes_again = rng_chance(&sim->rng, 40);
    rescuer->disturb = crash_a_survivor;
    rescuer->rival_percent = rng_chance(&sim->rng, 50) ? 40 : 0;
    rescuer->fills_gaps = true;
    rescuer_finish(rescuer, limit_ms);
    /* A crash after the last plan may have fenced a group, or cost it its quorum. */
    lose_for_good(disaster, draw_survivor(rescuer));
    rescuer->disturb = NULL;
    sim_run_for(sim, 2 * election_ms);
    rescuer_finish(rescuer, limit_ms);

    struct sim_node *witness = draw_survivor(rescuer);
    sim_run_until(sim, is_ready, witness, limit_ms);
    for (struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        if (node->id == 0 && node->unmounted != NULL && node->unmounted->admission != NULL) {
            node_swap_volumes(node);
        }
        if (!node->running && node->id != 0) {
            node->payload_version = MAX(node->payload_version, witness->payload_version);
            sim->situations[SITUATION_LOST_NODE_RETURNED] +=
                !aftermath_is_member(witness, node->id);
            node_start(node);
        }
    }
    sim_run_for(sim, 2 * election_ms);
    if (remove_absent_nodes(rescuer, witness, limit_ms)) {
        aftermath_require_order(disaster->aftermath, witness, limit_ms);
        keepsakes_check(sim, witness);
    }

    for (size_t i = 0; i < sim->machine_count; i++) {
        node_halt(&sim->nodes[i]);
    }
    aftermath_destroy(disaster->aftermath);
    rescuer_free(rescuer);
    free(disaster);
}
