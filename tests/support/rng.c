#include "tests/support/rng.h"

#include <stdlib.h>
#include <xxhash.h>

#include "tests/support/fixture.h"

struct rng rng_seeded(void)
{
    return (struct rng){strtoull(fixture_setting("SEED", "1"), NULL, 10)};
}

/* The added constant keeps neighboring seeds from yielding one sequence, shifted. */
uint64_t rng_next(struct rng *rng)
{
    rng->state += UINT64_C(0x9e3779b97f4a7c15);
    return XXH3_64bits(&rng->state, sizeof(rng->state));
}

size_t rng_below(struct rng *rng, size_t limit)
{
    return (size_t)(rng_next(rng) % limit);
}
