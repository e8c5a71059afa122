/* Where a counter goes on after a recovery, when nobody can say how far the lost voters took it. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* `highest` is the most that a survivor knows of. The step covers what was lost after that. The
 * microseconds of the wall clock also cover an earlier leap of which no survivor has heard. */
static inline uint64_t leap_past(uint64_t highest, uint64_t wall_ms)
{
    const uint64_t step = UINT64_C(1) << 32;
    const uint64_t max_wall_ms = UINT64_C(1) << 46; /* A mad clock leaves room for more leaps. */
    uint64_t wall_us = MIN(wall_ms, max_wall_ms) * 1000;
    return MAX(highest + step, wall_us);
}
