/* A histogram of durations, with the few fixed buckets that Prometheus is given. Zero is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { DURATION_BOUND_COUNT = 15 };

extern const uint64_t duration_bounds_us[DURATION_BOUND_COUNT];

struct durations {
    uint64_t counts[DURATION_BOUND_COUNT + 1]; /* Above the bound before, and up to their own. */
    uint64_t sum_us;
};

void durations_add(struct durations *durations, uint64_t duration_us);
void durations_merge(struct durations *into, const struct durations *from);
