/* Random group statements for the table method. */
#ifndef TESTS_E2E_DIFFERENTIAL_GROUPS_H
#define TESTS_E2E_DIFFERENTIAL_GROUPS_H

#include "tests/e2e/differential/schema.h"

/* Writes only layouts that must be accepted; at times none, which leaves the choice to Penstock. */
void groups_add_definition(struct buf *text, struct rng *rng, const struct random_schema *schema);

#endif
