/*
 * Random schema changes, for a session's script.
 *
 * They leave the names and columns that the rest of the work uses as they found them, so that any
 * statement can meet any of them.
 */
#ifndef TESTS_E2E_DIFFERENTIAL_ALTER_H
#define TESTS_E2E_DIFFERENTIAL_ALTER_H

#include "tests/e2e/differential/schema.h"

void alter_add_statement(struct buf *sql, struct rng *rng, const struct random_schema *schema);

#endif
