/* The phases of a run. */
#include "tests/sim/run.h"

#include <inttypes.h>

#include "tests/sim/checks/settling.h"
#include "tests/sim/load/load.h"
#include "tests/sim/load/operations.h"
#include "tests/sim/world/storm.h"

/* The bound on recovery, in the longest election timeouts. */
enum { RECOVERY_TIMEOUTS = 8 };

uint64_t run_seed(uint64_t seed, bool tracing, uint64_t situations[SITUATION_COUNT])
{
    struct scenario scenario = scenario_draw(seed);
    uint64_t limit_ms = RECOVERY_TIMEOUTS * scenario.tuning.timing.election_max_ms;
    struct sim *sim = sim_create(seed, &scenario, tracing);
    SIM_TRACE(sim, "%zu nodes, %zu clients, election timeout from %" PRIu64 " ms",
              scenario.node_count, scenario.client_count, scenario.tuning.timing.election_min_ms);
    struct load *load = load_create(sim);

    load_start(load);
    struct storm *storm = storm_begin(sim);
    sim_run_for(sim, scenario.storm_ms);
    storm_end(storm);
    load_stop(load);

    /* Half of the runs must recover by themselves, before any request can wake a group. */
    if (rng_chance(&sim->rng, 50)) {
        settling_require_rest(sim, 2 * limit_ms);
    }
    load_require_service(load, limit_ms);
    load_require_expiry(load, limit_ms);
    settling_require_rest(sim, 2 * limit_ms);
    if (rng_chance(&sim->rng, 25)) {
        /* A straggling request could still start an election, and leave the report undecided. */
        sim_run_for(sim, STRAGGLER_TIMEOUTS * scenario.tuning.timing.election_max_ms);
        settling_require_rest(sim, limit_ms);
        SIM_REQUIRE(load_perform(load, &admin_safety_report, 0) == REASON_OK, "no safety report");
        settling_require_rest(sim, limit_ms);
    }
    settling_require_equal_state(sim);

    for (size_t i = 0; i < SITUATION_COUNT; i++) {
        situations[i] += sim->situations[i];
    }
    uint64_t digest = sim->digest;
    load_destroy(load);
    sim_destroy(sim);
    return digest;
}
