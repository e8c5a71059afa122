/* The phases of a run. */
#include "tests/sim/run.h"

#include <inttypes.h>

#include "groups/routing/admission.h"
#include "tests/sim/checks/fences.h"
#include "tests/sim/checks/settling.h"
#include "tests/sim/disaster.h"
#include "tests/sim/load/audience.h"
#include "tests/sim/load/backups.h"
#include "tests/sim/load/etcd_audience.h"
#include "tests/sim/load/load.h"
#include "tests/sim/load/mirrors.h"
#include "tests/sim/load/operations.h"
#include "tests/sim/load/watchers.h"
#include "tests/sim/world/fleet.h"
#include "tests/sim/world/storm.h"

/* The bound on recovery, in the longest election timeouts. */
enum { RECOVERY_TIMEOUTS = 8 };
/* Splits, merges and moves wait for each other, and pause longer after each failure. */
enum { REARRANGING_FACTOR = 8 };

static bool has_operator_work(const struct scenario *scenario)
{
    return scenario->chores[CHORE_NODES] || scenario->chores[CHORE_QUOTAS] ||
           scenario->fault_weights[FAULT_JOIN] > 0 || scenario->fault_weights[FAULT_WIPE] > 0;
}

static void wait_for_stragglers(struct sim *sim)
{
    if (sim->scenario.weather.straggler_percent > 0) {
        sim_run_for(sim, STRAGGLER_TIMEOUTS * sim->scenario.tuning.timing.election_max_ms);
    }
}

static void require_repair(struct sim *sim, struct load *load, uint64_t limit_ms)
{
    wait_for_stragglers(sim);
    load_require_repair(load, limit_ms + 4 * ADMISSION_TIMEOUT_MS);
}

/* Rounds of splits, merges and moves may follow each other, but they must end. */
static void require_balance(struct sim *sim, struct load *load, uint64_t limit_ms)
{
    settling_require_fit(sim, limit_ms);
    if (scenario_balances(&sim->scenario)) {
        load_require_balance(load, limit_ms);
        settling_require_fit(sim, limit_ms);
        settling_require_placement(sim);
    }
}

static void require_true_reports(struct sim *sim, struct load *load, uint64_t limit_ms)
{
    /* A straggling request could still start an election, and leave a report undecided. */
    wait_for_stragglers(sim);
    settling_require_rest(sim, limit_ms);
    load->at_rest = true;
    const struct operation *const reports[] = {&node_check_safe_to_stop, &plan_list_alarms,
                                               &admin_safety_report};
    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        SIM_REQUIRE(load_perform(load, reports[i], 0) == REASON_OK, "no answer to %s",
                    reports[i]->name);
    }
    settling_require_rest(sim, limit_ms);
}

static void require_recovery(struct load *load, struct audience *audience, struct mirrors *mirrors,
                             struct backups *backups, struct etcd_audience *etcd_audience,
                             uint64_t limit_ms)
{
    struct sim *sim = load->sim;
    const struct scenario *scenario = &sim->scenario;
    if (has_operator_work(scenario)) {
        require_repair(sim, load, limit_ms);
    }

    rot_require_found(sim, 4 * limit_ms);
    bool rearranges = scenario_reshapes(scenario) || scenario_balances(scenario);
    uint64_t rest_limit_ms = (rearranges ? REARRANGING_FACTOR : 2) * limit_ms;
    backups_require_end(backups, rest_limit_ms);
    /* Half of the runs must recover by themselves, before any request can wake a group. */
    if (rng_chance(&sim->rng, 50)) {
        settling_require_rest(sim, rest_limit_ms);
    }
    load_require_service(load, limit_ms);
    load_require_expiry(load, limit_ms);
    mirrors_require_equal(mirrors, rest_limit_ms);
    require_balance(sim, load, rest_limit_ms);
    watchers_require_truth(load, limit_ms);
    audience_require_truth(audience, rest_limit_ms);
    etcd_audience_require_truth(etcd_audience, rest_limit_ms);
    if (rng_chance(&sim->rng, 25)) {
        require_true_reports(sim, load, limit_ms);
    }
    settling_require_tidy(sim, limit_ms + scenario->tuning.snapshots.stall_ms);
    settling_require_equal_state(sim);
}

uint64_t run_seed(uint64_t seed, bool tracing, uint64_t situations[SITUATION_COUNT])
{
    struct scenario scenario = scenario_draw(seed);
    uint64_t limit_ms = RECOVERY_TIMEOUTS * scenario.tuning.timing.election_max_ms;
    struct sim *sim = sim_create(seed, &scenario, tracing);
    SIM_TRACE(sim, "%zu nodes, %zu clients, election timeout from %" PRIu64 " ms",
              scenario.node_count, scenario.client_count, scenario.tuning.timing.election_min_ms);
    struct load *load = load_create(sim);
    struct etcd_audience *etcd_audience = etcd_audience_create(load);

    load_start(load);
    struct audience *audience = audience_create(load);
    struct mirrors *mirrors = mirrors_create(load);
    struct backups *backups = backups_create(load);
    struct storm *storm = storm_begin(sim);
    rot_schedule(sim);
    sim_run_for(sim, scenario.storm_ms);
    unsigned doomed = scenario.ends_in_disaster ? disaster_approach(sim) : 0;
    storm_end(storm);
    load_stop(load);
    if (scenario.ends_in_disaster) {
        mirrors_destroy(mirrors);
        backups_destroy(backups);
        audience_destroy(audience);
        disaster_strike(sim, doomed);
    } else {
        fleet_remount(sim);
    }
    load_await_clients(load);
    if (scenario.ends_in_disaster) {
        disaster_recover(sim, REARRANGING_FACTOR * limit_ms);
    } else if (scenario.replicated && fences_await_outcome(sim, 2 * limit_ms)) {
        mirrors_destroy(mirrors);
        backups_destroy(backups);
        audience_destroy(audience);
        disaster_recover(sim, REARRANGING_FACTOR * limit_ms);
    } else {
        require_recovery(load, audience, mirrors, backups, etcd_audience, limit_ms);
    }

    for (size_t i = 0; i < SITUATION_COUNT; i++) {
        situations[i] += sim->situations[i];
    }
    uint64_t digest = sim->digest;
    load_destroy(load);
    sim_destroy(sim);
    return digest;
}
