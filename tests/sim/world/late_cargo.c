/* A fault for merges. The delivery of a donor's keys is so short, and is given so much time, that
 * other faults hardly ever make it fail. So during a storm its time often runs out at once, or
 * just before the answer, and the donor cannot tell whether the keeper has its keys. */
#include "groups/routing/reshape_call.h"
#include "tests/sim/sim.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(reshape_call_submit) __real_reshape_call_submit, __wrap_reshape_call_submit;

void __wrap_reshape_call_submit(struct router *router, const KvReshape *step,
                                struct host_request request)
{
    struct sim *sim = sim_get_current();
    if (step->step_case == KV_STEP(ABSORB) && sim->next_fault != NULL && !sim->scenario.faultless &&
        rng_chance(&sim->rng, 60)) {
        SIM_TRACE(sim, "FAULT a merge's cargo is late");
        request.deadline_ms =
            node_read_clock_ms(loop_get_running()->node) + rng_below(&sim->rng, 2);
    }
    __real_reshape_call_submit(router, step, request);
}
/* NOLINTEND(bugprone-reserved-identifier) */
