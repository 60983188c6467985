/* Repeatable random numbers. */
#ifndef TESTS_SUPPORT_RNG_H
#define TESTS_SUPPORT_RNG_H

#include <stddef.h>
#include <stdint.h>

/* Any state will do as a seed. */
struct rng {
    uint64_t state;
};

/* Seeded with $SEED, or with 1. */
struct rng rng_seeded(void);

uint64_t rng_next(struct rng *rng);

/* From 0 to limit - 1. */
size_t rng_below(struct rng *rng, size_t limit);

#endif
