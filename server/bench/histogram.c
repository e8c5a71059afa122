/* A bucket is a value's leading seven bits, and how far they were shifted. */
#include "server/bench/histogram.h"

#include "base/macros.h"

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

static size_t find_bucket(uint64_t value)
{
    unsigned shift = (unsigned)(63 - HISTOGRAM_STEP_BITS - __builtin_clzll(value | STEPS));
    return (size_t)shift * STEPS + (value >> shift);
}

static uint64_t get_highest_value(size_t bucket)
{
    size_t shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    uint64_t leading_bits = bucket - shift * STEPS;
    return leading_bits << shift | ((UINT64_C(1) << shift) - 1);
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    histogram->buckets[find_bucket(value)]++;
    histogram->count++;
    histogram->max = MAX(histogram->max, value);
}

uint64_t histogram_get_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t rank = howmany(histogram->count * percent, 100);
    uint64_t seen = 0;
    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen >= rank) {
            return MIN(get_highest_value(bucket), histogram->max);
        }
    }
    return histogram->max;
}
