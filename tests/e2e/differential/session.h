/*
 * Random work for one connection to the source, as a script for psql.
 *
 * Statements pick their rows when they run, so any script fits any contents. Many break a
 * constraint or meet another session's locks; what they undo must not reach the target either.
 */
#ifndef TESTS_E2E_DIFFERENTIAL_SESSION_H
#define TESTS_E2E_DIFFERENTIAL_SESSION_H

#include "tests/e2e/differential/schema.h"

/* Puts the first rows into most tables. */
void session_add_filling(struct buf *sql, struct rng *rng, const struct random_schema *schema);

void session_add_work(struct buf *sql, struct rng *rng, const struct random_schema *schema);

/* Takes what psql printed. */
uint64_t session_count_commits(const char *output);

/* Takes what psql printed. Returns the first error that sound SQL cannot cause, or NULL. */
const char *session_find_mistake(const char *messages);

#endif
