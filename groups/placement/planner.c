/* Runs the parts of a round in order of need. */
#include "groups/placement/round.h"

struct planner_result planner_plan(const struct planner_input *input)
{
    struct round round;
    round_begin(&round, input);
    mending_plan(&round);
    if (input->scope == PLANNER_ALL) {
        evening_plan_replicas(&round);
    }
    if (input->scope >= PLANNER_WISHES) {
        leaders_plan(&round);
    }
    return round_end(&round);
}
