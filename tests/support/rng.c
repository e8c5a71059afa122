/* A counter put through the 64-bit hash. */
#include "tests/support/rng.h"

#include "base/checksum.h"

uint64_t rng_next(struct rng *rng)
{
    rng->state += 0x9e3779b97f4a7c15;
    return checksum_hash64(slice_make(&rng->state, sizeof rng->state), 0);
}

uint64_t rng_below(struct rng *rng, uint64_t bound)
{
    return rng_next(rng) % bound;
}

uint64_t rng_between(struct rng *rng, uint64_t low, uint64_t high)
{
    return low + rng_below(rng, high - low + 1);
}

bool rng_chance(struct rng *rng, uint64_t percent)
{
    return rng_below(rng, 100) < percent;
}
