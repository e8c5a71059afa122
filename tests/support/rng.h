/* Seeded random numbers, so that a test's run can be repeated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rng {
    uint64_t state; /* Set to the seed. */
};

uint64_t rng_next(struct rng *rng);
uint64_t rng_below(struct rng *rng, uint64_t bound);
/* Both ends are included. */
uint64_t rng_between(struct rng *rng, uint64_t low, uint64_t high);
bool rng_chance(struct rng *rng, uint64_t percent);
