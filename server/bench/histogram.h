/* Counts values in fixed logarithmic buckets: 64 to each power of two, so a percentile is at most
 * 1.6% too high and never too low. Zero is an empty histogram. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 6,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS,
};

struct histogram {
    uint64_t count;
    uint64_t max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* A value that `percent` of those added do not exceed. Zero if there are none. */
uint64_t histogram_get_percentile(const struct histogram *histogram, unsigned percent);
