/* The bounds, and counting. */
#include "server/metrics/durations.h"

const uint64_t duration_bounds_us[DURATION_BOUND_COUNT] = {
    250,    500,    1000,   2500,    5000,    10000,   25000,    50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000,
};

void durations_add(struct durations *durations, uint64_t duration_us)
{
    size_t bucket = 0;
    while (bucket < DURATION_BOUND_COUNT && duration_us > duration_bounds_us[bucket]) {
        bucket++;
    }
    durations->counts[bucket]++;
    durations->sum_us += duration_us;
}

void durations_merge(struct durations *into, const struct durations *from)
{
    for (size_t i = 0; i <= DURATION_BOUND_COUNT; i++) {
        into->counts[i] += from->counts[i];
    }
    into->sum_us += from->sum_us;
}
