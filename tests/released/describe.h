/* What is stored, as text to compare. The samples keep these texts, so their form must stay. */
#ifndef TESTS_RELEASED_DESCRIBE_H
#define TESTS_RELEASED_DESCRIBE_H

#include "tests/support/replica.h"

/*
 * A source's queue, status file, table definitions, table states and owed steps, field by field.
 * Only a live source would make the server use most of these, and it rebuilds a status file
 * unasked.
 */
const char *describe_source(const struct replica *replica, const char *name);

/* The rows of all the user's tables. */
const char *describe_rows(struct db *db);

/* The columns, indexes, functions and version of the schema "penstock". */
const char *describe_ledger_schema(struct db *db);

#endif
