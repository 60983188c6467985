/*
 * Random choices that depend on the seed alone.
 *
 * Never roll twice in one argument list: compilers differ in the order of evaluation.
 */
#ifndef TESTS_E2E_DIFFERENTIAL_DICE_H
#define TESTS_E2E_DIFFERENTIAL_DICE_H

#include "common/memory.h"
#include "tests/support/rng.h"

/* Both ends are possible. */
static inline size_t dice_between(struct rng *rng, size_t low, size_t high)
{
    return low + rng_below(rng, high - low + 1);
}

static inline bool dice_chance(struct rng *rng, size_t percent)
{
    return rng_below(rng, 100) < percent;
}

#define DICE_PICK(rng, array) ((array)[rng_below(rng, COUNT_OF(array))])

#endif
